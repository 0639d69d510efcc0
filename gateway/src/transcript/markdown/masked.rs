//! Hides formulas and multiplication signs from the Markdown parser, which would take their
//! characters for emphasis and escapes. Each becomes a Unicode noncharacter until the text is parsed.

use std::borrow::Cow;
use std::fmt::Write;

use pulldown_cmark::{Event, Parser, Tag};

use super::formulas::{self, Formula};
use super::parse::parser;

const STAR: char = '\u{fdd0}';
const TILDE: char = '\u{fdd1}';
/// A formula's index stands between two of these.
const FORMULA: char = '\u{fdd2}';

pub struct Masked<'a> {
    pub text: Cow<'a, str>,
    formulas: Vec<Formula<'a>>,
}

pub enum Piece<'a> {
    Text(Cow<'a, str>),
    Formula(&'a Formula<'a>),
}

impl<'a> Masked<'a> {
    pub fn new(source: &'a str) -> Self {
        let mut masked = Self {
            text: source.into(),
            formulas: find_formulas(source),
        };
        if masked.formulas.is_empty() && !source.contains(['*', '~', STAR, TILDE, FORMULA]) {
            return masked;
        }
        let (mut text, mut copied) = (String::with_capacity(source.len()), 0);
        let without_masks = |text: &str| text.replace([STAR, TILDE, FORMULA], "\u{fffd}");
        for (index, formula) in masked.formulas.iter().enumerate() {
            text += &without_masks(&source[copied..formula.range.start]);
            let _ = write!(text, "{FORMULA}{index}{FORMULA}");
            copied = formula.range.end;
        }
        text += &without_masks(&source[copied..]);
        let lines = text.split_inclusive('\n').map(mask_arithmetic);
        masked.text = Cow::Owned(lines.collect());
        masked
    }

    /// Splits parsed text into plain pieces and the formulas that were masked in it.
    pub fn pieces<'s>(&'s self, text: &'s str) -> impl Iterator<Item = Piece<'s>> {
        text.split(FORMULA).enumerate().map(|(position, part)| {
            let index = part.parse::<usize>().ok().filter(|_| position % 2 == 1);
            match index.and_then(|index| self.formulas.get(index)) {
                Some(formula) => Piece::Formula(formula),
                None if part.contains([STAR, TILDE]) => {
                    Piece::Text(part.replace(STAR, "*").replace(TILDE, "~").into())
                }
                None => Piece::Text(part.into()),
            }
        })
    }

    /// Replaces the masks in parsed text with what was written there.
    pub fn restore(&self, text: &str) -> String {
        let written = self.pieces(text).map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Formula(formula) => formula.written.into(),
        });
        written.collect()
    }
}

pub fn find_formulas(source: &str) -> Vec<Formula<'_>> {
    if !source.contains('$') && !source.contains("\\(") && !source.contains("\\[") {
        return Vec::new();
    }
    let events = parser(source)
        .into_iter()
        .flat_map(Parser::into_offset_iter);
    let code = events
        .filter(|(event, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))));
    let end = source.len()..source.len();
    let code = code.map(|(_, range)| range).chain([end]);
    let (mut found, mut start) = (Vec::new(), 0);
    for range in code {
        found.extend(formulas::find(source, start..range.start.max(start)));
        start = range.end.max(start);
    }
    found
}

/// Masks the stars of `2*3*4`, `a*b` and `x**2`, and the tilde of `1~5`.
fn mask_arithmetic(line: &str) -> String {
    let (mut masked, mut rest) = (String::with_capacity(line.len()), line);
    // Whether emphasis with one star, and with two, is open.
    let mut is_open = [false; 2];
    while let Some(start) = rest.find(['*', '~']) {
        let mark = char::from(rest.as_bytes()[start]);
        let after = rest[start..].trim_start_matches(mark);
        let run = &rest[start..rest.len() - after.len()];
        let earlier = &line[..line.len() - rest.len() + start];
        let before = earlier.chars().next_back().unwrap_or(' ');
        let unsigned = after.trim_start_matches(['-', '.']);
        let digit = unsigned.chars().next().filter(char::is_ascii_digit);
        let next = digit.or(after.chars().next()).unwrap_or(' ');
        let joins_operands = (is_operand(before) || ")]%".contains(before))
            && (is_operand(next) || "($".contains(next));
        let is_arithmetic = match run {
            // `*n*th` ends emphasis within a word.
            "*" | "**"
                if is_open[run.len() - 1] && !after.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                false
            }
            "*" => joins_operands,
            "**" => {
                joins_operands
                    && (before.is_ascii_digit() || before == ')' || !next.is_alphabetic())
            }
            "~" => before.is_ascii_digit() && next.is_ascii_digit(),
            _ => false,
        };
        masked += &rest[..start];
        if is_arithmetic {
            masked.extend(run.chars().map(|_| if mark == '*' { STAR } else { TILDE }));
        } else {
            masked += run;
            if let Some(open) = is_open.get_mut(run.len() - 1).filter(|_| mark == '*') {
                *open = !*open && !next.is_whitespace();
            }
        }
        rest = after;
    }
    masked + rest
}

/// Only Latin and Greek count, because scripts such as Chinese put no spaces around emphasis.
fn is_operand(c: char) -> bool {
    c.is_ascii_alphanumeric() || ('Α'..='ω').contains(&c)
}
