// The report's data, and its shared names.

import { once } from "../model/memo";
import { table, unpack } from "./packed";
import type { ReportData } from "./schema";

export const report = JSON.parse(document.getElementById("data")?.textContent ?? "") as ReportData;

export const types = once(() => unpack(report.types));
export const owners = once(() => unpack(report.owners));
export const labels = once(() => unpack(report.labels));
export const words = once(() => unpack(report.code.words));
export const excerpts = once(() => (report.code.excerpts === null ? {} : unpack(report.code.excerpts)));
export const frames = () => table(report.code.frames);

export function frameName(frame: number): string {
  return words()[frames().name[frame]];
}

/** `src/main.rs:42`, or nothing without debug info. */
export function framePlace(frame: number): string {
  const { file, line } = frames();
  if (file[frame] === 0) return "";
  return words()[file[frame] - 1] + (line[frame] === 0 ? "" : `:${line[frame]}`);
}

/** A place with no more folders than it takes to tell which `mod.rs` it is. */
export function shortened(place: string): string {
  return /(?:[^/]+\/(?:src\/)?(?:mod|lib|main)\.rs(?::\d+)?|[^/]*)$/.exec(place)?.[0] ?? place;
}

export const shortPlace = (frame: number) => shortened(framePlace(frame));
