// What the Types view shows about the selected type.

import { owners, types } from "../data/report";
import { BlockState, Role } from "../data/schema";
import { bottomUp } from "../model/calls";
import { count, counted, duration, size } from "../model/format";
import { type PathStep, pathsOfType } from "../model/holders";
import { address, blocksOf, holdText, instancesOfType, kindText, previewsOf, retained } from "../model/instances";
import { type Lens, NO_FILTERS, forHolders, withoutFilters } from "../model/lens";
import { adjust, go, href } from "../model/route";
import { siteOf, stackWeights } from "../model/stacks";
import { type Referent, type TypeRow, referents, selectsType, typeRows } from "../model/types";
import { CallTree } from "../ui/CallTree";
import { amountColumns, figureColumn, present, textColumn, usualOrder } from "../ui/figures";
import { focusFirst } from "../ui/focus";
import { Grid } from "../ui/Grid";
import { Code, FrameText, NoReferences, Note, Tag } from "../ui/parts";
import type { Column } from "../ui/sorting";

interface Props {
  lens: Lens;
  row: TypeRow;
  generation: number | undefined;
  instance: number | undefined;
}

/** Says why the type has no block, and offers to drop what hides them. */
function NoBlocks({ lens, row, generation }: Props) {
  const isLive = typeRows(withoutFilters(lens), undefined).some(({ type, blocks }) => type === row.type && blocks > 0);
  if (!isLive) return `No block of this type is in this ${lens.heapIndex === 0 ? "snapshot" : "heap"}.`;
  return (
    <>
      {generation === undefined
        ? "The filters hide the blocks of this type."
        : "The filters or the generation hide its blocks."}{" "}
      <a href={href({ ...NO_FILTERS, generation: null, type: row.type })}>Show them</a>
    </>
  );
}

const ALL_AGES = <Note>This list is of all generations.</Note>;

function Instances(props: Props) {
  const { lens, row, generation, instance } = props;
  const { heap, snapshot } = lens;
  const [blocks, listed, previews] = [blocksOf(heap), instancesOfType(lens, row.type, generation), previewsOf(heap)];
  const isLost = (block: number) => blocks.hold[block] >= BlockState.LostDirectly;
  const columns = present<Column<number>>(
    {
      id: "address",
      title: "Address",
      width: listed.some(isLost) ? 250 : 140,
      isMain: true,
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
          cell: (block) => (
            <span class="code preview" title={previews[block] ?? ""}>
              {previews[block]}
            </span>
          ),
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
        onOpen={() => focusFirst(".instance table", ".instance .scrolls")}
        empty={row.blocks === 0 ? <NoBlocks {...props} /> : "List them with: cargo heaplens show FILE --view instances"}
      />
    </>
  );
}

function TypeStacks(props: Props) {
  const { lens, row, generation } = props;
  const calls = bottomUp(stackWeights(lens, row.type, false), lens.justMyCode);
  return (
    <>
      {generation !== undefined && ALL_AGES}
      <CallTree
        lens={lens}
        calls={calls}
        empty={row.blocks === 0 ? <NoBlocks {...props} /> : "Its stacks show without the filters."}
      />
    </>
  );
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
      rows={pathsOfType(lens, props.lens.typeColumn, props.row.type, props.generation)}
      columns={[name, ...amountColumns<PathStep>(lens)]}
      keyOf={(step) => step.key}
      sorting={{ parameter: "paneSort", usual: usualOrder(lens) }}
      childrenOf={(step) => step.next()}
      startsOpen={(_, place) => place === 0}
      onOpen={(step) => step.type !== undefined && go(selectsType(props.lens, step.type))}
      empty={<NoBlocks {...props} />}
    />
  );
}

function NoReferents(props: Props) {
  const { lens, row } = props;
  if (referents(withoutFilters(lens), row.type).length > 0) {
    return (
      <>
        The filters hide the blocks that this type refers to.{" "}
        <a href={href({ ...NO_FILTERS, type: row.type })}>Show them</a>
      </>
    );
  }
  if (row.blocks === 0) return <NoBlocks {...props} />;
  if (lens.typeColumn !== "type") return "Compare to nothing, to see what the types in memory refer to.";
  return lens.heap.areLinksCut ? "This report lists none." : "Blocks of this type refer to no others.";
}

function Referenced(props: Props) {
  const { lens, row, generation } = props;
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
      {generation !== undefined && ALL_AGES}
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
        onOpen={(referent) => go(selectsType(lens, referent.type))}
        empty={<NoReferents {...props} />}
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
