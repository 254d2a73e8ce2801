// Gives a snapshot's types and functions names that no compiler would.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { deflateRawSync, gzipSync, inflateRawSync } from "node:zlib";

const HEADER_BYTES = 40;

/** A gzip stream ends in the CRC-32 of its contents and their length. */
const checksum = (bytes) => gzipSync(bytes).subarray(-8, -4);

/** Each new name must be as long as the old one, so that nothing else in the file moves. */
export function rename(path, names) {
  const file = readFileSync(path);
  let contents = inflateRawSync(file.subarray(HEADER_BYTES)).toString("latin1");
  for (const [old, fresh] of Object.entries(names)) {
    assert(old.length === fresh.length && contents.includes(old), `cannot rename ${old}`);
    contents = contents.replaceAll(old, () => fresh);
  }
  const [header, payload] = [file.subarray(0, HEADER_BYTES), deflateRawSync(Buffer.from(contents, "latin1"))];
  header.writeBigUInt64LE(BigInt(payload.length), 16);
  checksum(payload).copy(header, 32);
  checksum(header.subarray(0, 36)).copy(header, 36);
  writeFileSync(path, Buffer.concat([header, payload]));
}
