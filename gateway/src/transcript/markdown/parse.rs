//! Creates the parser, unless the text would cost it more than linear time or memory. The parser
//! builds its whole tree at once, so that has to be checked first.

use pulldown_cmark::{Options, Parser};

const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);
/// Bounds the nesting of lists and quotes, since each line costs a step for each level.
const MAX_MARKER_COLUMN: usize = 160;

pub fn parser(text: &str) -> Option<Parser<'_>> {
    let is_linear = padding_cells(text) <= text.len() / 4 + 1024
        && lines(text).all(|line| last_marker_column(line) <= MAX_MARKER_COLUMN);
    is_linear.then(|| Parser::new_ext(text, OPTIONS))
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// An upper bound on the empty cells that the parser adds to table rows shorter than their header.
fn padding_cells(text: &str) -> usize {
    let (mut columns, mut padding) = (0, 0);
    for line in lines(text) {
        if line.trim_matches([' ', '\t']).is_empty() {
            columns = 0;
            continue;
        }
        let is_decoration = |c: char| matches!(c, '|' | '>' | ' ' | '\t');
        let inner = line.trim_matches(is_decoration);
        let cells = 1 + inner.matches('|').count() - inner.matches("\\|").count();
        padding += usize::saturating_sub(columns, cells);
        let may_end_header = inner
            .chars()
            .all(|c| is_decoration(c) || matches!(c, '-' | ':'));
        if may_end_header {
            columns = columns.max(cells);
        }
    }
    padding
}

/// Where the last `>`, bullet or item number stands among those that start the line.
fn last_marker_column(line: &str) -> usize {
    let (mut rest, mut last) = (line, 0);
    loop {
        let marked = rest.trim_start_matches([' ', '\t']);
        let after_number = marked.trim_start_matches(|c: char| c.is_ascii_digit());
        let after_item = match after_number.len() < marked.len() {
            true => after_number.strip_prefix(['.', ')']),
            false => marked.strip_prefix(['-', '*', '+']),
        };
        let after_item = after_item.filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']));
        match after_item.or(marked.strip_prefix('>')) {
            Some(after) => (rest, last) = (after, line.len() - after.len()),
            None => return last,
        }
    }
}
