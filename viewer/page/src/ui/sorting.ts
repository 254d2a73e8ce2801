// The columns of a grid, and their order, which is kept in the URL.

import type { ComponentChildren } from "preact";

import { adjust, parameter } from "../model/route";

export interface Column<Row> {
  id: string;
  title: string;
  /** In pixels. Columns without one share the rest. */
  width?: number;
  isNumber?: boolean;
  /** Where not all columns fit, a main text goes below the name, and a main figure before other figures. */
  isMain?: boolean;
  hint?: string;
  cell: (row: Row) => ComponentChildren;
  sortBy?: (row: Row) => number | string;
}

export interface Sorting {
  /** The name in the URL. */
  parameter: string;
  /** A column's id, after a `-` for largest first. */
  usual: string;
}

export function orderOf<Row>(columns: Column<Row>[], sorting: Sorting | undefined) {
  const find = (text: string | null) => {
    const column = columns.find(({ id, sortBy }) => sortBy && id === text?.replace(/^-/, ""));
    return column && { column, isDescending: text?.startsWith("-") ?? false };
  };
  return sorting && (find(parameter(sorting.parameter)) ?? find(sorting.usual));
}

export function sorted<Row>(
  rows: readonly Row[],
  columns: Column<Row>[],
  sorting: Sorting | undefined,
): readonly Row[] {
  const order = orderOf(columns, sorting);
  if (!order?.column.sortBy || rows.length < 2) return rows;
  const [keys, sign] = [rows.map(order.column.sortBy), order.isDescending ? -1 : 1];
  const indexes = keys.map((_, at) => at);
  indexes.sort((one, other) => (keys[one] < keys[other] ? -sign : keys[one] > keys[other] ? sign : 0));
  return indexes.map((at) => rows[at]);
}

/** Numbers start with the largest and text with A; a second click turns the order round. */
export function sortByColumn<Row>(column: Column<Row>, columns: Column<Row>[], sorting: Sorting): void {
  const order = orderOf(columns, sorting);
  const isDescending = order?.column === column ? !order.isDescending : column.isNumber;
  adjust({ [sorting.parameter]: (isDescending ? "-" : "") + column.id });
}
