// Tells apart the rows of a list that have one name.

import { entry } from "./memo";

function grouped<Row, Key>(rows: readonly Row[], keyOf: (row: Row) => Key): Map<Key, Row[]> {
  const groups = new Map<Key, Row[]>();
  for (const row of rows) entry(groups, keyOf(row), () => []).push(row);
  return groups;
}

/** Gives each row the first of its `lines` in which it differs from the others of its name. */
export function withDistinctions<Row>(
  rows: readonly Row[],
  nameOf: (row: Row) => string,
  linesOf: (row: Row) => string[],
): (Row & { distinctions: string[] })[] {
  const all = rows.map((row) => ({ row, lines: linesOf(row), distinctions: [] as string[] }));
  const split = (alike: typeof all, at: number) => {
    if (alike.length < 2 || alike.every(({ lines }) => at >= lines.length)) return;
    const parts = grouped(alike, ({ lines }) => lines.at(at));
    for (const [line, part] of parts) {
      if (parts.size > 1 && line !== undefined) for (const { distinctions } of part) distinctions.push(line);
      split(part, at + 1);
    }
  };
  for (const alike of grouped(all, ({ row }) => nameOf(row)).values()) split(alike, 0);
  return all.map(({ row, distinctions }) => ({ ...row, distinctions }));
}
