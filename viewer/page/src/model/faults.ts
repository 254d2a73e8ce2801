// The page faults of a run, as call trees.

import { unpack } from "../data/packed";
import { report, shortened } from "../data/report";
import type { FaultFrame, FaultProfile, FaultSite, FaultTarget, Faults, Guessed, TargetKind } from "../data/schema";
import { NO_STACK } from "./format";
import { matches } from "./lens";
import { entry, once, recent, sum } from "./memo";

export const profiles = once(() => report.faults.map(unpack));

/** The key of the call that is above all. */
export const TOP = -1;

export const both = ({ minor, major }: Faults) => minor + major;

export interface FaultCall extends Faults {
  /** How many have the stack of another fault. */
  guessed: number;
  /** Unique among its siblings. */
  key: number;
  /** The heaviest. None at the top, and for an empty stack. */
  frame: FaultFrame | undefined;
  /** How many more lines of the function its figures include. */
  otherLines: number;
  children: () => FaultCall[];
}

interface Path {
  faults: Faults & { guessed: Guessed };
  frames: FaultFrame[];
}

export const placeOf = ({ file, line }: FaultFrame) => (file ?? "") + (line === null ? "" : `:${line}`);

/** Innermost first. A stack with no frame of the user's keeps those that come closest. */
function framesOf(profile: FaultProfile, site: FaultSite, justMyCode: boolean): FaultFrame[] {
  const all = site.stack.map((index) => profile.frames[index]);
  return justMyCode ? all.filter((frame) => frame.origin === site.own_frame?.origin) : all;
}

function call(key: number, paths: Path[], depth: number, nameOf: (frame: FaultFrame) => string): FaultCall {
  const children = once(() => {
    const groups = new Map<string, Path[]>();
    for (const path of paths) {
      const frame = path.frames.at(depth);
      if (frame || depth === 0) entry(groups, frame ? nameOf(frame) : "", () => []).push(path);
    }
    const calls = [...groups.values()].map((group, at) => call(at, group, depth + 1, nameOf));
    return calls.sort((one, other) => both(other) - both(one));
  });
  const lines = new Map<string, { frame: FaultFrame; faults: number }>();
  for (const { frames, faults } of depth === 0 ? [] : paths) {
    const frame = frames.at(depth - 1);
    if (frame) entry(lines, placeOf(frame), () => ({ frame, faults: 0 })).faults += both(faults);
  }
  return {
    key,
    frame: [...lines.values()].sort((one, other) => other.faults - one.faults).at(0)?.frame,
    otherLines: Math.max(0, lines.size - 1),
    minor: sum(paths, (path) => path.faults.minor),
    major: sum(paths, (path) => path.faults.major),
    guessed: sum(paths, (path) => path.faults.guessed.callers),
    children,
  };
}

const hasMatch = (frames: FaultFrame[], search: string) =>
  frames.some((frame) => matches(search, byLine(frame), `${frame.function} ${shortened(placeOf(frame))}`));

function pathsOf(profile: FaultProfile, justMyCode: boolean, search: string): Path[] {
  const all = profile.stacks.map((stack) => ({ faults: stack, frames: framesOf(profile, stack, justMyCode) }));
  return all.filter(({ frames }) =>
    frames.length === 0 ? matches(search, NO_STACK) : search === "" || hasMatch(frames, search),
  );
}

const byLine = (frame: FaultFrame) => `${frame.function} ${placeOf(frame)}`;

/** From where threads start. Calls of one function are one node. */
export const faultsTopDown = recent((profile: FaultProfile, justMyCode: boolean, search: string) => {
  const paths = pathsOf(profile, justMyCode, search);
  for (const path of paths) path.frames.reverse();
  return call(TOP, paths, 0, (frame) => frame.function);
});

/** From the lines that fault to their callers. */
export const faultsBottomUp = recent((profile: FaultProfile, justMyCode: boolean, search: string) =>
  call(0, pathsOf(profile, justMyCode, search), 0, byLine).children(),
);

export const TARGET_KINDS: Record<TargetKind, string> = {
  heap: "Heap",
  stack: "Stacks",
  code: "Code",
  file: "Data",
  other: "Other mappings",
  heaplens: "heaplens itself",
};

/** The words between a target and the first frame of its site. */
export const originOf = ({ kind }: FaultTarget, frame: FaultFrame | undefined) =>
  kind !== "heap" ? undefined : frame ? "allocated by" : "at no known site";

export interface TargetRow extends FaultCall {
  /** None for the callers of a site, which are the rows below it. */
  target?: FaultTarget;
}

export const targetRows = recent((profile: FaultProfile, justMyCode: boolean, search: string): TargetRow[] =>
  profile.targets.flatMap((target, key) => {
    const frames = target.site ? framesOf(profile, target.site, justMyCode) : [];
    const name = [TARGET_KINDS[target.kind], target.name, originOf(target, frames.at(0))].filter(Boolean).join(" ");
    if (!matches(search, name) && !hasMatch(frames, search)) return [];
    return { ...call(key, [{ faults: target, frames }], 1, byLine), target };
  }),
);
