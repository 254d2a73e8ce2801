//! Memory that still has a lost block's address and holds nothing, beside memory that does hold.

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::{mem, ptr, thread};

use heaplens::Snapshot;
use heaplens_tests::outcome;

use crate::support::{fails, lose, must_fail, only, passes};

fn parcel() -> Box<[u8; 300]> {
    black_box(Box::new([1; 300]))
}

type Parcel = Box<[u8; 300]>;

must_fail! {
    ["leak: 300 B lost", "still in the spare capacity of static", "SHELF"],
    #[heaplens::test]
    fn popped_from_a_vec() {
        static SHELF: Mutex<Vec<Parcel>> = Mutex::new(Vec::new());
        SHELF.lock().unwrap().push(parcel());
        mem::forget(SHELF.lock().unwrap().pop());
    }
}

/// For each kind of channel, a message that was received and lost fails, and those that wait pass.
macro_rules! channels {
    ($($name:ident: ($sender:ty, $receiver:ty) = $new:expr, $send:ident;)*) => {$(
        mod $name {
            use super::*;

            fn send_and_receive(sent: usize, received: usize, take: fn(Parcel)) {
                static ENDS: LazyLock<Mutex<($sender, $receiver)>> = LazyLock::new(|| Mutex::new($new));
                let mut ends = ENDS.lock().unwrap();
                let (sender, receiver) = &mut *ends;
                (0..sent).for_each(|_| sender.$send(parcel()).unwrap());
                (0..received).for_each(|_| take(receiver.try_recv().unwrap()));
            }

            must_fail! {
                ["leak: 300 B lost", "still in a consumed slot of"],
                #[heaplens::test]
                fn received() {
                    send_and_receive(3, 2, drop);
                    send_and_receive(0, 1, mem::forget);
                }
            }

            #[heaplens::test]
            fn waiting() {
                // The ring wraps around, and the lists use a block again.
                for _ in 0..9 {
                    send_and_receive(40, 37, drop);
                }
            }
        }
    )*};
}

channels! {
    std_list: (Sender<Parcel>, Receiver<Parcel>) = mpsc::channel(), send;
    std_ring: (SyncSender<Parcel>, Receiver<Parcel>) = mpsc::sync_channel(70), send;
    crossbeam_list: (crossbeam_channel::Sender<Parcel>, crossbeam_channel::Receiver<Parcel>) =
        crossbeam_channel::unbounded(), send;
    crossbeam_ring: (crossbeam_channel::Sender<Parcel>, crossbeam_channel::Receiver<Parcel>) =
        crossbeam_channel::bounded(70), send;
    tokio_list: (tokio::sync::mpsc::Sender<Parcel>, tokio::sync::mpsc::Receiver<Parcel>) =
        tokio::sync::mpsc::channel(70), try_send;
}

thread_local! {
    static BARE: Cell<*mut [u8; 300]> = const { Cell::new(ptr::null_mut()) };
    static LAZY: &'static [u8; 300] = Box::leak(parcel());
}

must_fail! {
    ["leak: 300 B lost", "thread-local leak_tests::stale::BARE, which has no destructor"],
    #[heaplens::test]
    fn a_pointer_in_a_thread_local() {
        BARE.set(Box::into_raw(parcel()));
    }
}

must_fail! {
    ["leak: 300 B lost", "LAZY"],
    #[heaplens::test]
    fn a_reference_in_a_lazy_thread_local() {
        LAZY.with(|lazy| black_box(lazy.len()));
    }
}

/// With MinGW, std takes away even a thread-local without a destructor, perhaps before the guard runs.
#[cfg(not(all(windows, target_env = "gnu")))]
mod guarded {
    use super::*;

    /// Frees what `BARE` points to.
    struct Guard;

    impl Drop for Guard {
        #[allow(unsafe_code)]
        fn drop(&mut self) {
            // SAFETY: each test that makes a guard puts a box there.
            drop(unsafe { Box::from_raw(BARE.get()) });
        }
    }

    #[heaplens::test]
    fn a_pointer_that_a_guard_frees_is_held() {
        thread_local!(static GUARD: Guard = const { Guard });
        GUARD.with(|_| BARE.set(Box::into_raw(parcel())));
    }

    #[heaplens::test]
    fn a_guard_may_be_inside_a_type_of_the_standard_library() {
        thread_local!(static GUARD: Cell<Option<Guard>> = const { Cell::new(None) });
        GUARD.set(Some(Guard));
        BARE.set(Box::into_raw(parcel()));
    }
}

#[heaplens::test]
#[ignore = "fails on purpose"]
fn a_reference_in_a_thread_locals_vec() {
    thread_local!(static LIST: RefCell<Vec<&'static [u8; 300]>> = RefCell::default());
    LIST.with_borrow_mut(|list| list.push(Box::leak(parcel())));
}

#[heaplens::test]
#[ignore = "fails on purpose"]
fn a_pointer_beside_a_destructor_that_ignores_it() {
    struct Name(String);
    thread_local!(static NAME: Name = const { Name(String::new()) });
    NAME.with(|name| name.0.len());
    BARE.set(Box::into_raw(parcel()));
}

#[test]
fn what_the_destructors_of_thread_locals_leave_fails_the_program() {
    for name in [
        "stale::a_reference_in_a_thread_locals_vec",
        "stale::a_pointer_beside_a_destructor_that_ignores_it",
    ] {
        let (has_passed, output) = outcome(&mut only(name));
        let parts = [&format!("test {name} has failed"), "leak: 300 B lost"];
        assert!(
            !has_passed && parts.iter().all(|part| output.contains(part)),
            "{output}"
        );
    }
}

must_fail! {
    ["leak: 9 B lost", "an unused variant of", "SLOT"],
    #[heaplens::test]
    fn taken_from_a_static() {
        static SLOT: Mutex<OnceLock<String>> = Mutex::new(OnceLock::new());
        SLOT.lock().unwrap().set("a".repeat(9)).unwrap();
        mem::forget(SLOT.lock().unwrap().take());
    }
}

must_fail! {
    ["leak: 300 B lost"],
    #[heaplens::test]
    fn spelt_by_the_halves_of_two_words() {
        static WORDS: Mutex<[u64; 2]> = Mutex::new([0; 2]);
        let address = Box::into_raw(parcel()) as u64;
        *WORDS.lock().unwrap() = [address << 32, address >> 32 | 0x55aa << 16];
    }
}

must_fail! {
    ["leak: 32 B lost", "Arc<Ring>", "or other union of static"],
    #[heaplens::test]
    fn cycle_whose_address_is_in_uninitialised_memory_of_a_held_block() {
        use std::mem::MaybeUninit;
        use std::sync::Arc;
        struct Ring(Mutex<Option<Arc<Ring>>>);
        static SLOT: Mutex<Option<Box<MaybeUninit<usize>>>> = Mutex::new(None);
        let ring = Arc::new(Ring(Mutex::new(None)));
        *ring.0.lock().unwrap() = Some(Arc::clone(&ring));
        *SLOT.lock().unwrap() = Some(Box::new(MaybeUninit::new(Arc::as_ptr(&ring) as usize)));
    }
}

#[heaplens::test]
fn operation_that_owns_itself_is_held_by_a_list_of_handles() {
    use std::sync::Arc;
    struct Operation(Mutex<Option<Arc<Operation>>>);
    static PENDING: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let operation = Arc::new(Operation(Mutex::new(None)));
    *operation.0.lock().unwrap() = Some(Arc::clone(&operation));
    PENDING
        .lock()
        .unwrap()
        .push(Arc::as_ptr(&operation) as usize);
}

#[heaplens::test]
fn cycle_with_an_owner_in_a_union_is_held() {
    use std::mem::MaybeUninit;
    use std::sync::Arc;
    struct Ring(Mutex<Option<Arc<Ring>>>);
    static SLOT: Mutex<Option<Box<MaybeUninit<Arc<Ring>>>>> = Mutex::new(None);
    let ring = Arc::new(Ring(Mutex::new(None)));
    *ring.0.lock().unwrap() = Some(Arc::clone(&ring));
    *SLOT.lock().unwrap() = Some(Box::new(MaybeUninit::new(ring)));
}

must_fail! {
    ["leak: 300 B lost"],
    #[heaplens::test]
    #[allow(unsafe_code)]
    fn in_a_context_that_c_code_has_freed() {
        // SAFETY: the write is within the chunk, which is freed once.
        unsafe {
            let context = libc::malloc(200).cast::<*mut [u8; 300]>();
            context.add(10).write_volatile(Box::into_raw(parcel()));
            libc::free(context.cast());
        }
    }
}

must_fail! {
    ["leak: 140 kB lost"],
    #[heaplens::test]
    fn spelt_by_a_shifted_address_and_the_sign_of_its_neighbour() {
        static WORDS: Mutex<[u64; 4]> = Mutex::new([0; 4]);
        let region = (vec![1u8; 140_000].leak().as_ptr() as u64 >> 16) + 1;
        *WORDS.lock().unwrap() = [0, region, u64::MAX, region];
    }
}

must_fail! {
    ["leak: 300 B lost"],
    #[heaplens::test]
    fn popped_while_another_thread_is_inside_a_collection() {
        static SHELF: Mutex<Vec<Parcel>> = Mutex::new(Vec::new());
        let (inside, is_inside) = mpsc::channel();
        thread::spawn(move || {
            Vec::from([1]).retain(|_| {
                inside.send(()).unwrap();
                loop {
                    thread::park();
                }
            });
        });
        is_inside.recv().unwrap();
        SHELF.lock().unwrap().push(parcel());
        mem::forget(SHELF.lock().unwrap().pop());
    }
}

/// Starts a worker that runs `job` and then waits for ever, in frames that write little.
fn leave_a_worker(job: fn() -> Option<Parcel>) {
    #[inline(never)]
    fn wait(kept: Option<Parcel>, done: Sender<()>) -> ! {
        let unwritten = mem::MaybeUninit::<[usize; 400]>::uninit();
        done.send(()).unwrap();
        loop {
            black_box((&kept, unwritten.as_ptr() as usize + 3200));
            thread::park();
        }
    }
    let (done, is_done) = mpsc::channel();
    thread::spawn(move || wait(job(), done));
    is_done.recv().unwrap();
}

#[heaplens::test]
#[ignore = "leaves a thread running"]
fn given_to_a_later_call() {
    leave_a_worker(|| Some(parcel()));
}

#[test]
fn what_a_waiting_worker_was_given_is_held() {
    passes(&mut only("stale::given_to_a_later_call"), &[]);
}

#[cfg(debug_assertions)]
must_fail! {
    ["leak: 640 B lost"],
    #[heaplens::test]
    fn left_by_a_finished_call_on_a_worker() {
        static STEP: std::sync::Barrier = std::sync::Barrier::new(2);
        static NEVER: LazyLock<(Sender<()>, Mutex<Receiver<()>>)> = LazyLock::new(|| {
            let (sender, receiver) = mpsc::channel();
            (sender, Mutex::new(receiver))
        });
        #[inline(never)]
        fn lose_all_over_the_stack() {
            black_box([vec![0u8; 640].leak().as_ptr(); 500]);
        }
        thread::spawn(|| {
            lose_all_over_the_stack();
            STEP.wait();
            NEVER.1.lock().unwrap().recv().unwrap();
        });
        STEP.wait();
    }
}

/// Returns when the worker has run `work` on the first message, and waits for the next.
fn send_to_a_worker(work: fn(Receiver<Parcel>, Sender<()>)) {
    static OPEN: Mutex<Option<Sender<Parcel>>> = Mutex::new(None);
    let ((sender, messages), (done, is_done)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || work(messages, done));
    sender.send(parcel()).unwrap();
    is_done.recv().unwrap();
    *OPEN.lock().unwrap() = Some(sender);
}

#[heaplens::test]
#[ignore = "leaves a thread running"]
fn in_a_workers_temporary() {
    send_to_a_worker(|messages, done| {
        let pair = || Some((messages.recv().ok()?, done.send(()), messages.recv().ok()?));
        drop(pair());
    });
}

/// No variable has it, and unwinding would not free it.
#[heaplens::test]
#[ignore = "leaves a thread running"]
fn in_a_workers_temporary_without_a_destructor() {
    send_to_a_worker(|messages, done| {
        let next = || messages.recv().unwrap();
        let (first, ..) = (mem::ManuallyDrop::new(next()), done.send(()), next());
        drop(mem::ManuallyDrop::into_inner(first));
    });
}

#[heaplens::test]
#[ignore = "leaves a thread running"]
fn being_returned_by_a_worker() {
    struct Wait(Sender<()>);
    impl Drop for Wait {
        fn drop(&mut self) {
            self.0.send(()).unwrap();
            loop {
                thread::park();
            }
        }
    }
    fn next(messages: &Receiver<Parcel>, done: Sender<()>) -> Parcel {
        let _wait = Wait(done);
        let message = messages.recv().unwrap();
        black_box(&message);
        message
    }
    send_to_a_worker(|messages, done| drop(next(&messages, done)));
}

/// An owner that points into the middle of its block, as an intrusive list does.
struct Middle(*mut u8);

impl Middle {
    const OFFSET: usize = 136;

    fn new() -> Self {
        Self(
            Box::into_raw(parcel())
                .cast::<u8>()
                .wrapping_add(Self::OFFSET),
        )
    }
}

impl Drop for Middle {
    #[allow(unsafe_code)]
    fn drop(&mut self) {
        let start = self.0.wrapping_sub(Self::OFFSET).cast::<[u8; 300]>();
        // SAFETY: that is the address that `new` took from a box.
        drop(unsafe { Box::from_raw(start) });
    }
}

fn wait_for_more(messages: &Receiver<Parcel>, done: &Sender<()>) -> bool {
    drop(messages.recv());
    done.send(()).is_ok() && messages.recv().is_ok()
}

#[heaplens::test]
#[ignore = "leaves a thread running"]
fn in_temporaries_that_point_into_their_blocks() {
    fn fill_and_wait(slots: &mut [Option<Middle>], messages: Receiver<Parcel>, done: Sender<()>) {
        slots.fill_with(|| Some(Middle::new()));
        drop((Middle::new(), wait_for_more(&messages, &done)));
    }
    send_to_a_worker(|messages, done| fill_and_wait(&mut [None, None, None], messages, done));
}

#[cfg(debug_assertions)]
must_fail! {
    ["leak: 300 B lost"],
    #[heaplens::test]
    fn spelt_by_a_flag_over_an_old_pointer_on_another_thread() {
        static INVERTED: OnceLock<usize> = OnceLock::new();
        fn word() -> usize {
            !INVERTED.wait()
        }
        let last = Box::into_raw(parcel()) as usize + 298;
        INVERTED.set(!(last & !0xff | 1)).unwrap();
        send_to_a_worker(|messages, done| {
            black_box((word(), wait_for_more(&messages, &done)));
        });
    }
}

#[test]
fn what_a_worker_has_moved_out_of_a_variable_is_held() {
    passes(
        &mut only("stale::in_temporaries_that_point_into_their_blocks"),
        &[],
    );
    passes(&mut only("stale::in_a_workers_temporary"), &[]);
    passes(&mut only("stale::being_returned_by_a_worker"), &[]);
    let test = "stale::in_a_workers_temporary_without_a_destructor";
    passes(&mut only(test), &[]);
}

#[heaplens::test]
#[should_panic]
#[ignore = "fails on purpose"]
fn loses_and_then_fills_the_cache_of_debug_info() {
    black_box([black_box(vec![0u8; 56]).leak().as_ptr(); 4000]);
    panic!("with a backtrace");
}

#[test]
fn the_padding_of_the_standard_librarys_blocks_holds_nothing() {
    let mut test = only("stale::loses_and_then_fills_the_cache_of_debug_info");
    fails(test.env("RUST_BACKTRACE", "1"), &["leak: 56 B lost"]);
}

#[heaplens::test]
fn the_standard_library_holds_its_own_blocks_and_trait_objects() {
    static KEPT: Mutex<Vec<std::io::Error>> = Mutex::new(Vec::new());
    KEPT.lock()
        .unwrap()
        .push(std::io::Error::other("text".repeat(9)));
    black_box(std::backtrace::Backtrace::force_capture().to_string());
}

#[heaplens::test]
fn a_new_block_has_no_recent_address() {
    let freed = black_box(vec![usize::MAX; 10]);
    let old = freed.as_ptr() as usize;
    drop(freed);
    let mut grown = black_box(vec![7u8; 10]);
    let moved_from = grown.as_ptr() as usize;
    grown.reserve(70);
    let new = [80, 10].map(|size| black_box(Vec::<u8>::with_capacity(size)));
    assert!(
        new.iter()
            .all(|block| ![old, moved_from].contains(&(block.as_ptr() as usize)))
    );
    assert_eq!(grown, [7; 10]);
}

#[heaplens::test]
#[ignore = "fails on purpose"]
fn loses_one_block() {
    lose(44);
}

#[test]
fn the_snapshot_of_the_process_calls_only_lost_blocks_lost() {
    let output = fails(&mut only("stale::loses_one_block"), &[]);
    let folder = output
        .lines()
        .find_map(|line| line.strip_prefix("evidence: "));
    let process = Snapshot::load(format!("{}/process.heaplens", folder.unwrap())).unwrap();
    let lost = process
        .instances()
        .filter(|block| block.is_lost() != Some(false));
    assert_eq!(
        lost.map(|block| block.size()).collect::<Vec<_>>(),
        [44],
        "{process}"
    );
}
