//! How bulky data goes into the page: deflated and in base64, in parts that it unpacks only when a
//! view needs them. `page/src/data/packed.ts` is the other side.

use std::io::Write;
use std::marker::PhantomData;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde::{Serialize, Serializer};

/// A value as JSON, deflated and in base64.
#[cfg_attr(test, derive(ts_rs::TS))]
#[cfg_attr(
    test,
    ts(type = "string & { readonly holds?: T }", bound = "T: ts_rs::TS")
)]
pub struct Packed<T>(String, PhantomData<T>);

impl<T> Serialize for Packed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

impl<T: Serialize> Packed<T> {
    pub fn of(value: &T) -> Self {
        Self(deflated(&json(value)), PhantomData)
    }
}

/// Declares the columns of a [`PackedTable`] as an enum, whose `ALL` lists them in order.
macro_rules! columns {
    ($name:ident: $($column:ident),+) => {
        #[derive(serde::Serialize)]
        #[cfg_attr(test, derive(ts_rs::TS))]
        #[serde(rename_all = "camelCase")]
        pub enum $name { $($column),+ }

        impl $name {
            const ALL: [Self; [$(Self::$column),+].len()] = [$(Self::$column),+];
        }
    };
}
pub(super) use columns;

/// Columns of whole numbers. An optional index is stored as one more than its value, or 0.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PackedTable<C> {
    rows: usize,
    columns: Vec<C>,
    data: String,
}

impl<C> PackedTable<C> {
    /// A column is a byte that says how it is stored, and then a LEB128 number for each row: the
    /// value itself, or its zigzag difference from the one before where that is shorter.
    pub fn new<const N: usize>(
        columns: [C; N],
        rows: impl IntoIterator<Item = [impl Into<u64>; N]>,
    ) -> Self {
        let rows: Vec<[u64; N]> = rows.into_iter().map(|row| row.map(Into::into)).collect();
        let mut bytes = Vec::new();
        for column in 0..N {
            let (mut plain, mut differences, mut last) = (vec![0], vec![1], 0);
            for row in &rows {
                let difference = row[column].wrapping_sub(last) as i64;
                push_number(&mut plain, row[column]);
                let zigzag = (difference << 1 ^ difference >> 63) as u64;
                push_number(&mut differences, zigzag);
                last = row[column];
            }
            bytes.extend(std::cmp::min_by_key(plain, differences, Vec::len));
        }
        Self {
            rows: rows.len(),
            columns: columns.into(),
            data: deflated(&bytes),
        }
    }
}

/// How a column holds an optional index: 0 for none, and otherwise one more.
pub fn optional(index: Option<u32>) -> u32 {
    index.map_or(0, |index| index + 1)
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
