//! PE, the format of Windows. The GNU toolchain puts symbols and DWARF in it, and MSVC neither.

use object::Object;
use object::read::pe::PeFile64;

use super::convert;
use super::file::{Contents, HeaderReader, Source};

pub(super) fn contents(source: &Source) -> Option<Contents> {
    let reader = HeaderReader::with_symbols(source);
    let file = PeFile64::parse(&reader).ok()?;
    let base = file.relative_address_base();
    Some(convert::contents(&file, base, str::to_owned, |name| name))
}
