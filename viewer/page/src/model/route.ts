// The view, kept in the URL's fragment.

/** `null` takes a parameter out. */
export type Changes = Record<string, string | number | null>;

/** What stays the same when the reader goes to another view. */
const SHARED_BY_VIEWS = ["snapshot", "base", "heap", "thread", "scope", "code", "theme", "run", "chart", "time"];

const read = () => new URLSearchParams(location.hash.slice(1));
let current = read();
let listener: (() => void) | undefined;

export function onRoute(changed: () => void): void {
  listener = changed;
  addEventListener("hashchange", () => {
    if (read().toString() === current.toString()) return;
    current = read();
    changed();
  });
}

export function parameter(name: string): string | null {
  return current.get(name);
}

/** The one of `choices` that a parameter names, or else the first. */
export function choice<T extends { id: string }>(name: string, choices: readonly T[]): T {
  return choices.find(({ id }) => id === parameter(name)) ?? choices[0];
}

/** A parameter that is an index below `length`. */
export function indexParameter(name: string, length: number): number | undefined {
  const text = parameter(name) ?? "";
  return /^\d+$/.test(text) && Number(text) < length ? Number(text) : undefined;
}

function changed(changes: Changes): URLSearchParams {
  const kept = [...current].filter(([name]) => !("view" in changes) || SHARED_BY_VIEWS.includes(name));
  const next = new URLSearchParams(kept);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) next.delete(name);
    else next.set(name, String(value));
  }
  return next;
}

export function href(changes: Changes): string {
  return `#${changed(changes).toString()}`;
}

/** Goes somewhere that the Back button returns from. */
export function go(changes: Changes): void {
  current = changed(changes);
  location.assign(`#${current.toString()}`);
  listener?.();
}

/** As `go`, for steps too small for the history. */
export function adjust(changes: Changes): void {
  current = changed(changes);
  location.replace(`#${current.toString()}`);
  listener?.();
}
