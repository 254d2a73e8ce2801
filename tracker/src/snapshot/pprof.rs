//! A snapshot as a pprof profile.

use heaplens_analysis::export::extent::Extent;
use heaplens_analysis::export::pprof::{self, Shown};
use heaplens_analysis::export::refusal;

use super::Snapshot;
use crate::site::SiteList;
use crate::{Error, own};

impl Snapshot {
    /// A gzipped heap profile for `go tool pprof`, Pyroscope and Parca, with the live and the total
    /// bytes and blocks of each stack.
    ///
    /// Past 16,000 stacks or 4 MiB, the smallest stacks are added up as one. The totals stay exact.
    /// If the process's limit on memory leaves too little, the profile has only a comment.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.to_pprof().starts_with(&[0x1f, 0x8b])); // The signature of gzip.
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn to_pprof(&self) -> Vec<u8> {
        own::bytes_or(&refusal::profile(), &|| self.pprof(Shown::Live))
    }

    /// Call inside `own_memory`.
    pub(crate) fn pprof(&self, shown: Shown) -> Result<Vec<u8>, Error> {
        own::require_room(self.bytes_to_report())?;
        let (table, sites) = (self.frames(SiteList::All), self.all_site_usage());
        own::require_room_for(&|| {
            Extent::of_stacks(table, &mut sites.iter().map(|it| it.stack)).to_list()
        })?;
        Ok(pprof::profile(self.overview(), sites, table, shown))
    }
}
