//! How each Rust type is written as a field.

use super::Message;
use super::wire::{Malformed, Reader, Value, write_varint};

/// As many bytes as the value needs.
pub(crate) enum Variable {}
/// As many bytes as the type has.
pub enum Fixed {}

/// The type of a field. Its default value takes no bytes.
pub trait Field<Width = Variable> {
    fn write(&self, tag: u32, out: &mut Vec<u8>);

    /// A later value replaces an earlier one, except that lists grow and messages merge.
    fn read(&mut self, value: Value) -> Result<(), Malformed>;
}

/// A type that is written as a varint: alone, optional, or in a packed list.
macro_rules! varints {
    ($($type:ty: |$number:ident| $encode:expr, |$varint:ident| $decode:expr;)*) => {$(
        impl Field for $type {
            fn write(&self, tag: u32, out: &mut Vec<u8>) {
                (*self != Self::default()).then_some(*self).write(tag, out);
            }

            fn read(&mut self, value: Value) -> Result<(), Malformed> {
                value.varint().map(|$varint| *self = $decode)
            }
        }

        impl Field for Option<$type> {
            fn write(&self, tag: u32, out: &mut Vec<u8>) {
                if let Some($number) = *self {
                    Value::Varint($encode).write(tag, out);
                }
            }

            fn read(&mut self, value: Value) -> Result<(), Malformed> {
                value.varint().map(|$varint| *self = Some($decode))
            }
        }

        impl Field for Vec<$type> {
            fn write(&self, tag: u32, out: &mut Vec<u8>) {
                let mut packed = Vec::with_capacity(self.len());
                for &$number in self {
                    write_varint($encode, &mut packed);
                }
                packed.write(tag, out);
            }

            fn read(&mut self, value: Value) -> Result<(), Malformed> {
                let push = |$varint: u64| self.push($decode);
                match value {
                    Value::Bytes(packed) => Reader(packed).varints(push),
                    // Another writer may give each number a tag of its own.
                    _ => value.varint().map(push),
                }
            }
        }
    )*};
}

varints! {
    bool: |flag| flag as u64, |varint| varint != 0;
    u32: |number| number as u64, |varint| varint as u32;
    u64: |number| number, |varint| varint;
    i64: |number| number as u64, |varint| varint as i64;
    // Zigzag: the sign is the lowest bit, so that a small negative number is short.
    i32: |number| ((number << 1) ^ (number >> 31)) as u32 as u64,
        |varint| (varint as u32 >> 1) as i32 ^ -(varint as i32 & 1);
}

macro_rules! fixed {
    ($($type:ty: $variant:ident),*) => {$(
        impl Field<Fixed> for $type {
            fn write(&self, tag: u32, out: &mut Vec<u8>) {
                if *self != 0 {
                    Value::$variant(*self).write(tag, out);
                }
            }

            fn read(&mut self, value: Value) -> Result<(), Malformed> {
                let Value::$variant(number) = value else {
                    return Err(Malformed);
                };
                *self = number;
                Ok(())
            }
        }
    )*};
}
fixed!(u32: Fixed32, u64: Fixed64);

impl Field for Vec<u8> {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        if !self.is_empty() {
            Value::Bytes(self).write(tag, out);
        }
    }

    fn read(&mut self, value: Value) -> Result<(), Malformed> {
        *self = value.bytes()?.to_vec();
        Ok(())
    }
}

impl Field for String {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        if !self.is_empty() {
            Value::Bytes(self.as_bytes()).write(tag, out);
        }
    }

    fn read(&mut self, value: Value) -> Result<(), Malformed> {
        *self = text(value)?;
        Ok(())
    }
}

impl Field for Vec<String> {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        for text in self {
            Value::Bytes(text.as_bytes()).write(tag, out);
        }
    }

    fn read(&mut self, value: Value) -> Result<(), Malformed> {
        self.push(text(value)?);
        Ok(())
    }
}

fn text(value: Value) -> Result<String, Malformed> {
    String::from_utf8(value.bytes()?.to_vec()).map_err(|_| Malformed)
}

impl<M: Message> Field for Option<M> {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        if let Some(message) = self {
            Value::Bytes(&message.encode_to_vec()).write(tag, out);
        }
    }

    fn read(&mut self, value: Value) -> Result<(), Malformed> {
        self.get_or_insert_default().merge(value.bytes()?)
    }
}

impl<M: Message> Field for Vec<M> {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        for message in self {
            Value::Bytes(&message.encode_to_vec()).write(tag, out);
        }
    }

    fn read(&mut self, value: Value) -> Result<(), Malformed> {
        self.push(M::decode(value.bytes()?)?);
        Ok(())
    }
}
