//! Writes and reads the tables of async tasks, checking every index.

use super::error::{FileError, require};
use super::read::{Tables, reserve, row_count};
use super::write::{Writer, steps};
use super::{limits, schema};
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
                let row = schema::AwaitLink { point, depth };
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
            let before = schema::TASK_STATES
                .iter()
                .take_while(|&&it| it != task.state);
            (before.count() as u32) << 1 | u32::from(task.seems_stuck)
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
            chunk.holdings = Some(schema::Holdings {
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
            tasks
                .notes
                .push(self.copy_string(note)?.unwrap_or_default());
        }
        reserve(
            &mut tasks.points,
            chunk.await_points.len(),
            limits::AWAIT_POINTS,
        )?;
        for row in &chunk.await_points {
            tasks.points.push(AwaitPoint {
                name: self.string(row.name)?.unwrap_or_default(),
                is_leaf: row.is_leaf,
                file: self.string(row.file)?,
                line: row.line,
                object: self.string(row.object)?,
            });
        }
        self.await_links += chunk
            .await_links
            .iter()
            .filter(|row| row.point != 0)
            .count();
        limits::AWAIT_LINKS.check(self.await_links)?;
        add_links(&mut tasks, &chunk.await_links)?;
        reserve(
            &mut tasks.variables,
            chunk.variables.len(),
            limits::VARIABLES,
        )?;
        for row in &chunk.variables {
            tasks.variables.push(Variable {
                name: self.string(row.name)?.unwrap_or_default(),
                type_name: self.string(row.type_name)?.unwrap_or_default(),
                inline_bytes: row.inline_bytes,
            });
        }
        let block_count = self.blocks.len() + self.outside.len();
        add_rows(
            &mut tasks,
            chunk.tasks.take().unwrap_or_default(),
            block_count,
        )?;
        add_holdings(
            &mut tasks,
            chunk.holdings.take().unwrap_or_default(),
            block_count,
        )?;
        self.graph.details.tasks = Some(tasks);
        Ok(())
    }
}

fn add_links(tasks: &mut Tasks, rows: &[schema::AwaitLink]) -> Result<(), FileError> {
    for &schema::AwaitLink { point, depth } in rows {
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

fn add_rows(
    tasks: &mut Tasks,
    columns: schema::Tasks,
    block_count: usize,
) -> Result<(), FileError> {
    let schema::Tasks {
        block_steps,
        chains,
        states,
    } = columns;
    let count = row_count(&[block_steps.len(), chains.len(), states.len()])?;
    reserve(&mut tasks.all, count, limits::BLOCKS)?;
    let mut block = 0u32;
    for row in 0..count {
        block = block.saturating_add(block_steps[row]);
        let is_in_order = tasks.all.last().is_none_or(|last| last.block < block);
        require(
            is_in_order && (block as usize) < block_count,
            "a task's block is missing or out of order",
        )?;
        require(
            (chains[row] as usize) < tasks.chains.len(),
            "a task's chain is missing",
        )?;
        let state = schema::TASK_STATES.get(states[row] as usize >> 1);
        tasks.all.push(Task {
            block,
            chain: chains[row],
            state: *state.ok_or(FileError::Corrupt("a task is in an unknown state"))?,
            seems_stuck: states[row] & 1 == 1,
        });
    }
    Ok(())
}

fn add_holdings(
    tasks: &mut Tasks,
    columns: schema::Holdings,
    block_count: usize,
) -> Result<(), FileError> {
    let schema::Holdings {
        task_steps,
        variables,
        blocks,
    } = columns;
    let count = row_count(&[task_steps.len(), variables.len(), blocks.len()])?;
    reserve(&mut tasks.holdings, count, limits::EDGES)?;
    let mut task = 0u32;
    for row in 0..count {
        task = task.saturating_add(task_steps[row]);
        require(
            (task as usize) < tasks.all.len()
                && (variables[row] as usize) < tasks.variables.len()
                && blocks[row] as usize <= block_count,
            "a variable, its task or its block is missing",
        )?;
        tasks.holdings.push(Holding {
            task,
            variable: variables[row],
            block: blocks[row].checked_sub(1),
        });
    }
    Ok(())
}
