// The lines of the timeline's charts.

import { unpack } from "../data/packed";
import { report } from "../data/report";
import type { CounterData, RunData } from "../data/schema";
import type { Line, Plot } from "../ui/Chart";
import { type Format, count, size } from "./format";
import { recent } from "./memo";

/** One colour for each part of memory, in the charts and in the bars below them. */
export const TONES = {
  resident: "series-0",
  rustHeap: "series-1",
  nativeHeap: "series-2",
  slack: "series-3",
  namedHeaps: "series-4",
  mappings: "series-5",
  stacks: "series-6",
  unattributed: "series-7",
  files: "series-8",
  code: "series-9",
  kernel: "series-10",
};

/** A line is the sum of its counters. Of lines with one title, the first that the run has is drawn. */
type Wanted = [title: string, tone: string, ...counters: string[]];

/** An id is the name of no counter. The lines of one chart have one unit. */
const PRESETS: { id: string; title: string; lines: Wanted[] }[] = [
  {
    id: "memory",
    title: "Memory",
    lines: [
      ["Resident", TONES.resident, "program_resident_bytes"],
      ["Resident", TONES.resident, "resident_bytes"],
      ["Rust heap", TONES.rustHeap, "heap_bytes"],
      ["Native heap", TONES.nativeHeap, "native_bytes"],
      ["Allocator slack", TONES.slack, "allocator_free_bytes", "heap_overhead_bytes"],
      ["Named heaps", TONES.namedHeaps, "named_heap_bytes"],
      ["Unattributed", TONES.unattributed, "unattributed_bytes"],
      ["Other mappings", TONES.mappings, "anonymous_resident_bytes"],
    ],
  },
  { id: "allocation", title: "Allocation", lines: [["Allocated", "series-0", "allocated_bytes_total"]] },
  {
    id: "resources",
    title: "Threads and handles",
    lines: [
      ["Threads", "series-0", "threads"],
      ["Handles", "series-1", "handles"],
      ["Sockets", "series-2", "socket_handles"],
      ["Mappings", "series-3", "mappings"],
    ],
  },
  {
    id: "processor",
    title: "CPU",
    lines: [
      ["Program", "series-0", "cpu_user_nanoseconds_total"],
      ["Kernel", TONES.kernel, "cpu_system_nanoseconds_total"],
    ],
  },
  { id: "load", title: "Load", lines: [["Requests", "series-0", "requests_total"]] },
  {
    id: "machine",
    title: "Machine",
    lines: [
      ["Available", "series-0", "system_available_bytes"],
      ["Control group", "series-1", "cgroup_usage_bytes"],
      ["Its limit", "series-2", "cgroup_limit_bytes"],
      ["Kernel, unreclaimable", TONES.kernel, "system_kernel_unreclaimable_bytes"],
    ],
  },
];

/** By kind of diagnosis, where that is not the first. */
const CHART_OF_KIND: Record<string, string | undefined> = {
  "thread-leak": "resources",
  "handle-leak": "resources",
  "kernel-growth": "machine",
};

const samplesOf = recent((run: RunData) => unpack(run.samples));

export const countersOf = (run: RunData) => report.counters.filter(({ name }) => samplesOf(run).counters[name]);

export const presetsOf = (run: RunData) =>
  PRESETS.filter(({ lines }) => lines.some(([, , ...names]) => names.some((name) => samplesOf(run).counters[name])));

/** The chart that shows what the run is diagnosed with. */
export function usualChart(run: RunData): string | undefined {
  const diagnosis = report.diagnoses.find((found) => found.run === report.runs.indexOf(run));
  return diagnosis && CHART_OF_KIND[diagnosis.kind];
}

function formatOf({ unit, isTotal }: CounterData): Format {
  if (unit === "nanoseconds") return (value) => `${(value / 1e7).toFixed(0)}%`;
  const amount = unit === "bytes" || unit === "bytesPerSecond" ? size : count;
  return isTotal || unit.endsWith("PerSecond") ? (value) => `${amount(value)}/s` : amount;
}

/** The times to draw, each with its sample. A gap has a time with none, which breaks the lines. */
function pointsOf(run: RunData): { at: number; sample?: number }[] {
  const samples = samplesOf(run).at.map((at, sample) => ({ at, sample }));
  const inner = run.gaps.filter(({ from, to }) => from >= samples[0].at && to <= samples[samples.length - 1].at);
  return [...samples, ...inner.map(({ from, to }) => ({ at: (from + to) / 2 }))].sort(
    (one, other) => one.at - other.at,
  );
}

/** A running total is drawn as its rate. `partial` are the titles of lines that some samples lack. */
export const plotOf = recent((run: RunData, id: string): Plot & { partial: string[] } => {
  const [{ counters }, points] = [samplesOf(run), pointsOf(run)];
  const wanted: Wanted[] = PRESETS.find((preset) => preset.id === id)?.lines ?? [[id, "series-0", id]];
  const [lines, partial] = [[] as Line[], [] as string[]];
  let format = count;
  for (const [title, tone, ...names] of wanted) {
    const counter = countersOf(run).find(({ name }) => names.includes(name));
    if (!counter || lines.some((line) => line.title === title)) continue;
    const levels = points.map(({ sample }) => {
      const known = names.flatMap((name) => (sample === undefined ? [] : (counters[name]?.[sample] ?? [])));
      return known.length === 0 ? null : known.reduce((total, value) => total + value);
    });
    const rate = (value: number | null, at: number) => {
      const before = at === 0 ? null : levels[at - 1];
      if (value === null || before === null || points[at].at <= points[at - 1].at) return null;
      return Math.max(0, value - before) / (points[at].at - points[at - 1].at);
    };
    const values = counter.isTotal ? levels.map(rate) : levels;
    if (lines.length > 0 && values.every((value) => !value)) continue;
    if (points.some(({ sample }, at) => sample !== undefined && levels[at] === null)) partial.push(title);
    lines.push({ title, colour: `--${tone}`, values });
    format = formatOf(counter);
  }
  return { at: points.map(({ at }) => at), lines, format, partial };
});
