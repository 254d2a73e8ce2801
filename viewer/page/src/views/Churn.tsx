// Which lines allocate most often, and how their blocks end.

import { type Table, table } from "../data/packed";
import type { ChurnColumn } from "../data/schema";
import { type ChurnRow, GROWS_IN_STEPS, churnRows, growsInSteps } from "../model/churn";
import { TICK, count, counted, percent, size, span } from "../model/format";
import { type Lens, searchText, whyEmpty } from "../model/lens";
import { sum } from "../model/memo";
import { adjust, choice, parameter } from "../model/route";
import { weightsOf } from "../model/stacks";
import { Details, type Entry } from "../ui/Details";
import { figureColumn, present } from "../ui/figures";
import { Flamegraph } from "../ui/Flamegraph";
import { Grid } from "../ui/Grid";
import { Choices, Code, FrameText, Prose, Tag } from "../ui/parts";
import { type Column, sorted } from "../ui/sorting";
import { NotRecorded, WholeRunNotes } from "./Peak";

const FORMS = [
  { id: "lines", title: "By line" },
  { id: "flamegraph", title: "Flamegraph" },
];

/** With room for the billions of a long run. */
const countColumn = (id: "blocks" | "temporaries" | "reallocations", title: string, hint?: string) => ({
  ...figureColumn<ChurnRow>(id, title, count, (row) => row[id], hint),
  width: 120,
});

const COLUMNS: Column<ChurnRow>[] = [
  { id: "name", title: "Function", cell: (row) => <FrameText frame={row.frame} /> },
  {
    id: "call",
    title: "Via",
    hint: "The library function that the line called",
    sortBy: (row) => row.call,
    cell: (row) => (
      <>
        {row.call !== "" && <Code text={row.call} />} {growsInSteps(row) && <Tag tone="bad">{GROWS_IN_STEPS}</Tag>}
      </>
    ),
  },
  countColumn("blocks", "Allocations"),
  { ...figureColumn<ChurnRow>("bytes", "Allocated", size, (row) => row.bytes, "Freed or not"), isMain: true },
  countColumn("temporaries", "Temporary", "Freed by their thread's next call"),
  countColumn("reallocations", "Reallocations"),
  figureColumn("copied", "Copied", size, (row) => row.copied, "What reallocations moved to another address"),
];

const SORTING = { parameter: "sort", usual: "-blocks" };

/** A lifetime of `n` ticks was under `n + 1`. */
function lifetimesOf({ frees, lifetimes, longest }: ChurnRow): string {
  if (frees === 0) return "No free of these blocks was counted.";
  const [freed, limit, mean] = [`${counted(frees, "block")} freed`, span((longest + 1) * TICK), lifetimes / frees];
  if (longest <= 1) return `${freed}, within ${limit}.`;
  return `${freed}, ${mean < 1 ? `within ${span(TICK)}` : `after ${span(mean * TICK)}`} on average and ${limit} at most.`;
}

function SelectedLine({ row }: { row: ChurnRow }) {
  const advice = `Reserving room with \`with_capacity\` or \`reserve\` would save up to ${counted(row.growths, "allocation")}.`;
  const entries = present<Entry>(
    ["lifetimes", lifetimesOf(row)],
    growsInSteps(row) && ["remedy", <Prose text={advice} />],
  );
  return (
    <Details
      title="Selected line"
      name={<FrameText frame={row.frame} />}
      chosen={parameter("line")}
      entries={entries}
    />
  );
}

function Recorded({ lens, churn }: { lens: Lens; churn: Table<ChurnColumn> }) {
  const form = choice("form", FORMS);
  const rows = churnRows(churn, lens.justMyCode, form.id === "lines" ? searchText() : "");
  const selected = rows.find((row) => row.key === parameter("line")) ?? sorted(rows, COLUMNS, SORTING).at(0);
  const [blocks, temporaries] = [sum(rows, (row) => row.blocks), sum(rows, (row) => row.temporaries)];
  return (
    <>
      <WholeRunNotes lens={lens} view="churn" />
      <section class="card fill" aria-label="Churn">
        <header class="with-tabs">
          <Choices label="Form" look="tabs" parameter="form" all={FORMS} current={form.id} />
          {blocks > 0 && (
            <div class="aside">
              {size(sum(rows, (row) => row.bytes))} in {counted(blocks, "allocation")}, {percent(temporaries, blocks)}{" "}
              temporary
            </div>
          )}
        </header>
        {form.id === "flamegraph" ? (
          <Flamegraph stacks={weightsOf(churn)} width="blocks" justMyCode={lens.justMyCode} noun="allocation" />
        ) : (
          <Grid
            label="Churn"
            rows={rows}
            columns={COLUMNS}
            keyOf={(row) => row.key}
            sorting={SORTING}
            selected={selected?.key}
            onSelect={(row) => adjust({ line: row.key })}
            empty={whyEmpty(undefined, "Nothing was allocated.")}
          />
        )}
      </section>
      {form.id === "lines" && selected && <SelectedLine row={selected} />}
    </>
  );
}

export function Churn({ lens }: { lens: Lens }) {
  const { churn } = lens.heap;
  return churn ? <Recorded lens={lens} churn={table(churn)} /> : <NotRecorded lens={lens} what="churn" />;
}
