// Where the keyboard's focus goes.

/** Focuses the first of `selectors` that the page has. */
export function focusFirst(...selectors: string[]): void {
  const found = selectors.map((selector) => document.querySelector<HTMLElement>(selector));
  found.find((element) => element !== null)?.focus();
}

export const focusResults = () => focusFirst("main :is(a.suspect, .grid table, .boxes)", "main");

/** Runs `draw`. If that removes the element in focus, whatever has taken its place gets the focus. */
export function keepingFocus(draw: () => void): void {
  const had = document.activeElement;
  const wasOfType = had?.closest(".instance, .pane");
  draw();
  if (!had || had.isConnected || document.activeElement !== document.body) return;
  const label = had.getAttribute("aria-label");
  if (wasOfType) {
    const same = `.instance table[aria-label="${CSS.escape(label ?? "")}"]`;
    focusFirst(same, ".instance .scrolls", ".pane table", ".list table", "main");
  } else focusResults();
}
