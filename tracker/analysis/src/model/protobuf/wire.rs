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

/// Holds the bytes that are left to read.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// The next tag and its value. Groups, which proto3 does not have, are refused.
    pub fn field(&mut self) -> Result<(u32, Value<'a>), Malformed> {
        let key = self.varint()?;
        if key >> 3 == 0 || key > u32::MAX.into() {
            return Err(Malformed);
        }
        let value = match key & 7 {
            VARINT => Value::Varint(self.varint()?),
            FIXED_64 => Value::Fixed64(u64::from_le_bytes(self.array()?)),
            BYTES => {
                let length = usize::try_from(self.varint()?).map_err(|_| Malformed)?;
                Value::Bytes(self.0.split_off(..length).ok_or(Malformed)?)
            }
            FIXED_32 => Value::Fixed32(u32::from_le_bytes(self.array()?)),
            _ => return Err(Malformed),
        };
        Ok((key as u32 >> 3, value))
    }

    /// Reads to the end.
    pub fn varints(mut self, mut visit: impl FnMut(u64)) -> Result<(), Malformed> {
        while !self.0.is_empty() {
            visit(self.varint()?);
        }
        Ok(())
    }

    fn varint(&mut self) -> Result<u64, Malformed> {
        let (mut number, mut shift) = (0, 0);
        while let [byte, rest @ ..] = self.0 {
            self.0 = rest;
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

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let bytes = self.0.split_off(..N).ok_or(Malformed)?;
        bytes.try_into().map_err(|_| Malformed)
    }
}
