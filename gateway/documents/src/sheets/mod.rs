//! Spreadsheets: each visible sheet under its name, as comma-separated rows.

mod rows;
mod values;

use std::collections::{BTreeSet, VecDeque};
use std::io::Cursor;

use calamine::{DataRef, Ods, OdsError, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsx};

use crate::error::{Error, damaged};
use crate::output::{MAX_TEXT_BYTES, Output};
use crate::package::Package;
use rows::{Position, Rows};
use values::Formats;

type Content<'a> = Cursor<&'a [u8]>;

pub fn read_xlsx(content: &[u8], output: &mut Output) -> Result<(), Error> {
    Package::open_within_limit(content)?;
    let book = Xlsx::new(Cursor::new(content)).map_err(damaged)?;
    let mut formats = Formats::new(book.has_1904_epoch());
    each_sheet(book, output, |book, name, output| {
        formatted_sheet(book, name, &mut formats, output)
    })
}

pub fn read_xls(content: &[u8], output: &mut Output) -> Result<(), Error> {
    let book = Xls::new(Cursor::new(content)).map_err(|error| match error {
        XlsError::Password => Error::Locked,
        _ => Error::Damaged,
    })?;
    each_sheet(book, output, plain_sheet)
}

pub fn read_ods(content: &[u8], output: &mut Output) -> Result<(), Error> {
    // LibreOffice puts all of a locked file in this part.
    if Package::open_within_limit(content)?.has("encrypted-package") {
        return Err(Error::Locked);
    }
    let book = Ods::new(Cursor::new(content)).map_err(|error| match error {
        OdsError::Password => Error::Locked,
        _ => Error::Damaged,
    })?;
    each_sheet(book, output, plain_sheet)
}

fn each_sheet<'a, Book: Reader<Content<'a>>>(
    mut book: Book,
    output: &mut Output,
    mut read: impl FnMut(&mut Book, &str, &mut Output) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut result = Err(Error::Empty);
    let sheets = book.sheets_metadata().to_vec();
    for sheet in sheets {
        output.mark(&format!("Sheet: {}", sheet.name));
        if sheet.visible != SheetVisible::Visible {
            output.line("[This sheet is hidden, and is left out.]");
        } else if sheet.typ != SheetType::WorkSheet {
            output.line("[This sheet is a chart or a macro, and is left out.]");
        } else {
            let outcome = read(&mut book, &sheet.name, output);
            if outcome.is_err() {
                output.line("[The rest of this sheet is damaged and cannot be read.]");
            }
            result = result.or(outcome);
        }
        if output.is_full() {
            break;
        }
    }
    result
}

/// For XLS and ODS, whose number formats calamine does not give.
fn plain_sheet<'a>(
    book: &mut impl Reader<Content<'a>>,
    name: &str,
    output: &mut Output,
) -> Result<(), Error> {
    let range = book.worksheet_range(name).map_err(damaged)?;
    let (top, left) = range.start().unwrap_or_default();
    let columns = range
        .used_cells()
        .map(|(_, column, _)| left + column as u32);
    let mut rows = Rows::new(columns.collect(), output);
    for (row, column, value) in range.used_cells() {
        if !rows.add(
            (top + row as u32, left + column as u32),
            values::plain(value),
        ) {
            break;
        }
    }
    Ok(())
}

fn formatted_sheet(
    book: &mut Xlsx<Content>,
    name: &str,
    formats: &mut Formats,
    output: &mut Output,
) -> Result<(), Error> {
    let Survey {
        columns,
        mut formulas,
    } = survey(book, name)?;
    let mut cells = book.worksheet_cells_reader(name).map_err(damaged)?;
    let mut rows = Rows::new(columns, output);
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let position = cell.get_position();
        let text = match formulas.pop_front_if(|(at, _)| *at == position) {
            Some((_, note)) => note,
            None => formats.shown(cell.get_value(), style, cells.styles()),
        };
        if !rows.add(position, text) {
            break;
        }
    }
    Ok(())
}

#[derive(Default)]
struct Survey {
    /// Those that are not empty.
    columns: BTreeSet<u32>,
    /// What to show for the formulas that have no stored value.
    formulas: VecDeque<(Position, String)>,
}

/// A pass of its own, because calamine gives a cell with its formula or with its style.
fn survey(book: &mut Xlsx<Content>, name: &str) -> Result<Survey, Error> {
    let mut cells = book.worksheet_cells_reader(name).map_err(damaged)?;
    let mut survey = Survey::default();
    let mut least_bytes = 0;
    while least_bytes <= MAX_TEXT_BYTES
        && let Ok(Some(cell)) = cells.next_cell_with_formula()
    {
        least_bytes += match (cell.value, cell.formula) {
            (DataRef::Empty, None) => continue,
            (DataRef::Empty, Some(formula)) => {
                let note = format!("[formula with no stored value: ={formula}]");
                let bytes = note.len();
                survey.formulas.push_back((cell.pos, note));
                bytes
            }
            (DataRef::SharedString(text), _) => text.len(),
            (DataRef::String(text), _) => text.len(),
            _ => "0,".len(),
        };
        survey.columns.insert(cell.pos.1);
    }
    Ok(survey)
}
