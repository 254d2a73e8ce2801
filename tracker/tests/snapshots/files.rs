//! Saving and loading on a real file system.

use std::fs;
use std::hint::black_box;
use std::io::ErrorKind;

use heaplens::{Capture, Snapshot};

use crate::{empty_folder, fixture};

fn sample() -> Snapshot {
    Snapshot::load(fixture("shop-v1.heaplens")).unwrap()
}

#[test]
fn a_loaded_snapshot_reads_like_the_one_that_was_saved() {
    let kept = black_box(vec![0u8; 7777]);
    let heap = Capture::new().label("live").take().unwrap();
    let path = empty_folder("round-trip").join("live.heaplens");
    heap.save(&path).unwrap();
    let loaded = Snapshot::load(&path).unwrap();
    assert_eq!(format!("{loaded:#.999}"), format!("{heap:#.999}"));
    assert_eq!(loaded.to_json(), heap.to_json());
    assert!(
        loaded
            .to_folded()
            .contains("the_one_that_was_saved;alloc::vec::from_elem")
    );
    assert_eq!(loaded.diff(&heap).sites().len(), 0);
    drop(kept);
}

#[test]
fn errors_name_the_file_and_the_cause() {
    let folder = empty_folder("errors");
    let whole = fs::read(fixture("shop-v1.heaplens")).unwrap();
    let changed = |at: usize| [&whole[..at], &[whole[at] ^ 2], &whole[at + 1..]].concat();
    for (name, contents, cause) in [
        ("empty", Vec::new(), "it is empty"),
        ("cut", whole[..500].to_vec(), "it is truncated: 500 of"),
        (
            "foreign",
            b"{\"dhatFileVersion\":2}".to_vec(),
            "it is not a heaplens snapshot",
        ),
        ("newer", changed(12), "it has format version 3, newer"),
        ("corrupt", changed(500), "it is corrupt"),
    ] {
        let path = folder.join(name);
        fs::write(&path, contents).unwrap();
        let error = Snapshot::load(&path).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("cannot load {}: {cause}", path.display())),
            "{error}"
        );
    }
    assert!(
        Snapshot::load(&folder)
            .unwrap_err()
            .to_string()
            .ends_with("not a regular file")
    );

    let error = sample().save(folder.join("no\nfolder/x")).unwrap_err();
    let kind = if cfg!(windows) {
        ErrorKind::InvalidFilename
    } else {
        ErrorKind::NotFound
    };
    assert_eq!(error.io_error_kind(), Some(kind));
    assert!(error.to_string().contains(r"no\nfolder/x: "), "{error}");
}

#[cfg(unix)]
#[test]
fn a_file_is_replaced_whole_and_keeps_its_link_and_mode() {
    use std::io::read_to_string;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = empty_folder("replace");
    let (target, link) = (folder.join("target"), folder.join("link"));
    fs::write(&target, "old").unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&target, &link).unwrap();
    let earlier_reader = fs::File::open(&target).unwrap();

    sample().save(&link).unwrap();
    assert_eq!(
        read_to_string(earlier_reader).unwrap(),
        "old",
        "it was written in place"
    );
    assert_eq!(Snapshot::load(&target).unwrap().bytes(), sample().bytes());
    assert!(link.is_symlink());
    assert_eq!(
        target.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );

    // The temporary file is written, and then cannot be given a name this long.
    sample().save(folder.join("x".repeat(300))).unwrap_err();
    assert_eq!(
        fs::read_dir(&folder).unwrap().count(),
        2,
        "a temporary file was left"
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_is_written_to_and_not_replaced() {
    use std::io::Read;
    use std::os::fd::AsRawFd;

    let (mut reader, writer) = std::io::pipe().unwrap();
    let path = format!("/proc/self/fd/{}", writer.as_raw_fd());
    sample().save(&path).unwrap();
    assert!(
        Snapshot::load(&path)
            .unwrap_err()
            .to_string()
            .ends_with("not a regular file")
    );
    drop(writer);
    let mut written = Vec::new();
    reader.read_to_end(&mut written).unwrap();
    assert!(written.starts_with(b"\x89heaplens"));
}
