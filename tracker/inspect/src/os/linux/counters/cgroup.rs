//! The limits and usage of a process's control groups, in either version.

use std::path::{Path, PathBuf};

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;
use procfs_core::{ProcessCGroup, ProcessCGroups};

use super::{ObservedProcess, set_entries};
use crate::os::linux::procfs::{entry, number, parse, text};

/// Version 1 writes "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 62;
/// In place of a controller's name: version 2 has one hierarchy for all.
const UNIFIED: &str = "";

pub struct Cgroups<'a> {
    root: &'a Path,
    groups: Vec<ProcessCGroup>,
}

/// A group that accounts for memory.
struct MemoryGroup {
    folder: PathBuf,
    is_version_1: bool,
    usage: u64,
    limit: Option<u64>,
}

impl Cgroups<'_> {
    pub fn of(process: &ObservedProcess) -> Self {
        let groups = parse::<ProcessCGroups>(process.folder.join("cgroup"));
        Self {
            root: Path::new("/sys/fs/cgroup"),
            groups: groups.map_or(Vec::new(), |groups| groups.0),
        }
    }

    /// The process's group and those above it. In a container only the outer folders may exist.
    fn folders(&self, controller: &'static str) -> impl Iterator<Item = PathBuf> {
        let group = self.groups.iter().find(|group| match controller {
            UNIFIED => group.controllers.is_empty(),
            _ => group.controllers.iter().any(|name| name == controller),
        });
        let path = group.map(|group| Path::new(group.pathname.trim_start_matches('/')));
        let paths = path.into_iter().flat_map(Path::ancestors);
        paths.map(move |path| self.root.join(controller).join(path))
    }

    /// Innermost first. The kernel accounts for memory in only one of the versions.
    fn memory_groups(&self) -> impl Iterator<Item = MemoryGroup> {
        let version_1 = self.folders("memory").map(|folder| (folder, true));
        let version_2 = self.folders(UNIFIED).map(|folder| (folder, false));
        version_1
            .chain(version_2)
            .filter_map(|(folder, is_version_1)| {
                let [usage, limit] = if is_version_1 {
                    ["memory.usage_in_bytes", "memory.limit_in_bytes"]
                } else {
                    ["memory.current", "memory.max"]
                };
                Some(MemoryGroup {
                    usage: number(folder.join(usage))?,
                    limit: number(folder.join(limit)).filter(|&bytes| bytes < NO_LIMIT),
                    folder,
                    is_version_1,
                })
            })
    }

    /// Each limit on threads, with its folder.
    fn thread_limits(&self) -> impl Iterator<Item = (u64, PathBuf)> {
        let folders = self.folders("pids").chain(self.folders(UNIFIED));
        folders.filter_map(|folder| Some((number(folder.join("pids.max"))?, folder)))
    }

    pub fn memory_left(&self) -> Option<u64> {
        let left = |group: MemoryGroup| {
            Some(
                group
                    .limit?
                    .saturating_sub(group.working_set(&group.stat())),
            )
        };
        self.memory_groups().filter_map(left).min()
    }

    pub fn threads_left(&self) -> Option<u64> {
        let left = |(limit, folder): (u64, PathBuf)| {
            Some(limit.saturating_sub(number(folder.join("pids.current"))?))
        };
        self.thread_limits().filter_map(left).min()
    }

    /// The memory figures are those of the group that is nearest its limit, or else the innermost.
    pub(super) fn add_to(&self, counters: &mut Counters) {
        let left = |group: &MemoryGroup| {
            (group.limit).map_or(u64::MAX, |limit| limit.saturating_sub(group.usage))
        };
        if let Some(group) = self.memory_groups().min_by_key(left) {
            group.add_to(counters);
        }
        let limits = self.thread_limits().map(|(limit, _)| limit);
        counters.set(ThreadLimit, limits.chain(counters.get(ThreadLimit)).min());
    }
}

impl MemoryGroup {
    fn stat(&self) -> String {
        text(self.folder.join("memory.stat"))
    }

    /// Its usage without the cached files that the kernel reclaims first.
    fn working_set(&self, stat: &str) -> u64 {
        let inactive = entry(stat, "total_inactive_file").or_else(|| entry(stat, "inactive_file"));
        self.usage.saturating_sub(inactive.unwrap_or(0))
    }

    fn add_to(&self, counters: &mut Counters) {
        let (stat, read) = (self.stat(), |name| number(self.folder.join(name)));
        counters.set(CgroupLimit, self.limit);
        counters.set(CgroupUsage, self.usage);
        counters.set(CgroupWorkingSet, self.working_set(&stat));
        if self.is_version_1 {
            let keys = [
                (CgroupAnonymous, "total_rss"),
                (CgroupFile, "total_cache"),
                (CgroupShared, "total_shmem"),
                (CgroupSwap, "total_swap"),
            ];
            set_entries(counters, &stat, keys);
            counters.set(CgroupKernel, read("memory.kmem.usage_in_bytes"));
            counters.set(CgroupSockets, read("memory.kmem.tcp.usage_in_bytes"));
        } else {
            let keys = [
                (CgroupAnonymous, "anon"),
                (CgroupFile, "file"),
                (CgroupShared, "shmem"),
                (CgroupSockets, "sock"),
            ];
            set_entries(counters, &stat, keys);
            // Before Linux 5.18 there are only the parts.
            let keys = ["kernel", "slab", "kernel_stack", "pagetables", "percpu"];
            let [kernel, parts @ ..] = keys.map(|key| entry(&stat, key));
            let of_parts = parts.into_iter().flatten().reduce(u64::saturating_add);
            counters.set(CgroupKernel, kernel.or(of_parts));
            counters.set(CgroupSwap, read("memory.swap.current"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use procfs_core::FromRead;

    use super::*;

    fn read(name: &str, groups: &str, files: &[(&str, &str)]) -> Counters {
        let root = std::env::temp_dir().join(format!("cgroup-{name}-{}", std::process::id()));
        for (path, contents) in files {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), contents).unwrap();
        }
        let mut counters = Counters::default();
        let groups = ProcessCGroups::from_read(groups.as_bytes()).unwrap().0;
        let cgroups = Cgroups {
            root: &root,
            groups,
        };
        cgroups.add_to(&mut counters);
        assert_eq!(cgroups.memory_left(), counters.memory_room());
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
            wanted.map(|counter| counters.get(counter)),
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
            wanted.map(|counter| counters.get(counter)),
            [None, Some(900), Some(800), Some(600)]
        );
    }
}
