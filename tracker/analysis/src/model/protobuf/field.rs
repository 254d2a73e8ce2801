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

trait Number: Copy {
    fn to_varint(self) -> u64;
    fn from_varint(varint: u64) -> Self;
}

macro_rules! cast {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn to_varint(self) -> u64 {
                self as u64
            }

            fn from_varint(varint: u64) -> Self {
                varint as Self
            }
        }
    )*};
}
cast!(u32, u64, i64);

/// The sign is the lowest bit, so that a small step back is short.
impl Number for i32 {
    fn to_varint(self) -> u64 {
        ((self << 1) ^ (self >> 31)) as u32 as u64
    }

    fn from_varint(varint: u64) -> Self {
        (varint as u32 >> 1) as i32 ^ -(varint as i32 & 1)
    }
}

impl Number for bool {
    fn to_varint(self) -> u64 {
        self.into()
    }

    fn from_varint(varint: u64) -> Self {
        varint != 0
    }
}

impl<N: Number> Field for N {
    fn write(&self, tag: u32, out: &mut Vec<u8>) {
        if self.to_varint() != 0 {
            Value::Varint(self.to_varint()).write(tag, out);
        }
    }

    fn read(&mut self, value: Value) -> Result<(), Malformed> {
        *self = N::from_varint(value.varint()?);
        Ok(())
    }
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

macro_rules! optional {
    ($($type:ty),*) => {$(
        impl Field for Option<$type> {
            fn write(&self, tag: u32, out: &mut Vec<u8>) {
                if let Some(number) = self {
                    Value::Varint(number.to_varint()).write(tag, out);
                }
            }

            fn read(&mut self, value: Value) -> Result<(), Malformed> {
                *self = Some(<$type>::from_varint(value.varint()?));
                Ok(())
            }
        }
    )*};
}
optional!(u32, u64);

macro_rules! packed {
    ($($type:ty),*) => {$(
        impl Field for Vec<$type> {
            fn write(&self, tag: u32, out: &mut Vec<u8>) {
                let mut packed = Vec::with_capacity(self.len());
                for number in self {
                    write_varint(number.to_varint(), &mut packed);
                }
                packed.write(tag, out);
            }

            fn read(&mut self, value: Value) -> Result<(), Malformed> {
                read_numbers(value, &mut |varint| self.push(<$type>::from_varint(varint)))
            }
        }
    )*};
}
packed!(u32, u64, i32, i64);

/// Another writer may give each number a tag of its own.
fn read_numbers(value: Value, push: &mut dyn FnMut(u64)) -> Result<(), Malformed> {
    match value {
        Value::Bytes(packed) => Reader::new(packed).varints(push),
        _ => value.varint().map(push),
    }
}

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
    match str::from_utf8(value.bytes()?) {
        Ok(text) => Ok(text.to_owned()),
        Err(_) => Err(Malformed),
    }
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
        let mut rest = self.as_slice();
        while let [message, later @ ..] = rest {
            Value::Bytes(&message.encode_to_vec()).write(tag, out);
            rest = later;
        }
    }

    fn read(&mut self, value: Value) -> Result<(), Malformed> {
        self.push(M::decode(value.bytes()?)?);
        Ok(())
    }
}
