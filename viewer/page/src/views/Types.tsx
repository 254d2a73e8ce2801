// Types, and below them the instances, stacks, holders and references of the selected one.

import { types } from "../data/report";
import { count, counted, size } from "../model/format";
import { blocksOf, address } from "../model/instances";
import { type Lens, matches, searchText, totalOf } from "../model/lens";
import { adjust, choice, indexParameter, parameter } from "../model/route";
import { type TypeRow, typeRows } from "../model/types";
import { Change, amountColumns, changeColumn, figureColumn, present, usualOrder } from "../ui/figures";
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
  const search = searchText();
  const rows = typeRows(lens, undefined).filter((row) => matches(search, row.name));
  const hasRetained = lens.heap.hasReferences && lens.typeColumn === "type";
  const hint = "Its blocks, and all that is held only through them";
  const columns = present<Column<TypeRow>>(
    typeColumn,
    ...amountColumns<TypeRow>(lens),
    hasRetained && figureColumn("retained", "Retained size", size, (row) => row.retained, hint),
    hasRetained && lens.base && changeColumn("retainedChange", "Retained change", size, (row) => row.retainedChange),
  );
  const sorting = { parameter: "sort", usual: usualOrder(lens) };
  const wanted = indexParameter("type", types().length);
  const selected = rows.find((row) => row.type === wanted) ?? sorted(rows, columns, sorting).at(0);
  const [pane, instance, total] = [choice("pane", PANES), instanceParameter(lens), totalOf(lens)];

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
        <Grid
          label="Types"
          rows={rows}
          columns={columns}
          keyOf={(row) => row.type}
          sorting={sorting}
          selected={selected?.type}
          onSelect={(row) => adjust({ type: row.type, instance: null })}
          onOpen={() => document.querySelector<HTMLElement>(".pane table")?.focus()}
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
          <pane.View key={selected.type} lens={lens} row={selected} instance={instance} />
        </section>
      )}
      {instance !== undefined && <InstancePanel key={instance} lens={lens} block={instance} />}
    </div>
  );
}
