//! Reads the ID column of one file.

use std::io::{BufReader, Read};

use super::cell::{self, Likeness, is_decoration, likeness};
use super::error::{Cause, Fault};
use super::report::Source;
use super::rows::{self, Row, Rows};
use super::shape::{self, Shape};
use crate::{Id, Layout};

const SAMPLE_BYTES: usize = 1 << 20;

/// Passes each ID to `keep`.
pub(super) fn read(
    name: &str,
    input: &mut dyn Read,
    wanted: Option<&str>,
    layout: &Layout,
    keep: &mut dyn FnMut(Id) -> Result<(), Fault>,
) -> Result<Source, Fault> {
    let mut text = rows::decode(input)?;
    let start = rows::head(&mut text, SAMPLE_BYTES)?;
    let shape = shape::detect(&start, wanted, layout)?;
    let mut rows = Rows::new(BufReader::new(start.chain(text)), shape.dialect);

    let column = shape.header.as_ref().map(|header| header.cell(shape.column).into_owned());
    let mut source = Source { name: name.to_owned(), column, ..Source::default() };
    let mut rounding = Rounding::default();
    while let Some(row) = rows.next()? {
        if row.line < shape.first_line {
            continue;
        }
        match id_in(row, &shape, layout) {
            Ok(Some(id)) => {
                rounding.observe(id.into(), row.line);
                source.count += 1;
                keep(id)?;
            }
            _ if is_filler(row, &shape, layout) => {}
            Ok(None) => source.empty += 1,
            Err(cause) => return Err(cause.at(row.line)),
        }
    }
    rounding.verdict().map(|()| source)
}

fn id_in(row: &Row, shape: &Shape, layout: &Layout) -> Result<Option<Id>, Cause> {
    let cell = row.cell(shape.column);
    // A stray delimiter moves the cells after it, and a cut row may end inside its ID.
    let overlong = (shape.width..row.width()).any(|extra| !row.cell(extra).is_empty());
    if overlong || row.width() < shape.width {
        let in_place = !overlong || shape.column == 0;
        if !in_place || likeness(&cell, layout) != Likeness::Large {
            return Err(Cause::Ragged { found: row.width(), expected: shape.width });
        }
    }
    cell::parse(&cell, layout)
}

/// The header comes again where files have been joined.
fn is_filler(row: &Row, shape: &Shape, layout: &Layout) -> bool {
    let is_header = shape.header.as_ref().is_some_and(|header| header.cells().eq(row.cells()));
    is_header
        || is_decoration(row) && row.cells().all(|cell| likeness(&cell, layout) != Likeness::Large)
}

/// Spreadsheets keep 15 digits, and can write the rest as zeros. One such ID looks like any
/// other, but a column of them does not.
#[derive(Default)]
struct Rounding {
    first: Option<(u64, u64)>,
    zeros: u32,
    disproved: bool,
}

impl Rounding {
    /// Enough that chance gives them to fewer than one file in 100,000.
    const TELLING_ZEROS: u32 = 8;

    fn observe(&mut self, id: u64, line: u64) {
        if self.disproved {
            return;
        }
        let lost = id.checked_ilog10().unwrap_or(0).saturating_sub(14);
        self.disproved = !id.is_multiple_of(10_u64.pow(lost));
        // A far rounder number was typed by someone, and proves nothing.
        if lost > 0 && !id.is_multiple_of(10_u64.pow(lost + 6)) {
            self.first.get_or_insert((id, line));
            self.zeros = self.zeros.saturating_add(lost);
        }
    }

    fn verdict(&self) -> Result<(), Fault> {
        match self.first {
            Some((id, line)) if !self.disproved && self.zeros >= Self::TELLING_ZEROS => {
                Err(Cause::Zeroed(id).at(line))
            }
            _ => Ok(()),
        }
    }
}
