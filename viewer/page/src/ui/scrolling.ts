// Which rows of a grid are in sight. A row counts as one line of text high until it has been drawn.

import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";

/** As `--row` in the style sheet. */
const ROW_HEIGHT = 26;
const SPARE_ROWS = 6;
const USUAL_ROWS = 16;
/** Scrolling by fewer rows draws nothing. */
const SCROLL_STEP = 4;

/** The last row that starts at or above `y`. */
function rowAt(tops: Float64Array, y: number): number {
  let [low, high] = [0, tops.length - 1];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (tops[middle] <= y) low = middle;
    else high = middle;
  }
  return low;
}

/** Gives the rows to draw, from `first` up to `end`, and the pixels around them. It scrolls to `wanted` when that changes. */
export function useScrolling(lines: readonly { path: string }[], wanted: number) {
  const scroller = useRef<HTMLDivElement>(null);
  const [firstInSight, setFirstInSight] = useState(0);
  const [inSight, setInSight] = useState(USUAL_ROWS);
  const [room, setRoom] = useState<number>();
  const [heights, setHeights] = useState<ReadonlyMap<string, number>>(new Map());
  const reached = useRef(-1);

  const tops = useMemo(() => {
    const sums = new Float64Array(lines.length + 1);
    lines.forEach(({ path }, at) => (sums[at + 1] = sums[at] + (heights.get(path) ?? ROW_HEIGHT)));
    return sums;
  }, [lines, heights]);
  const first = Math.max(0, Math.min(firstInSight, lines.length - inSight) - SPARE_ROWS);
  const end = Math.min(lines.length, first + inSight + 2 * SPARE_ROWS);

  // Each change of the window's size draws the page again, which makes new lines.
  useLayoutEffect(() => {
    setInSight(Math.max(USUAL_ROWS, Math.ceil((scroller.current?.clientHeight ?? 0) / ROW_HEIGHT)));
    setRoom(scroller.current?.clientWidth);
  }, [lines]);

  useLayoutEffect(() => {
    const box = scroller.current;
    if (!box) return;
    const measured: [string, number][] = [];
    let grownAbove = 0;
    box.querySelectorAll("tbody tr[id]").forEach((row, place) => {
      const [at, { height }] = [first + place, row.getBoundingClientRect()];
      const grown = height - (tops[at + 1] - tops[at]);
      if (Math.abs(grown) < 0.5) return;
      measured.push([lines[at].path, height]);
      if (tops[at + 1] <= box.scrollTop) grownAbove += grown;
    });
    if (measured.length > 0) {
      // The rows in sight stay where they were.
      if (grownAbove !== 0) box.scrollTop += grownAbove;
      setHeights((known) => new Map([...known, ...measured]));
    } else if (wanted < 0) reached.current = wanted;
    else if (reached.current !== wanted) {
      const lowest = tops[wanted + 1] + (box.querySelector("thead")?.offsetHeight ?? 0) + 2 - box.clientHeight;
      box.scrollTop = Math.min(tops[wanted], Math.max(box.scrollTop, lowest));
      // Its height is known only once it is drawn.
      if (wanted >= first && wanted < end) reached.current = wanted;
    }
  }, [lines, tops, first, end, room, wanted]);

  const onScroll = () => {
    const row = rowAt(tops, scroller.current?.scrollTop ?? 0);
    setFirstInSight(row - (row % SCROLL_STEP));
  };
  return { scroller, onScroll, room, first, end, above: tops[first], below: tops[lines.length] - tops[end] };
}
