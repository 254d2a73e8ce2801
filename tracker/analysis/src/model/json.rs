//! JSON values, written and read by miniserde.
//!
//! serde_json lets its values be compared with numbers, which breaks type inference in every crate
//! that links it, as in `assert_eq!(numbers, [])`.

use std::sync::Arc;

use miniserde::json::Number;
pub use miniserde::json::Value;

/// An object with sorted keys, or an array.
#[macro_export]
macro_rules! json {
    ({$($key:literal: $value:expr),* $(,)?}) => {
        $crate::model::json::object(&[$(($key, &$value as &dyn $crate::model::json::ToJson)),*])
    };
    ([$($item:expr),*]) => {
        $crate::model::json::array([$(&$item as &dyn $crate::model::json::ToJson),*])
    };
}
pub use json;

pub fn object(entries: &[(&str, &dyn ToJson)]) -> Value {
    let entries = entries.iter().map(|it| (it.0.to_owned(), it.1.to_json()));
    Value::Object(entries.collect())
}

pub fn array(items: impl IntoIterator<Item: ToJson>) -> Value {
    let items: Vec<_> = items.into_iter().map(|it| it.to_json()).collect();
    Value::Array(items.into_iter().collect())
}

/// `Null` if the bytes are not JSON.
pub fn parse(bytes: &[u8]) -> Value {
    let value = str::from_utf8(bytes).map(miniserde::json::from_str);
    value.ok().and_then(Result::ok).unwrap_or_default()
}

pub trait ToJson {
    fn to_json(&self) -> Value;

    fn json_text(&self) -> String {
        miniserde::json::to_string(&self.to_json())
    }
}

macro_rules! to_json {
    ($($($type:ty),+ => |$it:ident| $value:expr;)*) => {$($(
        impl ToJson for $type {
            fn to_json(&self) -> Value {
                let $it = self;
                $value
            }
        }
    )+)*};
}

to_json! {
    Value => |it| it.clone();
    bool => |it| Value::Bool(*it);
    u32, usize => |it| Value::Number(Number::U64(*it as u64));
    u64 => |it| Value::Number(Number::U64(*it));
    i64 => |it| Value::Number(Number::I64(*it));
    f64 => |it| Value::Number(Number::F64(*it));
    str, String, Arc<str> => |it| Value::String(it.to_string());
}

impl<T: ToJson + ?Sized> ToJson for &T {
    fn to_json(&self) -> Value {
        T::to_json(self)
    }
}

impl<T: ToJson> ToJson for Option<T> {
    fn to_json(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::to_json)
    }
}

/// What is missing, or of another type, reads as `Null` or `None`.
pub trait Access {
    fn key(&self, key: &str) -> &Value;
    fn item(&self, index: usize) -> &Value;
    fn as_str(&self) -> Option<&str>;
    fn as_u64(&self) -> Option<u64>;
    fn as_array(&self) -> Option<&[Value]>;
    /// Does nothing unless this is an object.
    fn set(&mut self, key: &str, value: impl ToJson);
}

static NULL: Value = Value::Null;

impl Access for Value {
    fn key(&self, key: &str) -> &Value {
        match self {
            Self::Object(object) => object.get(key).unwrap_or(&NULL),
            _ => &NULL,
        }
    }

    fn item(&self, index: usize) -> &Value {
        (self.as_array().and_then(|it| it.get(index))).unwrap_or(&NULL)
    }

    fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Number(Number::U64(number)) => Some(*number),
            _ => None,
        }
    }

    fn as_array(&self) -> Option<&[Value]> {
        match self {
            Self::Array(items) => Some(items),
            _ => None,
        }
    }

    fn set(&mut self, key: &str, value: impl ToJson) {
        if let Self::Object(object) = self {
            object.insert(key.to_owned(), value.to_json());
        }
    }
}
