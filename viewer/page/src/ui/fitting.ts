// Fits the columns of a grid to its width. Names give way last.

import type { Column, Sorting } from "./sorting";

/** In pixels: what a name needs to stay on one line beside all figures, and what it gets otherwise. */
const MIN_NAME = 300;
const FULL_NAME = 400;
/** The first figure stays in sight if it leaves this much. */
const MIN_WRAPPED_NAME = 200;

export interface Fit<Row> {
  columns: Column<Row>[];
  /** Of the whole table, if it is wider than its box. */
  width: number | undefined;
  /** How many lines of text a row has. */
  textLines: number;
}

/**
 * Where not all fit, the names come first, and then the figures that matter most. The other columns
 * start at the edge of the box, so that no figure is cut, and are reached by scrolling.
 */
export function fit<Row>(columns: Column<Row>[], sorting: Sorting | undefined, room: number | undefined): Fit<Row> {
  const [names, fixed] = [true, false].map((isName) => columns.filter(({ width }) => (width === undefined) === isName));
  let hidden = fixed.reduce((total, { width = 0 }) => total + width, 0);
  if (room === undefined || room - hidden >= names.length * MIN_NAME)
    return { columns, width: undefined, textLines: 1 };

  const usual = sorting?.usual.replace(/^-/, "");
  const rank = ({ id, isNumber, isMain }: Column<Row>) => (isNumber && id === usual ? 0 : isMain ? 1 : 2);
  fixed.sort((one, other) => rank(one) - rank(other));
  let left = room;
  for (const [at, { width = 0 }] of fixed.entries()) {
    if (left - width < names.length * (at === 0 ? MIN_WRAPPED_NAME : FULL_NAME)) break;
    [left, hidden] = [left - width, hidden - width];
  }
  const each = left / names.length;
  const textLines = each >= FULL_NAME ? 1 : each >= MIN_WRAPPED_NAME ? 2 : 4;
  return { columns: [...names, ...fixed], width: room + hidden, textLines };
}
