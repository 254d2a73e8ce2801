// Bytes that the program could do without, by holder and field.

import { table, unpack } from "../data/packed";
import { types } from "../data/report";
import type { WasteData, WasteGroupData } from "../data/schema";
import { withDistinctions } from "../model/distinctions";
import { count, pathText, percent, size } from "../model/format";
import { type Lens, matches, searchText, totalOf, whyEmpty } from "../model/lens";
import { recent, sum } from "../model/memo";
import { adjust, go, href, parameter } from "../model/route";
import { opensType } from "../model/types";
import { Details, type Entry } from "../ui/Details";
import { figureColumn, present, textColumn } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Card, Code, Distinguished, Missing, NoReferences, Note, PathText, Prose } from "../ui/parts";
import { type Column, sorted } from "../ui/sorting";

interface Group extends WasteGroupData {
  key: number;
  blocks: number;
  bytes: number;
  part: number;
  whole: number;
}

type Row = Group & { distinctions: string[] };

/** The groups that waste something in the blocks that pass the filters. */
const rowsOf = recent((waste: WasteData, filter: Lens["filter"]): Row[] => {
  const rows = unpack(waste.groups).map((group, key) => ({ ...group, key, blocks: 0, bytes: 0, part: 0, whole: 0 }));
  const amounts = table(waste.amounts);
  for (let at = 0; at < amounts.rows; at++) {
    if (filter?.[amounts.owner[at]] === false) continue;
    const row = rows[amounts.group[at]];
    for (const figure of ["blocks", "bytes", "part", "whole"] as const) row[figure] += amounts[figure][at];
  }
  const wasting = rows.filter((row) => row.bytes > 0);
  return withDistinctions(
    wasting,
    (row) => `${nameOf(row)} ${row.kind}`,
    (row) => [facts(row)],
  );
});

function facts(row: Group): string {
  const format = row.countsBytes ? size : count;
  return row.facts.replace("{part}", format(row.part)).replace("{whole}", format(row.whole));
}

const nameOf = (row: Group) => pathText(row.typeName === "" ? row.holder : `${row.holder}: ${row.typeName}`);

const COLUMNS: Column<Row>[] = [
  {
    id: "holder",
    title: "Holder",
    sortBy: nameOf,
    cell: (row) => <Distinguished name={nameOf(row)} distinctions={row.distinctions} />,
  },
  { ...textColumn<Row>("kind", "Kind", (row) => row.kind, 140), isMain: true },
  figureColumn("blocks", "Blocks", count, (row) => row.blocks),
  figureColumn("bytes", "Could save", size, (row) => row.bytes, "No byte is in two rows"),
];

const SORTING = { parameter: "sort", usual: "-bytes" };

const typeOf = ({ typeNumber }: Row) => (typeNumber === null ? null : types()[typeNumber].name);

function Remedy({ lens, row }: { lens: Lens; row: Row }) {
  const entries = present<Entry>(
    ["what", `${row.kind}: ${facts(row)}`],
    ["remedy", <Prose text={row.remedy} />],
    row.path !== null && ["held by", <PathText text={row.path} />],
    row.typeNumber !== null && [
      "type",
      <a class="code" href={href(opensType(lens, row.typeNumber))}>
        {typeOf(row)}
      </a>,
    ],
  );
  return (
    <Details title="How to save it" name={<Code text={nameOf(row)} />} chosen={parameter("waste")} entries={entries} />
  );
}

export function Waste({ lens }: { lens: Lens }) {
  const { waste, hasReferences } = lens.heap;
  if (!waste) {
    return (
      <div class="card fill">
        {hasReferences ? (
          <Missing title="This snapshot has no figures of waste">
            It was saved by a leak test, or by a heaplens that did not look for waste.
          </Missing>
        ) : (
          <NoReferences />
        )}
      </div>
    );
  }
  const search = searchText();
  const rows = rowsOf(waste, lens.filter).filter((row) =>
    matches(search, nameOf(row), `${row.kind}: ${facts(row)}`, pathText(row.path ?? ""), typeOf(row)),
  );
  const selected = rows.find((row) => String(row.key) === parameter("waste")) ?? sorted(rows, COLUMNS, SORTING).at(0);
  const [bytes, live] = [sum(rows, (row) => row.bytes), totalOf(lens).bytes];
  const open = ({ typeNumber }: Row) => {
    if (typeNumber !== null) go(opensType(lens, typeNumber));
  };
  return (
    <>
      {waste.note !== null && <Note>{`Note: ${waste.note}`}</Note>}
      <Card
        title="Waste"
        class="fill"
        aside={bytes > 0 && `${size(bytes)}, ${percent(bytes, live)} of ${size(live)} live`}
      >
        <Grid
          label="Waste"
          rows={rows}
          columns={COLUMNS}
          keyOf={(row) => row.key}
          sorting={SORTING}
          selected={selected?.key}
          onSelect={(row) => adjust({ waste: row.key })}
          onOpen={open}
          empty={whyEmpty(lens, "No waste was found.")}
        />
      </Card>
      {selected && <Remedy lens={lens} row={selected} />}
    </>
  );
}
