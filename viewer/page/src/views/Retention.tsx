// Who retains the bytes, and what nothing holds.

import { frameName, framePlace, types } from "../data/report";
import { BlockState, type Cycle, Role } from "../data/schema";
import { count, counted, percent, size, sizeInBlocks } from "../model/format";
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
  sumAmounts,
  tally,
} from "../model/lens";
import { entry, recent } from "../model/memo";
import { go, href } from "../model/route";
import { siteOf } from "../model/stacks";
import { Change, amountColumns, figureColumn } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Icicle, type Shape } from "../ui/Icicle";
import { Card, Code, FrameText, Missing, NoReferences, PathText, Tag, hueOf } from "../ui/parts";
import type { Column } from "../ui/sorting";

const SHAPE: Shape<Keeper> = {
  keyOf: (keeper) => keeper.node,
  valueOf: (keeper) => keeper.bytes,
  childrenOf: (keeper) => keeper.children,
  textOf: (keeper) => (keeper.field === "" ? keeper.text : `${keeper.field}: ${keeper.text}`),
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
  const classOf = (keeper: Keeper) => {
    if (search !== "") return matches(search, SHAPE.textOf(keeper)) ? "match" : "plain";
    if (keeper.isLost) return "grew";
    return keeper.type === undefined ? "plain" : hueOf(keeper.text);
  };
  const detailsOf = (keeper: Keeper) => (
    <>
      <span class="what">
        <Code text={SHAPE.textOf(keeper)} />
        {keeper.role === Role.GuessedBlock && <Tag>a guess</Tag>}
      </span>
      <span>
        {keeper !== top && "retains "}
        <b>{size(keeper.bytes)}</b> in {counted(keeper.blocks, "block")}
      </span>
      {lens.base && <Change value={keeper.bytesChange} format={size} />}
      <span class="faint">{percent(keeper.bytes, top.bytes)}</span>
      {keeper.type !== undefined && <a href={href(opensType(keeper.type))}>Show type</a>}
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
  return [...found.values()].filter((row) => row.blocks > 0);
});

function Lost({ lens }: { lens: Lens }) {
  const [all, search] = [lostRows(lens), searchText()];
  const name = (row: LostRow) => types()[row.type].name;
  const site = ({ frame }: LostRow) => (frame === undefined ? "" : `${frameName(frame)} ${framePlace(frame)}`);
  const columns: Column<LostRow>[] = [
    {
      id: "name",
      title: "Type",
      sortBy: name,
      cell: (row) => (
        <a class="quiet" tabIndex={-1} href={href(opensType(row.type))}>
          <Code text={name(row)} />
        </a>
      ),
    },
    { id: "site", title: "Allocated in", sortBy: site, cell: (row) => <FrameText frame={row.frame} /> },
    { id: "hold", title: "How", width: 120, sortBy: (row) => row.hold, cell: (row) => holdText(lens, row.hold) },
    ...amountColumns<LostRow>({ base: undefined }),
  ];
  return (
    <Card
      title={lens.snapshot.provesLoss ? "Lost blocks" : "Blocks with no holder found"}
      aside={sizeInBlocks(sumAmounts(all))}
    >
      <Grid
        label="Lost blocks"
        rows={all.filter((row) => matches(search, name(row), site(row)))}
        columns={columns}
        keyOf={(row) => row.key}
        sorting={{ parameter: "sort", usual: "-bytes" }}
        onOpen={(row) => go(opensType(row.type))}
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
      sortBy: (cycle) => cycle.ring,
      cell: (cycle) => (
        <span title={cycle.ring}>
          <PathText text={cycle.ring} />
        </span>
      ),
    },
    {
      id: "state",
      title: "State",
      width: 120,
      sortBy: state,
      cell: (cycle) => <span class={cycle.isLost ? "up" : undefined}>{state(cycle)}</span>,
    },
    figureColumn("count", "Count", count, (cycle) => cycle.count),
    figureColumn("bytes", "Size", size, (cycle) => cycle.bytes),
  ];
  return (
    <Card
      title="Cycles"
      aside={lens.filter ? "Of all threads and scopes" : cycles.length > 0 && "Make one link of a ring a Weak"}
    >
      <Grid
        label="Cycles"
        rows={cycles.filter((cycle) => matches(search, cycle.ring))}
        columns={columns}
        keyOf={(cycle) => `${state(cycle)} ${cycle.ring}`}
        sorting={{ parameter: "cycleSort", usual: "-bytes" }}
        empty={cycles.length === 0 ? "No Rc or Arc owns itself." : undefined}
      />
    </Card>
  );
}
