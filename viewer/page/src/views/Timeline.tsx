// The counters of one run over time.

import { report } from "../data/report";
import type { RunData } from "../data/schema";
import { countersOf, plotOf, presetsOf, usualChart } from "../model/charts";
import { counted, duration, snapshotName } from "../model/format";
import type { Lens } from "../model/lens";
import { adjust, go, href, parameter } from "../model/route";
import { currentRun, runName, showsRun, showsSnapshot } from "../model/runs";
import { Chart, type Mark, type Span } from "../ui/Chart";
import { Card, Choices, Missing, Note, Prose } from "../ui/parts";

const MAX_NAMED_GAPS = 3;

/** The URL has the run's number too, since a zoom means nothing in another. */
function zoomOf(run: RunData): Span | undefined {
  const [index, from, to] = (parameter("time") ?? "").split("_").map(Number);
  return report.runs[index] === run && from >= 0 && to > from && Number.isFinite(to) ? { from, to } : undefined;
}

function setZoom(run: RunData, zoom: Span | undefined): void {
  adjust({ time: zoom ? [report.runs.indexOf(run), zoom.from.toFixed(3), zoom.to.toFixed(3)].join("_") : null });
}

function gapsText({ gaps }: RunData): string {
  const longest = gaps.toSorted((one, other) => other.to - other.from - (one.to - one.from)).slice(0, MAX_NAMED_GAPS);
  const named = gaps.filter((gap) => longest.includes(gap));
  const spans = named.map(({ from, to }) => `from ${duration(from)} to ${duration(to)}`);
  if (gaps.length > named.length) spans.push(`in ${counted(gaps.length - named.length, "shorter gap")}`);
  return `No sample was taken ${new Intl.ListFormat("en").format(spans)}, so nothing is drawn there.`;
}

export const HOW_TO_RECORD = "cargo heaplens run";

export function Timeline({ lens }: { lens: Lens | undefined }) {
  const run = currentRun();
  if (!run) {
    return (
      <Card title="Timeline">
        <Missing title="This report has no timeline" how={`${HOW_TO_RECORD} -o DIR\ncargo heaplens report DIR`}>
          Log the counters of a run, or set HEAPLENS_DIR for a program that has the tracker:
        </Missing>
      </Card>
    );
  }
  const [presets, singles] = [presetsOf(run), countersOf(run)];
  const single = singles.find((counter) => counter.name === parameter("chart"));
  const presetNamed = (wanted: string | null | undefined) => presets.find((preset) => preset.id === wanted);
  const id =
    single?.name ?? (presetNamed(parameter("chart")) ?? presetNamed(usualChart(run)) ?? presets.at(0))?.id ?? "";
  const plot = singles.length === 0 ? undefined : plotOf(run, id);
  const marks = run.snapshots.map(({ at, index }): Mark => ({
    at,
    text: String(index + 1),
    title: `Snapshot ${snapshotName(report.snapshots[index])}`,
    href: href(showsSnapshot(report.snapshots[index])),
    role: index === lens?.snapshot.index ? "current" : index === lens?.base?.index ? "base" : "other",
  }));
  const controls = (
    <>
      {report.runs.length > 1 && (
        <select
          aria-label="Run"
          value={report.runs.indexOf(run)}
          onChange={(event) => go(showsRun(Number(event.currentTarget.value)))}
        >
          {report.runs.map((other, at) => (
            <option key={at} value={at}>
              {runName(other)}
            </option>
          ))}
        </select>
      )}
      <Choices label="Chart" look="segments" parameter="chart" all={presets} current={id} />
      <select
        aria-label="Counter"
        value={single?.name ?? ""}
        onChange={(event) => go({ chart: event.currentTarget.value || null })}
      >
        <option value="">Any counter…</option>
        {singles.map((counter) => (
          <option key={counter.name} value={counter.name}>
            {counter.name}
          </option>
        ))}
      </select>
    </>
  );
  return (
    <Card title="Timeline" aside={controls}>
      {run.notes.map((note) => (
        <Note key={note}>{note}</Note>
      ))}
      {!plot ? (
        <Missing title="The run ended before its first sample" />
      ) : (
        <Chart
          plot={plot}
          marks={marks}
          phases={run.phases}
          gaps={run.gaps}
          zoom={zoomOf(run)}
          onZoom={(zoom) => setZoom(run, zoom)}
        />
      )}
      {run.gaps.length > 0 && <Note>{gapsText(run)}</Note>}
      {plot?.partial.map((title) => (
        <Note key={title}>{title}: some samples lack it, and its line is broken there.</Note>
      ))}
      {single && (
        <p class="hint">
          <Prose text={single.help} />
          {single.isTotal && " Drawn as a rate."}
        </p>
      )}
    </Card>
  );
}
