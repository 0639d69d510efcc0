//! What tables will cost, known before they are parsed.

/// At least as many as the empty cells that the parser adds to rows shorter than their header.
pub fn padding_cells(text: &str) -> usize {
    let (mut columns, mut padding) = (0, 0);
    for line in text.lines().flat_map(|line| line.split('\r')) {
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
