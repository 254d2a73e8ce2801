//! How bulky data goes into the page: deflated and in base64, in parts that it unpacks only when a
//! view needs them. `page/src/data/packed.ts` is the other side.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde::Serialize;

/// A value as JSON.
#[derive(Serialize)]
pub struct Packed(String);

impl Packed {
    pub fn of(value: &impl Serialize) -> Self {
        Self(deflated(&json(value)))
    }
}

/// Columns of whole numbers, one after the other.
///
/// A column is a byte that says how it is stored, and then a LEB128 number for each row: the value
/// itself, or its zigzag difference from the one before where that is shorter.
#[derive(Serialize)]
pub struct Table {
    rows: usize,
    columns: Vec<&'static str>,
    data: String,
}

impl Table {
    pub fn new<const N: usize>(
        columns: [&'static str; N],
        rows: impl IntoIterator<Item = [u64; N]>,
    ) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let mut bytes = Vec::new();
        for column in 0..N {
            let (mut plain, mut differences, mut last) = (vec![0], vec![1], 0);
            for row in &rows {
                let difference = row[column].wrapping_sub(last) as i64;
                push_number(&mut plain, row[column]);
                push_number(
                    &mut differences,
                    (difference << 1 ^ difference >> 63) as u64,
                );
                last = row[column];
            }
            bytes.extend(std::cmp::min_by_key(plain, differences, Vec::len));
        }
        Self {
            rows: rows.len(),
            columns: columns.to_vec(),
            data: deflated(&bytes),
        }
    }
}

/// How a column holds an optional index: 0 for none, and otherwise one more.
pub fn optional(index: Option<u32>) -> u64 {
    index.map_or(0, |index| u64::from(index) + 1)
}

pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the report's data has only text for keys")
}

fn push_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn deflated(bytes: &[u8]) -> String {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    let deflated = encoder.write_all(bytes).and_then(|()| encoder.finish());
    STANDARD.encode(deflated.expect("writing to memory does not fail"))
}
