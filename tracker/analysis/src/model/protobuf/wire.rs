//! Varints, tags and lengths.

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("not a valid protobuf message")]
pub struct Malformed;

/// A field's contents, before its type is known.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32(u32),
}

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const BYTES: u64 = 2;
const FIXED_32: u64 = 5;

impl<'a> Value<'a> {
    pub(super) fn write(self, tag: u32, out: &mut Vec<u8>) {
        let key = u64::from(tag) << 3;
        match self {
            Self::Varint(number) => {
                write_varint(key | VARINT, out);
                write_varint(number, out);
            }
            Self::Fixed64(number) => {
                write_varint(key | FIXED_64, out);
                out.extend_from_slice(&number.to_le_bytes());
            }
            Self::Bytes(bytes) => {
                write_varint(key | BYTES, out);
                write_varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
            }
            Self::Fixed32(number) => {
                write_varint(key | FIXED_32, out);
                out.extend_from_slice(&number.to_le_bytes());
            }
        }
    }

    pub(super) fn varint(self) -> Result<u64, Malformed> {
        match self {
            Self::Varint(number) => Ok(number),
            _ => Err(Malformed),
        }
    }

    pub(super) fn bytes(self) -> Result<&'a [u8], Malformed> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(Malformed),
        }
    }
}

pub(super) fn write_varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// Reads to the end. Groups, which proto3 does not have, are refused.
    pub fn fields(
        mut self,
        visit: &mut dyn FnMut(u32, Value<'a>) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        while !self.rest.is_empty() {
            let key = self.varint()?;
            if key >> 3 == 0 || key > u32::MAX.into() {
                return Err(Malformed);
            }
            let value = match key & 7 {
                VARINT => Value::Varint(self.varint()?),
                FIXED_64 => Value::Fixed64(self.little_endian(8)?),
                BYTES => {
                    let length = self.varint()?;
                    Value::Bytes(self.take(length)?)
                }
                FIXED_32 => Value::Fixed32(self.little_endian(4)? as u32),
                _ => return Err(Malformed),
            };
            visit(key as u32 >> 3, value)?;
        }
        Ok(())
    }

    /// Reads to the end.
    pub fn varints(mut self, visit: &mut dyn FnMut(u64)) -> Result<(), Malformed> {
        while !self.rest.is_empty() {
            visit(self.varint()?);
        }
        Ok(())
    }

    fn varint(&mut self) -> Result<u64, Malformed> {
        let (mut number, mut shift) = (0, 0);
        while let [byte, rest @ ..] = self.rest {
            self.rest = rest;
            // The tenth byte has room for one bit.
            if shift == 63 && *byte > 1 {
                break;
            }
            number |= ((*byte & 0x7f) as u64) << shift;
            if *byte < 0x80 {
                return Ok(number);
            }
            shift += 7;
        }
        Err(Malformed)
    }

    fn little_endian(&mut self, length: usize) -> Result<u64, Malformed> {
        let mut bytes = [0; 8];
        bytes[..length].copy_from_slice(self.take(length as u64)?);
        Ok(u64::from_le_bytes(bytes))
    }

    fn take(&mut self, length: u64) -> Result<&'a [u8], Malformed> {
        if length > self.rest.len() as u64 {
            return Err(Malformed);
        }
        let (taken, rest) = self.rest.split_at(length as usize);
        self.rest = rest;
        Ok(taken)
    }
}
