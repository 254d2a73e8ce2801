//! A few values of heaplens's own whose graph is known. The first capture of a process traces
//! them, to check that it reads this toolchain's collections correctly.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use heaplens_analysis::model::image::{KnownBlock, KnownHeap};

/// One value of each kind whose layout the verdicts rest on. It is never changed or freed.
struct Values {
    #[expect(clippy::vec_box, reason = "each element is to be a block")]
    list: Vec<Box<[u8; 24]>>,
    queue: VecDeque<u64>,
    text: String,
    table: HashMap<u64, Box<[u8; 24]>>,
    tree: BTreeMap<u64, Box<[u8; 24]>>,
    rc: Rc<[u8; 24]>,
    arc: Arc<[u8; 24]>,
    /// The address of a block, as C libraries' handles have it.
    integer: usize,
    /// The inverted address of a block to which only the spare capacity of `list` points.
    forgotten: usize,
    /// The address of a chunk from `malloc`.
    chunk: usize,
}

// SAFETY: the `Rc` is only dereferenced: no thread clones it, and only its maker can drop it.
unsafe impl Send for Values {}
// SAFETY: shared access never changes the `Rc`'s counts, and the other fields are `Sync`.
unsafe impl Sync for Values {}

static VALUES: OnceLock<Values> = OnceLock::new();

/// Call it inside `own_memory`, before the process is captured.
pub(super) fn build() {
    if VALUES.get().is_some() {
        return;
    }
    let block = || Box::new([0; 24]);
    let mut list = vec![block(), block()];
    let forgotten = list.pop().map_or(0, |last| Box::into_raw(last) as usize);
    // Not `get_or_init`: a child that is forked meanwhile would wait for its lock for ever.
    let _ = VALUES.set(Values {
        list,
        queue: VecDeque::from([1, 2, 3]),
        text: "example".to_owned(),
        table: HashMap::from([(1, block())]),
        tree: BTreeMap::from([(1, block())]),
        rc: Rc::new([0; 24]),
        arc: Arc::new([0; 24]),
        integer: Box::into_raw(block()) as usize,
        forgotten: !forgotten,
        // SAFETY: the layout is not empty, and the result is used only as a number.
        chunk: unsafe { System.alloc_zeroed(Layout::new::<[u64; 3]>()) } as usize,
    });
}

/// A chunk that is in use, and is not Rust's.
pub(super) fn chunk() -> Option<u64> {
    Some(VALUES.get()?.chunk as u64)
}

/// `own_blocks` ascend. `None` if the recorder had no room for one of the blocks.
pub(super) fn describe(own_blocks: &[Range<u64>]) -> Option<KnownHeap> {
    fn at<T: ?Sized>(value: &T) -> usize {
        (value as *const T).addr()
    }
    let values = VALUES.get()?;
    let (in_table, in_tree) = (values.table.get(&1)?, values.tree.get(&1)?);
    let known = [
        ("a `Vec`", at(&values.list[0]), "Vec<", Some(1)),
        ("a `Box` in a `Vec`", at(&*values.list[0]), "Box<", None),
        ("a `VecDeque`", at(&values.queue[0]), "VecDeque<", Some(3)),
        ("a `String`", at(&*values.text), "String", Some(7)),
        ("a `HashMap`", at(in_table), "HashMap<", Some(1)),
        ("a `Box` in a `HashMap`", at(&**in_table), "Box<", None),
        ("a `BTreeMap`", at(in_tree), "BTreeMap<", Some(1)),
        ("a `Box` in a `BTreeMap`", at(&**in_tree), "Box<", None),
        ("an `Rc`", at(&*values.rc), "Rc<", None),
        ("an `Arc`", at(&*values.arc), "Arc<", None),
        ("a block behind a `usize`", values.integer, "", None),
        ("a lost block", !values.forgotten, "", None),
    ];
    let mut blocks = Vec::new();
    for (what, address, type_start, length) in known {
        let after = own_blocks.partition_point(|block| block.start <= address as u64);
        let range = own_blocks[..after].last()?.clone();
        range.contains(&(address as u64)).then_some(())?;
        blocks.push(KnownBlock {
            what,
            range,
            type_start,
            length,
            is_held: address != !values.forgotten,
        });
    }
    let start = at(&VALUES) as u64;
    Some(KnownHeap {
        root: start..start + size_of_val(&VALUES) as u64,
        blocks,
    })
}
