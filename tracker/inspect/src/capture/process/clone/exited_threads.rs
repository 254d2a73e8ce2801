//! The C library keeps the stack of a thread that has exited. All of it is dead, but for the thread's
//! result until that is joined.

use std::iter::successors;
use std::ops::Range;

use heaplens_analysis::model::image::RootAreas;
use heaplens_common::toolchain::{glibc, musl};

use super::image::Image;
use super::ranges::{Ranges, without};
use crate::os::linux::suspend::sys;

const PAGE: u64 = 4096;
/// More than any process has, so that a damaged list ends too.
const MAX_THREADS: usize = 1 << 22;

/// `ranges` hold no stack of a thread that runs.
pub(super) fn without_stacks(image: &Image, roots: &RootAreas, ranges: Ranges) -> Ranges {
    let (stacks, notes): (Ranges, Vec<u64>) = stacks(image, &ranges).into_iter().unzip();
    let results = if cfg!(target_env = "musl") {
        // It unmaps a stack when its thread is joined.
        let result = |note| note + musl::RESULT_AFTER_MAPPING;
        notes.into_iter().map(result).collect()
    } else {
        unjoined_results(image, roots).unwrap_or_default()
    };
    let results = results.into_iter().map(|address| address..address + 8);
    without(ranges, without(stacks, results.collect()))
}

/// The control block at the end of each stack notes its address and size. With the place of that note.
fn stacks(image: &Image, ranges: &Ranges) -> Vec<(Range<u64>, u64)> {
    const WORDS_PER_READ: u64 = 8192;
    let mut stacks = Vec::new();
    for range in ranges {
        for first in (range.start & !7..range.end).step_by(WORDS_PER_READ as usize * 8) {
            let count = ((range.end - first) / 8).min(WORDS_PER_READ + 1);
            let (words, mut address) = (image.words(first, count as usize), first);
            let mut left = &words[..];
            while let [start, rest @ ..] = left {
                if let [size @ 16_384..0x100_0000_0000, ..] = *rest
                    && (start | size) & (PAGE - 1) == 0
                    && (1..address).contains(start)
                    && (address..address + 2 * PAGE).contains(&(start + size))
                {
                    stacks.push((*start..start + size, address));
                }
                (left, address) = (rest, address + 8);
            }
        }
    }
    stacks
}

/// Where glibc has the result of each thread that is not joined. The main thread's control block shows
/// where the links of a list are, and leads to the lists' heads.
fn unjoined_results(image: &Image, roots: &RootAreas) -> Option<Vec<u64>> {
    let id = sys::process_id();
    let main = roots.threads.iter().find(|it| it.os_id == id.into())?;
    let Range { start, end } = main.control_block;
    let words_from = |block: u64| image.words(block, (end - start) as usize / 8);
    let id_at = words_from(start)
        .iter()
        .position(|&word| word as u32 == id)? as u64
        * 8;
    let links_at = id_at.checked_sub(glibc::LIST_BYTES)?;
    let after = |node| successors(image.word(node), |&node| image.word(node)).take(MAX_THREADS);

    let modules = || roots.modules.iter();
    let is_static = |node: &u64| {
        modules()
            .flat_map(|it| &it.data)
            .any(|it| it.contains(node))
    };
    let of_main = after(start + links_at).find(is_static)?;
    let is_head =
        |&head: &u64| image.word(head).and_then(|first| image.word(first + 8)) == Some(head);
    // Before glibc 2.33 the heads are apart, and only another thread leads to the second.
    let other = roots.threads.iter().find(|it| it.os_id != main.os_id);
    let of_other = other.and_then(|it| after(it.control_block.start + links_at).find(is_static));
    let second = of_other
        .filter(|&head| head != of_main)
        .unwrap_or(of_main - glibc::LIST_BYTES);
    let heads = [of_main, second].into_iter().filter(is_head);
    let result = |node: u64| {
        let block = node.checked_sub(links_at)?;
        let is_code = |&word: &u64| modules().any(|module| module.has_code_at(word));
        let function_at = words_from(block).iter().position(is_code)? as u64 * 8;
        Some(block + function_at - glibc::RESULT_BEFORE_FUNCTION)
    };
    let unjoined = heads.flat_map(|head| after(head).take_while(move |&node| node != head));
    Some(unjoined.filter_map(result).collect())
}
