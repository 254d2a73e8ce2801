//! Symbolizes sites on a thread of its own. The first reading of a large program's debug info takes
//! seconds, which would leave a gap in the timeline.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::time::Duration;

use heaplens_analysis::blame;
use heaplens_analysis::frames::{FrameTable, NamedFrame};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::timeline::SiteFrame;
use heaplens_inspect::capture::counters::LiveSites;
use heaplens_inspect::debuginfo;

use super::shared::Shared;
use crate::tracking::spawn_untracked;

const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_FRAMES: usize = 8;
const MAX_TEXT_BYTES: usize = 1000;

/// The id of each site, with its frames.
type Symbolized = Vec<(u32, Vec<SiteFrame>)>;

/// Its thread ends when it is dropped.
pub(super) struct Symbolizer {
    tasks: Sender<(LiveSites, Vec<StackId>)>,
    results: Receiver<Symbolized>,
    pub is_busy: bool,
}

impl Symbolizer {
    pub fn start(shared: Arc<Shared>) -> std::io::Result<Self> {
        let ((tasks, queue), (finished, results)) = (mpsc::channel(), mpsc::channel());
        spawn_untracked(c"heaplens-names", None, move || {
            shared.fill_thread_cache();
            let _ = queue.iter().try_for_each(|(live, wanted)| {
                let sites = symbolize(live, wanted);
                shared.fill_thread_cache();
                finished.send(sites)
            });
        })?;
        Ok(Self {
            tasks,
            results,
            is_busy: false,
        })
    }

    pub fn submit(&mut self, live: LiveSites, wanted: Vec<StackId>) {
        self.is_busy = self.tasks.send((live, wanted)).is_ok();
    }

    /// Empty unless a task has finished since the last call.
    pub fn take_results(&mut self, may_wait: bool) -> Symbolized {
        if may_wait && std::mem::take(&mut self.is_busy) {
            return self.results.recv_timeout(MAX_WAIT).unwrap_or_default();
        }
        let result = self.results.try_recv();
        self.is_busy &= result == Err(TryRecvError::Empty);
        result.unwrap_or_default()
    }
}

fn symbolize(live: LiveSites, wanted: Vec<StackId>) -> Symbolized {
    let stacks = live.into_stacks();
    let table = FrameTable::new(&stacks, &debuginfo::names(&stacks, &wanted), &wanted);
    let site = |&stack: &StackId| {
        let frames: Vec<_> = table.frames(stack).collect();
        let trimmed = blame::from_blamed_frame(&frames);
        let shown = trimmed.iter().take(MAX_FRAMES);
        (stack.0, shown.map(|frame| site_frame(frame)).collect())
    };
    wanted.iter().map(site).collect()
}

fn site_frame(frame: &NamedFrame) -> SiteFrame {
    let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
    SiteFrame {
        function: cut(&frame.label()),
        file: frame.source.file.as_deref().map(cut),
        line: frame.source.line,
    }
}
