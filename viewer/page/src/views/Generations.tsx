// Blocks by age, as a pie with generations inside and their types around them.

import { hierarchy, partition } from "d3-hierarchy";
import { useState } from "preact/hooks";

import type { Generation } from "../data/schema";
import { counted, percent, size, span } from "../model/format";
import { type Lens, matches, searchText, sumAmounts, whyEmpty, withoutBase } from "../model/lens";
import { type Changes, go, href, parameter } from "../model/route";
import { type TypeRow, opensType, typeRows, typeText } from "../model/types";
import { amountColumns } from "../ui/figures";
import { Grid } from "../ui/Grid";
import { Card, Missing } from "../ui/parts";
import type { Column } from "../ui/sorting";
import { typeColumn } from "./Types";

const MAX_SLICES = 12;
const MIN_SHARE = 0.008;
/** Where the hole ends, and each of the two rings. */
const RADII = [30, 58, 99];
/** A slice with less of the circle has no label. */
const MIN_SHARE_FOR_TEXT = 0.025;

interface Slice {
  name: string;
  bytes: number;
  tone: string;
  opacity: number;
  type?: number;
  opens?: Changes;
  children: Slice[];
}

function ages({ from, to }: Generation): string {
  if (to === null) return from === 0 ? "85 kB or more, of any age" : `older than ${span(from)}`;
  return from === 0 ? `younger than ${span(to)}` : `${span(from)} to ${span(to)} old`;
}

function typeSlices(rows: TypeRow[], tone: string, whole: number, opens: (row: TypeRow) => Changes): Slice[] {
  const largest = rows
    .filter((row) => row.bytes > whole * MIN_SHARE)
    .sort((one, other) => other.bytes - one.bytes)
    .slice(0, MAX_SLICES);
  const slices = largest.map((row, at): Slice => {
    const opacity = 0.55 - (0.3 * at) / Math.max(3, largest.length - 1);
    return { name: row.name, bytes: row.bytes, tone, opacity, type: row.type, opens: opens(row), children: [] };
  });
  const rest = sumAmounts(rows).bytes - sumAmounts(largest).bytes;
  const name = counted(rows.length - largest.length, "smaller type");
  if (rest > 0) slices.push({ name, bytes: rest, tone, opacity: 0.16, children: [] });
  return slices;
}

/** `from` and `to` are shares of the circle. It is drawn in halves, since one arc cannot close. */
function arc(from: number, to: number, inner: number, outer: number): string {
  const at = (share: number, radius: number) =>
    `${radius * Math.sin(share * 2 * Math.PI)} ${-radius * Math.cos(share * 2 * Math.PI)}`;
  const middle = (from + to) / 2;
  const along = (radius: number, sweep: number, end: number) =>
    [middle, end].map((share) => `A${radius} ${radius} 0 0 ${sweep} ${at(share, radius)}`).join("");
  return `M${at(from, outer)}${along(outer, 1, to)}L${at(to, inner)}${along(inner, 0, from)}Z`;
}

/** Along the radius, and never upside down. */
function Label({ text, share, depth }: { text: string; share: number; depth: number }) {
  const [inner, outer] = [RADII[depth - 1], RADII[depth]];
  const most = Math.floor((outer - inner) / 3);
  const transform = `rotate(${share * 360 - 90}) translate(${(inner + outer) / 2}) rotate(${share > 0.5 ? 180 : 0})`;
  return (
    <text class={depth === 1 ? "label inner" : "label"} transform={transform}>
      {text.length > most ? `${text.slice(0, most - 1)}…` : text}
    </text>
  );
}

function Pie({ top }: { top: Slice }) {
  const [pointed, setPointed] = useState<Slice>();
  const tree = hierarchy(top).sum((slice) => (slice.children.length === 0 ? slice.bytes : 0));
  const slices = partition<Slice>()(tree).descendants().slice(1);
  const shown = slices.find((slice) => slice.data === pointed)?.data ?? top;
  return (
    <figure class="pie">
      <svg
        viewBox="-100 -100 200 200"
        role="group"
        aria-label="Bytes by generation and type"
        onMouseLeave={() => setPointed(undefined)}
      >
        {slices.map(
          ({ data, depth, x0, x1 }, at) =>
            x1 > x0 && (
              <a
                key={at}
                href={data.opens && href(data.opens)}
                tabIndex={data.opens && -1}
                onMouseEnter={() => setPointed(data)}
              >
                <title>{data.name}</title>
                <path class={data.tone} fill-opacity={data.opacity} d={arc(x0, x1, RADII[depth - 1], RADII[depth])} />
                {x1 - x0 > MIN_SHARE_FOR_TEXT && (
                  <Label
                    text={depth === 1 ? data.name.replace("-aged", "") : data.name}
                    share={(x0 + x1) / 2}
                    depth={depth}
                  />
                )}
              </a>
            ),
        )}
        <text class="amount" y="1">
          {size(shown.bytes)}
        </text>
        <text class="share" y="10">
          {shown === top ? "live" : percent(shown.bytes, top.bytes)}
        </text>
      </svg>
      <figcaption class={shown.type === undefined ? undefined : "code"}>{shown.name}</figcaption>
    </figure>
  );
}

export function Generations(props: { lens: Lens }) {
  // Blocks move from one generation to the next, so a change would say little.
  const [lens, search] = [withoutBase(props.lens), searchText()];
  const rowsOf = (index: number | undefined) =>
    typeRows(lens, index).filter((row) => row.blocks > 0 && matches(search, typeText(row)));
  const all = lens.snapshot.generations.map((generation, index) => {
    const rows = rowsOf(index);
    return { ...sumAmounts(rows), generation, rows, tone: `series-${[2, 0, 1, 3][index]}` };
  });
  const chosen = all.find((group) => group.generation.name === parameter("generation"));
  const [whole, drawn] = [sumAmounts(all).bytes, chosen ? [chosen] : all];
  const { bytes, blocks } = sumAmounts(drawn);
  const opens = (row: TypeRow): Changes => ({
    ...opensType(lens, row.type),
    base: "none",
    generation: chosen?.generation.name ?? null,
  });
  const children = drawn.map((group): Slice => {
    const [name, tone] = [group.generation.name, group.tone];
    const children = typeSlices(group.rows, tone, bytes, (row) => (chosen ? opens(row) : { generation: name }));
    return { name, bytes: group.bytes, tone, opacity: 1, opens: { generation: chosen ? null : name }, children };
  });
  const part = search !== "" ? ", types that match the search" : lens.filter ? ", under the filters" : "";
  const name = (chosen ? `The ${chosen.generation.name} generation` : "All generations") + part;

  const columns: Column<TypeRow>[] = [
    {
      ...typeColumn,
      cell: (row) => (
        <a class="quiet" tabIndex={-1} href={href(opens(row))}>
          {typeColumn.cell(row)}
        </a>
      ),
    },
    ...amountColumns<TypeRow>(lens),
    {
      id: "share",
      title: "Share",
      width: 76,
      isNumber: true,
      sortBy: (row) => row.bytes,
      cell: (row) => percent(row.bytes, bytes),
    },
  ];
  return (
    <div class="generations">
      <Card
        title="Generations"
        aside={chosen ? <a href={href({ generation: null })}>All generations</a> : "What a leak allocates grows old"}
      >
        {bytes === 0 ? (
          <Missing title="No blocks">Try another generation, search or filter.</Missing>
        ) : (
          <Pie top={{ name, bytes, tone: "", opacity: 1, children }} />
        )}
        <nav class="legend-rows" aria-label="Choose a generation">
          {all.map((group) => (
            <a
              key={group.tone}
              href={href({ generation: group === chosen ? null : group.generation.name })}
              aria-current={group === chosen ? "true" : undefined}
            >
              <span class={`swatch ${group.tone}`} />
              <b>{group.generation.name}</b>
              <span class="faint">{ages(group.generation)}</span>
              <span class="number">{size(group.bytes)}</span>
              <span class="number faint">{percent(group.bytes, whole)}</span>
            </a>
          ))}
        </nav>
      </Card>
      <Card
        title={chosen ? `Types in the ${chosen.generation.name} generation` : "Types in all generations"}
        aside={counted(blocks, "block")}
      >
        <Grid
          label="Types of the generation"
          rows={chosen?.rows ?? rowsOf(undefined)}
          columns={columns}
          keyOf={(row) => row.type}
          sorting={{ parameter: "sort", usual: "-bytes" }}
          empty={whyEmpty(lens, "No block is of this age.")}
          onOpen={(row) => go(opens(row))}
        />
      </Card>
    </div>
  );
}
