// The frame around every view, and the keys that work everywhere.

import type { ComponentChildren } from "preact";

import { report } from "./data/report";
import { size } from "./model/format";
import { type Lens, currentLens, withoutBase } from "./model/lens";
import { adjust, choice, go, href, parameter } from "./model/route";
import { showsSnapshot } from "./model/runs";
import { unsplitBytes } from "./model/stacks";
import { Toolbar, toggleJustMyCode } from "./Toolbar";
import { focusResults } from "./ui/focus";
import { NoSnapshots, Note } from "./ui/parts";
import { AddressSpace } from "./views/AddressSpace";
import { Churn } from "./views/Churn";
import { PageFaults } from "./views/Faults";
import { Generations } from "./views/Generations";
import { Heaps } from "./views/Heaps";
import { Overview, Snapshots } from "./views/Overview";
import { Peak } from "./views/Peak";
import { Retention } from "./views/Retention";
import { Stacks } from "./views/Stacks";
import { Tasks } from "./views/Tasks";
import { Types } from "./views/Types";
import { Waste } from "./views/Waste";

function withSnapshot(View: (props: { lens: Lens }) => ComponentChildren) {
  return ({ lens }: { lens: Lens | undefined }) =>
    lens ? (
      <View lens={lens} />
    ) : (
      <div class="card fill">
        <NoSnapshots />
      </div>
    );
}

interface ViewEntry {
  id: string;
  /** For a view past the first nine, which have their digits. */
  key?: string;
  title: string;
  searches: string;
  /** Whether "Compare to" changes nothing in it. */
  ignoresBase?: boolean;
  View: (props: { lens: Lens | undefined }) => ComponentChildren;
}

const HEAP_VIEWS: ViewEntry[] = [
  { id: "overview", title: "Overview", searches: "suspects", View: Overview },
  { id: "snapshots", title: "Snapshots", searches: "labels", ignoresBase: true, View: withSnapshot(Snapshots) },
  { id: "types", title: "Types", searches: "types, or file:line", View: withSnapshot(Types) },
  { id: "stacks", title: "Stacks", searches: "functions and files", View: withSnapshot(Stacks) },
  { id: "retention", title: "Retention", searches: "holders", View: withSnapshot(Retention) },
  { id: "generations", title: "Generations", searches: "types", ignoresBase: true, View: withSnapshot(Generations) },
  { id: "heaps", title: "Heaps", searches: "functions and files", View: withSnapshot(Heaps) },
  { id: "address-space", title: "Address space", searches: "regions", View: withSnapshot(AddressSpace) },
  { id: "tasks", title: "Tasks", searches: "functions and variables", View: withSnapshot(Tasks) },
  {
    id: "peak",
    key: "p",
    title: "Peak",
    searches: "functions, files and types",
    ignoresBase: true,
    View: withSnapshot(Peak),
  },
  {
    id: "churn",
    key: "c",
    title: "Churn",
    searches: "functions and files",
    ignoresBase: true,
    View: withSnapshot(Churn),
  },
  {
    id: "waste",
    key: "w",
    title: "Waste",
    searches: "holders and kinds",
    ignoresBase: true,
    View: withSnapshot(Waste),
  },
];

const FAULTS: ViewEntry = {
  id: "faults",
  key: "0",
  title: "Page faults",
  searches: "functions and files",
  View: PageFaults,
};
const hasHeap = report.snapshots.length + report.runs.length + report.failures.length > 0;
const VIEWS = report.faults.length === 0 ? HEAP_VIEWS : hasHeap ? [...HEAP_VIEWS, FAULTS] : [FAULTS];

const KEYS = [
  ...(VIEWS.length > 1 ? [["1 – 9", "Go to a view"]] : []),
  ...VIEWS.flatMap(({ key, title }) => (key === undefined ? [] : [[key, title]])),
  ["[  ]", "Previous and next snapshot"],
  ["/", "Search"],
  ["m", "Just my code"],
  ["t", "Light or dark"],
  ["↑ ↓ ← →", "Move in a table, a tree or a graph"],
  ["+  -", "Zoom the timeline"],
  ["Enter", "Open a row, or zoom in"],
  ["Esc", "Close the instance, or zoom out"],
  ["?", "This list"],
];

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");

export function theme(): "light" | "dark" {
  const chosen = parameter("theme");
  return chosen === "light" || chosen === "dark" ? chosen : darkScheme.matches ? "dark" : "light";
}

const toggleTheme = () => adjust({ theme: theme() === "dark" ? "light" : "dark" });
const showKeys = () => document.querySelector("dialog")?.showModal();

function stepSnapshot(step: number): void {
  const index = (currentLens()?.snapshot.index ?? 0) + step;
  if (index >= 0 && index < report.snapshots.length) go(showsSnapshot(report.snapshots[index]));
}

export function onKey(event: KeyboardEvent): void {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || document.querySelector("dialog[open]")) return;
  if (target instanceof HTMLInputElement && target.type === "search") {
    if (key === "Enter" || key === "ArrowDown") {
      event.preventDefault();
      focusResults();
    }
    if (key === "Escape" && target.value === "") focusResults();
    return;
  }
  const actions = new Map<string, () => void>([
    ...VIEWS.map(({ id, key }, at) => [key ?? String(at + 1), () => go({ view: id })] as const),
    ["[", () => stepSnapshot(-1)],
    ["]", () => stepSnapshot(1)],
    ["/", () => document.getElementById("search")?.focus()],
    ["m", toggleJustMyCode],
    ["t", toggleTheme],
    ["?", showKeys],
    ["Escape", () => adjust({ instance: null })],
  ]);
  const action = actions.get(key);
  if (!action) return;
  event.preventDefault();
  action();
}

/** What the reader must know before trusting the figures. */
function caveats(lens: Lens): string[] {
  const { snapshot, base } = lens;
  const all = new Set([...snapshot.notes, ...(base?.notes ?? [])]);
  if (snapshot.coverage !== "the whole process") all.add(`This snapshot covers ${snapshot.coverage}.`);
  if (base && base.coverage !== snapshot.coverage) all.add(`The one it is compared to covers ${base.coverage}.`);
  if (base && base.time > snapshot.time) all.add("It is compared to a later snapshot, so growth shows as a decline.");
  const unsplit = unsplitBytes(lens);
  if (unsplit > 0) {
    all.add(
      `Lists of stacks, lines and lost blocks lack ${size(unsplit)} that pass the filters: this report does not split small stacks by thread and scope.`,
    );
  }
  return [...all];
}

function IconButton(props: { label: string; title?: string; onClick: () => void; children: ComponentChildren }) {
  const { label, title = label, onClick, children } = props;
  return (
    <button type="button" class="icon" aria-label={label} title={title} onClick={onClick}>
      <svg viewBox="0 0 20 20" aria-hidden="true">
        {children}
      </svg>
    </button>
  );
}

export function App() {
  const view = choice("view", VIEWS);
  const lens = view === FAULTS ? undefined : currentLens();
  return (
    <>
      <header class="top">
        <h1 title={`Made by heaplens ${report.version}`}>
          <svg viewBox="0 0 20 20" aria-hidden="true">
            <circle cx="9" cy="9" r="7" />
            <path d="M14 14l4.5 4.5M6 12V10M9 12V8M12 12V6" />
          </svg>
          <bdi>{report.title}</bdi>
        </h1>
        <nav class="tabs" aria-label="Views">
          {VIEWS.map((tab) => (
            <a key={tab.id} href={href({ view: tab.id })} aria-current={tab === view ? "page" : undefined}>
              {tab.title}
            </a>
          ))}
        </nav>
        <IconButton label="Switch between light and dark" title="Light or dark" onClick={toggleTheme}>
          <circle cx="10" cy="10" r="7" />
          <path class="solid" d="M10 3a7 7 0 0 1 0 14z" />
        </IconButton>
        <IconButton label="Keyboard shortcuts" onClick={showKeys}>
          <rect x="2" y="5" width="16" height="10" rx="2" />
          <path d="M5.5 8.5h.01M8.5 8.5h.01M11.5 8.5h.01M14.5 8.5h.01M7 12h6" />
        </IconButton>
      </header>
      <Toolbar lens={lens} searches={view.searches} compares={!view.ignoresBase} />
      <main key={view.id} tabIndex={-1}>
        {lens && caveats(view.ignoresBase ? withoutBase(lens) : lens).map((text) => <Note key={text}>{text}</Note>)}
        <view.View lens={lens} />
      </main>
      <dialog aria-label="Keyboard shortcuts" onClick={(event) => event.currentTarget.close()}>
        <h2>Keyboard shortcuts</h2>
        <dl>
          {KEYS.map(([keys, action]) => (
            <div key={keys}>
              <dt>
                <kbd>{keys}</kbd>
              </dt>
              <dd>{action}</dd>
            </div>
          ))}
        </dl>
      </dialog>
    </>
  );
}
