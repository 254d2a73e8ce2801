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

/** The tabs of each browser that no test is using. Starting one takes longer than most tests. */
const idleTabs = new WeakMap();
let visits = 0;

/** Opens a report from its file and has `use` drive it. Any error, warning, dialog or request fails. */
export async function visit(browser, path, fragment, use, options = {}) {
  const { viewport = { width: 1440, height: 900 }, offline = true } = options;
  if (!idleTabs.has(browser)) idleTabs.set(browser, []);
  const page = idleTabs.get(browser).pop() ?? (await browser.newPage({ viewport, offline }));
  // The query makes it load anew.
  const [trouble, url] = [[], `${pathToFileURL(path).href}?${++visits}`];
  const listeners = Object.entries({
    console: (message) => trouble.push(`${message.type()}: ${message.text()}`),
    pageerror: (error) => trouble.push(error.stack),
    dialog: (dialog) => trouble.push(`dialog: ${dialog.message()}`),
    request: (request) => request.url() === url || trouble.push(`request: ${request.url()}`),
  });
  page.setDefaultTimeout(60_000);
  for (const [event, listener] of listeners) page.on(event, listener);
  try {
    await page.setViewportSize(viewport);
    await page.goto(`${url}#${fragment}`);
    const result = await use(page);
    // This leaves nothing under the pointer, and waits for what the page has yet to report.
    await page.mouse.move(0, 0);
    for (const [event, listener] of listeners) page.off(event, listener);
    idleTabs.get(browser).push(page);
    return result;
  } catch (error) {
    await page.close();
    throw error;
  } finally {
    assert.deepEqual(trouble, []);
  }
}

export const fixture = (name) => join(root, "tracker/tests/fixtures", `${name}.heaplens`);
