// Timelines of runs that would take too long to record.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const FLAT = { resident_bytes: 5e7, program_resident_bytes: 5e7, heap_bytes: 2e7, threads: 4, handles: 9 };

/** Writes a run with a sample at each of `seconds`. `countersAt` gives those that are not flat. */
export function writeTimeline(folder, { program, pid, seconds, countersAt = () => ({}) }) {
  const [run, started] = [`${program}-20260101T000000Z-${pid}`, Date.UTC(2026, 0, 1) + pid * 1e6];
  const lines = [
    { format: "heaplens-timeline", version: 1, run, program, pid, started_unix_ms: started },
    ...seconds.map((at) => ({ type: "sample", ms: at * 1000, counters: { ...FLAT, ...countersAt(at) } })),
  ];
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${run}.timeline`), lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
  return folder;
}

export const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);

/** A run that leaks a thread in 20 requests, and a later one that does not. */
export function writeLeakAndFix(folder) {
  const countersAt = (at) => ({ threads: 4 + at, requests_total: 20 * at });
  writeTimeline(folder, { program: "pool", pid: 1, seconds: range(0, 300), countersAt });
  return writeTimeline(folder, { program: "pool", pid: 2, seconds: range(0, 300) });
}

export const writeGap = (folder) =>
  writeTimeline(folder, { program: "nap", pid: 3, seconds: [...range(0, 30), ...range(70, 100)] });
