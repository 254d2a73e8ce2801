//! Builds snapshots from stacks written as text.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::file::Stored;
use heaplens_analysis::model::heap::{Block, BlockOwner, Gaps, HeapState, Moment, Thread};
use heaplens_analysis::model::names::{Names, SourceFrame};
use heaplens_analysis::model::stacks::{Location, Module, Node, StackId, Stacks, Totals};

use crate::Snapshot;

/// One run of a made-up program called `app`.
pub(crate) struct Run {
    pub stored: Stored,
    known_frames: Vec<String>,
}

impl Run {
    pub fn new(run: u64, build: u8) -> Self {
        let executable = Module {
            path: format!("/run{run}/app").into(),
            build_id: vec![build; 20],
            bias: run << 32,
            is_executable: true,
            retained_file: None,
        };
        let root = Node {
            caller: StackId::EMPTY,
            location: Location::Gap,
        };
        let thread = |id, parent| Thread {
            id,
            parent,
            os_id: Some(id + 70),
            name: Some(format!("t{id}")),
            exited: id > 1,
        };
        let heap = HeapState {
            moment: Moment {
                run,
                process_id: 71,
                epoch: 0,
                time: UNIX_EPOCH + Duration::from_secs(1_700_000_000),
                uptime: Duration::from_millis(1500),
            },
            label: None,
            process: None,
            gaps: Gaps::default(),
            blocks: Vec::new(),
            owners: [1, 2]
                .map(|thread| BlockOwner {
                    thread,
                    ..BlockOwner::default()
                })
                .into(),
            scopes: Vec::new(),
            threads: vec![thread(1, None), thread(2, Some(1))],
            stacks: Arc::new(Stacks {
                nodes: vec![root],
                modules: vec![executable],
                ..Stacks::default()
            }),
        };
        let stored = Stored {
            heap,
            coverage: Coverage::default(),
            names: Names::default(),
            types: Default::default(),
            graph: None,
            listed: None,
        };
        Self {
            stored,
            known_frames: Vec::new(),
        }
    }

    /// Allocates a block and returns its address. Frames come root first, between ` > `, each as
    /// `function`, `function@file:line`, `0xOFFSET` (no name) or `...` (a gap).
    pub fn allocate(&mut self, stack: &str, size: u64) -> u64 {
        let locations: Vec<Location> = stack
            .split_terminator(" > ")
            .map(|frame| self.location(frame))
            .collect();
        let heap = &mut self.stored.heap;
        let Stacks { nodes, totals, .. } = Arc::make_mut(&mut heap.stacks);
        let mut stack = StackId::EMPTY;
        for location in locations {
            let node = Node {
                caller: stack,
                location,
            };
            let known = (1..nodes.len()).find(|&id| nodes[id] == node);
            stack = StackId(known.unwrap_or(nodes.len()) as u32);
            nodes.extend(known.is_none().then_some(node));
        }
        let at = totals.partition_point(|totals| totals.stack < stack);
        if totals.get(at).is_none_or(|totals| totals.stack != stack) {
            totals.insert(
                at,
                Totals {
                    stack,
                    bytes: 0,
                    blocks: 0,
                },
            );
        }
        totals[at].bytes += size;
        totals[at].blocks += 1;

        let number: u64 = totals.iter().map(|totals| totals.blocks).sum();
        let (address, epoch) = (number << 12, heap.moment.epoch);
        let (owner, age_ticks) = (number as u32 % 2, number as u32 * 7 % 5);
        heap.blocks.push(Block {
            address,
            size,
            stack,
            owner,
            epoch,
            age_ticks,
        });
        address
    }

    pub fn free(&mut self, address: u64) {
        self.stored
            .heap
            .blocks
            .retain(|block| block.address != address);
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let snapshot = super::snapshot(self.stored.clone());
        self.stored.heap.moment.epoch += 1;
        snapshot
    }

    fn location(&mut self, frame: &str) -> Location {
        if frame == "..." {
            return Location::Gap;
        }
        let (offset, source) = match frame.strip_prefix("0x") {
            Some(digits) => (
                u64::from_str_radix(digits, 16).unwrap(),
                SourceFrame::default(),
            ),
            None => (self.offset_of(frame), parse_frame(frame)),
        };
        let address = self.stored.heap.stacks.modules[0].bias + offset;
        let location = Location::Code {
            module: Some(0),
            address,
        };
        self.stored.names.frames.insert(location, [source].into());
        location
    }

    fn offset_of(&mut self, frame: &str) -> u64 {
        let known = self.known_frames.iter().position(|other| other == frame);
        let number = known.unwrap_or(self.known_frames.len());
        self.known_frames
            .extend(known.is_none().then(|| frame.to_owned()));
        0x10_0000 + number as u64
    }
}

fn parse_frame(frame: &str) -> SourceFrame {
    let (function, place) = frame.split_once('@').unwrap_or((frame, ""));
    let place = place.rsplit_once(':');
    SourceFrame {
        function: Some(function.into()),
        file: place.map(|(file, _)| file.into()),
        line: place.map(|(_, line)| line.parse().unwrap()),
    }
}
