//! The counters, the other processes and the address map in a snapshot's file.

use super::error::{FileError, require};
use super::read::{Tables, reserve};
use super::write::Writer;
use super::{limits, schema};
use crate::model::address_map::{Region, RegionKind, ResidentBlock};
use crate::model::counters::{self, Counters, OtherProcess, ProcessState};

impl Writer {
    pub fn process(&mut self, process: &ProcessState) -> Result<(), FileError> {
        limits::PROCESSES.check(process.others.len())?;
        limits::REGIONS.check(process.regions.len())?;
        let own = (None, None, &process.counters);
        let others = process.others.iter();
        let others =
            others.map(|other| (Some(other.process_id), Some(&*other.name), &other.counters));
        for (other_id, name, counters) in [own].into_iter().chain(others) {
            let mut row = schema::Process {
                other_id,
                name: self.string(name)?,
                ..Default::default()
            };
            for (counter, value) in counters.iter() {
                row.counters.push(self.string(Some(counter.name()))?);
                row.values.push(value);
            }
            self.push(row, |chunk| &mut chunk.processes)?;
        }
        for region in &process.regions {
            let row = schema::Region {
                start: region.start,
                size: region.size(),
                kind: region.kind as u32,
                permissions: u32::from_le_bytes(region.permissions),
                name: self.string(region.name.as_deref())?,
                resident: region.resident,
            };
            self.push(row, |chunk| &mut chunk.regions)?;
        }
        for &ResidentBlock { address, resident } in &process.large_blocks {
            let row = schema::ResidentBlock { address, resident };
            self.push(row, |chunk| &mut chunk.resident_blocks)?;
        }
        self.flush()
    }
}

impl Tables {
    pub fn add_process(&mut self, chunk: &schema::Chunk) -> Result<(), FileError> {
        for row in &chunk.processes {
            let is_paired = row.counters.len() == row.values.len();
            require(is_paired, "a counter has no value")?;
            let mut counters = Counters::default();
            for (&name, &value) in row.counters.iter().zip(&row.values) {
                if let Some(counter) = self.string(name)?.and_then(|name| counters::named(&name)) {
                    counters.set(counter, value);
                }
            }
            let name = self.copy_string(row.name)?.unwrap_or_default();
            let process = self.process.get_or_insert_default();
            match row.other_id {
                None => process.counters = counters,
                Some(process_id) => process.others.push(OtherProcess {
                    process_id,
                    name,
                    counters,
                }),
            }
            limits::PROCESSES.check(process.others.len())?;
        }
        for row in &chunk.regions {
            let name = self.string(row.name)?;
            let regions = &mut self.process.get_or_insert_default().regions;
            let end = row.start.saturating_add(row.size);
            let follows = regions.last().is_none_or(|last| last.end <= row.start);
            require(follows && row.start < end, "regions are out of order")?;
            let permissions = row.permissions.to_le_bytes();
            let is_text = permissions.iter().all(|byte| b"rwxps-".contains(byte));
            require(is_text, "a region's permissions are unknown")?;
            let kind = RegionKind::ALL.get(row.kind as usize);
            reserve(regions, 1, limits::REGIONS)?;
            regions.push(Region {
                start: row.start,
                end,
                kind: *kind.unwrap_or(&RegionKind::Anonymous),
                permissions,
                name,
                resident: row.resident,
            });
        }
        for &schema::ResidentBlock { address, resident } in &chunk.resident_blocks {
            let blocks = &mut self.process.get_or_insert_default().large_blocks;
            let follows = blocks.last().is_none_or(|last| last.address < address);
            require(follows, "resident blocks are out of order")?;
            reserve(blocks, 1, limits::BLOCKS)?;
            blocks.push(ResidentBlock { address, resident });
        }
        Ok(())
    }
}
