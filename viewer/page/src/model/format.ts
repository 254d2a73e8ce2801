// Figures as the command line prints them.

import type { ReportSnapshot } from "../data/schema";

export type Format = (value: number) => string;

export function count(value: number): string {
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** As Rust formats: an exact tie goes to the even digit, where `toFixed` would round it up. */
function fixed(value: number, decimals: number): string {
  const [isTie, below] = [(value * 2 ** (decimals + 1)) % 2 === 1, Math.floor(value * 10 ** decimals)];
  return (isTie && below % 2 === 0 ? below / 10 ** decimals : value).toFixed(decimals);
}

/** Exact below 10 kB, and to three digits from there. */
export function size(bytes: number): string {
  if (bytes < 0) return `−${size(-bytes)}`;
  if (bytes < 10_000) return `${count(bytes)} B`;
  let [value, unit] = [bytes / 1000, 0];
  while (value >= 999.5) [value, unit] = [value / 1000, unit + 1];
  const decimals = Number(value < 99.95) + Number(value < 9.995);
  return `${fixed(value, decimals)} ${["kB", "MB", "GB", "TB", "PB", "EB"][unit]}`;
}

export function sizeInBlocks({ bytes, blocks }: { bytes: number; blocks: number }): string {
  return `${size(bytes)} in ${counted(blocks, "block")}`;
}

export function signed(value: number, format: Format): string {
  return (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
}

const DAY = 86_400;

/** Each unit of time, with the seconds below which it is used, and the conversion. */
const TIME_UNITS: [below: number, unit: string, convert: (seconds: number) => number][] = [
  [1e-3, "µs", (seconds) => seconds * 1e6],
  [1, "ms", (seconds) => seconds * 1e3],
  [120, "s", (seconds) => seconds],
  [7200, "min", (seconds) => seconds / 60],
  [2 * DAY, "h", (seconds) => seconds / 3600],
  [730 * DAY, "days", (seconds) => seconds / DAY],
  [Infinity, "years", (seconds) => seconds / DAY / 365],
];

/** A rough length of time, such as a lifetime: `250 ms`, `3.7 s`, `17 h`. */
export function span(seconds: number): string {
  const [, unit, convert] = TIME_UNITS.find(([below]) => seconds < below) ?? TIME_UNITS[0];
  const value = convert(seconds);
  return `${fixed(value, Number(value < 9.95 && value > 0))} ${unit}`;
}

/** The unit of ages and lifetimes, in seconds. */
export const TICK = 0.01;

/** Precise enough to tell the moments of a run apart. */
export function duration(seconds: number): string {
  if (seconds < 100) return `${fixed(seconds, seconds < 10 ? 2 : 1)} s`;
  const [whole, two] = [Math.round(seconds), (value: number) => String(Math.floor(value)).padStart(2, "0")];
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${two(whole % 60)} s`;
  if (whole < 2 * DAY) return `${Math.floor(whole / 3600)} h ${two((whole % 3600) / 60)} min`;
  return `${Math.floor(whole / DAY)} d ${two((whole % DAY) / 3600)} h`;
}

/** In the reader's time zone. */
export function dateAndTime(seconds: number): string {
  const date = new Date(seconds * 1000);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return Number.isNaN(local.getTime()) ? "" : local.toISOString().slice(0, 19).replace("T", " ");
}

export function percent(part: number, whole: number): string {
  if (whole === 0) return "–";
  const share = (100 * part) / whole;
  return share > 0 && share < 0.1 ? "<0.1%" : `${fixed(share, share < 10 ? 1 : 0)}%`;
}

export function snapshotName(snapshot: ReportSnapshot): string {
  return `#${snapshot.index + 1} ${snapshot.label ?? snapshot.file}`;
}

/** A root, a path or a ring of the library's, without what only a terminal needs. */
export function pathText(text: string): string {
  return text.replaceAll(" -> ", " → ").replace(/`([^`]+)`/g, "$1");
}

/** A type that is a guess ends in `?`. */
export const guessText = (name: string, isGuess: boolean) => (isGuess ? `${name}?` : name);

export const NO_STACK = "(no stack)";
