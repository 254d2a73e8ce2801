//! A child forked at any moment can go on allocating.

use std::{env, fs, panic, process};

use heaplens::snapshot;
use heaplens_tests::{Scratch, dev_or_release, isolated, repetitions, unless_sanitized};

use crate::support::{assert_unchanged_since, beside, churn, only_site, recorded_size};

allocation_sites!(parent_site, child_site);

/// Runs `child` in a forked process, and fails if that panics, crashes or hangs.
pub fn in_forked_child(child: impl FnOnce()) {
    // SAFETY: glibc keeps `malloc` usable in the child, which never returns from here.
    let id = unsafe { libc::fork() };
    assert!(id >= 0, "cannot fork");
    if id == 0 {
        // SAFETY: no preconditions. The signal ends a child that hangs.
        unsafe { libc::alarm(120) };
        let result = panic::catch_unwind(panic::AssertUnwindSafe(child));
        // A full exit, so that exit handlers get their chance to do harm.
        process::exit(result.is_err().into());
    }
    let mut status = 0;
    // SAFETY: `status` is writable.
    assert_eq!(unsafe { libc::waitpid(id, &mut status, 0) }, id);
    assert_eq!(status, 0, "the child's wait status");
}

#[test]
fn children_of_a_busy_process_allocate_exit_and_leave_its_files_alone() {
    isolated(|| {
        let scratch = Scratch::create();
        env::set_current_dir(&*scratch).unwrap();
        snapshot().save("parent.heaplens").unwrap();
        let saved = fs::read("parent.heaplens").unwrap();
        let mut inherited = parent_site(1000);

        let before = snapshot();
        beside(8, churn, || {
            for fork in 0..repetitions(unless_sanitized(dev_or_release(250, 1000)), 1000) {
                in_forked_child(|| {
                    (0..32).for_each(|step| churn(fork + step * 8));
                    inherited.reserve_exact(2000);
                    // A snapshot needs every lock of the live table.
                    assert_eq!(recorded_size(inherited.as_ptr()), Some(2000));
                });
            }
        });
        assert_unchanged_since(&before);
        assert_eq!(fs::read_dir(".").unwrap().count(), 1);
        assert_eq!(fs::read("parent.heaplens").unwrap(), saved);
    });
}

#[test]
fn a_child_forked_while_another_thread_reports_can_report() {
    isolated(|| {
        let _inherited = parent_site(1000);
        let report = |step| {
            churn(step);
            assert!(snapshot().to_string().contains("::parent_site"));
        };
        beside(1, report, || {
            for _ in 0..4 {
                in_forked_child(|| {
                    let _block = child_site(2000);
                    let after = snapshot();
                    assert_eq!(only_site(&after, "parent_site").bytes(), 1000);
                    assert_eq!(only_site(&after, "child_site").bytes(), 2000);
                });
            }
        });
    });
}
