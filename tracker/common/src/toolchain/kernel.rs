//! Parts of the names of the functions in which Linux lets a thread sleep, as `/proc` shows them in
//! `wchan`. Which function of a call is shown depends on what the compiler has inlined.

// https://github.com/torvalds/linux/blob/master/kernel/futex/waitwake.c
pub const FUTEX: [&str; 1] = ["futex"];

// https://github.com/torvalds/linux/blob/master/kernel/time/hrtimer.c
pub const SLEEP: [&str; 1] = ["nanosleep"];

// https://github.com/torvalds/linux/blob/master/fs/eventpoll.c
pub const EPOLL: [&str; 2] = ["ep_poll", "epoll_"];

// https://github.com/torvalds/linux/blob/master/fs/select.c
pub const POLL: [&str; 3] = ["do_poll", "sys_poll", "restart_poll"];
pub const POLL_OR_SELECT: [&str; 1] = ["poll_schedule"];

// https://github.com/torvalds/linux/blob/master/kernel/signal.c
pub const SIGNALS: &str = "sigtimedwait";

/// What `/proc/self/fd` calls two kinds of descriptor, and what comes before each token of an
/// `epoll` in `/proc/self/fdinfo`. <https://docs.kernel.org/filesystems/proc.html>
pub const EPOLL_FILE: &str = "anon_inode:[eventpoll]";
pub const IO_URING_FILE: &str = "anon_inode:[io_uring]";
pub const EPOLL_TOKEN: &str = "data:";
