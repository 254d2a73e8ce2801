// Sizes, counts and changes, and the columns that show them.

import { type Format, count, signed, size } from "../model/format";
import type { Amounts, Lens } from "../model/lens";
import type { Column } from "./sorting";

const exactly = (value: number, format: Format) => (format === size ? `${count(value)} bytes` : undefined);

export function Figure({ value, format }: { value: number; format: Format }) {
  return (
    <span class={value === 0 ? "faint" : undefined} title={exactly(value, format)}>
      {format(value)}
    </span>
  );
}

/** Up in red and down in green, with an arrow for those who cannot tell the two apart. */
export function Change({ value, format }: { value: number; format: Format }) {
  if (value === 0) return <span class="change faint">0</span>;
  return (
    <span class={value > 0 ? "change up" : "change down"} title={exactly(value, format)}>
      {signed(value, format)}
      <span class="arrow" aria-hidden="true">
        {value > 0 ? "▲" : "▼"}
      </span>
    </span>
  );
}

const widthFor = (title: string, minWidth: number) => Math.max(minWidth, 7 * title.length + 22);

export function figureColumn<Row>(
  id: string,
  title: string,
  format: Format,
  value: (row: Row) => number,
  hint?: string,
): Column<Row> {
  const cell = (row: Row) => <Figure value={value(row)} format={format} />;
  return { id, title, hint, width: widthFor(title, 92), isNumber: true, sortBy: value, cell };
}

export function changeColumn<Row>(id: string, title: string, format: Format, value: (row: Row) => number): Column<Row> {
  const cell = (row: Row) => <Change value={value(row)} format={format} />;
  return { id, title, width: widthFor(title, 112), isNumber: true, sortBy: value, cell };
}

export function textColumn<Row>(id: string, title: string, text: (row: Row) => string, width?: number): Column<Row> {
  return { id, title, width, sortBy: text, cell: (row) => <span title={text(row)}>{text(row)}</span> };
}

/** Count and size, each followed by its change if there is a base. */
export function amountColumns<Row extends Amounts>(lens: Pick<Lens, "base">): Column<Row>[] {
  return present<Column<Row>>(
    figureColumn("blocks", "Count", count, (row) => row.blocks),
    lens.base && changeColumn("blocksChange", "Count change", count, (row) => row.blocksChange),
    { ...figureColumn<Row>("bytes", "Size", size, (row) => row.bytes), isMain: true },
    lens.base && changeColumn("bytesChange", "Size change", size, (row) => row.bytesChange),
  );
}

export function usualOrder(lens: Pick<Lens, "base">): string {
  return lens.base ? "-bytesChange" : "-bytes";
}

export function present<T>(...items: (T | false | undefined)[]): T[] {
  return items.filter((item): item is T => item !== false && item !== undefined);
}
