// Unpacks what `src/report/packed.rs` writes.

import { inflateSync } from "fflate";

import type { Packed, PackedTable } from "./schema";

function inflated(base64: string): Uint8Array {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return inflateSync(bytes);
}

export function unpack<T>(packed: Packed<T>): T {
  return JSON.parse(new TextDecoder().decode(inflated(packed))) as T;
}

export type Table<Name extends string> = Record<Name, Float64Array> & { rows: number };

const tables = new WeakMap<object, unknown>();

/** Unpacks a table on first use. */
export function table<Name extends string>(packed: PackedTable<Name>): Table<Name> {
  if (!tables.has(packed)) tables.set(packed, unpackTable(packed));
  return tables.get(packed) as Table<Name>;
}

function unpackTable({ rows, columns, data }: PackedTable<string>): object {
  const bytes = inflated(data);
  const result: Record<string, unknown> = { rows };
  let offset = 0;
  for (const name of columns) {
    const values = new Float64Array(rows);
    const isDifferences = bytes[offset] === 1;
    offset = readNumbers(bytes, offset + 1, values);
    if (isDifferences) accumulate(values);
    result[name] = values;
  }
  return result;
}

/** Multiplies, because JavaScript's shifts have only 32 bits. */
function readNumbers(bytes: Uint8Array, offset: number, values: Float64Array): number {
  for (let row = 0; row < values.length; row++) {
    let byte = bytes[offset++];
    let value = byte & 0x7f;
    for (let scale = 128; byte >= 0x80; scale *= 128) {
      byte = bytes[offset++];
      value += (byte & 0x7f) * scale;
    }
    values[row] = value;
  }
  return offset;
}

function accumulate(zigzags: Float64Array): void {
  let last = 0;
  for (let row = 0; row < zigzags.length; row++) {
    const zigzag = zigzags[row];
    last += (zigzag & 1) === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
    zigzags[row] = last;
  }
}
