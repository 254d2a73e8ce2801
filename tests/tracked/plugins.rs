//! Stacks and names through libraries that are loaded, unloaded and replaced.

use std::ffi::{CString, c_void};
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, mem};

use heaplens::{Snapshot, snapshot};
use heaplens_tests::{Scratch, compile_plugin, isolated};

use crate::support::{beside, churn, was_allocated_in};

/// One build of `plugin.c`. The size of a block tells which build it came through.
#[derive(Clone, Copy)]
struct Plugin {
    function: &'static str,
    frame_bytes: usize,
    block_size: usize,
}

const RED: Plugin = Plugin {
    function: "plugin_red",
    frame_bytes: 200,
    block_size: 7001,
};
const TAN: Plugin = Plugin {
    function: "plugin_tan",
    frame_bytes: 400,
    block_size: 7002,
};

impl Plugin {
    fn compile(self, folder: &Path, file: &str) -> PathBuf {
        let path = folder.join(file);
        compile_plugin(&path, self.function, self.frame_bytes);
        path
    }

    /// Loads the library, leaks a block through it and unloads it. Returns where its function was.
    #[inline(never)]
    fn leak_through(self, path: &Path) -> usize {
        type Callback = extern "C" fn(usize) -> *mut u8;
        extern "C" fn allocate(size: usize) -> *mut u8 {
            black_box(vec![0u8; size].leak().as_mut_ptr())
        }
        let path = CString::new(path.as_os_str().as_bytes()).unwrap();
        let name = CString::new(self.function).unwrap();
        // SAFETY: `plugin.c` has no initialisers, and its function has this signature.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null());
            let symbol = libc::dlsym(library, name.as_ptr());
            assert!(!symbol.is_null(), "the earlier library was not unloaded");
            let function =
                mem::transmute::<*mut c_void, extern "C" fn(Callback, usize) -> *mut u8>(symbol);
            function(allocate, self.block_size);
            assert_eq!(libc::dlclose(library), 0);
            symbol.addr()
        }
    }

    /// Checks that each block's stack goes through this plugin and on to its caller; counts them.
    #[track_caller]
    fn named_blocks(self, snapshot: &Snapshot) -> usize {
        let blocks = snapshot
            .instances()
            .filter(|block| block.size() == self.block_size as u64);
        let mut count = 0;
        for block in blocks {
            let in_plugin = block
                .frames()
                .filter(|frame| frame.file().is_some_and(|f| f.ends_with("plugin.c")));
            let functions: Vec<_> = in_plugin
                .map(|frame| frame.function().map(String::from))
                .collect();
            assert_eq!(functions, [Some(self.function.into())], "{snapshot:#}");
            assert!(was_allocated_in(&block, "leak_through"), "{snapshot:#}");
            count += 1;
        }
        count
    }
}

#[test]
fn two_libraries_loaded_in_turn_at_one_address_keep_their_names() {
    isolated(|| {
        let scratch = Scratch::create();
        let plugins = [
            (RED, RED.compile(&scratch, "red.so")),
            (TAN, TAN.compile(&scratch, "tan.so")),
        ];
        let turns = plugins.iter().cycle().take(black_box(20));
        let addresses: Vec<_> = turns
            .map(|(plugin, path)| plugin.leak_through(path))
            .collect();
        assert!(
            addresses.windows(2).any(|pair| pair[0] == pair[1]),
            "no address was reused"
        );

        let after = snapshot();
        assert_eq!(
            [RED, TAN].map(|plugin| plugin.named_blocks(&after)),
            [10, 10]
        );
    });
}

#[test]
fn libraries_come_and_go_while_other_threads_allocate_and_report() {
    isolated(|| {
        let scratch = Scratch::create();
        let plugins = [
            (RED, RED.compile(&scratch, "red.so")),
            (TAN, TAN.compile(&scratch, "tan.so")),
        ];
        let count_named = || {
            let now = snapshot();
            [RED, TAN].map(|plugin| plugin.named_blocks(&now))
        };
        let load_in_turn = || {
            for (turn, (plugin, path)) in plugins.iter().cycle().take(400).enumerate() {
                plugin.leak_through(path);
                if turn % 100 == 0 {
                    count_named();
                }
            }
        };
        beside(2, churn, || beside(1, |_| _ = count_named(), load_in_turn));
        assert_eq!(count_named(), [200, 200]);
    });
}

#[test]
fn names_survive_rebuilding_and_deleting_a_library() {
    isolated(|| {
        let scratch = Scratch::create();
        for plugin in [RED, TAN] {
            let path = plugin.compile(&scratch, "plugin.so");
            plugin.leak_through(&path);
            fs::remove_file(path).unwrap();
        }
        let after = snapshot();
        assert_eq!([RED, TAN].map(|plugin| plugin.named_blocks(&after)), [1, 1]);
    });
}

/// As `cp` does it. The old contents are gone, so the name may be too.
#[test]
fn a_library_overwritten_in_place_gives_no_wrong_name_and_no_crash() {
    isolated(|| {
        let scratch = Scratch::create();
        let other_build = fs::read(TAN.compile(&scratch, "tan.so")).unwrap();
        for (file, contents) in [("swapped.so", &other_build[..]), ("emptied.so", &[])] {
            let path = RED.compile(&scratch, file);
            RED.leak_through(&path);
            fs::write(path, contents).unwrap();
        }
        let after = snapshot();
        let blocks = after
            .instances()
            .filter(|block| block.size() == RED.block_size as u64);
        let names =
            blocks.map(|block| [TAN.function, "leak_through"].map(|f| was_allocated_in(&block, f)));
        assert_eq!(names.collect::<Vec<_>>(), [[false, true]; 2], "{after:#}");
    });
}
