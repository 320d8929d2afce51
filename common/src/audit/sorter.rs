//! Sorts any number of IDs in bounded memory: sorted runs on disk, then one merge.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use super::error::Cause;
use crate::Id;

#[derive(Debug)]
pub(super) struct Sorter {
    run_length: usize,
    ids: Vec<Id>,
    /// They have no names, so they vanish however the process ends.
    runs: Vec<BufReader<File>>,
}

impl Sorter {
    pub(super) fn new(run_length: usize) -> Self {
        Self { run_length, ids: Vec::new(), runs: Vec::new() }
    }

    pub(super) fn push(&mut self, id: Id) -> Result<(), Cause> {
        if self.ids.len() == self.run_length {
            self.spill().map_err(Cause::Spill)?;
        }
        self.ids.push(id);
        Ok(())
    }

    /// Visits every ID, lowest first.
    pub(super) fn drain(mut self, visit: impl FnMut(Id)) -> Result<(), Cause> {
        if self.runs.is_empty() {
            self.ids.sort_unstable();
            self.ids.into_iter().for_each(visit);
            return Ok(());
        }
        self.spill().and_then(|()| merge(self.runs, visit)).map_err(Cause::Spill)
    }

    fn spill(&mut self) -> io::Result<()> {
        self.ids.sort_unstable();
        let mut writer = BufWriter::new(tempfile::tempfile()?);
        for id in &self.ids {
            writer.write_all(&u64::from(*id).to_le_bytes())?;
        }
        let mut file = writer.into_inner()?;
        file.rewind()?;
        self.runs.push(BufReader::new(file));
        self.ids.clear();
        Ok(())
    }
}

fn merge(mut runs: Vec<BufReader<File>>, mut visit: impl FnMut(Id)) -> io::Result<()> {
    let mut heads = BinaryHeap::new();
    for (index, run) in runs.iter_mut().enumerate() {
        heads.extend(next(run)?.map(|id| Reverse((id, index))));
    }
    while let Some(Reverse((id, index))) = heads.pop() {
        visit(id);
        heads.extend(next(&mut runs[index])?.map(|id| Reverse((id, index))));
    }
    Ok(())
}

fn next(run: &mut BufReader<File>) -> io::Result<Option<Id>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut bytes = [0; 8];
    run.read_exact(&mut bytes)?;
    Ok(Some(Id::from_bits(u64::from_le_bytes(bytes))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_ids_than_fit_in_memory_come_back_sorted_with_their_repeats() {
        for count in [0, 7, 8, 14, 100] {
            let mut ids: Vec<_> = (0..count).map(|n| Id::from_bits(n * 37 % 41)).collect();
            let mut sorter = Sorter::new(7);
            for id in &ids {
                sorter.push(*id).unwrap();
                assert!(sorter.ids.len() <= 7);
            }
            let mut sorted = Vec::new();
            sorter.drain(|id| sorted.push(id)).unwrap();
            ids.sort();
            assert_eq!(sorted, ids);
        }
    }
}
