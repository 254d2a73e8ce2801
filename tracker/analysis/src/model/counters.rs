//! The figures of a process and its machine at one moment.

use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::address_map::{Region, ResidentBlock};

/// What a counter's number stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Bytes,
    Count,
    Nanoseconds,
    BytesPerSecond,
    PagesPerSecond,
}

/// What is known of a counter besides its value.
#[derive(Clone, Copy, Debug)]
pub struct Description {
    /// Its key in files and JSON.
    pub name: &'static str,
    pub help: &'static str,
    pub unit: Unit,
    /// It only ever rises.
    pub is_total: bool,
}

macro_rules! counters {
    ($($variant:ident $name:literal $unit:ident $help:literal,)*) => {
        /// A figure of the process or its machine, for `Snapshot::counter`.
        ///
        /// `docs/counters.md` gives the source of each.
        ///
        /// ```
        /// # use with_tracker as _;
        /// let _table = vec![0u8; 1 << 20];
        /// assert!(heaplens::snapshot().counter(heaplens::Counter::HeapPeak) >= Some(1 << 20));
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Counter {
            $(#[doc = $help] $variant,)*
        }

        /// Every counter: the process's first, then the system's.
        pub const ALL: &[Counter] = &[$(Counter::$variant,)*];

        const DESCRIPTIONS: &[(&str, &str, Unit)] = &[$(($name, $help, Unit::$unit),)*];

        pub fn named(name: &str) -> Option<Counter> {
            match name {
                $($name => Some(Counter::$variant),)*
                _ => None,
            }
        }
    };
}

counters! {
    HeapBytes "heap_bytes" Bytes "Live bytes of the Rust heap, as requested.",
    HeapBlocks "heap_blocks" Count "Live blocks of the Rust heap.",
    HeapPeak "heap_peak_bytes" Bytes "The most live bytes so far, to within 64 KiB for each thread.",
    HeapOverhead "heap_overhead_bytes" Bytes "What `malloc` adds to the Rust heap's blocks.",
    AllocatedBytes "allocated_bytes_total" Bytes "Bytes allocated so far.",
    Allocations "allocations_total" Count "Blocks allocated so far.",
    AllocationRate "allocation_bytes_per_second" BytesPerSecond "Bytes allocated per second since the previous sample, or in a snapshot since the start.",
    SampleInterval "sample_interval_bytes" Bytes "The mean bytes between two sampled blocks. Where it is known, the heap's figures are estimates.",
    NamedHeapBytes "named_heap_bytes" Bytes "Live bytes that named heaps have handed out.",
    NativeBytes "native_bytes" Bytes "What `malloc` has in use that is not the Rust heap's.",
    AllocatorInUse "allocator_in_use_bytes" Bytes "What the allocator has handed out, less heaplens's own.",
    AllocatorFree "allocator_free_bytes" Bytes "What the allocator keeps though it is free.",
    AllocatorMapped "allocator_mapped_bytes" Bytes "Address space of the allocator.",
    AllocatorResident "allocator_resident_bytes" Bytes "Resident memory of the allocator.",
    Unattributed "unattributed_bytes" Bytes "Resident memory that no allocator's figures account for.",
    Resident "resident_bytes" Bytes "Resident memory, heaplens's included.",
    ProgramResident "program_resident_bytes" Bytes "Resident memory, less heaplens's own.",
    Own "own_bytes" Bytes "Resident memory that is heaplens's own.",
    OwnAllocated "own_allocated_bytes_total" Bytes "Bytes that heaplens has allocated for itself so far.",
    DeclaredLimit "declared_limit_bytes" Bytes "The limit on private memory that the monitor was given.",
    Private "private_bytes" Bytes "Anonymous memory that is resident or swapped out.",
    Committed "committed_bytes" Bytes "Private writable address space, touched or not.",
    Virtual "virtual_bytes" Bytes "Address space.",
    VirtualLimit "virtual_limit_bytes" Bytes "The limit on address space.",
    Swap "swap_bytes" Bytes "Memory that is swapped out.",
    Locked "locked_bytes" Bytes "Memory that is locked in place.",
    Kernel "kernel_bytes" Bytes "Page tables that the kernel keeps for the process.",
    MinorFaults "minor_faults_total" Count "Page faults that needed no disk.",
    MajorFaults "major_faults_total" Count "Page faults that read from a disk.",
    UserTime "cpu_user_nanoseconds_total" Nanoseconds "Processor time in the program.",
    SystemTime "cpu_system_nanoseconds_total" Nanoseconds "Processor time in the kernel.",
    Threads "threads" Count "Running threads.",
    Busy "busy" Count "1 if a thread of the program was running or ready to run when the monitor took its sample, and else 0.",
    ThreadLimit "thread_limit" Count "The limit on threads.",
    Stacks "stacks" Count "Thread stacks that are mapped, of running threads or not.",
    StackMapped "stack_mapped_bytes" Bytes "Address space of thread stacks.",
    StackResident "stack_resident_bytes" Bytes "Resident memory of thread stacks.",
    Mappings "mappings" Count "Regions of the address space.",
    MappingLimit "mapping_limit" Count "The limit on regions.",
    AnonymousMapped "anonymous_mapped_bytes" Bytes "Address space of anonymous mappings outside the allocator.",
    AnonymousResident "anonymous_resident_bytes" Bytes "Resident memory of anonymous mappings outside the allocator.",
    CodeMapped "code_mapped_bytes" Bytes "Address space of the executable and its libraries.",
    CodeResident "code_resident_bytes" Bytes "Resident memory of the executable and its libraries.",
    FileMapped "file_mapped_bytes" Bytes "Address space of mapped files and shared memory.",
    FileResident "file_resident_bytes" Bytes "Resident memory of mapped files and shared memory.",
    Handles "handles" Count "Open descriptors or handles.",
    HandleLimit "handle_limit" Count "The limit on descriptors.",
    FileHandles "file_handles" Count "Open files, folders and devices.",
    SocketHandles "socket_handles" Count "Open sockets.",
    PipeHandles "pipe_handles" Count "Open ends of pipes.",
    EventHandles "event_handles" Count "Open epoll, event, timer, signal and inotify descriptors.",
    OtherHandles "other_handles" Count "Open descriptors of other kinds.",
    Requests "requests_total" Count "Requests that the program says it has served.",
    TimedRequests "timed_requests_total" Count "Requests that came with a response time.",
    ResponseTime "response_nanoseconds_total" Nanoseconds "The sum of those response times.",
    SystemTotal "system_total_bytes" Bytes "The machine's memory.",
    SystemAvailable "system_available_bytes" Bytes "What programs can still get without swapping.",
    SystemCommitted "system_committed_bytes" Bytes "What the kernel has promised to all processes.",
    SystemPaged "system_paged_total" Count "Pages swapped out or faulted in from a disk.",
    SystemPagingRate "system_pages_per_second" PagesPerSecond "Those pages per second since the previous sample, or in a snapshot since boot.",
    SystemThreads "system_threads" Count "Threads of all processes.",
    KernelReclaimable "system_kernel_reclaimable_bytes" Bytes "Kernel memory that gives way under pressure.",
    KernelUnreclaimable "system_kernel_unreclaimable_bytes" Bytes "Kernel memory that does not give way.",
    CgroupLimit "cgroup_limit_bytes" Bytes "The memory limit of the control group.",
    CgroupUsage "cgroup_usage_bytes" Bytes "Memory charged to the control group.",
    CgroupWorkingSet "cgroup_working_set_bytes" Bytes "That usage, less cached files that give way.",
    CgroupAnonymous "cgroup_anonymous_bytes" Bytes "Anonymous memory of the control group.",
    CgroupFile "cgroup_file_bytes" Bytes "Cached files and shared memory of the control group.",
    CgroupShared "cgroup_shared_bytes" Bytes "Shared memory of the control group.",
    CgroupKernel "cgroup_kernel_bytes" Bytes "Kernel memory of the control group.",
    CgroupSockets "cgroup_socket_bytes" Bytes "Socket buffers of the control group.",
    CgroupSwap "cgroup_swap_bytes" Bytes "Swap of the control group.",
}

pub fn describe(counter: Counter) -> Description {
    let (name, help, unit) = DESCRIPTIONS[counter as usize];
    Description {
        name,
        help,
        unit,
        is_total: name.ends_with("_total"),
    }
}

impl Counter {
    /// Its key in JSON and in a timeline, such as `resident_bytes`.
    ///
    /// ```
    /// assert_eq!(heaplens::Counter::Resident.name(), "resident_bytes");
    /// ```
    pub fn name(self) -> &'static str {
        DESCRIPTIONS[self as usize].0
    }
}

/// A value for each counter that is known.
#[derive(Clone, PartialEq, Eq)]
pub struct Counters([u64; ALL.len()]);

const MISSING: u64 = u64::MAX;

impl Default for Counters {
    fn default() -> Self {
        Self([MISSING; ALL.len()])
    }
}

impl Counters {
    pub fn get(&self, counter: Counter) -> Option<u64> {
        let value = self.0[counter as usize];
        (value != MISSING).then_some(value)
    }

    pub fn set(&mut self, counter: Counter, value: impl Into<Option<u64>>) {
        self.0[counter as usize] = value.into().unwrap_or(MISSING);
    }

    /// Those that are known.
    pub fn iter(&self) -> impl Iterator<Item = (Counter, u64)> + Clone + '_ {
        let known = |&counter: &Counter| Some((counter, self.get(counter)?));
        ALL.iter().filter_map(known)
    }

    /// The sum of those that are known, if any is.
    pub fn sum(&self, counters: &[Counter]) -> Option<u64> {
        let known = counters.iter().filter_map(|&counter| self.get(counter));
        known.reduce(u64::saturating_add)
    }

    /// How much more memory the process can touch before it meets a limit.
    pub fn memory_room(&self) -> Option<u64> {
        let in_group = self.room(Counter::CgroupLimit, Counter::CgroupWorkingSet);
        let declared = self.room(Counter::DeclaredLimit, self.declared_usage());
        let rooms = [in_group, declared, self.get(Counter::SystemAvailable)];
        rooms.into_iter().flatten().min()
    }

    /// What counts against the declared limit. Mapped files do not, since the kernel can evict them.
    pub fn declared_usage(&self) -> Counter {
        self.get(Counter::Private)
            .map_or(Counter::Resident, |_| Counter::Private)
    }

    pub fn room(&self, limit: Counter, used: Counter) -> Option<u64> {
        Some(self.get(limit)?.saturating_sub(self.get(used)?))
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// A map from the name of each counter that is known.
impl Serialize for Counters {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(counter, value)| (counter.name(), value)))
    }
}

/// Skips counters that a later release has added, whatever their values are.
impl<'de> Deserialize<'de> for Counters {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Counters {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of counters")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(name) = map.next_key()? {
            match named(name) {
                Some(counter) => self.set(counter, map.next_value::<Option<u64>>()?),
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}

/// One of the machine's processes with the most memory, threads or handles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OtherProcess {
    #[serde(rename = "pid")]
    pub process_id: u32,
    pub name: String,
    /// Resident and virtual bytes, faults, processor time, threads and handles.
    pub counters: Counters,
}

/// What a snapshot knows of its process besides the blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProcessState {
    pub counters: Counters,
    /// Largest first.
    pub others: Vec<OtherProcess>,
    /// Ascending by address; empty where the system gives no map.
    pub regions: Vec<Region>,
    /// Ascending by address: the blocks of [`ResidentBlock::MIN_BYTES`] or more, on Linux.
    pub large_blocks: Vec<ResidentBlock>,
}
