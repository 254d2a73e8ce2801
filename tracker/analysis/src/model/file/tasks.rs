//! Writes and reads the tables of async tasks, checking every index.

use super::columns::{rows, steps, sums};
use super::error::{FileError, require};
use super::limits;
use super::read::{Tables, reserve};
use super::schema::{self, AwaitLink, Holdings};
use super::write::Writer;
use crate::model::tasks::{AwaitPoint, Holding, Link, Task, Tasks, Variable};

impl Writer {
    pub(super) fn tasks(&mut self, tasks: &Tasks) -> Result<(), FileError> {
        limits::TASK_NOTES.check(tasks.notes.len())?;
        limits::AWAIT_POINTS.check(tasks.points.len())?;
        limits::AWAIT_CHAINS.check(tasks.chains.len())?;
        limits::AWAIT_LINKS.check(tasks.chains.iter().map(Vec::len).sum::<usize>())?;
        limits::VARIABLES.check(tasks.variables.len())?;
        limits::EDGES.check(tasks.holdings.len())?;
        self.pending.has_tasks = true;
        self.push_strings(&tasks.notes, |chunk| &mut chunk.task_notes)?;
        for point in &tasks.points {
            let row = schema::AwaitPoint {
                name: self.string(Some(&point.name))?,
                is_leaf: point.is_leaf,
                file: self.string(point.file.as_deref())?,
                line: point.line,
                object: self.string(point.object.as_deref())?,
            };
            self.push(row, |chunk| &mut chunk.await_points)?;
        }
        for chain in &tasks.chains {
            let links = chain.iter().map(|link| (link.point + 1, link.depth));
            for (point, depth) in [(0, 0)].into_iter().chain(links) {
                let row = AwaitLink { point, depth };
                self.push(row, |chunk| &mut chunk.await_links)?;
            }
        }
        for variable in &tasks.variables {
            let row = schema::Variable {
                name: self.string(Some(&variable.name))?,
                type_name: self.string(Some(&variable.type_name))?,
                inline_bytes: variable.inline_bytes,
            };
            self.push(row, |chunk| &mut chunk.variables)?;
        }
        let state = |task: &Task| {
            schema::index_in(&schema::TASK_STATES, task.state) << 1 | u32::from(task.seems_stuck)
        };
        self.columns(&tasks.all, |chunk, rows| {
            chunk.tasks = Some(schema::Tasks {
                block_steps: steps(rows.iter().map(|row| row.block)).collect(),
                chains: rows.iter().map(|row| row.chain).collect(),
                states: rows.iter().map(state).collect(),
            });
        })?;
        self.columns(&tasks.holdings, |chunk, rows| {
            let block = |row: &Holding| row.block.map_or(0, |block| block + 1);
            chunk.holdings = Some(Holdings {
                task_steps: steps(rows.iter().map(|row| row.task)).collect(),
                variables: rows.iter().map(|row| row.variable).collect(),
                blocks: rows.iter().map(block).collect(),
            });
        })
    }
}

impl Tables {
    pub(super) fn add_tasks(&mut self, chunk: &mut schema::Chunk) -> Result<(), FileError> {
        let known = self.graph.details.tasks.take();
        let Some(mut tasks) = known.or(chunk.has_tasks.then(Tasks::default)) else {
            return Ok(());
        };
        reserve(&mut tasks.notes, chunk.task_notes.len(), limits::TASK_NOTES)?;
        for &note in &chunk.task_notes {
            let note = self.copy_string(note)?;
            tasks.notes.push(note.unwrap_or_default());
        }
        for row in &chunk.await_points {
            reserve(&mut tasks.points, 1, limits::AWAIT_POINTS)?;
            tasks.points.push(AwaitPoint {
                name: self.text(row.name)?,
                is_leaf: row.is_leaf,
                file: self.string(row.file)?,
                line: row.line,
                object: self.string(row.object)?,
            });
        }
        self.add_links(&mut tasks, &chunk.await_links)?;
        for row in &chunk.variables {
            reserve(&mut tasks.variables, 1, limits::VARIABLES)?;
            tasks.variables.push(Variable {
                name: self.text(row.name)?,
                type_name: self.text(row.type_name)?,
                inline_bytes: row.inline_bytes,
            });
        }
        self.add_rows(&mut tasks, chunk.tasks.take().unwrap_or_default())?;
        self.add_holdings(&mut tasks, chunk.holdings.take().unwrap_or_default())?;
        self.graph.details.tasks = Some(tasks);
        Ok(())
    }

    fn add_links(&mut self, tasks: &mut Tasks, rows: &[AwaitLink]) -> Result<(), FileError> {
        self.await_links += rows.iter().filter(|row| row.point != 0).count();
        limits::AWAIT_LINKS.check(self.await_links)?;
        for &AwaitLink { point, depth } in rows {
            let Some(point) = point.checked_sub(1) else {
                reserve(&mut tasks.chains, 1, limits::AWAIT_CHAINS)?;
                tasks.chains.push(Vec::new());
                continue;
            };
            let chain = tasks.chains.last_mut();
            let chain = chain.ok_or(FileError::Corrupt("an await is in no chain"))?;
            let deepest = chain.last().map_or(0, |last| last.depth + 1);
            let is_linked = depth <= deepest && (point as usize) < tasks.points.len();
            require(is_linked, "an await's point or caller is missing")?;
            limits::AWAIT_DEPTH.check(depth)?;
            reserve(chain, 1, limits::AWAIT_LINKS)?;
            chain.push(Link { depth, point });
        }
        Ok(())
    }

    fn add_rows(&self, tasks: &mut Tasks, columns: schema::Tasks) -> Result<(), FileError> {
        let rows = rows!(sums(&columns.block_steps), columns.chains, columns.states)?;
        reserve(&mut tasks.all, rows.len(), limits::BLOCKS)?;
        for (block, chain, state_and_flag) in rows {
            let is_in_order = tasks.all.last().is_none_or(|last| last.block < block);
            require(
                is_in_order && (block as usize) < self.block_count(),
                "a task's block is missing or out of order",
            )?;
            let has_chain = (chain as usize) < tasks.chains.len();
            require(has_chain, "a task's chain is missing")?;
            let state = schema::TASK_STATES.get(state_and_flag as usize >> 1);
            tasks.all.push(Task {
                block,
                chain,
                state: *state.ok_or(FileError::Corrupt("a task is in an unknown state"))?,
                seems_stuck: state_and_flag & 1 == 1,
            });
        }
        Ok(())
    }

    fn add_holdings(&self, tasks: &mut Tasks, columns: Holdings) -> Result<(), FileError> {
        let rows = rows!(sums(&columns.task_steps), columns.variables, columns.blocks)?;
        reserve(&mut tasks.holdings, rows.len(), limits::EDGES)?;
        for (task, variable, block) in rows {
            require(
                (task as usize) < tasks.all.len()
                    && (variable as usize) < tasks.variables.len()
                    && block as usize <= self.block_count(),
                "a variable, its task or its block is missing",
            )?;
            tasks.holdings.push(Holding {
                task,
                variable,
                block: block.checked_sub(1),
            });
        }
        Ok(())
    }
}
