// The counters of one run over time.

import { unpack } from "../data/packed";
import { report } from "../data/report";
import type { CounterData, RunData } from "../data/schema";
import { type Format, count, dateAndTime, size, snapshotName } from "../model/format";
import type { Lens } from "../model/lens";
import { recent } from "../model/memo";
import { choice, go, href, indexParameter, parameter } from "../model/route";
import { Chart, type Mark, type Plot } from "../ui/Chart";
import { Card, Choices, Missing, Note } from "../ui/parts";

interface Preset {
  /** The name of no counter. */
  id: string;
  title: string;
  /** Titles by counter. All have one unit. */
  lines: Record<string, string>;
}

const PRESETS: Preset[] = [
  {
    id: "memory",
    title: "Memory",
    lines: {
      program_resident_bytes: "Resident",
      heap_bytes: "Rust heap",
      native_bytes: "Native heap",
      allocator_free_bytes: "Free but kept",
      named_heap_bytes: "Named heaps",
      anonymous_resident_bytes: "Other mappings",
    },
  },
  { id: "allocation", title: "Allocation", lines: { allocated_bytes_total: "Allocated" } },
  {
    id: "resources",
    title: "Threads and handles",
    lines: { threads: "Threads", handles: "Handles", socket_handles: "Sockets", mappings: "Mappings" },
  },
  {
    id: "processor",
    title: "CPU",
    lines: { cpu_user_nanoseconds_total: "Program", cpu_system_nanoseconds_total: "Kernel" },
  },
  { id: "load", title: "Load", lines: { requests_total: "Requests" } },
  {
    id: "machine",
    title: "Machine",
    lines: {
      system_available_bytes: "Available",
      cgroup_usage_bytes: "Control group",
      cgroup_limit_bytes: "Its limit",
      system_kernel_unreclaimable_bytes: "Kernel, unreclaimable",
    },
  },
];

const samplesOf = recent((run: RunData) => unpack(run.samples));

function formatOf({ unit, isTotal }: CounterData): Format {
  if (unit === "nanoseconds") return (value) => `${(value / 1e7).toFixed(0)}%`;
  const amount = unit === "bytes" || unit === "bytesPerSecond" ? size : count;
  return isTotal || unit.endsWith("PerSecond") ? (value) => `${amount(value)}/s` : amount;
}

/** A running total is drawn as its rate. */
const plotOf = recent((run: RunData, id: string): Plot => {
  const { at, counters } = samplesOf(run);
  const titles = PRESETS.find((preset) => preset.id === id)?.lines ?? { [id]: id };
  const known = Object.keys(titles).flatMap((name) =>
    report.counters.filter((counter) => counter.name === name && counters[name]),
  );
  const lines = known.map(({ name, isTotal }) => {
    const values = counters[name] ?? [];
    const rate = (value: number | null, index: number) => {
      const before = index === 0 ? null : values[index - 1];
      return value === null || before === null || at[index] <= at[index - 1]
        ? null
        : Math.max(0, value - before) / (at[index] - at[index - 1]);
    };
    return {
      title: titles[name],
      colour: `--series-${Object.keys(titles).indexOf(name)}`,
      values: isTotal ? values.map(rate) : values,
    };
  });
  const isFlatZero = (values: (number | null)[]) => values.every((value) => value === 0);
  return {
    at,
    lines: lines.filter((line, index) => index === 0 || !isFlatZero(line.values)),
    format: known.length > 0 ? formatOf(known[0]) : count,
  };
});

/** The one that the reader chose, or else the snapshot's, or else the latest. */
export function currentRun(lens: Lens | undefined): RunData | undefined {
  const chosen = indexParameter("run", report.runs.length);
  if (chosen !== undefined) return report.runs[chosen];
  const hasSnapshot = (run: RunData) => run.snapshots.some(({ index }) => index === lens?.snapshot.index);
  return report.runs.find(hasSnapshot) ?? report.runs.at(-1);
}

export const HOW_TO_RECORD = "cargo heaplens run";

export function Timeline({ lens }: { lens: Lens | undefined }) {
  const run = currentRun(lens);
  if (!run) {
    return (
      <Card title="Timeline">
        <Missing title="This report has no timeline" how={`${HOW_TO_RECORD} -o DIR\ncargo heaplens report DIR`}>
          Log the counters of a run, or set HEAPLENS_DIR for a program that has the tracker:
        </Missing>
      </Card>
    );
  }
  const { counters } = samplesOf(run);
  const presets = PRESETS.filter((preset) => Object.keys(preset.lines).some((name) => counters[name]));
  const singles = report.counters.filter((counter) => counters[counter.name]);
  const single = singles.find((counter) => counter.name === parameter("chart"));
  const id = single?.name ?? (presets.length > 0 ? choice("chart", presets).id : "");
  const marks = run.snapshots.map(({ at, index }): Mark => ({
    at,
    text: String(index + 1),
    title: `Snapshot ${snapshotName(report.snapshots[index])}`,
    href: href({ snapshot: index + 1, base: null }),
    role: index === lens?.snapshot.index ? "current" : index === lens?.base?.index ? "base" : "other",
  }));
  const controls = (
    <>
      {report.runs.length > 1 && (
        <select
          aria-label="Run"
          value={report.runs.indexOf(run)}
          onChange={(event) => go({ run: event.currentTarget.value })}
        >
          {report.runs.map((other, at) => (
            <option key={at} value={at}>
              {other.program} {other.processId}, {dateAndTime(other.started)}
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
      {singles.length === 0 ? (
        <Missing title="The run ended before its first sample" />
      ) : (
        <Chart plot={plotOf(run, id)} marks={marks} phases={run.phases} />
      )}
      {single && (
        <p class="hint">
          {single.help}
          {single.isTotal && " Drawn as a rate."}
        </p>
      )}
    </Card>
  );
}
