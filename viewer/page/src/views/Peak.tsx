// What made up the heap at its highest point.

import { table } from "../data/packed";
import { report } from "../data/report";
import type { PeakData } from "../data/schema";
import { bottomUp } from "../model/calls";
import { count, duration, size, sizeInBlocks, snapshotName } from "../model/format";
import { type Lens, searchText, sumAmounts, whyEmpty, withoutBase, withoutFilters } from "../model/lens";
import { type PeakTypeRow, searchedPeak } from "../model/peak";
import { choice, href } from "../model/route";
import { showsSnapshot } from "../model/runs";
import { weightsOf } from "../model/stacks";
import { CallTree } from "../ui/CallTree";
import { figureColumn } from "../ui/figures";
import { Flamegraph } from "../ui/Flamegraph";
import { Grid } from "../ui/Grid";
import { Choices, Code, Missing, Note } from "../ui/parts";
import type { Column } from "../ui/sorting";

const FORMS = [
  { id: "stacks", title: "Stacks" },
  { id: "types", title: "Types" },
  { id: "flamegraph", title: "Flamegraph" },
];

const TYPE_COLUMNS: Column<PeakTypeRow>[] = [
  {
    id: "name",
    title: "Type",
    sortBy: (it) => it.name,
    cell: (it) => <Code text={it.name} />,
  },
  figureColumn("blocks", "Count", count, (it) => it.blocks),
  { ...figureColumn<PeakTypeRow>("bytes", "Size", size, (it) => it.bytes), isMain: true },
];

const SORTING = { parameter: "sort", usual: "-bytes" };

export function NotRecorded({ lens, what }: { lens: Lens; what: string }) {
  return (
    <div class="card fill">
      <Missing title={`This snapshot has no ${what}`}>
        {lens.snapshot.isEstimate
          ? "Its heap was sampled."
          : lens.heap.churn
            ? "A named heap has none. That of the process has the blocks that this heap cuts up."
            : "It was saved by a heaplens that did not record it."}
      </Missing>
    </div>
  );
}

/** The peak and the churn are of the whole process, from its start to the snapshot. */
export function WholeRunNotes({ lens, view }: { lens: Lens; view: "peak" | "churn" }) {
  const { snapshot, heap, heapIndex, filter } = lens;
  const ofRun = report.snapshots.filter((other) => other.run === snapshot.run);
  const last = ofRun.reduce((latest, other) => (other.uptime >= latest.uptime ? other : latest));
  const hasMore =
    view === "churn"
      ? last.uptime > snapshot.uptime
      : (last.heaps[heapIndex].peak?.uptime ?? 0) > (heap.peak?.uptime ?? 0);
  return (
    <>
      {(filter !== undefined || snapshot.coverage !== "the whole process") && (
        <Note>{`The ${view} is of all threads and scopes.`}</Note>
      )}
      {hasMore && (
        <Note>
          This is the {view} up to this snapshot. {view === "peak" && "There was a higher one later. "}
          <a href={href(showsSnapshot(last))}>Show it up to {snapshotName(last)}</a>
        </Note>
      )}
    </>
  );
}

function Recorded({ lens, peak }: { lens: Lens; peak: PeakData }) {
  const [form, search] = [choice("form", FORMS), searchText()];
  const found = searchedPeak(peak, lens.justMyCode, search);
  const empty = whyEmpty(undefined, "This heap had no part in the peak.");
  return (
    <>
      <WholeRunNotes lens={lens} view="peak" />
      <section class="card fill" aria-label="Peak">
        <header class="with-tabs">
          <Choices label="Form" look="tabs" parameter="form" all={FORMS} current={form.id} also={{ sort: null }} />
          <div class="aside">
            {search !== "" && form.id !== "flamegraph" && <span>{sizeInBlocks(sumAmounts(found.stacks))} match</span>}
            <span>
              The peak had {sizeInBlocks(peak)}, {duration(peak.uptime)} into the run
            </span>
          </div>
        </header>
        {form.id === "flamegraph" ? (
          <Flamegraph
            stacks={weightsOf(table(peak.sites))}
            found={found.stacks}
            width="bytes"
            justMyCode={lens.justMyCode}
          />
        ) : form.id === "types" ? (
          <Grid
            label="Types at the peak"
            rows={found.types}
            columns={TYPE_COLUMNS}
            keyOf={(it) => it.key}
            sorting={SORTING}
            empty={empty}
          />
        ) : (
          <CallTree
            label="Stacks at the peak"
            lens={withoutFilters(withoutBase(lens))}
            calls={bottomUp(found.stacks, lens.justMyCode)}
            sorting={SORTING}
            empty={empty}
          />
        )}
      </section>
    </>
  );
}

export function Peak({ lens }: { lens: Lens }) {
  const { peak } = lens.heap;
  return peak ? <Recorded lens={lens} peak={peak} /> : <NotRecorded lens={lens} what="peak" />;
}
