//! The order of the snapshots in a report, and which one each is compared to.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use heaplens_analysis::model::heap::Moment;

use crate::diagnosis::verdict::Diagnosis;
use crate::inputs::Loaded;

fn moment(file: &Loaded) -> Moment {
    file.snapshot.state().moment
}

/// By time, but those of one folder stay together, and within it those of one run. Otherwise tests
/// or processes that ran at once would be interleaved.
pub struct Ordered<'a> {
    pub all: Vec<&'a Loaded>,
    /// What the diagnoses compare: the later snapshot, and the earlier.
    compared: Vec<(usize, Option<usize>)>,
}

impl<'a> Ordered<'a> {
    pub fn new(snapshots: &'a [Loaded], diagnoses: &[Diagnosis]) -> Self {
        let mut all: Vec<_> = snapshots.iter().collect();
        let mut starts = HashMap::new();
        for file in &all {
            let Moment { run, time, .. } = moment(file);
            for group in [None, Some(run)] {
                let start = starts.entry((file.path.parent(), group)).or_insert(time);
                *start = time.min(*start);
            }
        }
        all.sort_by_key(|file| {
            let (folder, Moment { run, time, .. }) = (file.path.parent(), moment(file));
            let start = |group| starts[&(folder, group)];
            // At one moment, the whole process comes before a part of it.
            let size = Reverse(file.snapshot.block_count());
            (start(None), folder, start(Some(run)), run, time, size)
        });
        // The monitor's file names are unique to a run, however their folder was spelled.
        let find = |path: &Path| {
            all.iter()
                .position(|file| file.path.file_name() == path.file_name())
        };
        let compared = diagnoses.iter().filter_map(|diagnosis| {
            let (after, before) = diagnosis.compared.as_ref()?;
            Some((find(after)?, before.as_deref().and_then(find)))
        });
        let compared = compared.collect();
        Self { all, compared }
    }

    /// The snapshots that the diagnoses rest on, in their order.
    pub fn diagnosed(&self) -> Vec<usize> {
        self.compared.iter().map(|&(after, _)| after).collect()
    }

    /// What a diagnosis compares the snapshot at `index` to. Failing that it is the one before,
    /// unless this one starts a folder or a run of several, or is only a part of that one.
    pub fn previous(&self, index: usize) -> Option<usize> {
        if let Some(&(_, base)) = self.compared.iter().find(|(after, _)| *after == index) {
            return base;
        }
        let previous = index.checked_sub(1)?;
        let folder = |index: usize| self.all.get(index).map(|file| file.path.parent());
        let starts_folder = folder(index) != folder(previous) && folder(index) == folder(index + 1);
        let (before, after) = (self.all[previous], self.all[index]);
        let is_part = moment(before).time == moment(after).time
            && before.snapshot.block_count() != after.snapshot.block_count();
        let runs = [moment(before).run, moment(after).run];
        let of_both_runs = self
            .all
            .iter()
            .filter(|file| runs.contains(&moment(file).run));
        let starts_run = runs[0] != runs[1] && of_both_runs.count() > 2;
        (!starts_folder && !is_part && !starts_run).then_some(previous)
    }
}
