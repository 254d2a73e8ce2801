// Which run and which snapshot the page shows.

import { report } from "../data/report";
import type { ReportSnapshot, RunData } from "../data/schema";
import { dateAndTime } from "./format";
import { type Changes, indexParameter, parameter } from "./route";

export const runName = (run: RunData) => `${run.program} ${run.processId}, ${dateAndTime(run.started)}`;

export function runOf(snapshot: ReportSnapshot | undefined): RunData | undefined {
  return report.runs.find((run) => run.snapshots.some(({ index }) => index === snapshot?.index));
}

/** Snapshots count from 1 in the URL, as they do on the page. */
export function snapshotParameter(name: string): ReportSnapshot | undefined {
  const number = indexParameter(name, report.snapshots.length + 1);
  return number === undefined || number === 0 ? undefined : report.snapshots[number - 1];
}

/** The chosen snapshot's, or else the one that was chosen, or else that of the main diagnosis. */
export function currentRun(): RunData | undefined {
  const index = indexParameter("run", report.runs.length) ?? report.diagnoses.at(0)?.run ?? -1;
  return runOf(snapshotParameter("snapshot")) ?? report.runs.at(index);
}

export function currentSnapshot(): ReportSnapshot | undefined {
  const ofFailure = report.failures.at(0)?.snapshot;
  return snapshotParameter("snapshot") ?? report.snapshots.at(currentRun()?.firstShown ?? ofFailure ?? -1);
}

export const showsRun = (index: number): Changes => ({ run: index, snapshot: null, base: null, chart: null });

/** A base that the reader chose stays only while it is earlier, or a leak would look like a decline. */
export function showsSnapshot(next: ReportSnapshot): Changes {
  const [now, base] = [currentSnapshot(), snapshotParameter("base")];
  if (next === now) return { snapshot: next.index + 1 };
  const isKept = parameter("base") === "none" || (base && base.index !== now?.previous && base.time < next.time);
  return { snapshot: next.index + 1, instance: null, ...(isKept ? {} : { base: null }) };
}
