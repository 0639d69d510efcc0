//! Writes a sheet's cells as rows, at a cost that does not depend on how far apart they are.

use std::collections::BTreeSet;

use crate::output::Output;

/// Up to this many empty columns are kept, so that a cell's place still gives its column's letter.
const MAX_EMPTY_COLUMNS: usize = 26;

/// A row and a column.
pub type Position = (u32, u32);

pub struct Rows<'a> {
    output: &'a mut Output,
    /// The columns to write, in order.
    columns: Vec<u32>,
    /// The last cell's row, and its place in `columns`.
    last: Option<(u32, usize)>,
}

impl<'a> Rows<'a> {
    pub fn new(used: BTreeSet<u32>, output: &'a mut Output) -> Self {
        let last = used.last().copied().unwrap_or(0);
        let columns = if (last as usize) < used.len() + MAX_EMPTY_COLUMNS {
            (0..=last).collect()
        } else {
            output.line("[Empty columns are left out.]");
            used.into_iter().collect()
        };
        Self {
            output,
            columns,
            last: None,
        }
    }

    /// Takes the cells row by row. Returns whether there is room for more.
    pub fn add(&mut self, (row, column): Position, text: String) -> bool {
        if text.is_empty() {
            return true;
        }
        let place = self.columns.partition_point(|it| *it < column);
        let commas = match self.last.replace((row, place)) {
            Some((last_row, last_place)) if last_row == row => {
                place.saturating_sub(last_place).max(1)
            }
            Some((last_row, _)) => {
                self.output.push(if row.abs_diff(last_row) > 1 {
                    "\n\n"
                } else {
                    "\n"
                });
                place
            }
            None => place,
        };
        self.output.push(&",".repeat(commas));
        if text.contains([',', '"', '\n']) {
            self.output
                .push(&format!("\"{}\"", text.replace('"', "\"\"")));
        } else {
            self.output.push(&text);
        }
        !self.output.is_full()
    }
}

impl Drop for Rows<'_> {
    fn drop(&mut self) {
        if self.last.is_some() {
            self.output.push("\n");
        }
    }
}
