//! Finds TeX formulas in text.

use std::ops::Range;

use pulldown_latex::config::DisplayMode;

use super::mathml;

const MAX_BYTES: usize = 4096;

pub struct Formula<'a> {
    /// Its place in the text, with its delimiters.
    pub range: Range<usize>,
    pub written: &'a str,
    tex: &'a str,
    is_display: bool,
    is_quoted: bool,
}

/// The formulas within a range of `source`. A formula never crosses a blank line.
pub fn find(source: &str, range: Range<usize>) -> Vec<Formula<'_>> {
    let (mut found, mut start) = (Vec::new(), range.start);
    let mut end = start;
    for line in source[range.clone()].split_inclusive('\n') {
        end += line.len();
        if line.trim().is_empty() || end == range.end {
            find_in_paragraph(source, start..end, &mut found);
            start = end;
        }
    }
    found
}

fn find_in_paragraph<'a>(source: &'a str, paragraph: Range<usize>, found: &mut Vec<Formula<'a>>) {
    const DELIMITERS: [(&str, &str); 4] =
        [("$$", "$$"), ("\\[", "\\]"), ("\\(", "\\)"), ("$", "$")];
    let text = &source[..paragraph.end];
    // Where each closing delimiter was last found, so that no text is searched twice.
    let mut closings = [0; DELIMITERS.len()];
    let is_quoted = text[paragraph.start..].trim_start().starts_with('>');
    let mut at = paragraph.start;
    while let Some(offset) = text[at..].find(['$', '\\']) {
        at += offset;
        let starts_here = |(opening, _): &(&str, &str)| text[at..].starts_with(opening);
        let Some(kind) = DELIMITERS.iter().position(starts_here) else {
            // A backslash escapes what follows it.
            at = text.ceil_char_boundary(at + 2);
            continue;
        };
        let (opening, closing) = DELIMITERS[kind];
        let inside = at + opening.len();
        if closings[kind] < inside {
            closings[kind] = text[inside..]
                .find(closing)
                .map_or(text.len(), |offset| inside + offset);
        }
        let tex = &text[inside..closings[kind]];
        let end = closings[kind] + closing.len();
        if end > text.len()
            || tex.len() > MAX_BYTES
            || !is_formula(opening, &text[..at], tex, &text[end..])
        {
            at = inside;
            continue;
        }
        found.push(Formula {
            range: at..end,
            written: &text[at..end],
            tex,
            is_display: kind < 2,
            is_quoted,
        });
        at = end;
    }
}

/// Tells a formula from prices, shell variables and escaped brackets.
fn is_formula(opening: &str, before: &str, tex: &str, after: &str) -> bool {
    let has_tex = || tex.contains(['\\', '^', '_', '=']);
    let has_operator = || has_tex() || tex.contains(['+', '<', '>', '*', '/', '(']);
    let previous = before.trim_end_matches([' ', '>']).chars().next_back();
    let starts_line = matches!(previous, None | Some('\n'));
    let ends_line = || {
        let next = after.trim_start_matches([' ', '.', ',']).chars().next();
        matches!(next, None | Some('\r' | '\n'))
    };
    let starts_word = after.starts_with(|c: char| c.is_ascii_alphanumeric() || "${(_".contains(c));
    match opening {
        _ if tex.trim().is_empty() => false,
        "\\(" => true,
        "\\[" => has_operator() || (starts_line && tex.starts_with(char::is_whitespace)),
        "$$" => {
            !starts_word && ((starts_line && ends_line()) || has_operator() || tex.trim() == tex)
        }
        _ => {
            let is_amount = tex.starts_with(|c: char| c.is_ascii_digit() || c == '{') && !has_tex();
            let ends_word = before.ends_with(|c: char| c.is_ascii_alphanumeric());
            tex.trim() == tex
                && !tex.contains('\n')
                && !tex.ends_with('\\')
                && !starts_word
                && !ends_word
                && !is_amount
        }
    }
}

impl Formula<'_> {
    /// `None` if it cannot be typeset. It is then shown as written.
    pub fn to_mathml(&self) -> Option<String> {
        let tex = match self.is_quoted {
            true => self.tex.replace("\n>", "\n"),
            false => self.tex.to_owned(),
        };
        let mode = match self.is_display {
            true => DisplayMode::Block,
            false => DisplayMode::Inline,
        };
        mathml::typeset(&tex, mode)
    }
}
