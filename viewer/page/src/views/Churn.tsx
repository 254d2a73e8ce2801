// Which lines allocate most often, and how their blocks end.

import type { ChurnColumn, PackedTable } from "../data/schema";
import { type ChurnRow, TICK, churnRows, growsInSteps } from "../model/churn";
import { count, counted, duration, percent, size } from "../model/format";
import { type Lens, searchText, whyEmpty } from "../model/lens";
import { sum } from "../model/memo";
import { adjust, choice, parameter } from "../model/route";
import { searched, weightsOf } from "../model/stacks";
import { figureColumn } from "../ui/figures";
import { Flamegraph } from "../ui/Flamegraph";
import { Grid } from "../ui/Grid";
import { Card, Choices, Code, FrameText, Prose, Tag } from "../ui/parts";
import { type Column, sorted } from "../ui/sorting";
import { NotRecorded, WholeRunNotes } from "./Peak";

const FORMS = [
  { id: "lines", title: "By line" },
  { id: "flamegraph", title: "Flamegraph" },
];

const COLUMNS: Column<ChurnRow>[] = [
  {
    id: "name",
    title: "Function",
    cell: (row) => (
      <>
        <FrameText frame={row.frame} /> {growsInSteps(row) && <Tag tone="bad">grows in steps</Tag>}
      </>
    ),
  },
  { ...figureColumn<ChurnRow>("blocks", "Allocations", count, (row) => row.blocks), isMain: true },
  figureColumn("bytes", "Allocated", size, (row) => row.bytes, "Freed or not"),
  figureColumn("temporaries", "Temporary", count, (row) => row.temporaries, "Freed by their thread's next call"),
  figureColumn("reallocations", "Reallocations", count, (row) => row.reallocations),
  figureColumn("copied", "Copied", size, (row) => row.copied, "What reallocations moved to another address"),
];

const SORTING = { parameter: "sort", usual: "-blocks" };

/** A lifetime of `n` ticks was under `n + 1`. */
function lifetimesOf({ frees, lifetimes, longest }: ChurnRow): string {
  if (frees === 0) return "No free of these blocks was counted.";
  const [freed, limit, mean] = [`${counted(frees, "block")} freed`, duration((longest + 1) * TICK), lifetimes / frees];
  if (longest <= 1) return `${freed}, within ${limit}.`;
  return `${freed}, ${mean < 1 ? `within ${duration(TICK)}` : `after ${duration(mean * TICK)}`} on average and ${limit} at most.`;
}

function Details({ row }: { row: ChurnRow }) {
  const advice = `Reserving room with \`with_capacity\` or \`reserve\` would save up to ${counted(row.growths, "allocation")}.`;
  return (
    <Card title="Selected line" aside={<FrameText frame={row.frame} />}>
      <dl class="task" tabIndex={0}>
        {row.call !== "" && (
          <div>
            <dt>via</dt>
            <dd>
              <Code text={row.call} />
            </dd>
          </div>
        )}
        <div>
          <dt>lifetimes</dt>
          <dd>{lifetimesOf(row)}</dd>
        </div>
        {growsInSteps(row) && (
          <div>
            <dt>remedy</dt>
            <dd>
              <Prose text={advice} />
            </dd>
          </div>
        )}
      </dl>
    </Card>
  );
}

function Recorded({ lens, churn }: { lens: Lens; churn: PackedTable<ChurnColumn> }) {
  const [form, stacks] = [choice("form", FORMS), weightsOf(churn)];
  const rows = churnRows(churn, form.id === "lines" ? searched(stacks, lens.justMyCode, searchText()) : stacks);
  const selected = rows.find((row) => row.key === parameter("line")) ?? sorted(rows, COLUMNS, SORTING).at(0);
  const [blocks, temporaries] = [sum(rows, (row) => row.blocks), sum(rows, (row) => row.temporaries)];
  return (
    <>
      <WholeRunNotes lens={lens} view="churn" />
      <section class="card fill" aria-label="Churn">
        <header class="with-tabs">
          <Choices label="Form" look="tabs" parameter="form" all={FORMS} current={form.id} />
          <div class="aside">
            {size(sum(rows, (row) => row.bytes))} in {counted(blocks, "allocation")}, {percent(temporaries, blocks)}{" "}
            temporary
          </div>
        </header>
        {form.id === "flamegraph" ? (
          <Flamegraph stacks={stacks} width="blocks" justMyCode={lens.justMyCode} noun="allocation" />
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
      {form.id === "lines" && selected && <Details row={selected} />}
    </>
  );
}

export function Churn({ lens }: { lens: Lens }) {
  const { churn } = lens.heap;
  return churn ? <Recorded lens={lens} churn={churn} /> : <NotRecorded lens={lens} what="churn" />;
}
