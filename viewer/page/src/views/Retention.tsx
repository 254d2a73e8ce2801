// Who retains the bytes, and what nothing holds.

import { frameName, framePlace, types } from "../data/report";
import { BlockState, type Cycle, Role } from "../data/schema";
import { count, counted, percent, size } from "../model/format";
import { type Keeper, keeperTree } from "../model/holders";
import { holdText } from "../model/instances";
import {
  type Amounts,
  type Lens,
  forHolders,
  matches,
  noAmounts,
  opensType,
  searchText,
  sitesOf,
  tally,
} from "../model/lens";
import { entry, recent, sum } from "../model/memo";
import { go, href } from "../model/route";
import { siteOf } from "../model/stacks";
import { Change, amountColumns, figureColumn } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Icicle, type Shape } from "../ui/Icicle";
import { Card, Code, FrameText, Missing, NoReferences, PathText, Tag, hueOf } from "../ui/parts";
import type { Column } from "../ui/sorting";

const SHAPE: Shape<Keeper> = {
  keyOf: (it) => it.node,
  valueOf: (it) => it.bytes,
  childrenOf: (it) => it.children,
  textOf: (it) => (it.field === "" ? it.text : `${it.field}: ${it.text}`),
};

export function Retention(props: { lens: Lens }) {
  if (!props.lens.heap.hasReferences)
    return (
      <Card title="Retention" class="fill">
        <NoReferences />
      </Card>
    );
  const [lens, search] = [forHolders(props.lens), searchText()];
  const top = keeperTree(lens);
  const classOf = (it: Keeper) => {
    if (search !== "") return matches(search, SHAPE.textOf(it)) ? "match" : "plain";
    if (it.isLost) return "grew";
    return it.type === undefined ? "plain" : hueOf(it.text);
  };
  const detailsOf = (it: Keeper) => (
    <>
      <span class="what">
        <Code text={SHAPE.textOf(it)} />
        {it.role === Role.GuessedBlock && <Tag>a guess</Tag>}
      </span>
      <span>
        {it !== top && "retains "}
        <b>{size(it.bytes)}</b> in {counted(it.blocks, "block")}
      </span>
      {lens.base && <Change value={it.bytesChange} format={size} />}
      <span class="faint">{percent(it.bytes, top.bytes)}</span>
      {it.type !== undefined && <a href={href(opensType(it.type))}>Show type</a>}
    </>
  );
  return (
    <div class="retention">
      <Card title="Holders" aside="Each box retains the boxes below it. Width is retained bytes." class="holders">
        {top.bytes === 0 ? (
          <Missing title="No blocks">Try another snapshot or filter.</Missing>
        ) : (
          <Icicle label="Holders" top={top} shape={SHAPE} classOf={classOf} format={size} detailsOf={detailsOf} />
        )}
      </Card>
      <Lost lens={lens} />
      <Cycles lens={lens} />
    </div>
  );
}

interface LostRow extends Amounts {
  key: string;
  type: number;
  hold: number;
  frame: number | undefined;
}

export const lostRows = recent((lens: Lens): LostRow[] => {
  const found = new Map<string, LostRow>();
  tally(lens, sitesOf, (sites, at) => {
    if (sites.hold[at] < BlockState.LostDirectly) return undefined;
    const [type, hold, { frame }] = [sites.type[at], sites.hold[at], siteOf(sites.stack[at])];
    const key = `${type}.${hold}.${frame ?? ""}`;
    return entry(found, key, () => ({ ...noAmounts(), key, type, hold, frame }));
  });
  return [...found.values()].filter((it) => it.blocks > 0);
});

function Lost({ lens }: { lens: Lens }) {
  const [all, search] = [lostRows(lens), searchText()];
  const name = (it: LostRow) => types()[it.type].name;
  const site = ({ frame }: LostRow) => (frame === undefined ? "" : `${frameName(frame)} ${framePlace(frame)}`);
  const columns: Column<LostRow>[] = [
    {
      id: "name",
      title: "Type",
      sortBy: name,
      cell: (it) => (
        <a class="quiet" tabIndex={-1} href={href(opensType(it.type))}>
          <Code text={name(it)} />
        </a>
      ),
    },
    { id: "site", title: "Allocated in", sortBy: site, cell: (it) => <FrameText frame={it.frame} /> },
    { id: "hold", title: "How", width: 120, sortBy: (it) => it.hold, cell: (it) => holdText(lens, it.hold) },
    ...amountColumns<LostRow>({ base: undefined }),
  ];
  return (
    <Card
      title={lens.snapshot.provesLoss ? "Lost blocks" : "Blocks with no holder found"}
      aside={`${size(sum(all, (it) => it.bytes))} in ${counted(
        sum(all, (it) => it.blocks),
        "block",
      )}`}
    >
      <Grid
        label="Lost blocks"
        rows={all.filter((it) => matches(search, name(it), site(it)))}
        columns={columns}
        keyOf={(it) => it.key}
        sorting={{ parameter: "sort", usual: "-bytes" }}
        onOpen={(it) => go(opensType(it.type))}
        empty={all.length === 0 ? "Every block has a holder." : undefined}
      />
    </Card>
  );
}

function Cycles({ lens }: { lens: Lens }) {
  const [{ cycles }, search] = [lens.heap, searchText()];
  const state = ({ isLost }: Cycle) => (isLost === null ? "no holder" : isLost ? "lost" : "held");
  const columns: Column<Cycle>[] = [
    {
      id: "ring",
      title: "Ring",
      sortBy: (it) => it.ring,
      cell: (it) => (
        <span title={it.ring}>
          <PathText text={it.ring} />
        </span>
      ),
    },
    {
      id: "state",
      title: "State",
      width: 120,
      sortBy: state,
      cell: (it) => <span class={it.isLost ? "up" : undefined}>{state(it)}</span>,
    },
    figureColumn("count", "Count", count, (it) => it.count),
    figureColumn("bytes", "Size", size, (it) => it.bytes),
  ];
  return (
    <Card
      title="Cycles"
      aside={lens.filter ? "Of all threads and scopes" : cycles.length > 0 && "Make one link of a ring a Weak"}
    >
      <Grid
        label="Cycles"
        rows={cycles.filter((it) => matches(search, it.ring))}
        columns={columns}
        keyOf={(it) => `${state(it)} ${it.ring}`}
        sorting={{ parameter: "cycleSort", usual: "-bytes" }}
        empty={cycles.length === 0 ? "No Rc or Arc owns itself." : undefined}
      />
    </Card>
  );
}
