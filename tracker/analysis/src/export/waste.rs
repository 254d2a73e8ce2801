//! What is said of each cause of waste. Nothing here is escaped.

use crate::figures::{count, size};
use crate::model::waste::{Cause, WasteAmount, WasteKind};

/// Its name in JSON.
pub fn key(kind: WasteKind) -> &'static str {
    match kind {
        WasteKind::UnusedCapacity => "unused_capacity",
        WasteKind::UnusedBuffer => "unused_buffer",
        WasteKind::Duplicate => "duplicate",
        WasteKind::LargeVariant => "large_variant",
        WasteKind::LargeFuture => "large_future",
        WasteKind::Padding => "padding",
    }
}

impl Cause {
    /// Whether `part` and `whole` of its amounts are bytes.
    pub fn counts_bytes(&self) -> bool {
        self.kind == WasteKind::UnusedBuffer || self.kind.is_unused() && self.size == 1
    }

    fn is_of_variable(&self) -> bool {
        self.largest.is_empty()
    }

    /// `3 of 262,144 elements in use`
    pub fn facts(&self, amount: WasteAmount) -> String {
        let show = if self.counts_bytes() { size } else { count };
        self.facts_with(&show(amount.part), &show(amount.whole))
    }

    pub fn facts_with(&self, part: &str, whole: &str) -> String {
        let (subject, largest, now) = (&self.subject, &self.largest, size(self.size));
        let smaller = size(self.smaller_size);
        match self.kind {
            _ if self.counts_bytes() => format!("{part} of {whole} in use"),
            WasteKind::UnusedCapacity | WasteKind::UnusedBuffer => {
                format!("{part} of {whole} elements in use")
            }
            WasteKind::Duplicate => format!("{part} of {whole} equal values are copies"),
            WasteKind::LargeVariant => format!(
                "{subject} takes {now} and could take {smaller}; {part} of {whole} are {largest}"
            ),
            WasteKind::LargeFuture if self.is_of_variable() => {
                format!("{now} for `{subject}` across an `.await`, times {whole}")
            }
            WasteKind::LargeFuture => format!(
                "{subject} takes {now} and could take {smaller}; {part} of {whole} are at {largest}"
            ),
            WasteKind::Padding => {
                format!("{subject} takes {now} for {smaller} of fields, times {whole}")
            }
        }
    }

    pub fn remedy(&self) -> &'static str {
        match self.kind {
            WasteKind::UnusedCapacity => "call `shrink_to_fit` once it is built or has shrunk",
            WasteKind::UnusedBuffer if &*self.subject == "BytesMut" => {
                "replace the `BytesMut` with a new one after a large message"
            }
            WasteKind::UnusedBuffer => {
                "keep a copy, from `Bytes::copy_from_slice` or `HeaderValue::from_bytes`"
            }
            WasteKind::Duplicate => {
                "share one value, as an `Arc<str>` or `Arc<[u8]>`, or intern it"
            }
            WasteKind::LargeVariant => "put the fields of the large variant in a `Box`",
            WasteKind::LargeFuture if self.is_of_variable() => {
                "end the variable's scope before the `.await`, or make it after; borrow an argument"
            }
            WasteKind::LargeFuture => "`Box::pin` what it awaits there, or box the large variable",
            WasteKind::Padding => {
                "narrow a field or store the small ones apart; with `repr(C)`, reorder them"
            }
        }
    }
}
