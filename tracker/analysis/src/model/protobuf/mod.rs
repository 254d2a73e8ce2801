//! The part of protobuf that snapshot files and pprof profiles use.
//!
//! `prost` is the tests' oracle and no dependency: it needs `bytes`, which adds orderings to `String`
//! and `Vec<u8>` and so breaks type inference in users' code. The crates without `bytes`
//! (quick-protobuf, micropb, femtopb, protobuf) take two to five times as long to read packed
//! numbers, which are most of a file, in the unoptimised builds that leak tests run in.

mod field;
#[cfg(test)]
mod tests;
mod wire;

pub(crate) use self::field::{Field, Fixed};
use self::wire::Reader;
pub(crate) use self::wire::{Malformed, Value};

pub trait Message: Default {
    fn write_fields(&self, out: &mut Vec<u8>);

    /// Ignores a tag that it does not know.
    fn read_field(&mut self, tag: u32, value: Value) -> Result<(), Malformed>;

    fn encode_to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_fields(&mut bytes);
        bytes
    }

    fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut message = Self::default();
        message.merge(bytes)?;
        Ok(message)
    }

    /// No message contains itself, so the schema bounds the depth of this recursion.
    fn merge(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let mut reader = Reader(bytes);
        while !reader.0.is_empty() {
            let (tag, value) = reader.field()?;
            self.read_field(tag, value)?;
        }
        Ok(())
    }
}

/// Declares structs whose fields are written `name: Type = TAG`, in the order of their tags.
///
/// | Type | In a `.proto` file |
/// |---|---|
/// | `bool`, `u32`, `u64`, `i64`, `String` | `bool`, `uint32`, `uint64`, `int64`, `string` |
/// | `i32` | `sint32` |
/// | `u32` or `u64`, with `as Fixed` after the tag | `fixed32`, `fixed64` |
/// | `Vec<u8>` | `bytes` |
/// | `Option<T>`, `Vec<T>` | `optional`, `repeated` |
macro_rules! messages {
    ($(
        $(#[$about:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[$field_about:meta])*
            $field:ident: $type:ty = $tag:literal $(as $width:ident)?,
        )*}
    )*) => {
        use $crate::model::protobuf::{Field, Malformed, Message, Value};
    $(
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq)]
        $visibility struct $name {$(
            $(#[$field_about])*
            pub $field: $type,
        )*}

        impl Message for $name {
            fn write_fields(&self, out: &mut Vec<u8>) {
                $(<$type as Field<$($width)?>>::write(&self.$field, $tag, out);)*
            }

            fn read_field(&mut self, tag: u32, value: Value) -> Result<(), Malformed> {
                match tag {
                    $($tag => <$type as Field<$($width)?>>::read(&mut self.$field, value),)*
                    _ => Ok(()),
                }
            }
        }
    )*};
}
pub(crate) use messages;
