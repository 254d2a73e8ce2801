// Every kind of input that a report can have. Each function gives the arguments of `report`, and
// where its last snapshot is one file, that file.

import { execFileSync, spawn } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";

import { profileFolder } from "./profile.js";
import { file, folder, markupFolder } from "./shop.js";
import { fixture, root, run, scratch } from "./support.js";
import { writeGap, writeLeakAndFix } from "./timelines.js";

const files = (...args) => ({ args, last: args.at(-1) });

let awkward;

/** Links `programs/awkward.rs` to the library that the examples use, in the layout that cargo would. */
function awkwardProgram() {
  if (awkward) return awkward;
  const messages = execFileSync(join(root, "viewer/page/programs"), ["--message-format=json"], { maxBuffer: 1 << 30 })
    .toString()
    .trim()
    .split("\n");
  const isLibrary = ({ target, profile }) => target?.name === "heaplens" && profile?.test === false;
  const library = messages
    .map((line) => JSON.parse(line))
    .find(isLibrary)
    .filenames.find((it) => it.endsWith(".rlib"));
  const deps = join(scratch, "target/debug/deps");
  mkdirSync(deps, { recursive: true });
  awkward = join(deps, "awkward-0123456789abcdef");
  const source = join(import.meta.dirname, "programs/awkward.rs");
  const links = ["--extern", `heaplens=${library}`, "-L", join(library, "..")];
  execFileSync("rustc", ["--edition=2024", "--test", "-g", source, "-o", awkward, ...links], { cwd: root });
  return awkward;
}

export const INPUTS = {
  shop: () => ({ args: [folder], last: file(4) }),
  "no references": () => files(fixture("shop-v1-before"), fixture("shop-v1")),
  sampled: () => files(fixture("pantry-v1-sampled")),
  "two builds": () => files(fixture("shop-v1"), fixture("club-v1")),
  tasks: () => files(fixture("relay-v1-before"), fixture("relay-v1")),
  waste: () => files(fixture("depot-v1")),
  faults: () => ({ args: [profileFolder()] }),
  "several runs": () => ({ args: [folder, markupFolder, writeGap(writeLeakAndFix(join(scratch, "runs")))] }),
  async "named heaps"() {
    await run("pools", [join(scratch, "pools")]);
    return files(...["before", "after"].map((name) => join(scratch, "pools", `${name}.heaplens`)));
  },
  async watch() {
    const [sleeper, logs] = [spawn("sleep", ["60"]), join(scratch, "watched")];
    await run("cargo-heaplens", ["watch", String(sleeper.pid), "-o", logs, "--for", "2s"]).finally(() =>
      sleeper.kill(),
    );
    return { args: [logs] };
  },
  async "failed tests"() {
    await run(awkwardProgram(), ["tests::"]).catch((error) => {
      if (!error.stdout?.includes("2 failed")) throw error;
    });
    return { args: [join(scratch, "target/heaplens")] };
  },
  async "past the limits"() {
    await run(awkwardProgram(), ["crowded"]);
    // Each thread has one scope, and a hundred choices take a while.
    return { ...files(join(scratch, "crowded.heaplens")), filters: ["Scope"] };
  },
};
