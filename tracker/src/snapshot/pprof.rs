//! A snapshot as a pprof profile.

use super::Snapshot;
use crate::export::pprof::{self, Shown};
use crate::record::own_memory;
use crate::site::SiteList;

impl Snapshot {
    /// A gzipped heap profile for `go tool pprof`, Pyroscope and Parca, with the live and the total
    /// bytes and blocks of each stack.
    ///
    /// Past 16,000 stacks or 4 MiB, the smallest stacks are added up as one. The totals stay exact.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.to_pprof().starts_with(&[0x1f, 0x8b])); // The signature of gzip.
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn to_pprof(&self) -> Vec<u8> {
        own_memory(|| self.pprof(Shown::Live)).as_slice().to_vec()
    }

    /// Call inside `own_memory`.
    pub(crate) fn pprof(&self, shown: Shown) -> Vec<u8> {
        let table = self.frames(SiteList::All);
        pprof::profile(self.overview(), self.all_site_usage(), table, shown)
    }
}
