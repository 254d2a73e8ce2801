//! What snapshots and diffs say about blocks whose truth the test knows.

use std::fmt::{self, Write};
use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use heaplens::{Snapshot, snapshot};
use heaplens_tests::{Scratch, isolated};

use crate::support::{change_since, instance_at, only_site, passes_through};

allocation_sites!(first_site, second_site);

#[test]
fn a_site_has_its_function_file_and_line_and_those_of_inlined_calls() {
    #[inline(always)]
    fn inlined() -> (Vec<u8>, u32) {
        (black_box(Vec::with_capacity(777)), line!())
    }
    #[inline(never)]
    fn caller() -> ((Vec<u8>, u32), u32) {
        black_box((inlined(), line!()))
    }
    isolated(|| {
        let ((_block, inlined_line), caller_line) = caller();
        let after = snapshot();
        let site = only_site(&after, "caller");
        let mut ours = site
            .frames()
            .filter(|frame| frame.file().is_some_and(|f| f.ends_with(file!())));
        for (name, line) in [("::inlined", inlined_line), ("::caller", caller_line)] {
            let frame = ours.next().unwrap();
            let function = frame.function().unwrap();
            assert!(
                function.starts_with("tracked::records::") && function.ends_with(name),
                "{function}"
            );
            assert_eq!(frame.line(), Some(line));
        }
    });
}

#[test]
fn running_totals_count_freed_blocks_and_exited_threads() {
    fn allocate_ten_keep_one() -> Vec<u8> {
        (0..black_box(10)).fold(Vec::new(), |_, _| first_site(100))
    }
    isolated(|| {
        let kept: Vec<_> = (0..black_box(3))
            .map(|_| thread::spawn(allocate_ten_keep_one).join().unwrap())
            .collect();
        let after = snapshot();
        let site = only_site(&after, "first_site");
        assert_eq!((site.bytes(), site.blocks()), (300, kept.len() as u64));
        assert_eq!((site.allocated_bytes(), site.allocations()), (3000, 30));
    });
}

#[test]
fn running_totals_outlast_more_stacks_than_a_thread_keeps() {
    const PATHS: u64 = 110_000;
    #[inline(never)]
    fn descend<const COPY: u64>(path: u64) {
        const WAYS: [fn(u64); 4] = [descend::<0>, descend::<1>, descend::<2>, descend::<3>];
        match path {
            0 => drop(black_box(Box::new([0u8; 777]))),
            _ => WAYS[path as usize % 4](path / 4),
        }
        black_box(COPY);
    }
    isolated(|| {
        (0..PATHS).for_each(descend::<0>);
        let after = snapshot();
        let totals = after
            .all_sites()
            .map(|site| (site.allocated_bytes(), site.allocations()));
        let ours = totals.filter(|&(bytes, blocks)| bytes == 777 * blocks);
        assert_eq!(ours.map(|totals| totals.1).sum::<u64>(), PATHS);
    });
}

#[test]
fn stacks_that_read_the_same_keep_their_own_running_totals() {
    isolated(|| {
        let (freed, _kept) = (first_site(100), first_site(20));
        drop(freed);
        let after = snapshot();
        let site = only_site(&after, "first_site");
        assert_eq!((site.bytes(), site.blocks()), (20, 1));
        let alike = after
            .all_sites()
            .filter(|site| crate::support::passes_through(site, "first_site"));
        let totals = alike.map(|site| (site.bytes(), site.allocated_bytes(), site.allocations()));
        assert_eq!(totals.collect::<Vec<_>>(), [(0, 100, 1), (20, 20, 1)]);
    });
}

#[test]
fn ages_follow_the_clock() {
    const PAUSE: Duration = Duration::from_millis(400);
    const COARSENESS: Duration = Duration::from_millis(50);
    isolated(|| {
        let start = Instant::now();
        let old = first_site(100);
        thread::sleep(PAUSE);
        let middle = Instant::now();
        let young = second_site(100);
        let after = snapshot();
        let (longest_old, longest_young) = (start.elapsed(), middle.elapsed());

        let [old, young] =
            [&old, &young].map(|block| instance_at(&after, block.as_ptr()).unwrap().age());
        assert!(
            PAUSE - COARSENESS <= old && old <= longest_old + COARSENESS,
            "{old:?}"
        );
        assert!(young <= longest_young + COARSENESS, "{young:?}");
    });
}

#[test]
fn a_leak_cannot_hide_behind_a_free_at_the_same_site() {
    isolated(|| {
        let (mut block, mut snapshots) = (Vec::new(), Vec::with_capacity(2));
        for _ in 0..black_box(2) {
            // Freed first, so that the new block is likely to get the same address too.
            drop(block);
            block = first_site(500);
            snapshots.push(snapshot());
        }
        let diff = snapshots[1].diff(&snapshots[0]);
        assert_eq!((diff.bytes(), diff.blocks()), (0, 0));
        let survivors = diff.survivors().unwrap();
        assert_eq!((survivors.bytes(), survivors.blocks()), (500, 1));
        assert!(instance_at(&survivors, block.as_ptr()).is_some());
    });
}

#[test]
fn a_diff_sorts_by_bytes_or_by_blocks() {
    isolated(|| {
        let mut blocks = Vec::with_capacity(11);
        let before = snapshot();
        blocks.push(first_site(5000));
        blocks.extend((0..black_box(10)).map(|_| second_site(10)));
        let diff = snapshot().diff(&before);

        let by_bytes: Vec<_> = diff
            .sites()
            .map(|site| (site.bytes(), site.blocks()))
            .collect();
        assert_eq!(by_bytes, [(5000, 1), (100, 10)]);
        let by_blocks: Vec<_> = diff.sites_by_blocks().map(|site| site.blocks()).collect();
        assert_eq!(by_blocks, [10, 1]);
    });
}

#[test]
fn a_saved_snapshot_reads_and_diffs_like_the_original() {
    isolated(|| {
        let scratch = Scratch::create();
        let file = scratch.join("heap.heaplens");
        let _early = first_site(1000);
        let original = snapshot();
        original.save(&file).unwrap();
        let _late = second_site(2000);
        let later = snapshot();

        let loaded = Snapshot::load(&file).unwrap();
        assert_eq!(loaded.to_folded(), original.to_folded());
        assert_eq!(only_site(&loaded, "first_site").bytes(), 1000);
        let survivors = later.diff(&loaded).survivors().unwrap();
        assert_eq!((survivors.bytes(), survivors.blocks()), (2000, 1));
    });
}

#[test]
fn returned_strings_and_the_users_writer_are_tracked() {
    struct Writer(Vec<Vec<u8>>);
    impl Write for Writer {
        fn write_str(&mut self, _: &str) -> fmt::Result {
            self.0.push(first_site(10));
            Ok(())
        }
    }
    isolated(|| {
        let before = snapshot();
        let texts = [before.to_json(), before.to_folded()];
        let capacity: usize = texts.iter().map(String::capacity).sum();
        assert_eq!(change_since(&before), (capacity as i64, 2));

        let mut writer = Writer(Vec::new());
        write!(writer, "{before}").unwrap();
        let after = snapshot();
        let sites = after
            .sites()
            .filter(|site| passes_through(site, "first_site"));
        assert_eq!(
            sites.map(|site| site.blocks()).sum::<u64>(),
            writer.0.len() as u64
        );
    });
}
