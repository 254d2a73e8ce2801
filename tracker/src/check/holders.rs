//! What the heap graph says about growing sites: lost, or held and by whom.

use std::collections::{HashMap, HashSet};

use crate::model::collect::CollectVec;
use crate::model::outcome::Found;
use crate::model::stacks::StackId;
use crate::{Capture, Instance, Snapshot};

/// Paths are followed for so many blocks of a site.
const PATHS: usize = 12;
/// Fewer may be in flight, or lost once in set-up.
const LEAST_LOST: usize = 3;

/// Epochs that divide the run by birth.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rounds {
    pub start: u32,
    /// The last round began at least half of the iterations ago, and this one before it.
    pub previous: u32,
    pub last: u32,
    /// How long those two rounds are.
    pub iterations: [u64; 2],
}

/// A snapshot with references, by stack.
pub(super) struct Graph {
    pub heap: Snapshot,
    rounds: Rounds,
}

impl Graph {
    /// `Ok(None)` where there is no heap graph. Without signals it can only prove blocks held.
    pub fn take(rounds: Rounds, may_signal: bool) -> Result<Option<Self>, String> {
        let capture = Capture::new()
            .whole_process(true)
            .references(true)
            .count_cached(true);
        let capture = if may_signal {
            capture
        } else {
            capture.without_signals()
        };
        match capture.take() {
            Ok(heap) => Ok(Some(Self { heap, rounds })),
            Err(error) if error.is_unavailable() => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }

    /// The blocks of each group of stacks, whenever they were born.
    pub fn blocks(&self, groups: &[Vec<StackId>]) -> Vec<Blocks<'_>> {
        let mut groups_of: HashMap<StackId, Vec<usize>> = HashMap::new();
        for (at, group) in groups.iter().enumerate() {
            for &stack in group {
                let groups = groups_of.entry(stack).or_default();
                if groups.last() != Some(&at) {
                    groups.push(at);
                }
            }
        }
        let mut lists = vec![Vec::new(); groups.len()];
        for instance in self.heap.instances() {
            for &at in groups_of.get(&instance.block().stack).into_iter().flatten() {
                lists[at].push(instance);
            }
        }
        let rounds = self.rounds;
        lists
            .into_iter()
            .map(|all| Blocks { all, rounds })
            .collect_vec()
    }
}

pub(super) struct Blocks<'a> {
    all: Vec<Instance<'a>>,
    rounds: Rounds,
}

impl<'a> Blocks<'a> {
    fn young(&self) -> impl Iterator<Item = Instance<'a>> + Clone {
        let all = self.all.iter().copied();
        all.filter(|instance| instance.block().epoch > self.rounds.start)
    }

    /// Whether several blocks are not proven to be held.
    pub fn may_be_lost(&self) -> bool {
        let unproven = self.young().filter(|it| it.is_lost() != Some(false));
        unproven.count() >= LEAST_LOST
    }

    pub fn has_lost(&self) -> bool {
        self.young()
            .any(|instance| instance.is_lost() == Some(true))
    }

    pub fn is_lost_in_every_round(&self) -> bool {
        let lost = self.young().filter(|it| it.is_lost() == Some(true));
        let mut epochs = lost.map(|instance| instance.block().epoch);
        let Rounds { previous, last, .. } = self.rounds;
        epochs.clone().count() >= LEAST_LOST
            && epochs.clone().any(|epoch| epoch > last)
            && epochs.any(|epoch| epoch > previous && epoch <= last)
    }

    /// The bytes and blocks lost in each iteration, by the round that has lost more: the latest
    /// blocks may not have been let go of yet.
    fn rate_of_loss(&self) -> (f64, f64) {
        let Rounds {
            previous,
            last,
            iterations,
            ..
        } = self.rounds;
        let mut rates = [(0.0, 0.0); 2];
        for instance in self.young().filter(|it| it.is_lost() == Some(true)) {
            let epoch = instance.block().epoch;
            if epoch > previous {
                let round = usize::from(epoch > last);
                let share = 1.0 / iterations[round].max(1) as f64;
                rates[round].0 += instance.size() as f64 * share;
                rates[round].1 += share;
            }
        }
        rates[usize::from(rates[1].0 > rates[0].0)]
    }

    /// The collections, or else the places, that hold some of the blocks.
    pub fn holders(&self) -> Holders {
        let paths = spread(self.all.clone()).filter_map(|instance| instance.path_to_root());
        let certain = paths.filter(|path| !path.is_guess());
        Holders(
            certain
                .map(|path| holder(&path.to_string()).to_owned())
                .collect(),
        )
    }

    /// Fills in whether the blocks are lost, their type, and who holds them.
    pub fn describe(&self, found: &mut Found) {
        let bytes = |is_lost: Option<bool>| -> u64 {
            let blocks = self.young().filter(|it| it.is_lost() == is_lost);
            blocks.map(|instance| instance.size()).sum()
        };
        let [lost, held, unknown] = [Some(true), Some(false), None].map(bytes);
        found.lost = match self.is_lost_in_every_round() || lost > held + unknown {
            true => Some(true),
            false => (held > unknown).then_some(false),
        };
        let typical = self
            .young()
            .filter(|it| it.is_lost() == found.lost)
            .collect_vec();
        let typed = typical.iter().filter(|it| it.type_name().is_some());
        if let Some(largest) = typed.max_by_key(|it| it.size()) {
            found.type_name = largest.type_name().map(str::to_owned);
            found.is_type_certain = largest.is_type_certain();
        }
        if found.lost == Some(true) {
            // Held blocks beside lost ones may be a cache that is still filling.
            let (bytes, blocks) = self.rate_of_loss();
            if (held + unknown) * 10 > lost && bytes > 0.0 {
                (found.per_iteration, found.blocks_per_iteration) = (Some(bytes), Some(blocks));
                (found.amount, found.blocks) = (lost, typical.len() as u64);
            }
            return;
        }
        let paths = spread(typical).filter_map(|instance| instance.path_to_root());
        let paths = paths
            .map(|path| (path.0.is_guess, path.0.text))
            .collect_vec();
        let alike = |text: &str| {
            paths
                .iter()
                .filter(|it| holder(&it.1) == holder(text))
                .count()
        };
        let best = paths
            .iter()
            .min_by_key(|(is_guess, text)| (*is_guess, std::cmp::Reverse(alike(text)), text.len()));
        found.path_to_root = best.map(|path| path.1.clone());
        found.is_path_guess = best.is_some_and(|path| path.0);
    }
}

/// A few, evenly spread.
fn spread(blocks: Vec<Instance<'_>>) -> impl Iterator<Item = Instance<'_>> {
    let step = blocks.len().div_ceil(PATHS).max(1);
    blocks.into_iter().step_by(step)
}

/// A path up to its first collection.
fn holder(path: &str) -> &str {
    path.split_inclusive("[]").next().unwrap_or(path)
}

#[derive(Clone, Debug, Default)]
pub(super) struct Holders(HashSet<String>);

impl Holders {
    /// Whether one holder has blocks of both. Paths into a linked structure differ from block to
    /// block, so only two collections are known to be apart.
    pub fn are_shared_with(&self, other: &Self) -> Option<bool> {
        let are_collections =
            |it: &Self| !it.0.is_empty() && it.0.iter().all(|it| it.ends_with("[]"));
        match self.0.is_disjoint(&other.0) {
            false => Some(true),
            true => (are_collections(self) && are_collections(other)).then_some(false),
        }
    }
}
