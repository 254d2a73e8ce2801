//! Stops a check before the work's leak uses something up.

use heaplens_inspect::os::resources::{self, ProcessUsage};

use crate::Resource;

const PAGE_BYTES: i64 = 4096;
const MAX_MEMORY: u64 = 2 << 30;

/// What can run out: the resource, the divisor for the share of what is left that a check may take,
/// and the most that it may take however much is left.
const LIMITS: [(Resource, u64, u64); 7] = [
    (Resource::Threads, 2, 1024),
    (Resource::Handles, 2, 4096),
    (Resource::Heap, 4, MAX_MEMORY),
    (Resource::Native, 4, MAX_MEMORY),
    (Resource::Mappings, 4, MAX_MEMORY), // Resident bytes.
    (Resource::Mappings, 2, 1 << 40),    // Address space.
    (Resource::Mappings, 2, 30_000),     // The number of mappings.
];
const MAPPING_COUNT: usize = 6;

/// One for each of [`LIMITS`].
type Amounts = [i64; LIMITS.len()];

/// The levels of one sample.
#[derive(Clone, Copy, Default)]
pub(in crate::check) struct Gauges {
    pub heap_bytes: i64,
    /// As `Sample::counters`.
    pub counters: [i64; 4],
    pub process: ProcessUsage,
}

impl Gauges {
    fn growth_since(&self, start: &Self) -> Amounts {
        let [threads, handles, native, mapped] =
            [0, 1, 2, 3].map(|at| self.counters[at] - start.counters[at]);
        let gain = |now: Option<u64>, then: Option<u64>| {
            now.unwrap_or(0) as i64 - then.unwrap_or(0) as i64
        };
        [
            threads,
            handles,
            self.heap_bytes - start.heap_bytes,
            native,
            mapped.min(gain(self.process.resident, start.process.resident)),
            gain(self.process.address_space, start.process.address_space),
            // An upper bound, since counting mappings is slow.
            mapped / PAGE_BYTES,
        ]
    }
}

/// How much each resource may grow since the start.
pub(in crate::check) struct Allowance {
    start: Gauges,
    mappings_at_start: i64,
    allowed: Amounts,
    allowed_at_first: Amounts,
    grown: Amounts,
    grown_in_latest_window: Amounts,
}

impl Allowance {
    /// Call it after set-up, which is not held against the work.
    pub fn new(start: Gauges) -> Self {
        let allowed = shares_of_what_is_left();
        Self {
            start,
            mappings_at_start: resources::mapping_count().unwrap_or(0) as i64,
            allowed,
            allowed_at_first: allowed,
            grown: Amounts::default(),
            grown_in_latest_window: Amounts::default(),
        }
    }

    /// Takes the levels after a running window, and names what has grown past its allowance.
    pub fn scarce(&mut self, now: &Gauges) -> Option<Resource> {
        let mut grown = now.growth_since(&self.start);
        if grown[MAPPING_COUNT] > self.allowed[MAPPING_COUNT] {
            let count = resources::mapping_count().unwrap_or(0) as i64;
            grown[MAPPING_COUNT] = count - self.mappings_at_start;
        }
        self.grown_in_latest_window = std::array::from_fn(|at| grown[at] - self.grown[at]);
        self.grown = grown;
        let exceeded = (0..LIMITS.len()).find(|&at| grown[at] > self.allowed[at]);
        exceeded.map(|at| LIMITS[at].0)
    }

    /// Allows a share of what is left now, and returns whether that is enough to go on safely.
    pub fn extend(&mut self) -> bool {
        let mut is_enough = true;
        for (at, share) in shares_of_what_is_left().into_iter().enumerate() {
            if self.grown[at] > self.allowed[at] {
                self.allowed[at] = self.grown[at] + share;
                let too_little = self.grown_in_latest_window[at].max(self.allowed_at_first[at] / 8);
                let (_, _, max) = LIMITS[at];
                is_enough &= share == max as i64 || share > too_little;
            }
        }
        is_enough
    }
}

fn shares_of_what_is_left() -> Amounts {
    let headroom = resources::headroom();
    let left = [
        headroom.threads,
        headroom.handles,
        headroom.memory,
        headroom.memory,
        headroom.memory,
        headroom.address_space,
        headroom.mappings,
    ];
    std::array::from_fn(|at| {
        let (_, divisor, max) = LIMITS[at];
        left[at].map_or(max, |left| max.min(left / divisor)) as i64
    })
}
