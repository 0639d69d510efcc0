//! What the model is told about a command, beside its output.

use std::collections::BTreeMap;

use crate::transcript::headline;

const NAMES_PER_NOTE: usize = 5;
const NAME_CHARS: usize = 200;

/// Each sentence, with the first few of the things that it is about and their number.
#[derive(Default)]
pub struct Notes(BTreeMap<String, (Vec<String>, usize)>);

impl Notes {
    pub fn add(&mut self, sentence: impl Into<String>, name: &str) {
        let (names, count) = self.0.entry(sentence.into()).or_default();
        *count += 1;
        if names.len() < NAMES_PER_NOTE {
            names.push(headline(name, NAME_CHARS));
        }
    }

    pub fn lines(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|(sentence, (names, count))| {
            let rest = match count - names.len() {
                0 => String::new(),
                more => format!(" and {more} more"),
            };
            format!("{sentence}: {}{rest}", names.join(", "))
        })
    }
}
