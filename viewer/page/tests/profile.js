// A profile of page faults. It is written here, since not every machine has perf events.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { MARKUP, scratch } from "./support.js";

export function profileFolder() {
  const frame = (name, line, origin = "user") => ({ function: name, file: "src/main.rs", line, origin });
  const frames = [frame("app::main", 3), frame("app::fill", 9), frame("memset", null, "runtime"), frame(MARKUP, 20)];
  const site = (own, ...stack) => ({ own_frame: frames[own], stack });
  const faults = (minor, major = 0) => ({ minor, major });
  const profile = {
    kind: "faults",
    version: 1,
    program: "app",
    total: faults(1007, 4),
    sampled: faults(1000, 4),
    lost: faults(5),
    unseen: faults(2),
    guessed_stacks: 800,
    cut_stacks: 0,
    notes: ["the lists lack 5 faults"],
    stacks: [
      { ...faults(900), guessed: { callers: 800, line: 0 }, ...site(1, 2, 1, 0) },
      { ...faults(100, 4), ...site(3, 3, 0) },
    ],
    targets: [
      { ...faults(900), kind: "heap", name: null, site: site(1, 1, 0) },
      { ...faults(100, 4), kind: "file", name: "/data/index", site: null },
    ],
    frames,
  };
  const folder = join(scratch, "faults");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "faults.json"), JSON.stringify(profile));
  return folder;
}
