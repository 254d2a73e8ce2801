//! The report: one HTML file that needs nothing else.

use crate::exit::Result;
use crate::inputs::Inputs;
use crate::progress::Progress;

/// What goes into the page besides figures and names.
#[derive(Default)]
pub struct Options {
    pub title: Option<String>,
    /// Lines of the user's source files around each frame.
    pub source: bool,
    /// Previews of values, where a snapshot has them.
    pub contents: bool,
}

pub fn html(inputs: &Inputs, options: &Options) -> Result<String> {
    let Options {
        title,
        source,
        contents,
    } = options;
    let snapshots = inputs.snapshots.iter().map(|it| (&it.path, &it.snapshot));
    let failures = inputs.failures.iter();
    let failures = failures.map(|it| (&it.folder, &it.name, &it.message));
    let _unused = (title, source, contents, snapshots, failures, Progress::new);
    Err("this build has no report page".into())
}
