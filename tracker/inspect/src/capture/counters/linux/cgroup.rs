//! The control group whose memory limit is nearest, in either version.

use std::path::{Path, PathBuf};

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;

use super::{entries, number, set_entries, text};
use crate::os::linux::kernel_files::cgroup_folders;

/// Version 1 writes "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 62;

/// `groups` is the process's `cgroup` file.
pub(super) fn add(counters: &mut Counters, root: &Path, groups: &str) {
    let folders = |controller| cgroup_folders(root, groups, controller);
    // A line for version 2 does not mean that it accounts memory, so version 1 is tried first.
    if let Some(folder) = nearest(
        counters,
        folders("memory"),
        "limit_in_bytes",
        "usage_in_bytes",
    ) {
        add_version_1(counters, &folder);
    } else if let Some(folder) = nearest(counters, folders(""), "max", "current") {
        add_version_2(counters, &folder);
    }
    let folders = folders("pids").into_iter().chain(folders(""));
    let limits = folders.filter_map(|it| number(it.join("pids.max")));
    counters.set(ThreadLimit, limits.chain(counters.get(ThreadLimit)).min());
}

/// Sets the limit and usage of the group with the least room, or else of the innermost.
fn nearest(
    counters: &mut Counters,
    folders: Vec<PathBuf>,
    limit: &str,
    usage: &str,
) -> Option<PathBuf> {
    let groups = folders.into_iter().filter_map(|folder| {
        let read = |name| number(folder.join(format!("memory.{name}")));
        Some((
            read(usage)?,
            read(limit).filter(|&it| it < NO_LIMIT),
            folder,
        ))
    });
    let (usage, limit, folder) = groups
        .min_by_key(|(usage, limit, _)| limit.map_or(u64::MAX, |it| it.saturating_sub(*usage)))?;
    counters.set(CgroupLimit, limit);
    counters.set(CgroupUsage, usage);
    Some(folder)
}

fn add_working_set(counters: &mut Counters, stat: &str, inactive_files: &str) {
    let [inactive] = entries(stat, [inactive_files]);
    let usage = counters.get(CgroupUsage);
    counters.set(
        CgroupWorkingSet,
        usage.map(|it| it.saturating_sub(inactive.unwrap_or(0))),
    );
}

fn add_version_1(counters: &mut Counters, folder: &Path) {
    let stat = text(folder.join("memory.stat"));
    let keys = [
        (CgroupAnonymous, "total_rss"),
        (CgroupFile, "total_cache"),
        (CgroupShared, "total_shmem"),
        (CgroupSwap, "total_swap"),
    ];
    set_entries(counters, &stat, keys);
    add_working_set(counters, &stat, "total_inactive_file");
    counters.set(
        CgroupKernel,
        number(folder.join("memory.kmem.usage_in_bytes")),
    );
    counters.set(
        CgroupSockets,
        number(folder.join("memory.kmem.tcp.usage_in_bytes")),
    );
}

fn add_version_2(counters: &mut Counters, folder: &Path) {
    let stat = text(folder.join("memory.stat"));
    let keys = [
        (CgroupAnonymous, "anon"),
        (CgroupFile, "file"),
        (CgroupShared, "shmem"),
        (CgroupSockets, "sock"),
        (CgroupKernel, "kernel"),
    ];
    set_entries(counters, &stat, keys);
    if counters.get(CgroupKernel).is_none() {
        // Before Linux 5.18 there are only its parts.
        let parts = entries(&stat, ["slab", "kernel_stack", "pagetables", "percpu"]);
        counters.set(
            CgroupKernel,
            parts.into_iter().flatten().reduce(u64::saturating_add),
        );
    }
    add_working_set(counters, &stat, "inactive_file");
    counters.set(CgroupSwap, number(folder.join("memory.swap.current")));
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn read(name: &str, groups: &str, files: &[(&str, &str)]) -> Counters {
        let root = std::env::temp_dir().join(format!("cgroup-{name}-{}", std::process::id()));
        for (path, contents) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), contents).unwrap();
        }
        let mut counters = Counters::default();
        add(&mut counters, &root, groups);
        fs::remove_dir_all(root).unwrap();
        counters
    }

    #[test]
    fn version_2_gives_the_limit_of_a_group_above() {
        let files = [
            ("pod/app/memory.max", "max\n"),
            ("pod/app/memory.current", "300\n"),
            ("pod/app/pids.max", "64\n"),
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "700\n"),
            (
                "pod/memory.stat",
                "anon 400\nfile 250\nkernel_stack 20\nslab 30\ninactive_file 200\n",
            ),
        ];
        let counters = read("v2", "0::/pod/app\n", &files);
        let wanted = [
            CgroupLimit,
            CgroupWorkingSet,
            CgroupAnonymous,
            CgroupKernel,
            ThreadLimit,
        ];
        assert_eq!(
            wanted.map(|it| counters.get(it)),
            [1000, 500, 400, 50, 64].map(Some)
        );
        assert_eq!(
            (counters.get(CgroupSwap), counters.memory_room()),
            (None, Some(500))
        );
    }

    #[test]
    fn a_hybrid_layout_in_a_container_is_read_as_version_1() {
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/memory.usage_in_bytes", "900\n"),
            (
                "memory/memory.stat",
                "rss 1\ntotal_rss 600\ntotal_inactive_file 100\n",
            ),
        ];
        let counters = read("v1", "4:memory:/docker/abc\n0::/docker/abc\n", &files);
        let wanted = [CgroupLimit, CgroupUsage, CgroupWorkingSet, CgroupAnonymous];
        assert_eq!(
            wanted.map(|it| counters.get(it)),
            [None, Some(900), Some(800), Some(600)]
        );
    }
}
