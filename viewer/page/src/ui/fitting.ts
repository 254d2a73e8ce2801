// Fits the columns of a grid to its width. Names give way last.

import type { Column, Sorting } from "./sorting";

/** In pixels: what a name needs beside all figures, and what it gets otherwise. */
const MIN_NAME = 300;
const FULL_NAME = 400;

export interface Fit<Row> {
  /** For each cell of a row, the columns that it shows, one below the other. */
  cells: Column<Row>[][];
  /** Of the whole table, if not all columns fit. */
  width: number | undefined;
}

const widthOf = <Row>(columns: Column<Row>[]) => columns.reduce((total, { width = 0 }) => total + width, 0);

/**
 * Where not all fit, the names and the main texts share the first cell, and the figures that matter
 * most follow. The others start at the edge of the box, so that none is cut, and are reached by scrolling.
 */
export function fit<Row>(columns: Column<Row>[], sorting: Sorting | undefined, room: number | undefined): Fit<Row> {
  const names = columns.filter(({ width }) => width === undefined);
  if (room === undefined || room - widthOf(columns) >= names.length * MIN_NAME)
    return { cells: columns.map((column) => [column]), width: undefined };

  const first = [...names, ...columns.filter((it) => it.isMain && !it.isNumber && !names.includes(it))];
  const usual = sorting?.usual.replace(/^-/, "");
  const rank = ({ id, isNumber, isMain }: Column<Row>) => (isNumber && id === usual ? 0 : isMain ? 1 : 2);
  const others = columns.filter((it) => !first.includes(it)).sort((one, other) => rank(one) - rank(other));
  const hidden = others.filter((_, at) => at > 0 && room - widthOf(others.slice(0, at + 1)) < FULL_NAME);
  return { cells: [first, ...others.map((column) => [column])], width: room + widthOf(hidden) };
}
