// Figures as the command line prints them.

import type { ReportSnapshot } from "../data/schema";

export type Format = (value: number) => string;

export function count(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** Exact below 10 kB, and to three digits from there. */
export function size(bytes: number): string {
  if (bytes < 0) return `−${size(-bytes)}`;
  if (bytes < 10_000) return `${count(bytes)} B`;
  let [value, unit] = [bytes / 1000, 0];
  while (value >= 999.5) [value, unit] = [value / 1000, unit + 1];
  const decimals = Number(value < 99.95) + Number(value < 9.995);
  return `${value.toFixed(decimals)} ${["kB", "MB", "GB", "TB", "PB", "EB"][unit]}`;
}

export function sizeInBlocks({ bytes, blocks }: { bytes: number; blocks: number }): string {
  return `${size(bytes)} in ${counted(blocks, "block")}`;
}

export function signed(value: number, format: Format): string {
  return (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
}

export function duration(seconds: number): string {
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  const [whole, two] = [Math.round(seconds), (value: number) => String(Math.floor(value)).padStart(2, "0")];
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${two(whole % 60)} s`;
  if (whole < 172_800) return `${Math.floor(whole / 3600)} h ${two((whole % 3600) / 60)} min`;
  return `${Math.floor(whole / 86_400)} d ${two((whole % 86_400) / 3600)} h`;
}

/** In the reader's time zone. */
export function dateAndTime(seconds: number): string {
  const date = new Date(seconds * 1000);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return Number.isNaN(local.getTime()) ? "" : local.toISOString().slice(0, 19).replace("T", " ");
}

export function percent(part: number, whole: number): string {
  const share = whole === 0 ? 0 : (100 * part) / whole;
  return share > 0 && share < 0.1 ? "<0.1%" : `${share.toFixed(share < 10 ? 1 : 0)}%`;
}

export function snapshotName(snapshot: ReportSnapshot): string {
  return `#${snapshot.index + 1} ${snapshot.label ?? snapshot.file}`;
}

/** A root, a path or a ring of the library's, without what only a terminal needs. */
export function pathText(text: string): string {
  return text.replaceAll(" -> ", " → ").replace(/`([^`]+)`/g, "$1");
}
