//! A library ships its marks with `default-features = false`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use heaplens_tests::{Linkage, Scratch, compiler, fixture, run, target_folder};

#[test]
fn without_a_tracker_it_needs_only_the_macros_and_works_as_before() {
    let scratch = Scratch::create();
    let tracker = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tracker");
    let manifest = format!(
        "[package]\nname = 'pool'\nedition = '2024'\n\
         [lib]\npath = {:?}\n\
         [[bin]]\nname = 'plain'\npath = 'main.rs'\n\
         [dependencies]\nheaplens = {{ path = {tracker:?}, default-features = false }}\n\
         [workspace]\n",
        fixture("marked_library.rs"),
    );
    fs::write(scratch.join("Cargo.toml"), manifest).unwrap();
    let main = "fn main() { let kept = pool::fill(7); println!(\"kept {}\", kept.capacity()); }";
    fs::write(scratch.join("main.rs"), main).unwrap();
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.env("CARGO_TARGET_DIR", target_folder().join("marks-only"));
        run(cargo
            .args(arguments)
            .args(["--quiet", "--offline"])
            .current_dir(&*scratch))
    };
    assert_eq!(cargo(&["run"]), "kept 7\n");
    let tree = cargo(&["tree", "--prefix=none", "--target=all"]);
    let packages: BTreeSet<_> = tree
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    let ours = ["pool", "heaplens", "heaplens-macros"];
    let of_macros = ["proc-macro2", "quote", "syn", "unicode-ident"];
    assert_eq!(packages, ours.into_iter().chain(of_macros).collect());
}

#[test]
fn with_a_tracker_two_crates_that_chose_one_name_stay_apart() {
    let scratch = Scratch::create();
    let mut externs = Vec::new();
    for name in ["red", "tan"] {
        let source = scratch.join(name).join("src/lib.rs");
        fs::create_dir_all(source.parent().unwrap()).unwrap();
        fs::copy(fixture("marked_library.rs"), &source).unwrap();
        let library = scratch.join(format!("lib{name}.rlib"));
        run(
            heaplens_tests::compiler_of(name, &source, &library, Linkage::Dev)
                .arg("--crate-type=lib"),
        );
        externs.push(format!("--extern={name}={}", library.display()));
    }
    let main = r#"
        #[global_allocator]
        static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
        fn main() {
            let _kept = (red::fill(100), tan::fill(30));
            let heap = heaplens::snapshot();
            for name in ["red::buffers", "tan::buffers", "buffers"] {
                print!("{} ", heap.heap(name).bytes());
            }
            print!("{:?}", heap.heaps().map(|named| (named.name(), named.cached_bytes(), named.misuses().count())).collect::<Vec<_>>());
        }
    "#;
    let (source, program) = (scratch.join("main.rs"), scratch.join("program"));
    fs::write(&source, main).unwrap();
    run(compiler(&source, &program, Linkage::Dev).args(externs));
    assert_eq!(
        run(&mut Command::new(program)),
        r#"100 30 130 [("red::buffers", 100, 0), ("tan::buffers", 30, 0)]"#
    );
}
