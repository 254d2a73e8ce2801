// Records the examples, makes reports of them, and opens those in a browser.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";

import { chromium, firefox } from "playwright-core";

export const root = resolve(import.meta.dirname, "../../..");
const target = resolve(root, process.env.CARGO_TARGET_DIR ?? "target");

export const MARKUP = `</script><img src=x onerror=alert(1)><!--{{data}}$&"'`;

/** A folder that is removed when the process ends. */
export const scratch = mkdtempSync(join(tmpdir(), "heaplens-page-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** Runs a program of the workspace and gives what it printed. */
export async function run(program, args, { profile = "debug", env = {} } = {}) {
  const path = resolve(target, profile, program);
  assert(existsSync(path), `${path} is not built: viewer/page/test builds it`);
  const options = { cwd: scratch, env: { ...process.env, ...env }, maxBuffer: 1 << 30 };
  return (await promisify(execFile)(path, args, options)).stdout;
}

let reports = 0;

/** The path of a new report. */
export async function report(args, options) {
  const path = join(scratch, `report-${++reports}.html`);
  await run("cargo-heaplens", ["report", ...args, "-o", path], options);
  return path;
}

function onPath(...names) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = names.flatMap((name) => folders.map((it) => join(it, name))).find((it) => existsSync(it));
  assert(found, `${names[0]} is not on PATH: on Debian, install the package of that name`);
  return found;
}

export function launch() {
  const executablePath = onPath("chromium", "chromium-browser", "google-chrome");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** This channel drives an ordinary Firefox. Playwright 1.66 sends it a command that Firefox ESR 153 lacks. */
export const launchFirefox = () =>
  firefox.launch({ channel: "moz-firefox", executablePath: onPath("firefox-esr", "firefox") });

/** Opens a report from its file and has `use` drive it. Any error, warning, dialog or request fails. */
export async function visit(browser, path, fragment, use, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, offline: true, ...options });
  const [page, trouble, url] = [await context.newPage(), [], pathToFileURL(path).href];
  page.setDefaultTimeout(60_000);
  page.on("console", (message) => trouble.push(`${message.type()}: ${message.text()}`));
  page.on("pageerror", (error) => trouble.push(error.stack));
  page.on("dialog", (dialog) => trouble.push(`dialog: ${dialog.message()}`));
  page.on("request", (request) => request.url() === url || trouble.push(`request: ${request.url()}`));
  try {
    await page.goto(`${url}#${fragment}`);
    return await use(page);
  } finally {
    await context.close();
    assert.deepEqual(trouble, []);
  }
}
