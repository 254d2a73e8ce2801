//! Makes up snapshots that load, but that no program would write. They run many times faster than
//! the fixtures, and have graphs of every shape. The tags are those of the library's `schema.rs`.

use fastrand::Rng;

use crate::message::Message;
use crate::odd_number;

const STRINGS: &[&str] = &[
    "",
    "app::main",
    "app::Pool::take::__heaplens_in_take",
    "<alloc::vec::Vec<T> as core::clone::Clone>::clone",
    "std::rt::lang_start::{{closure}}",
    "/home/größe/app/src/main.rs",
    "/rustc/0/library/alloc/src/vec/mod.rs",
    "Rc<RefCell<app::Node>>",
    "Arc<str>",
    "HashMap<u64, Vec<u8>>",
    "[].next",
    "+8",
    "native",
    "heap_bytes",
    "resident_bytes",
    "allocator_mapped_bytes",
    "a;b 1\n\u{1b}<&\"",
];

/// One chunk. Its summary lacks the totals of the blocks.
pub fn chunk(rng: &mut Rng) -> Message {
    let size = |rng: &mut Rng, most| rng.u64(1..=most);
    let (stacks, blocks, outside) = (size(rng, 6), size(rng, 12), rng.u64(..6).saturating_sub(3));
    let has_references = rng.u8(..4) != 0;
    let outside = outside * u64::from(has_references);
    let strings = STRINGS.iter().map(|text| text.as_bytes().to_vec());
    let chunk = strings.fold(Message::default(), |all, text| all.bytes(1, text));
    let mut maker = Maker { rng, stacks };

    let mut summary = maker.row(&[(3, Below(5)), (4, Amount), (5, Amount), (6, Text)]);
    summary = summary
        .number(18, has_references.into())
        .number(19, outside);
    if maker.rng.u8(..4) == 0 {
        summary = summary.number(22, 1 << maker.rng.u8(..=30));
    }
    let chunk = maker.code(chunk.rows(2, [summary]));
    let owner = [(1, Below(4)), (2, Below(3)), (3, Below(2)), (4, Below(2))];
    let chunk = chunk
        .rows(7, (1..3).map(|id| maker.row(&[(1, Is(id)), (4, Text)])))
        .rows(8, (0..2).map(|_| maker.row(&owner)))
        .rows(9, [maker.blocks(blocks, Below(64))])
        .rows(10, [maker.row(&[(1, Is(1)), (3, Text)])])
        .rows(11, [maker.blocks(outside, Is(0))])
        .column(12, (0..blocks).map(|at| outside * u64::from(at == 0)))
        .column(13, maker.column(4, Text))
        .column(14, maker.column(stacks + 1, Below(10)));
    let chunk = maker.heaps_and_process(chunk);
    if has_references {
        maker.graph(chunk, blocks + outside)
    } else {
        chunk
    }
}

/// What a field or a column holds.
#[derive(Clone, Copy)]
enum Kind {
    Is(u64),
    Below(u64),
    /// A reference to a string.
    Text,
    /// Bytes or a count, now and then absurd.
    Amount,
}
use Kind::{Amount, Below, Is, Text};

struct Maker<'a> {
    rng: &'a mut Rng,
    /// Besides the empty one.
    stacks: u64,
}

impl Maker<'_> {
    fn value(&mut self, kind: Kind) -> u64 {
        match kind {
            Is(value) => value,
            Below(end) => self.rng.u64(..end),
            Text => self.rng.u64(..=STRINGS.len() as u64),
            Amount if self.rng.u8(..16) == 0 => odd_number(0, self.rng),
            Amount => self.rng.u64(..1 << 22) >> self.rng.u8(..24),
        }
    }

    fn column(&mut self, rows: u64, kind: Kind) -> Vec<u64> {
        (0..rows).map(|_| self.value(kind)).collect()
    }

    fn row(&mut self, fields: &[(u64, Kind)]) -> Message {
        let add = |row: Message, &(tag, kind)| row.number(tag, self.value(kind));
        fields.iter().fold(Message::default(), add)
    }

    fn table(&mut self, rows: u64, columns: &[(u64, Kind)]) -> Message {
        let add = |table: Message, &(tag, kind)| table.column(tag, self.column(rows, kind));
        columns.iter().fold(Message::default(), add)
    }

    fn code(&mut self, chunk: Message) -> Message {
        let module = self.row(&[(1, Text), (3, Amount), (4, Below(2))]);
        let locations = [(); 4].map(|()| {
            let depth = self.value(Below(4));
            let frames = self.table(depth, &[(3, Text), (4, Text), (5, Below(9))]);
            frames
                .number(1, self.value(Below(2)))
                .number(2, self.value(Amount))
        });
        let callers: Vec<_> = (1..=self.stacks).map(|id| self.rng.u64(1..=id)).collect();
        let nodes = self.table(self.stacks, &[(2, Below(5))]).column(1, callers);
        let totals = self.table(self.stacks, &[(1, Is(1)), (2, Amount), (3, Amount)]);
        chunk
            .rows(3, [module])
            .rows(4, locations)
            .rows(5, [nodes])
            .rows(6, [totals])
    }

    fn blocks(&mut self, count: u64, step: Kind) -> Message {
        let (stack, owner) = ((3, Below(self.stacks + 1)), (4, Below(2)));
        let ages = (6, Below(1 << 20));
        self.table(
            count,
            &[(1, step), (2, Amount), stack, owner, (5, Below(4)), ages],
        )
    }

    fn heaps_and_process(&mut self, chunk: Message) -> Message {
        let process = self.table(3, &[(3, Text), (4, Amount)]);
        let permissions = (4, crate::message::Value::Fixed(b"rw-p".to_vec()));
        let regions = [0, 1 << 40].map(|start| {
            let mut row = self.row(&[
                (1, Is(start)),
                (2, Amount),
                (3, Below(12)),
                (5, Text),
                (6, Amount),
            ]);
            row.0.push(permissions.clone());
            row
        });
        let chunk = chunk.rows(30, [process]).rows(31, regions);
        if self.rng.bool() {
            return chunk;
        }
        let stack = Below(self.stacks + 1);
        let heaps = [1, 2].map(|id| {
            let amounts = [7, 8, 9].map(|tag| (tag, Amount));
            let row = self.row(&[&[(1, Is(id)), (2, Text), (3, Text)], &amounts[..]].concat());
            if self.rng.bool() {
                row.number(6, self.value(stack))
            } else {
                row
            }
        });
        let tagged: Vec<_> = (1..=self.stacks).filter(|_| self.rng.bool()).collect();
        let misuse = [(1, Is(2)), (2, Below(5)), (3, stack), (4, Amount)];
        chunk
            .rows(22, heaps)
            .column(24, tagged.iter().map(|_| self.rng.u64(1..3)))
            .column(23, tagged)
            .rows(25, [self.row(&misuse), self.row(&misuse)])
            .rows(26, [self.row(&[(1, Below(64)), (2, Amount), (3, stack)])])
    }

    fn graph(&mut self, chunk: Message, blocks: u64) -> Message {
        let roots: Vec<_> = (0..6).filter(|_| self.rng.u8(..3) == 0).collect();
        let counts = self.column(blocks + roots.len() as u64, Below(3));
        let (edges, mut previous) = (counts.iter().sum(), 0);
        let steps = self.column(edges, Below(blocks)).into_iter().map(|target| {
            let step = target as i64 - std::mem::replace(&mut previous, target as i64);
            (step << 1 ^ step >> 63) as u64
        });
        let root = |kind| self.row(&[(1, Is(kind)), (2, Text), (3, Text), (4, Text), (5, Text)]);
        chunk
            .rows(19, roots.into_iter().map(root))
            .column(15, self.column(blocks, Below(10)))
            .column(17, [vec![0], self.column(3, Text)].concat())
            .column(20, counts)
            .rows(21, [self.table(edges, &[(2, Below(16))]).column(1, steps)])
    }
}
