//! Writes and reads the tables of waste, checking every index.

use super::error::{FileError, require};
use super::read::{Tables, reserve, row_count};
use super::write::{Writer, steps};
use super::{limits, schema};
use crate::model::waste::{Cause, Waste, WasteAmount, Wasted};

impl Writer {
    pub(super) fn waste(&mut self, waste: &Waste) -> Result<(), FileError> {
        limits::WASTE_CAUSES.check(waste.causes.len())?;
        limits::WASTE_ROWS.check(waste.rows.len())?;
        self.pending.has_all_waste = Some(waste.has_all_kinds);
        for cause in &waste.causes {
            let kinds = schema::WASTE_KINDS.iter();
            let row = schema::WasteCause {
                kind: kinds.take_while(|&&kind| kind != cause.kind).count() as u32,
                subject: self.string(Some(&cause.subject))?,
                largest: self.string(Some(&cause.largest))?,
                size: cause.size,
                smaller_size: cause.smaller_size,
            };
            self.push(row, |chunk| &mut chunk.waste_causes)?;
        }
        self.columns(&waste.rows, |chunk, rows| {
            let mut columns = schema::Wasted {
                block_steps: steps(rows.iter().map(|row| row.block)).collect(),
                ..Default::default()
            };
            for row in rows {
                columns.causes.push(row.cause);
                columns.bytes.push(row.amount.bytes);
                columns.parts.push(row.amount.part);
                columns.wholes.push(row.amount.whole);
            }
            chunk.wasted = Some(columns);
        })
    }
}

impl Tables {
    pub(super) fn add_waste(&mut self, chunk: &mut schema::Chunk) -> Result<(), FileError> {
        let begun = chunk.has_all_waste.map(|has_all_kinds| Waste {
            has_all_kinds,
            ..Waste::default()
        });
        let Some(mut waste) = self.graph.details.waste.take().or(begun) else {
            return Ok(());
        };
        let count = chunk.waste_causes.len();
        reserve(&mut waste.causes, count, limits::WASTE_CAUSES)?;
        for row in &chunk.waste_causes {
            let kind = schema::WASTE_KINDS.get(row.kind as usize);
            waste.causes.push(Cause {
                kind: *kind.ok_or(FileError::Corrupt("waste is of an unknown kind"))?,
                subject: self.string(row.subject)?.unwrap_or_default(),
                largest: self.string(row.largest)?.unwrap_or_default(),
                size: row.size,
                smaller_size: row.smaller_size,
            });
        }
        let columns = chunk.wasted.take().unwrap_or_default();
        let count = row_count(&[
            columns.block_steps.len(),
            columns.causes.len(),
            columns.bytes.len(),
            columns.parts.len(),
            columns.wholes.len(),
        ])?;
        reserve(&mut waste.rows, count, limits::WASTE_ROWS)?;
        let (block_count, mut block) = (self.blocks.len() + self.outside.len(), 0u32);
        for row in 0..count {
            block = block.saturating_add(columns.block_steps[row]);
            let cause = columns.causes[row];
            require(
                waste.rows.last().is_none_or(|last| last.block <= block)
                    && (block as usize) < block_count
                    && (cause as usize) < waste.causes.len(),
                "the block or the cause of some waste is missing or out of order",
            )?;
            let amount = WasteAmount {
                bytes: columns.bytes[row],
                part: columns.parts[row],
                whole: columns.wholes[row],
            };
            waste.rows.push(Wasted {
                block,
                cause,
                amount,
            });
        }
        self.graph.details.waste = Some(waste);
        Ok(())
    }
}
