//! Finding the files of a module where there is no `/proc`, and refusing those of any other build.

use std::path::{Path, PathBuf};

use heaplens_analysis::model::stacks::Module;

use super::file::ObjectFile;
use crate::debuginfo::problem::Problem;

/// The file that `module` was loaded from, and its path.
pub(super) fn module_file(module: &Module, _address: u64) -> Option<(ObjectFile, PathBuf)> {
    let file = ObjectFile::open(&module.path).filter(|file| {
        file.contents.build_id == module.build_id
            && (!module.build_id.is_empty() || file.is_loaded_at(module.bias))
    });
    Some((file?, module.path.clone()))
}

/// Links to debug files are not followed here.
pub(super) fn debug_file(_: &ObjectFile, _: &Path) -> Result<ObjectFile, Option<Problem>> {
    Err(None)
}
