//! Joins placed letters into words and lines, in the order in which they are drawn.

use hayro_interpret::kurbo::{Point, Vec2};
use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};
use unicode_normalization::UnicodeNormalization;

use crate::error::Error;
use crate::output::Output;

// Distances, as shares of the font's size.
const WORD_GAP: f64 = 0.15;
const COLUMN_GAP: f64 = 1.5;
const LINE_GAP: f64 = 0.6;
const PARAGRAPH_GAP: f64 = 2.0;

pub struct Letter {
    pub text: String,
    pub origin: Point,
    /// Of length 1, along the line.
    pub direction: Vec2,
    pub width: f64,
    pub size: f64,
}

impl Letter {
    fn start(&self, direction: Vec2) -> f64 {
        self.origin.to_vec2().dot(direction)
    }
}

#[derive(Default)]
pub struct Lines {
    output: Output,
    line: Vec<Letter>,
}

impl Lines {
    pub fn add(&mut self, letter: Letter) {
        if let Some(last) = self.line.last() {
            let across = last.direction.cross(letter.origin - last.origin).abs();
            let across = across / last.size.max(letter.size);
            if across > LINE_GAP || last.direction.dot(letter.direction) < 0.5 {
                self.end_line();
            }
            if across > PARAGRAPH_GAP {
                self.output.blank_line();
            }
        }
        self.line.push(letter);
    }

    pub fn finish(mut self) -> Result<String, Error> {
        self.end_line();
        self.output.finish()
    }

    fn end_line(&mut self) {
        let Some(direction) = self.line.first().map(|it| it.direction) else {
            return;
        };
        let has_right_to_left = self
            .line
            .iter()
            .any(|it| it.text.contains(is_right_to_left));
        if has_right_to_left {
            self.line
                .sort_by(|a, b| a.start(direction).total_cmp(&b.start(direction)));
        }
        let mut text = String::new();
        let mut end: Option<f64> = None;
        for letter in self.line.drain(..) {
            let start = letter.start(direction);
            let gap = end.map_or(0.0, |end| (start - end) / letter.size);
            if gap.abs() > COLUMN_GAP {
                text.truncate(text.trim_end().len());
                text.push('\t');
            } else if gap > WORD_GAP && !text.ends_with(' ') && letter.text != " " {
                text.push(' ');
            }
            // An accent that is drawn over its letter does not move the end back.
            let is_over_last = (-COLUMN_GAP..0.0).contains(&gap);
            end = Some(
                end.filter(|_| is_over_last)
                    .unwrap_or(f64::MIN)
                    .max(start + letter.width),
            );
            let plain = without_ligatures(letter.text);
            if has_right_to_left && plain.contains(is_right_to_left) {
                // The line is turned round below, but one glyph's letters are in reading order already.
                text.extend(plain.chars().rev());
            } else {
                text += &plain;
            }
        }
        if has_right_to_left {
            text = in_reading_order(&text);
        }
        if !text.trim().is_empty() {
            self.output.line(text.trim());
        }
    }
}

fn is_right_to_left(letter: char) -> bool {
    !letter.is_ascii() && matches!(bidi_class(letter), BidiClass::R | BidiClass::AL)
}

/// Ordering for display is nearly its own inverse.
fn in_reading_order(shown: &str) -> String {
    let right_to_left = shown.chars().filter(|it| is_right_to_left(*it)).count();
    let letters = shown.chars().filter(|it| it.is_alphabetic()).count();
    let level = if right_to_left * 2 > letters {
        Level::rtl()
    } else {
        Level::ltr()
    };
    ParagraphBidiInfo::new(shown, Some(level))
        .reorder_line(0..shown.len())
        .into_owned()
}

/// Only presentation forms are replaced, so that x² keeps its meaning.
fn without_ligatures(text: String) -> String {
    if text.contains(|it| matches!(it, '\u{FB00}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}')) {
        text.nfkc().collect()
    } else {
        text
    }
}
