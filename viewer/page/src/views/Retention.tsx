// Who retains the bytes, and what nothing holds.

import { frameName, framePlace, types } from "../data/report";
import { BlockState, type Cycle, Role } from "../data/schema";
import { count, counted, pathText, percent, size, sizeInBlocks } from "../model/format";
import { type Keeper, keeperTree } from "../model/holders";
import { holdText } from "../model/instances";
import {
  type Amounts,
  type Lens,
  forHolders,
  matches,
  noAmounts,
  searchText,
  sitesOf,
  sumAmounts,
  tally,
  whyEmpty,
  withoutFilters,
  NO_FILTERS,
} from "../model/lens";
import { entry, recent } from "../model/memo";
import { go, href } from "../model/route";
import { matchesFrame, siteOf } from "../model/stacks";
import { opensType } from "../model/types";
import { Change, amountColumns, figureColumn } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Icicle, type Shape } from "../ui/Icicle";
import { Card, Code, FrameText, Missing, NoReferences, Note, PathText, Tag, hueOf } from "../ui/parts";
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
    </>
  );
  const linkOf = ({ type, text }: Keeper) =>
    type !== undefined && (
      <a href={href(opensType(props.lens, type))}>
        Show <Code text={text} />
      </a>
    );
  return (
    <div class="retention">
      {props.lens.base && !lens.base && <Note>The other snapshot has no holders to compare to.</Note>}
      <Card
        title="Holders"
        aside="A box is as wide as what it retains. Click one to zoom in, and for its type."
        class="holders"
      >
        {top.bytes === 0 ? (
          <Missing title="No blocks">Try another snapshot or filter.</Missing>
        ) : (
          <Icicle
            label="Holders"
            top={top}
            shape={SHAPE}
            classOf={classOf}
            format={size}
            detailsOf={detailsOf}
            linkOf={linkOf}
          />
        )}
      </Card>
      <Lost lens={props.lens} />
      <Cycles lens={props.lens} />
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
  const [all, search] = [lostRows(forHolders(lens)), searchText()];
  const name = (row: LostRow) => types()[row.type].name;
  const site = ({ frame }: LostRow) => (frame === undefined ? "" : `${frameName(frame)} ${framePlace(frame)}`);
  const rows = all.filter(
    (row) => matches(search, name(row), holdText(lens, row.hold)) || matchesFrame(search, row.frame),
  );
  const isNone = lostRows(withoutFilters(forHolders(lens))).length === 0;
  const columns: Column<LostRow>[] = [
    {
      id: "name",
      title: "Type",
      sortBy: name,
      cell: (row) => (
        <a class="quiet" tabIndex={-1} href={href(opensType(lens, row.type))}>
          <Code text={name(row)} />
        </a>
      ),
    },
    { id: "site", title: "Allocated in", sortBy: site, cell: (row) => <FrameText frame={row.frame} /> },
    {
      id: "hold",
      title: "How",
      width: 124,
      isMain: true,
      sortBy: (row) => row.hold,
      cell: (row) => holdText(lens, row.hold),
    },
    ...amountColumns<LostRow>({ base: undefined }),
  ];
  return (
    <Card
      title={lens.snapshot.provesLoss ? "Lost blocks" : "Blocks with no holder found"}
      aside={sizeInBlocks(sumAmounts(rows))}
    >
      <Grid
        label="Lost blocks"
        rows={rows}
        columns={columns}
        keyOf={(row) => row.key}
        sorting={{ parameter: "sort", usual: "-bytes" }}
        onOpen={(row) => go(opensType(lens, row.type))}
        empty={isNone ? "Every block has a holder." : whyEmpty(lens, "")}
      />
    </Card>
  );
}

function Cycles({ lens }: { lens: Lens }) {
  const [{ cycles }, search] = [lens.heap, searchText()];
  const state = ({ isLost }: Cycle) => (isLost === null ? "no holder" : isLost ? "lost" : "held");
  const frameOf = ({ example }: Cycle) => siteOf(example.stack).frame;
  const opens = ({ example }: Cycle) => ({
    ...opensType(withoutFilters(lens), example.type),
    ...NO_FILTERS,
    instance: example.address,
  });
  const columns: Column<Cycle>[] = [
    {
      id: "ring",
      title: "Ring",
      sortBy: (cycle) => cycle.ring,
      cell: (cycle) => (
        <a class="quiet" tabIndex={-1} title={cycle.ring} href={href(opens(cycle))}>
          <PathText text={cycle.ring} />
        </a>
      ),
    },
    {
      id: "site",
      title: "Allocated in",
      hint: "Of one block of the ring",
      cell: (cycle) => <FrameText frame={frameOf(cycle)} />,
    },
    {
      id: "state",
      title: "State",
      width: 90,
      isMain: true,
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
        rows={cycles.filter(
          (cycle) => matches(search, pathText(cycle.ring), state(cycle)) || matchesFrame(search, frameOf(cycle)),
        )}
        columns={columns}
        keyOf={(cycle) => `${state(cycle)} ${cycle.ring}`}
        sorting={{ parameter: "cycleSort", usual: "-bytes" }}
        onOpen={(cycle) => go(opens(cycle))}
        empty={cycles.length === 0 ? "No Rc or Arc owns itself." : "Nothing matches the search."}
      />
    </Card>
  );
}
