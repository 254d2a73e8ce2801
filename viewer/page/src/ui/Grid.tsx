// A table or a tree with sortable columns. Only the rows in sight are in the document.

import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";

import { fit } from "./fitting";
import { type Column, type Sorting, orderOf, sortByColumn, sorted } from "./sorting";

/** As `--row` in the style sheet. */
const ROW_HEIGHT = 26;
/** What each further line of text adds. */
const LINE_HEIGHT = 18;
const SPARE_ROWS = 6;
const USUAL_ROWS = 16;
const PAGE_ROWS = 15;
/** Deeper rows are indented no further, or their names would leave the column. */
const MAX_INDENTS = 24;
const MAX_TIGHT_INDENTS = 6;

interface Props<Row> {
  label: string;
  rows: readonly Row[];
  columns: Column<Row>[];
  keyOf: (row: Row) => string | number;
  sorting?: Sorting;
  /** Makes it a tree. */
  childrenOf?: (row: Row) => readonly Row[];
  /** Whether a row is open until the reader closes it. `place` is among its siblings. */
  startsOpen?: (row: Row, place: number, depth: number) => boolean;
  selected?: string | number;
  /** On a click, and when the arrow keys reach a row. */
  onSelect?: (row: Row) => void;
  /** On Enter and on a double click. */
  onOpen?: (row: Row) => void;
  /** Says why there is no row. */
  empty: ComponentChildren;
}

interface Line<Row> {
  row: Row;
  /** The keys from the top down to it. */
  path: string;
  depth: number;
  isOpen: boolean;
}

function linesOf<Row>(props: Props<Row>, toggled: ReadonlyMap<string, boolean>): Line<Row>[] {
  const lines: Line<Row>[] = [];
  const add = (rows: readonly Row[], above: string, depth: number) => {
    sorted(rows, props.columns, props.sorting).forEach((row, place) => {
      const path = above + String(props.keyOf(row));
      const isOpen = toggled.get(path) ?? props.startsOpen?.(row, place, depth) ?? false;
      lines.push({ row, path, depth, isOpen });
      if (isOpen && props.childrenOf) add(props.childrenOf(row), `${path}/`, depth + 1);
    });
  };
  add(props.rows, "", 0);
  return lines;
}

export function Grid<Row>(props: Props<Row>) {
  const { childrenOf, sorting } = props;
  const [room, setRoom] = useState<number>();
  const { columns, width, textLines } = fit(props.columns, sorting, room);
  const rowHeight = ROW_HEIGHT + (textLines - 1) * LINE_HEIGHT;
  const [toggled, setToggled] = useState<ReadonlyMap<string, boolean>>(new Map());
  const [cursor, setCursor] = useState<string>();
  const [firstInSight, setFirstInSight] = useState(0);
  const [inSight, setInSight] = useState(USUAL_ROWS);
  const scroller = useRef<HTMLDivElement>(null);
  const id = useId();

  // Scrolling and moving the cursor leave the props as they are, and need no new sort.
  const cache = useRef<{ props: Props<Row>; toggled: typeof toggled; lines: Line<Row>[] }>(undefined);
  if (cache.current?.props !== props || cache.current.toggled !== toggled) {
    cache.current = { props, toggled, lines: linesOf(props, toggled) };
  }
  const { lines } = cache.current;
  const currentPath = props.onSelect ? props.selected?.toString() : cursor;
  const current = currentPath === undefined ? -1 : lines.findIndex((line) => line.path === currentPath);

  const order = orderOf(columns, sorting);
  const isChosen = props.selected !== undefined || cursor !== undefined;
  useLayoutEffect(() => {
    const box = scroller.current;
    if (!box || !isChosen || current < 0) return;
    const top = current * rowHeight;
    box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + rowHeight + ROW_HEIGHT + 2 - box.clientHeight));
  }, [current, isChosen, rowHeight]);

  // Each change of the window's size draws the page again, which makes new lines.
  useLayoutEffect(() => {
    setInSight(Math.max(USUAL_ROWS, Math.ceil((scroller.current?.clientHeight ?? 0) / ROW_HEIGHT)));
    setRoom(scroller.current?.clientWidth);
  }, [lines, textLines]);

  const hasChildren = (line: Line<Row>) => (childrenOf?.(line.row).length ?? 0) > 0;
  const setOpen = (line: Line<Row>, isOpen: boolean) => setToggled(new Map(toggled).set(line.path, isOpen));
  const moveTo = (index: number) => {
    const line = lines[Math.max(0, Math.min(lines.length - 1, index))];
    setCursor(line.path);
    props.onSelect?.(line.row);
  };
  const open = (line: Line<Row>) => {
    if (props.onOpen) props.onOpen(line.row);
    else if (childrenOf) setOpen(line, !line.isOpen);
  };

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.target !== event.currentTarget || lines.length === 0 || event.altKey || event.metaKey) return;
    const line = current < 0 ? undefined : lines[current];
    const steps: Record<string, number | undefined> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: PAGE_ROWS,
      PageUp: -PAGE_ROWS,
      End: lines.length,
      Home: -lines.length,
    };
    const step = steps[event.key];
    if (step !== undefined) moveTo(current + step);
    else if (!line) return;
    else if (event.key === "Enter") open(line);
    else if (event.key === "ArrowRight" && hasChildren(line)) {
      if (line.isOpen) moveTo(current + 1);
      else setOpen(line, true);
    } else if (event.key === "ArrowLeft" && childrenOf) {
      if (line.isOpen && hasChildren(line)) setOpen(line, false);
      else if (line.depth > 0) moveTo(lines.findLastIndex((above, at) => at < current && above.depth < line.depth));
    } else return;
    event.preventDefault();
  };

  const first = Math.max(0, Math.min(firstInSight, lines.length - inSight) - SPARE_ROWS);
  const shown = lines.slice(first, first + inSight + 2 * SPARE_ROWS);
  const spacer = (rows: number) => rows > 0 && <tr aria-hidden="true" style={{ height: `${rows * rowHeight}px` }} />;
  const indent = (depth: number) =>
    width === undefined ? Math.min(depth, MAX_INDENTS) * 12 : Math.min(depth, MAX_TIGHT_INDENTS) * 6;

  const twisty = (line: Line<Row>) => (
    <span
      class={hasChildren(line) ? (line.isOpen ? "twisty open" : "twisty closed") : "twisty"}
      style={{ marginLeft: `${indent(line.depth)}px` }}
      onClick={() => setOpen(line, !line.isOpen)}
      onDblClick={(event) => event.stopPropagation()}
    />
  );

  return (
    <div
      class="grid"
      ref={scroller}
      onScroll={(event) => setFirstInSight(Math.floor(event.currentTarget.scrollTop / rowHeight / 4) * 4)}
    >
      <table
        role={childrenOf ? "treegrid" : "grid"}
        aria-label={props.label}
        aria-rowcount={lines.length + 1}
        aria-activedescendant={current < first || current >= first + shown.length ? undefined : `${id}-${current}`}
        class={textLines > 1 ? "wraps" : undefined}
        style={{ width: width === undefined ? undefined : `${width}px`, "--lines": textLines }}
        tabIndex={0}
        onKeyDown={onKeyDown}
      >
        <thead>
          <tr>
            {columns.map((column) => (
              <th
                key={column.id}
                scope="col"
                class={column.isNumber ? "number" : undefined}
                style={column.width === undefined ? undefined : { width: `${column.width}px` }}
                title={column.hint}
                aria-sort={order?.column === column ? (order.isDescending ? "descending" : "ascending") : undefined}
              >
                {sorting && column.sortBy ? (
                  <button type="button" onClick={() => sortByColumn(column, columns, sorting)}>
                    {column.title}
                  </button>
                ) : (
                  column.title
                )}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {spacer(first)}
          {shown.map((line, at) => (
            <tr
              key={first + at}
              id={`${id}-${first + at}`}
              aria-rowindex={first + at + 2}
              aria-level={childrenOf && line.depth + 1}
              aria-expanded={hasChildren(line) ? line.isOpen : undefined}
              aria-selected={first + at === current}
              onClick={(event) => {
                if (!(event.target instanceof Element && event.target.closest("a"))) moveTo(first + at);
              }}
              onDblClick={() => open(line)}
            >
              {columns.map((column, place) => (
                <td key={column.id} class={column.isNumber ? "number" : undefined}>
                  {column.width === undefined ? (
                    <div class="name">
                      {place === 0 && childrenOf && twisty(line)}
                      <div>{column.cell(line.row)}</div>
                    </div>
                  ) : (
                    column.cell(line.row)
                  )}
                </td>
              ))}
            </tr>
          ))}
          {spacer(lines.length - first - shown.length)}
        </tbody>
      </table>
      {lines.length === 0 && <div class="no-rows">{props.empty}</div>}
    </div>
  );
}
