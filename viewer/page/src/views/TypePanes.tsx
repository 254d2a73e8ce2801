// What the Types view shows about the selected type.

import { owners, types } from "../data/report";
import { BlockState, Role } from "../data/schema";
import { bottomUp } from "../model/calls";
import { count, counted, duration, size } from "../model/format";
import { type PathStep, pathsOfType } from "../model/holders";
import { address, blocksOf, holdText, instancesOfType, kindText, previewsOf, retained } from "../model/instances";
import { type Lens, forHolders } from "../model/lens";
import { adjust, go } from "../model/route";
import { siteOf, stackWeights } from "../model/stacks";
import { type Referent, type TypeRow, referents } from "../model/types";
import { CallTree } from "../ui/CallTree";
import { amountColumns, figureColumn, present, textColumn, usualOrder } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Code, FrameText, NoReferences, Note, Tag } from "../ui/parts";
import type { Column } from "../ui/sorting";

interface Props {
  lens: Lens;
  row: TypeRow;
  instance: number | undefined;
}

const ALL_FREED = "No block of this type is live in this snapshot.";

function Instances({ lens, row, instance }: Props) {
  const { heap, snapshot } = lens;
  const [blocks, listed, previews] = [blocksOf(heap), instancesOfType(lens, row.type), previewsOf(heap)];
  const isLost = (block: number) => blocks.hold[block] >= BlockState.LostDirectly;
  const columns = present<Column<number>>(
    {
      id: "address",
      title: "Address",
      width: listed.some(isLost) ? 250 : 140,
      sortBy: (block) => block,
      cell: (block) => (
        <>
          <Code text={address(heap, block)} />
          {isLost(block) && <Tag tone="bad">{holdText(lens, blocks.hold[block])}</Tag>}
        </>
      ),
    },
    previews.length > 0
      ? {
          id: "value",
          title: "Value",
          sortBy: (block) => previews[block] ?? "",
          cell: (block) => <Code text={previews[block] ?? ""} />,
        }
      : {
          id: "site",
          title: "Allocated in",
          sortBy: (block) => blocks.stack[block],
          cell: (block) => <FrameText frame={siteOf(blocks.stack[block]).frame} />,
        },
    instance === undefined &&
      textColumn("thread", "Thread", (block) => owners()[blocks.owner[block]].thread ?? "", 150),
    figureColumn("age", "Age", duration, (block) => blocks.age[block] / 1000),
    figureColumn("bytes", "Size", size, (block) => blocks.size[block]),
    heap.hasReferences && figureColumn("retained", "Retained size", size, (block) => retained(heap, block) ?? 0),
  );
  return (
    <>
      {listed.length < row.blocks && (
        <Note>
          This report lists {count(listed.length)} of {snapshot.isEstimate && "about "}
          {counted(row.blocks, "instance")}.{" "}
          {snapshot.isEstimate ? "The rest were not sampled." : "The totals are exact."}
        </Note>
      )}
      <Grid
        label="Instances"
        rows={listed}
        columns={columns}
        keyOf={(block) => block}
        sorting={{ parameter: "paneSort", usual: heap.hasReferences ? "-retained" : "-bytes" }}
        selected={instance}
        onSelect={(block) => adjust({ type: row.type, instance: address(heap, block) })}
        onOpen={() => document.querySelector<HTMLElement>(".instance table")?.focus()}
        empty={row.blocks === 0 ? ALL_FREED : "List them with: cargo heaplens show FILE --view instances"}
      />
    </>
  );
}

function TypeStacks({ lens, row }: Props) {
  return <CallTree lens={lens} calls={bottomUp(stackWeights(lens, row.type, false), lens.justMyCode)} />;
}

function Paths(props: Props) {
  if (!props.lens.heap.hasReferences) return <NoReferences />;
  const lens = forHolders(props.lens);
  const name: Column<PathStep> = {
    id: "name",
    title: "Held by",
    sortBy: (step) => step.text,
    cell: (step) => (
      <>
        {step.role === Role.Root && <Tag tone="good">root</Tag>}
        <Code text={step.text} />
        {step.isGuess && <Tag>a guess</Tag>}
      </>
    ),
  };
  return (
    <Grid
      label="Paths to root"
      rows={pathsOfType(lens, props.lens.typeColumn, props.row.type)}
      columns={[name, ...amountColumns<PathStep>(lens)]}
      keyOf={(step) => step.key}
      sorting={{ parameter: "paneSort", usual: usualOrder(lens) }}
      childrenOf={(step) => step.next()}
      startsOpen={(_, place) => place === 0}
      onOpen={(step) => step.type !== undefined && go({ type: step.type, instance: null, q: null })}
      empty={ALL_FREED}
    />
  );
}

function Referenced({ lens, row }: Props) {
  if (!lens.heap.hasReferences) return <NoReferences />;
  const text = (referent: Referent) =>
    (referent.field === "" ? "" : `${referent.field}: `) + types()[referent.type].name;
  const name: Column<Referent> = {
    id: "name",
    title: "Refers to",
    sortBy: text,
    cell: (referent) => (
      <>
        <Code text={text(referent)} />
        {kindText(referent.kind) !== undefined && <Tag>{kindText(referent.kind)}</Tag>}
      </>
    ),
  };
  const hint = "Of all the blocks that this field of its type refers to";
  return (
    <>
      {lens.heap.areLinksCut && <Note>This report leaves out the smallest references between types.</Note>}
      <Grid
        label="Referenced objects"
        rows={referents(lens, row.type)}
        columns={[
          name,
          figureColumn<Referent>("blocks", "Count", count, (referent) => referent.blocks, hint),
          figureColumn<Referent>("bytes", "Size", size, (referent) => referent.bytes, hint),
        ]}
        keyOf={(referent) => referent.key}
        sorting={{ parameter: "paneSort", usual: "-bytes" }}
        childrenOf={(referent) => referents(lens, referent.type)}
        onOpen={(referent) => go({ type: referent.type, instance: null, q: null })}
        empty="Blocks of this type refer to no others."
      />
    </>
  );
}

export const PANES = [
  { id: "instances", title: "Instances", View: Instances },
  { id: "stacks", title: "Allocation stacks", View: TypeStacks },
  { id: "paths", title: "Paths to root", View: Paths },
  { id: "references", title: "Referenced objects", View: Referenced },
];
