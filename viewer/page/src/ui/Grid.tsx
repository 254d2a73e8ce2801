// A table or a tree with sortable columns. Only the rows in sight are in the document.

import type { ComponentChildren } from "preact";
import { useId, useRef, useState } from "preact/hooks";

import { fit } from "./fitting";
import { useScrolling } from "./scrolling";
import { type Column, type Sorting, orderOf, sortByColumn, sorted } from "./sorting";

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
  const { columns, childrenOf, sorting } = props;
  const [toggled, setToggled] = useState<ReadonlyMap<string, boolean>>(new Map());
  const [cursor, setCursor] = useState<string>();
  const id = useId();

  // Scrolling and moving the cursor leave the props as they are, and need no new sort.
  const cache = useRef<{ props: Props<Row>; toggled: typeof toggled; lines: Line<Row>[] }>(undefined);
  if (cache.current?.props !== props || cache.current.toggled !== toggled) {
    cache.current = { props, toggled, lines: linesOf(props, toggled) };
  }
  const { lines } = cache.current;
  const currentPath = props.onSelect ? props.selected?.toString() : cursor;
  const current = currentPath === undefined ? -1 : lines.findIndex((line) => line.path === currentPath);

  const { scroller, onScroll, room, first, end, above, below } = useScrolling(lines, current);
  const { cells, width } = fit(columns, sorting, room);
  const order = orderOf(columns, sorting);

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
      else if (line.depth > 0) moveTo(lines.findLastIndex((other, at) => at < current && other.depth < line.depth));
    } else return;
    event.preventDefault();
  };

  const spacer = (pixels: number) => pixels > 0 && <tr aria-hidden="true" style={{ height: `${pixels}px` }} />;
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

  const heading = (column: Column<Row>) =>
    sorting && column.sortBy ? (
      <button
        key={column.id}
        type="button"
        class={order?.column === column ? "sorted" : undefined}
        title={column.hint}
        onClick={() => sortByColumn(column, columns, sorting)}
      >
        {column.title}
      </button>
    ) : (
      <span key={column.id} title={column.hint}>
        {column.title}
      </span>
    );

  return (
    <div class="grid" ref={scroller} onScroll={onScroll}>
      <table
        role={childrenOf ? "treegrid" : "grid"}
        aria-label={props.label}
        aria-rowcount={lines.length + 1}
        aria-activedescendant={current < first || current >= end ? undefined : `${id}-${current}`}
        class={width === undefined ? undefined : "tight"}
        style={width === undefined ? undefined : { width: `${width}px` }}
        tabIndex={0}
        onKeyDown={onKeyDown}
      >
        <thead>
          <tr>
            {cells.map((inCell) => (
              <th
                key={inCell[0].id}
                scope="col"
                class={inCell[0].isNumber ? "number" : undefined}
                style={inCell[0].width === undefined ? undefined : { width: `${inCell[0].width}px` }}
                aria-sort={
                  order && inCell.includes(order.column) ? (order.isDescending ? "descending" : "ascending") : undefined
                }
              >
                {inCell.map(heading)}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {spacer(above)}
          {lines.slice(first, end).map((line, at) => (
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
              {cells.map((inCell, place) =>
                inCell[0].isNumber ? (
                  <td key={inCell[0].id} class="number">
                    {inCell[0].cell(line.row)}
                  </td>
                ) : (
                  <td key={inCell[0].id}>
                    <div class="name">
                      {place === 0 && childrenOf && twisty(line)}
                      <div>
                        {inCell.map((column) => (
                          <div key={column.id} class="text">
                            {column.cell(line.row)}
                          </div>
                        ))}
                      </div>
                    </div>
                  </td>
                ),
              )}
            </tr>
          ))}
          {spacer(below)}
        </tbody>
      </table>
      {lines.length === 0 && <div class="no-rows">{props.empty}</div>}
    </div>
  );
}
