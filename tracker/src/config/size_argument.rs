//! A size as an argument: a number, or text.

use std::fmt;

use heaplens_analysis::export::printable;

use crate::config::size;

/// A number of bytes: a `u64`, or text such as `"64 kB"` or `"1.5 MiB"`.
///
/// kB, MB, GB and TB are powers of 1000, and KiB, MiB, GiB and TiB of 1024. Attributes, `HEAPLENS_*`
/// variables and the command line read text by the same rules. The trait is sealed.
///
/// ```
/// # use with_tracker as _;
/// let monitor = heaplens::Monitor::new().snapshot_above(2 << 30);
/// let error = monitor.max_disk("1,500 MB").start().unwrap_err();
/// assert!(error.to_string().contains("the comma could separate thousands or decimals"));
/// ```
#[diagnostic::on_unimplemented(
    message = "a `{Self}` is not a size",
    note = "give a `u64` of bytes, or text such as \"1 MiB\""
)]
pub trait Size: Sealed {}

pub trait Sealed: fmt::Display {}

impl Size for u64 {}
impl Sealed for u64 {}
impl Size for str {}
impl Sealed for str {}
impl Size for String {}
impl Sealed for String {}
impl<T: Size + ?Sized> Size for &T {}
impl<T: Size + ?Sized> Sealed for &T {}

#[derive(Clone, Debug, thiserror::Error)]
#[error("invalid size \"{}\": {cause}", printable(text))]
pub(crate) struct InvalidSize {
    text: String,
    cause: &'static str,
}

/// Call it inside `own_memory`.
pub(crate) fn bytes(size: &dyn Size) -> Result<u64, InvalidSize> {
    let text = size.to_string();
    size::parse(&text).map_err(|cause| InvalidSize { text, cause })
}
