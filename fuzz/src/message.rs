//! Protobuf without a schema, so that a mutation keeps every enclosing length right.

use fastrand::Rng;
use prost::encoding::{decode_varint, encode_varint};

use crate::odd_number;

#[derive(Clone)]
pub enum Value {
    Number(u64),
    /// Text, a message, or packed numbers.
    Bytes(Vec<u8>),
    Fixed(Vec<u8>),
}

/// Fields with their tags.
#[derive(Clone, Default)]
pub struct Message(pub Vec<(u64, Value)>);

impl Message {
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let key = decode_varint(&mut bytes)
                .ok()
                .filter(|key| (8..512).contains(key))?;
            let value = match key & 7 {
                0 => Value::Number(decode_varint(&mut bytes).ok()?),
                1 => Value::Fixed(bytes.split_off(..8)?.to_vec()),
                5 => Value::Fixed(bytes.split_off(..4)?.to_vec()),
                2 => {
                    let length = decode_varint(&mut bytes).ok()? as usize;
                    Value::Bytes(bytes.split_off(..length)?.to_vec())
                }
                _ => return None,
            };
            fields.push((key >> 3, value));
        }
        Some(Self(fields))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (tag, value) in &self.0 {
            let (head, body) = match value {
                Value::Number(number) => (pack([tag << 3, *number]), &[][..]),
                Value::Bytes(bytes) => (pack([tag << 3 | 2, bytes.len() as u64]), &bytes[..]),
                Value::Fixed(bytes) if bytes.len() == 8 => (pack([tag << 3 | 1]), &bytes[..]),
                Value::Fixed(bytes) => (pack([tag << 3 | 5]), &bytes[..]),
            };
            bytes.extend(head);
            bytes.extend(body);
        }
        bytes
    }

    pub fn bytes_of(&self, wanted: u64) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter_map(move |(tag, value)| match value {
            Value::Bytes(bytes) if *tag == wanted => Some(&bytes[..]),
            _ => None,
        })
    }

    pub fn number(mut self, tag: u64, number: u64) -> Self {
        self.0.push((tag, Value::Number(number)));
        self
    }

    pub fn bytes(mut self, tag: u64, bytes: Vec<u8>) -> Self {
        self.0.push((tag, Value::Bytes(bytes)));
        self
    }

    pub fn column(self, tag: u64, numbers: impl IntoIterator<Item = u64>) -> Self {
        self.bytes(tag, pack(numbers))
    }

    pub fn rows(self, tag: u64, rows: impl IntoIterator<Item = Message>) -> Self {
        rows.into_iter()
            .fold(self, |all, row| all.bytes(tag, row.encode()))
    }

    /// Changes, adds, repeats or removes one field, at any depth.
    pub fn mutate(&mut self, rng: &mut Rng) {
        if self.0.is_empty() || rng.u8(..10) == 0 {
            let field = (rng.u64(1..23), Value::Number(odd_number(1, rng)));
            return self.0.push(field);
        }
        // By tag first, or else the strings would get most of the attention.
        let mut tags: Vec<_> = self.0.iter().map(|field| field.0).collect();
        tags.dedup();
        let tag = tags[rng.usize(..tags.len())];
        let places: Vec<_> = (0..self.0.len())
            .filter(|&at| self.0[at].0 == tag)
            .collect();
        let at = places[rng.usize(..places.len())];
        match (rng.u8(..16), &mut self.0[at].1) {
            (0, _) => drop(self.0.remove(at)),
            (1, _) => self.0.insert(at, self.0[at].clone()),
            (_, Value::Number(number)) => *number = odd_number(*number, rng),
            (_, Value::Fixed(bytes)) => bytes[0] = rng.u8(..),
            (_, Value::Bytes(bytes)) => mutate_bytes(bytes, rng),
        }
    }
}

fn mutate_bytes(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let is_text = bytes.iter().all(|&byte| byte >= b' ') && str::from_utf8(bytes).is_ok();
    if let Some(mut message) = Message::decode(bytes).filter(|_| !is_text) {
        message.mutate(rng);
        *bytes = message.encode();
    } else if let Some(mut numbers) = unpack(bytes).filter(|_| !is_text) {
        let (at, other) = (rng.usize(..numbers.len()), rng.usize(..numbers.len()));
        match rng.u8(..4) {
            0 => numbers.swap(at, other),
            1 => numbers[at] = numbers[other],
            _ => numbers[at] = odd_number(numbers[at], rng),
        }
        *bytes = pack(numbers);
    } else {
        let (size, most) = (bytes.len(), bytes.len() + 64);
        bytes.resize(most, 0);
        let size = libfuzzer_sys::fuzzer_mutate(bytes, size, most);
        *bytes = String::from_utf8_lossy(&bytes[..size]).as_bytes().to_vec();
    }
}

fn pack(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for number in numbers {
        encode_varint(number, &mut bytes);
    }
    bytes
}

pub fn unpack(mut bytes: &[u8]) -> Option<Vec<u64>> {
    let next = || (!bytes.is_empty()).then(|| decode_varint(&mut bytes).ok());
    std::iter::from_fn(next).collect()
}
