//! Stops a check before the work's leak uses something up.

use heaplens_inspect::os::resources::{self, Reading, Room};

use crate::Resource;

const PAGE_BYTES: i64 = 4096;
const MAX_MEMORY: u64 = 2 << 30;

/// Something that can run out.
struct Limit {
    resource: Resource,
    room: fn(&Room) -> Option<u64>,
    /// The check may take one in so many of what is left.
    divisor: u64,
    /// And no more than this, however much there is.
    most: u64,
}

const fn limit(
    resource: Resource,
    room: fn(&Room) -> Option<u64>,
    divisor: u64,
    most: u64,
) -> Limit {
    Limit {
        resource,
        room,
        divisor,
        most,
    }
}

/// In the order of `Gauges::all`.
const LIMITS: [Limit; 7] = [
    limit(Resource::Threads, |room| room.threads, 2, 1024),
    limit(Resource::Handles, |room| room.handles, 2, 4096),
    limit(Resource::Heap, |room| room.memory, 4, MAX_MEMORY),
    limit(Resource::Native, |room| room.memory, 4, MAX_MEMORY),
    limit(Resource::Mappings, |room| room.memory, 4, MAX_MEMORY),
    limit(Resource::Mappings, |room| room.address_space, 2, 1 << 40),
    limit(Resource::Mappings, |room| room.mappings, 2, 30_000),
];
const MAPPING_COUNT: usize = 6;

/// The levels that the guard watches.
#[derive(Clone, Copy, Default)]
pub(super) struct Gauges {
    pub heap_bytes: i64,
    /// As `Sample::counters`.
    pub counters: [i64; 4],
    pub process: Reading,
}

impl Gauges {
    /// The growth since `start` that each limit bears on.
    fn all(&self, start: &Self) -> [i64; 7] {
        let [threads, handles, native, mapped] =
            [0, 1, 2, 3].map(|at| self.counters[at] - start.counters[at]);
        let grew = |figure: fn(&Reading) -> Option<u64>| {
            let [now, then] = [self, start].map(|it| figure(&it.process).unwrap_or(0) as i64);
            now - then
        };
        [
            threads,
            handles,
            self.heap_bytes - start.heap_bytes,
            native,
            mapped.min(grew(|process| process.resident)),
            grew(|process| process.address_space),
            // At most: counting them is slow.
            mapped / PAGE_BYTES,
        ]
    }
}

pub(super) struct Guard {
    start: Gauges,
    mappings_at_start: i64,
    /// How much growth since the start each limit allows, and what it allowed at first.
    allowed: [i64; 7],
    allowed_at_first: [i64; 7],
    grown: [i64; 7],
    /// In the latest running window.
    step: [i64; 7],
}

impl Guard {
    /// Call it after set-up, which is not held against the work.
    pub fn new(start: Gauges) -> Self {
        let allowed = shares(&resources::room());
        Self {
            start,
            mappings_at_start: resources::mapping_count().unwrap_or(0) as i64,
            allowed,
            allowed_at_first: allowed,
            grown: [0; 7],
            step: [0; 7],
        }
    }

    /// Takes the levels after a running window, and names what has grown past its allowance.
    pub fn scarce(&mut self, now: &Gauges) -> Option<Resource> {
        let mut grown = now.all(&self.start);
        if grown[MAPPING_COUNT] > self.allowed[MAPPING_COUNT] {
            let count = resources::mapping_count().unwrap_or(0) as i64;
            grown[MAPPING_COUNT] = count - self.mappings_at_start;
        }
        self.step = std::array::from_fn(|at| grown[at] - self.grown[at]);
        self.grown = grown;
        self.exceeded().next().map(|at| LIMITS[at].resource)
    }

    /// Allows a share of what is left now, and returns whether that is enough to go on safely.
    pub fn extend(&mut self) -> bool {
        let shares = shares(&resources::room());
        let mut is_enough = true;
        for at in self.exceeded().collect::<Vec<_>>() {
            self.allowed[at] = self.grown[at] + shares[at];
            let is_capped = shares[at] == LIMITS[at].most as i64;
            is_enough &= is_capped
                || (shares[at] > self.step[at] && shares[at] > self.allowed_at_first[at] / 8);
        }
        is_enough
    }

    fn exceeded(&self) -> impl Iterator<Item = usize> {
        (0..LIMITS.len()).filter(|&at| self.grown[at] > self.allowed[at])
    }
}

fn shares(room: &Room) -> [i64; 7] {
    LIMITS.map(|limit| {
        let share = (limit.room)(room).map_or(u64::MAX, |room| room / limit.divisor);
        share.min(limit.most) as i64
    })
}
