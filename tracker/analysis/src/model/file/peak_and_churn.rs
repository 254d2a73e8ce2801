//! Writes and reads the peak and the churn.

use std::time::Duration;

use super::columns::rows;
use super::error::{FileError, require};
use super::limits;
use super::read::{Tables, append_totals, reserve};
use super::schema::{self, Chunk};
use super::write::{Writer, totals_columns};
use crate::model::stacks::{Churn, Peak, Stacks};

impl Writer {
    pub(super) fn peak_and_churn(&mut self, stacks: &Stacks) -> Result<(), FileError> {
        let Some(peak) = &stacks.peak else {
            return Ok(());
        };
        let nanos = u64::try_from(peak.uptime.as_nanos()).unwrap_or(u64::MAX);
        self.pending.peak_uptime_nanos = Some(nanos);
        self.flush()?;
        self.columns(&peak.stacks, |chunk, rows| {
            chunk.peak = Some(totals_columns(rows))
        })?;
        // Its rows are twice as long as those that a chunk is measured for.
        for rows in stacks.churn.chunks(super::write::ROWS_PER_CHUNK / 2) {
            let mut columns = schema::Churn::default();
            for row in rows {
                columns.frees.push(row.frees);
                columns.temporaries.push(row.temporaries);
                columns.lifetimes.push(row.lifetime_ticks);
                columns.longest_lifetimes.push(row.longest_ticks);
                columns.reallocations.push(row.reallocations);
                columns.copied_bytes.push(row.copied_bytes);
                columns.growths.push(row.growths);
            }
            self.pending.churn = Some(columns);
            self.flush()?;
        }
        Ok(())
    }
}

impl Tables {
    pub(super) fn add_peak_and_churn(&mut self, chunk: &mut Chunk) -> Result<(), FileError> {
        let stacks = &mut self.stacks;
        if let Some(nanos) = chunk.peak_uptime_nanos {
            let peak = Peak {
                uptime: Duration::from_nanos(nanos),
                stacks: Vec::new(),
            };
            require(stacks.peak.replace(peak).is_none(), "it has two peaks")?;
        }
        if let Some(columns) = chunk.peak.take() {
            let peak = stacks.peak.as_mut();
            let peak = peak.ok_or(FileError::Corrupt("the peak has no time"))?;
            append_totals(&mut peak.stacks, columns, stacks.nodes.len())?;
        }
        let columns = chunk.churn.take().unwrap_or_default();
        let rows = rows!(
            columns.frees,
            columns.temporaries,
            columns.lifetimes,
            columns.longest_lifetimes,
            columns.reallocations,
            columns.copied_bytes,
            columns.growths
        )?;
        reserve(&mut stacks.churn, rows.len(), limits::NODES)?;
        for row in rows {
            stacks.churn.push(Churn {
                frees: row.0,
                temporaries: row.1,
                lifetime_ticks: row.2,
                longest_ticks: row.3,
                reallocations: row.4,
                copied_bytes: row.5,
                growths: row.6,
            });
        }
        Ok(())
    }

    pub(super) fn check_peak_and_churn(&self) -> Result<(), FileError> {
        let Stacks { totals, churn, .. } = &self.stacks;
        let Some(peak) = &self.stacks.peak else {
            return require(churn.is_empty(), "it has churn but no peak");
        };
        require(
            churn.len() == totals.len(),
            "the churn is not of every stack",
        )?;
        let (mut bytes, mut blocks) = (0u64, 0u64);
        for row in &peak.stacks {
            bytes = bytes.saturating_add(row.bytes);
            blocks = blocks.saturating_add(row.blocks);
            let found = totals.binary_search_by_key(&row.stack, |totals| totals.stack);
            require(found.is_ok(), "a stack of the peak has never allocated")?;
        }
        limits::LIVE_BYTES.check(bytes.max(blocks))
    }
}
