//! heaplens is not itself a leak: its cost follows the live set.

use std::fs;
use std::hint::black_box;
use std::path::Path;

use heaplens::{Snapshot, snapshot};
use heaplens_recorder::record::own_bytes;
use heaplens_tests::{Scratch, dev_or_release, isolated, repetitions};

use crate::support::{only_site, passes_through};

const MEBIBYTE: u64 = 1 << 20;

allocation_sites!(known_site);

/// Makes resident memory follow what is in use.
fn count_used_pages() {
    // Left to itself, glibc raises this limit, and then keeps the pages of large blocks that were freed.
    #[cfg(target_env = "gnu")]
    {
        // SAFETY: takes plain integers.
        let result = unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10) };
        assert_eq!(result, 1);
    }
    // With huge pages, touching one more byte can add 2 MiB, and after that as much again adds nothing.
    // SAFETY: takes plain integers.
    let result = unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize) };
    assert_eq!(result, 0);
}

fn resident_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
}

fn report_in_every_way(earlier: &Snapshot, folder: &Path) {
    let now = snapshot();
    let diff = now.diff(earlier);
    for text in [
        now.to_string(),
        format!("{diff:#}"),
        now.to_json(),
        diff.to_folded(),
    ] {
        assert!(text.contains("known_site"), "{text}");
    }
    now.write_flamegraph(folder.join("now.svg")).unwrap();
    diff.write_flamegraph(folder.join("diff.svg")).unwrap();
    let file = folder.join("now.heaplens");
    now.save(&file).unwrap();
    assert_eq!(Snapshot::load(&file).unwrap().bytes(), now.bytes());
}

#[test]
fn the_first_report_leaves_an_empty_diff() {
    isolated(|| {
        let scratch = Scratch::create();
        let start = snapshot();
        let _block = known_site(1000);

        let before = snapshot();
        println!("{before}");
        report_in_every_way(&start, &scratch);
        let diff = snapshot().diff(&before);
        assert_eq!(
            (diff.bytes(), diff.blocks(), diff.sites().count()),
            (0, 0, 0),
            "{diff:#}"
        );
        assert_eq!(diff.survivors().unwrap().blocks(), 0);
    });
}

#[test]
fn resident_memory_is_flat_over_100_reports() {
    isolated(|| {
        count_used_pages();
        let scratch = Scratch::create();
        let start = snapshot();
        // Enough that keeping each snapshot would show.
        let _blocks: Vec<_> = (0..1000).map(|_| known_site(100)).collect();
        // Two warm-ups, since measuring allocates from new stacks that later reports must name.
        let many = repetitions(dev_or_release(10, 100), 100);
        let [_, warm, end] = [2, 3, many].map(|reports| {
            (0..reports).for_each(|_| report_in_every_way(&start, &scratch));
            resident_bytes()
        });
        assert!(end < warm + MEBIBYTE, "from {warm} to {end} bytes");
    });
}

#[test]
fn memory_and_file_size_follow_the_live_set_not_the_allocation_count() {
    const LIVE: usize = 1000;
    let many = repetitions(dev_or_release(1_000_000, 100_000_000), 100_000_000);
    isolated(|| {
        count_used_pages();
        let scratch = Scratch::create();
        let file = scratch.join("heap.heaplens");
        let mut live = vec![Vec::new(); LIVE];
        let mut measures = Vec::new();
        // An opaque slice keeps the loop from being unrolled, which would add new stacks.
        for &allocations in black_box(&[10 * LIVE, 10 * LIVE, many][..]) {
            for step in 0..allocations {
                live[step % LIVE] = known_site(16 + step % 7 * 16);
            }
            snapshot().save(&file).unwrap();
            measures.push([
                own_bytes(),
                resident_bytes(),
                file.metadata().unwrap().len(),
            ]);
        }

        let ([own, resident, file_size], last) = (measures[1], measures[2]);
        assert!(
            last[0] < own + MEBIBYTE && last[1] < resident + MEBIBYTE,
            "{measures:?}"
        );
        assert!(
            last[2] < file_size * 3 / 2 && last[2] < 100_000,
            "{measures:?}"
        );
        let saved = Snapshot::load(&file).unwrap();
        let site = only_site(&saved, "known_site");
        assert_eq!(site.blocks(), LIVE as u64);
        assert_eq!(site.allocations(), (20 * LIVE + many) as u64);
    });
}

/// Allocates at a stack that is different for each `path`, as a recursive parser does.
#[inline(never)]
fn descend(path: u64, depth: u32) -> Vec<u8> {
    match (depth, path & 1) {
        (0, _) => known_site(10),
        (30, _) => black_box(halfway(path)),
        (_, 0) => black_box(descend(path >> 1, depth - 1)),
        _ => black_box(descend(path >> 1, black_box(depth) - 1)),
    }
}

#[inline(never)]
fn halfway(path: u64) -> Vec<u8> {
    black_box(descend(path, 29))
}

#[test]
fn stacks_without_number_take_bounded_memory_and_keep_their_functions() {
    const ROUND: u64 = 60_000;
    isolated(|| {
        let parse = |input: u64| descend(input.wrapping_mul(0x9e37_79b9_7f4a_7c15), 60);
        let mut own = Vec::new();
        for &round in black_box(&[0, 1, 2, 3][..]) {
            (round * ROUND..(round + 1) * ROUND).for_each(|input| drop(parse(input)));
            own.push(own_bytes());
        }
        assert!(
            own[3] < 128 * MEBIBYTE && own[3] < own[1] + MEBIBYTE,
            "{own:?}"
        );

        let _kept = (parse(u64::MAX), known_site(20));
        let heap = snapshot();
        for (bytes, is_cut) in [(10, true), (20, false)] {
            let mut sites = heap
                .sites()
                .filter(|site| passes_through(site, "known_site"));
            let site = sites.find(|site| site.bytes() == bytes).unwrap();
            assert_eq!(site.is_truncated(), is_cut);
            assert_eq!(passes_through(&site, "halfway"), is_cut);
            let mut functions = site.frames().filter_map(|frame| frame.function());
            assert!(
                functions.any(|name| name.contains("stacks_without_number")),
                "{heap:#}"
            );
        }
    });
}
