// Types, and below them the instances, stacks, holders and references of the selected one.

import { types } from "../data/report";
import { count, counted, size } from "../model/format";
import { address, blocksOf } from "../model/instances";
import { type Lens, matches, searchText, sumAmounts, whyEmpty } from "../model/lens";
import { adjust, choice, href, indexParameter, parameter } from "../model/route";
import { searchedLine, typesAllocatedAt } from "../model/stacks";
import { type TypeRow, emptyTypeRow, hasRetained, typeRows, typeText } from "../model/types";
import { Change, amountColumns, changeColumn, figureColumn, present, usualOrder } from "../ui/figures";
import { focusFirst } from "../ui/focus";
import { Grid } from "../ui/Grid";
import { Card, Choices, Note } from "../ui/parts";
import { type Column, sorted } from "../ui/sorting";
import { InstancePanel } from "./InstancePanel";
import { PANES } from "./TypePanes";

function TypeText({ row }: { row: TypeRow }) {
  const guesses = row.guessed > 0 ? `\nA guess for ${counted(row.guessed, "block")}` : "";
  return (
    <span class={row.isKnown ? "code" : "code foreign"} title={row.name + guesses}>
      {row.name}
      {row.guessed > 0 && <span class="faint">?</span>}
    </span>
  );
}

export const typeColumn: Column<TypeRow> = {
  id: "name",
  title: "Type",
  cell: (row) => <TypeText row={row} />,
  sortBy: (row) => row.name,
};

function instanceParameter(lens: Lens): number | undefined {
  const wanted = parameter("instance");
  if (wanted === null) return undefined;
  const low = parseInt(wanted.slice(2).slice(-8), 16);
  const block = blocksOf(lens.heap).low.findIndex((bits, at) => bits === low && address(lens.heap, at) === wanted);
  return block < 0 ? undefined : block;
}

export function Types({ lens }: { lens: Lens }) {
  const [search, { generations }] = [searchText(), lens.snapshot];
  const named = generations.findIndex(({ name }) => name === parameter("generation"));
  const generation = named < 0 ? undefined : named;
  const atLine = searchedLine(search) > 0 ? typesAllocatedAt(lens, search) : undefined;
  const all = typeRows(lens, generation);
  const rows = all.filter((row) => matches(search, typeText(row)) || atLine?.has(row.type));
  const withRetained = hasRetained(lens, generation);
  const hint = lens.filter
    ? "The blocks that pass the filters and are of this type, or held only through it"
    : "Its blocks, and all that is held only through them";
  const columns = present<Column<TypeRow>>(
    typeColumn,
    ...amountColumns<TypeRow>(lens),
    withRetained && figureColumn("retained", "Retained size", size, (row) => row.retained, hint),
    withRetained && lens.base && changeColumn("retainedChange", "Retained change", size, (row) => row.retainedChange),
  );
  const sorting = { parameter: "sort", usual: usualOrder(lens) };
  const wanted = indexParameter("type", types().length);
  // A type that the URL names is never replaced by another, even if the list hides it.
  const selected =
    wanted === undefined
      ? sorted(rows, columns, sorting).at(0)
      : (all.find((row) => row.type === wanted) ?? emptyTypeRow(wanted));
  const [pane, instance, total] = [choice("pane", PANES), instanceParameter(lens), sumAmounts(rows)];

  const summary = (
    <>
      <span>{counted(rows.length, "type")}</span>
      <span>
        {counted(total.blocks, "block")} {lens.base && <Change value={total.blocksChange} format={count} />}
      </span>
      <span>
        {size(total.bytes)} {lens.base && <Change value={total.bytesChange} format={size} />}
      </span>
    </>
  );
  return (
    <div class={instance === undefined ? "types" : "types with-instance"}>
      <Card title="Types" aside={summary} class="list">
        {lens.typeColumn !== "type" && (
          <Note>Only one of the two snapshots has references, so types here are what allocation stacks alone say.</Note>
        )}
        {generation !== undefined && (
          <Note>
            Only the {generations[generation].name} generation. <a href={href({ generation: null })}>Show all ages</a>
          </Note>
        )}
        {atLine && rows.length > 0 && (
          <Note>These types are allocated at that line. Their figures include other lines.</Note>
        )}
        <Grid
          label="Types"
          rows={rows}
          columns={columns}
          keyOf={(row) => row.type}
          sorting={sorting}
          selected={selected?.type}
          onSelect={(row) => adjust({ type: row.type, instance: null })}
          onOpen={() => focusFirst(".pane table")}
          empty={whyEmpty(lens, generation === undefined ? "No block is live." : "No block is of this age.")}
        />
      </Card>
      {selected && (
        <section class="card pane" aria-label="Selected type">
          <header class="with-tabs">
            <Choices label="About the type" look="tabs" parameter="pane" all={PANES} current={pane.id} />
            <div class="aside">
              <TypeText row={selected} />
            </div>
          </header>
          <pane.View key={selected.type} lens={lens} row={selected} generation={generation} instance={instance} />
        </section>
      )}
      {instance !== undefined && <InstancePanel key={instance} lens={lens} block={instance} />}
    </div>
  );
}
