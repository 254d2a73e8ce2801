// Counters, timelines and address maps, as `src/report/process.rs` writes them.

import type { Packed } from "./packed";

export interface CounterData {
  name: string;
  help: string;
  unit: "bytes" | "count" | "nanoseconds" | "bytesPerSecond" | "pagesPerSecond";
  /** It only ever rises. */
  isTotal: boolean;
}

/** By name. One that is missing is unknown, and not zero. */
export type Counters = Record<string, number | undefined>;

export interface MemoryData {
  counters: Counters;
  parts: Part[];
  others: OtherProcess[];
}

export interface Part {
  title: string;
  bytes: number | null;
  /** Its bytes are in another part too. */
  overlaps: boolean;
}

export interface OtherProcess {
  processId: number;
  name: string;
  counters: Counters;
}

/** The regions of one kind and one module or file. */
export interface RegionGroup {
  kind: string;
  name: string | null;
  count: number;
  mapped: number;
  resident: number | null;
}

export interface Region {
  /** In hexadecimal, since it may have more bits than a number. */
  start: string;
  group: number;
  permissions: string;
  mapped: number;
  resident: number | null;
}

export interface AddressMap {
  groups: RegionGroup[];
  /** By address. Of very many, the largest. */
  regions: Region[];
}

/** Each `at` is in seconds from `started`. */
export interface RunData {
  program: string;
  processId: number;
  started: number;
  samples: Packed<Samples>;
  phases: { at: number; name: string }[];
  snapshots: { at: number; index: number }[];
  /** Why a snapshot lacks something, or was not taken. */
  notes: string[];
  last: Packed<MemoryData> | null;
}

export interface Samples {
  at: number[];
  counters: Record<string, (number | null)[] | undefined>;
}
