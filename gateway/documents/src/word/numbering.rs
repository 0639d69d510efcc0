//! The numbers of list items and clauses, which Word counts and does not store.

use std::collections::HashMap;

use crate::error::Error;
use crate::package::{Next, Node, Package};

const LEVELS: usize = 9;

#[derive(Default)]
struct Level {
    start: u32,
    format: String,
    /// Such as `%1.%2)`.
    pattern: String,
    current: Option<u32>,
}

/// Lists that have the same definition count together.
#[derive(Default)]
struct List {
    definition: u32,
    /// Levels, and the numbers that they start again from at their first item in this list.
    restarts: HashMap<usize, u32>,
}

#[derive(Default)]
pub struct Numbering {
    definitions: HashMap<u32, [Level; LEVELS]>,
    lists: HashMap<u32, List>,
}

impl Numbering {
    pub fn read(package: &mut Package, part: &str) -> Result<Self, Error> {
        let mut numbering = Self::default();
        let (mut definition, mut list, mut level) = (None, None, 0);
        package.walk(part, |node| {
            let Node::Open(name, it) = node else {
                return Next::Continue;
            };
            match (name, definition, list) {
                ("abstractNum", ..) => (definition, list) = (it.number("abstractNumId"), None),
                ("num", ..) => (definition, list) = (None, it.number("numId")),
                ("lvl" | "lvlOverride", ..) => level = it.number("ilvl").unwrap_or(0) as usize,
                (_, Some(id), _) if level < LEVELS => {
                    let level = &mut numbering.definitions.entry(id).or_default()[level];
                    match name {
                        "start" => level.start = it.number("val").unwrap_or(1),
                        "numFmt" => level.format = it.get("val").unwrap_or_default(),
                        "lvlText" => level.pattern = it.get("val").unwrap_or_default(),
                        _ => {}
                    }
                }
                ("abstractNumId", _, Some(id)) => {
                    numbering.lists.entry(id).or_default().definition =
                        it.number("val").unwrap_or(0);
                }
                ("startOverride", _, Some(id)) => {
                    let list = numbering.lists.entry(id).or_default();
                    list.restarts.insert(level, it.number("val").unwrap_or(1));
                }
                _ => {}
            }
            Next::Continue
        })?;
        Ok(numbering)
    }

    /// Counts an item, and returns its number or bullet with a space after it.
    pub fn next(&mut self, list: u32, depth: usize) -> Option<String> {
        let list = self.lists.get_mut(&list)?;
        let levels = self.definitions.get_mut(&list.definition)?;
        let level = levels.get_mut(depth)?;
        let counted = level.current.map_or(level.start, |it| it.saturating_add(1));
        level.current = Some(list.restarts.remove(&depth).unwrap_or(counted));
        for deeper in &mut levels[depth + 1..] {
            deeper.current = None;
        }
        if levels[depth].format == "bullet" {
            return Some("- ".to_owned());
        }
        let mut label = levels[depth].pattern.clone();
        for (place, level) in (1..).zip(&mut levels[..=depth]) {
            let number = *level.current.get_or_insert(level.start);
            label = label.replace(&format!("%{place}"), &written(number, &level.format));
        }
        (!label.is_empty()).then(|| label + " ")
    }
}

fn written(number: u32, format: &str) -> String {
    match (format, number) {
        ("none", _) => String::new(),
        ("decimalZero", _) => format!("{number:02}"),
        ("lowerLetter", 1..=780) => letters(number),
        ("upperLetter", 1..=780) => letters(number).to_uppercase(),
        ("lowerRoman", 1..4000) => roman(number),
        ("upperRoman", 1..4000) => roman(number).to_uppercase(),
        _ => number.to_string(),
    }
}

/// After z come aa and bb.
fn letters(number: u32) -> String {
    let letter = char::from(b'a' + ((number - 1) % 26) as u8);
    letter.to_string().repeat(number.div_ceil(26) as usize)
}

fn roman(mut number: u32) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut text = String::new();
    for (value, digits) in values
        .into_iter()
        .zip("m cm d cd c xc l xl x ix v iv i".split(' '))
    {
        text += &digits.repeat((number / value) as usize);
        number %= value;
    }
    text
}
