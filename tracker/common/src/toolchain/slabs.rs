//! How slabs and arenas mark a slot as vacant.

/// Parts of the name of such a variant, as in <https://docs.rs/crate/slab/0.4.12/source/src/lib.rs>,
/// generational-arena and thunderdome.
pub const NAMES_OF_VACANT: [&str; 3] = ["Vacant", "Free", "Empty"];

/// Its slots are unions, with a version that is odd while they are occupied.
/// <https://docs.rs/crate/slotmap/1.0.7/source/src/basic.rs>
pub mod slotmap {
    pub const SLOT: &str = "slotmap::basic::Slot<";
    pub const VERSION: &str = "version";
    pub const VALUE: &str = "u";
    pub const LINK_BYTES: u64 = 4;
}
