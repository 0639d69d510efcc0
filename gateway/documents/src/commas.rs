//! CSV in one form, however it was saved.

use csv::{ReaderBuilder, StringRecord, WriterBuilder};

const SEPARATORS: [u8; 3] = *b",;\t";
/// How many rows decide the separator.
const SAMPLE_ROWS: usize = 200;

/// Rewrites a table with commas, LF, no needless quotes and no blank rows. Cells stay as they are,
/// so a decimal comma gets quotes. A text that is not clearly a table is returned unchanged.
///
/// `text` may be only the start of a file. The result never has more lines.
pub fn with_commas(text: &str) -> String {
    let table = text.trim_start_matches('\u{FEFF}');
    let found = stated_separator(table).or_else(|| Some((separator(table)?, table)));
    found
        .and_then(|(separator, table)| rewritten(table, separator))
        // Rows that end in a lone CR would become new lines.
        .filter(|result| result.lines().count() <= text.lines().count())
        .unwrap_or_else(|| text.to_owned())
}

/// Excel's `sep=;` line, and what follows it.
fn stated_separator(text: &str) -> Option<(u8, &str)> {
    let (first, rest) = text.split_once('\n')?;
    let first = first.trim_end_matches('\r').trim_matches('"');
    match first.as_bytes().split_at_checked(4)? {
        (name, [separator]) if name.eq_ignore_ascii_case(b"sep=") => Some((*separator, rest)),
        _ => None,
    }
}

struct Row<'a> {
    cells: StringRecord,
    source: &'a str,
    is_last: bool,
}

impl Row<'_> {
    /// The parser drops the quotes of `"Yes" he said`, which would change the cell.
    fn is_well_quoted(&self, separator: u8) -> bool {
        let mut rest = Some(self.source);
        for cell in &self.cells {
            rest = rest.and_then(|rest| match rest.strip_prefix('"') {
                Some(rest) => rest
                    .strip_prefix(&cell.replace('"', "\"\""))?
                    .strip_prefix('"'),
                None => rest.strip_prefix(cell),
            });
            rest = rest.map(|it| it.strip_prefix(char::from(separator)).unwrap_or(it));
        }
        rest == Some("")
    }
}

/// The rows that are not blank.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row<'_>> {
    let mut reader = ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let all = std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        let mut cells = StringRecord::new();
        // Reading valid UTF-8 from memory with an ASCII separator cannot fail.
        reader.read_record(&mut cells).ok().filter(|found| *found)?;
        let end = reader.position().byte() as usize;
        let source = text.get(start..end)?.trim_matches(['\r', '\n']);
        Some(Row {
            cells,
            source,
            is_last: end == text.len(),
        })
    });
    all.filter(|row| row.cells.iter().any(|cell| !cell.trim().is_empty()))
}

/// How well a separator explains a text. A later field only decides between equals.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone, Copy)]
struct Fit {
    is_even: bool,
    has_only_decimal_commas: bool,
}

fn separator(text: &str) -> Option<u8> {
    let fits = SEPARATORS.map(|separator| (fit(text, separator), separator));
    let best = fits.iter().filter_map(|(fit, _)| *fit).max()?;
    let mut winners = fits.iter().filter(|(fit, _)| *fit == Some(best));
    let (_, separator) = winners.next()?;
    winners.next().is_none().then_some(*separator)
}

fn fit(text: &str, separator: u8) -> Option<Fit> {
    let mut sample: Vec<Row> = rows(text, separator).take(SAMPLE_ROWS).collect();
    let width = sample.first()?.cells.len();
    // The last row may have been cut.
    if sample.len() > 2 && !text.ends_with('\n') {
        sample.pop_if(|row| row.is_last);
    }
    sample.pop_if(|row| row.is_last && !row.is_well_quoted(separator));
    let even = sample.iter().filter(|row| row.cells.len() == width).count();
    let is_table = width > 1 && sample.len() > 1 && even * 2 > sample.len();
    let mut cells = sample.iter().flat_map(|row| &row.cells);
    (is_table && sample.iter().all(|row| row.is_well_quoted(separator))).then(|| Fit {
        is_even: even == sample.len(),
        has_only_decimal_commas: separator != b','
            && cells.all(|cell| !cell.contains(',') || is_decimal(cell)),
    })
}

fn is_decimal(cell: &str) -> bool {
    cell.split_once(',').is_some_and(|(whole, fraction)| {
        let is_digit = |it: char| it.is_ascii_digit();
        whole.ends_with(is_digit) && fraction.starts_with(is_digit) && !fraction.contains(',')
    })
}

fn rewritten(text: &str, separator: u8) -> Option<String> {
    let mut writer = WriterBuilder::new()
        .flexible(true)
        .from_writer(Vec::with_capacity(text.len()));
    let mut unfinished = "";
    for row in rows(text, separator) {
        if row.is_well_quoted(separator) {
            writer.write_record(&row.cells).ok()?;
        } else if row.is_last {
            unfinished = row.source;
        } else {
            return None;
        }
    }
    Some(String::from_utf8(writer.into_inner().ok()?).ok()? + unfinished)
}
