//! Names sites on a thread of its own. The first reading of a large program's debug info takes
//! seconds, which would be a gap in the timeline.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};

use heaplens_analysis::frames::{FrameTable, NamedFrame};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::timeline::SiteFrame;
use heaplens_analysis::trim;
use heaplens_inspect::capture::counters::Census;
use heaplens_inspect::debuginfo;

use super::recording::Recording;

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);
const FRAMES: usize = 8;
const MAX_TEXT_BYTES: usize = 1000;

pub(super) type Named = Vec<(u32, Vec<SiteFrame>)>;

/// Its thread ends when it is dropped.
pub(super) struct Namer {
    tasks: Sender<(Census, Vec<StackId>)>,
    results: Receiver<Named>,
    is_busy: bool,
}

impl Namer {
    pub fn start(recording: Arc<Recording>) -> std::io::Result<Self> {
        let ((tasks, waiting), (finished, results)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            recording.fill_thread_cache();
            let _ = waiting.iter().try_for_each(|(census, wanted)| {
                let named = name(census, wanted);
                recording.fill_thread_cache();
                finished.send(named)
            });
        };
        super::spawn(c"heaplens-names", None, work)?;
        Ok(Self {
            tasks,
            results,
            is_busy: false,
        })
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub fn begin(&mut self, census: Census, wanted: Vec<StackId>) {
        self.is_busy = self.tasks.send((census, wanted)).is_ok();
    }

    /// Empty unless a task has finished since the last call.
    pub fn take(&mut self, may_wait: bool) -> Named {
        let result = if may_wait && self.is_busy {
            self.results
                .recv_timeout(PATIENCE)
                .map_err(|_| TryRecvError::Disconnected)
        } else {
            self.results.try_recv()
        };
        self.is_busy &= result == Err(TryRecvError::Empty);
        result.unwrap_or_default()
    }
}

fn name(census: Census, wanted: Vec<StackId>) -> Named {
    let stacks = census.into_stacks();
    let table = FrameTable::new(&stacks, &debuginfo::names(&stacks, &wanted), &wanted);
    let frames_of = |stack| {
        trim::from_own_frame(&table.frames(stack).collect::<Vec<_>>())
            .iter()
            .take(FRAMES)
            .map(|it| site_frame(it))
            .collect::<Vec<_>>()
    };
    wanted.iter().map(|&it| (it.0, frames_of(it))).collect()
}

fn site_frame(frame: &NamedFrame) -> SiteFrame {
    let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
    SiteFrame {
        function: cut(&frame.label()),
        file: frame.source.file.as_deref().map(cut),
        line: frame.source.line,
    }
}
