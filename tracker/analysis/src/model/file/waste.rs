//! Writes and reads the tables of waste, checking every index.

use super::columns::{rows, steps, sums};
use super::error::{FileError, require};
use super::read::{Tables, reserve};
use super::write::Writer;
use super::{limits, schema};
use crate::model::waste::{Cause, Waste, WasteAmount, Wasted};

impl Writer {
    pub(super) fn waste(&mut self, waste: &Waste) -> Result<(), FileError> {
        limits::WASTE_CAUSES.check(waste.causes.len())?;
        limits::WASTE_ROWS.check(waste.rows.len())?;
        self.pending.has_all_waste = Some(waste.has_all_kinds);
        for cause in &waste.causes {
            let row = schema::WasteCause {
                kind: schema::index_in(&schema::WASTE_KINDS, cause.kind),
                subject: self.string(Some(&cause.subject))?,
                largest: self.string(Some(&cause.largest))?,
                size: cause.size,
                smaller_size: cause.smaller_size,
            };
            self.push(row, |chunk| &mut chunk.waste_causes)?;
        }
        self.columns(&waste.rows, |chunk, rows| {
            chunk.wasted = Some(schema::Wasted {
                block_steps: steps(rows.iter().map(|row| row.block)).collect(),
                causes: rows.iter().map(|row| row.cause).collect(),
                bytes: rows.iter().map(|row| row.amount.bytes).collect(),
                parts: rows.iter().map(|row| row.amount.part).collect(),
                wholes: rows.iter().map(|row| row.amount.whole).collect(),
            });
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
                subject: self.text(row.subject)?,
                largest: self.text(row.largest)?,
                size: row.size,
                smaller_size: row.smaller_size,
            });
        }
        let columns = chunk.wasted.take().unwrap_or_default();
        let blocks = sums(&columns.block_steps);
        let (bytes, parts, wholes) = (columns.bytes, columns.parts, columns.wholes);
        let rows = rows!(blocks, columns.causes, bytes, parts, wholes)?;
        reserve(&mut waste.rows, rows.len(), limits::WASTE_ROWS)?;
        for (block, cause, bytes, part, whole) in rows {
            require(
                waste.rows.last().is_none_or(|last| last.block <= block)
                    && (block as usize) < self.block_count()
                    && (cause as usize) < waste.causes.len(),
                "the block or the cause of some waste is missing or out of order",
            )?;
            waste.rows.push(Wasted {
                block,
                cause,
                amount: WasteAmount { bytes, part, whole },
            });
        }
        self.graph.details.waste = Some(waste);
        Ok(())
    }
}
