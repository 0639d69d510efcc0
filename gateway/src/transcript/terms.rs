//! Splits text into search terms. The databases do not do this, because they would split and fold
//! words differently, and neither can find a word in Chinese.

use std::collections::BTreeSet;
use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::headline;

/// A longer word is cut to this length, in the index and in queries.
const MAX_TERM_CHARS: usize = 32;
const MAX_TERMS_IN_TEXT: usize = 10_000;
const MAX_TERMS_IN_QUERY: usize = 16;
/// A shorter prefix would match most of the index.
const MIN_PREFIX_CHARS: usize = 3;
const SNIPPET_CHARS: usize = 160;
const SNIPPET_LEAD_CHARS: usize = 30;

/// One term of a query. A text must have them all.
#[derive(Debug, PartialEq)]
pub struct Wanted {
    pub term: String,
    /// Whether any word that starts with it will do.
    pub is_prefix: bool,
}

/// For a search that ranks its results: each term also stands for the other endings of its word.
pub fn stems_of_query(query: &str) -> Vec<Wanted> {
    let mut stems = Vec::new();
    for Wanted {
        mut term,
        is_prefix,
    } in of_query(query)
    {
        if is_prefix && term.chars().all(char::is_alphabetic) {
            let kept = match term.chars().count() {
                length @ 4..=5 if term.ends_with('s') => length - 1,
                length => length.saturating_sub(3).max(5),
            };
            term = term.chars().take(kept).collect();
        }
        let stem = Wanted { term, is_prefix };
        if !stems.contains(&stem) {
            stems.push(stem);
        }
    }
    stems
}

pub fn of_text(text: &str) -> BTreeSet<String> {
    let mut terms = BTreeSet::new();
    for word in words(text) {
        terms.extend(word.pair);
        terms.insert(word.term);
        if terms.len() >= MAX_TERMS_IN_TEXT {
            break;
        }
    }
    terms
}

pub fn of_query(query: &str) -> Vec<Wanted> {
    let mut is_in_pair = false;
    let wanted = words(query).filter_map(|Word { term, pair, .. }| {
        let was_in_pair = std::mem::replace(&mut is_in_pair, pair.is_some());
        let is_prefix = pair.is_none() && term.chars().count() >= MIN_PREFIX_CHARS;
        let term = pair.or((!was_in_pair).then_some(term))?;
        Some(Wanted { term, is_prefix })
    });
    wanted.take(MAX_TERMS_IN_QUERY).collect()
}

/// One line of `text` around the first match of the query's longest term.
pub fn snippet(text: &str, wanted: &[Wanted]) -> String {
    let longest = wanted.iter().rev().max_by_key(|wanted| wanted.term.len());
    let found = longest.and_then(|wanted| words(text).find(|word| wanted.matches(word)));
    let before = &text[..found.map_or(0, |word| word.range.start)];
    match before.char_indices().nth_back(SNIPPET_LEAD_CHARS) {
        None => headline(text, SNIPPET_CHARS),
        Some((lead, _)) => {
            let start = before[lead..].find(' ').map_or(lead, |space| lead + space);
            format!("…{}", headline(&text[start..], SNIPPET_CHARS))
        }
    }
}

/// Where in `text` the query's terms are, in UTF-16 units.
pub fn matches(text: &str, wanted: &[Wanted]) -> Vec<Range<usize>> {
    let units = |end: usize| text[..end].encode_utf16().count();
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for word in words(text) {
        let Some(found) = wanted.iter().find(|wanted| wanted.matches(&word)) else {
            continue;
        };
        let end = match word.pair.as_ref() == Some(&found.term) {
            true => text.ceil_char_boundary(word.range.end + 1),
            false => word.range.end,
        };
        let range = units(word.range.start)..units(end);
        match ranges.last_mut() {
            Some(last) if last.end >= range.start => last.end = last.end.max(range.end),
            _ => ranges.push(range),
        }
    }
    ranges
}

impl Wanted {
    pub fn is_among(&self, terms: &BTreeSet<String>) -> bool {
        let next = terms.range(self.term.clone()..).next();
        next.is_some_and(|it| *it == self.term || (self.is_prefix && it.starts_with(&self.term)))
    }

    fn matches(&self, word: &Word) -> bool {
        match self.is_prefix {
            true => word.term.starts_with(&self.term),
            false => word.term == self.term || word.pair.as_ref() == Some(&self.term),
        }
    }
}

struct Word {
    range: Range<usize>,
    term: String,
    /// In a script without spaces, where each character is a word: this one with the next.
    pair: Option<String>,
}

fn words(text: &str) -> impl Iterator<Item = Word> {
    let is_in_word = |c: char| c.is_alphanumeric() || is_combining_mark(c);
    let mut at = 0;
    let words = std::iter::from_fn(move || {
        let start = at + text[at..].find(is_in_word)?;
        let mut characters = text[start..].chars();
        let first = characters.next()?;
        let mut pair = None;
        if is_unspaced(first) {
            at = start + first.len_utf8();
            let next = characters
                .next()
                .filter(|&next| is_unspaced(next) && is_in_word(next));
            pair = next.map(|next| fold(&text[start..at + next.len_utf8()]));
        } else {
            let length = text[start..].find(|c| !is_in_word(c) || is_unspaced(c));
            at = length.map_or(text.len(), |length| start + length);
        }
        Some(Word {
            range: start..at,
            term: fold(&text[start..at]),
            pair,
        })
    });
    words.filter(|word| !word.term.is_empty())
}

/// Thai, Lao, Burmese, Khmer, Japanese and Chinese, and Korean, which attaches particles to words.
fn is_unspaced(c: char) -> bool {
    matches!(
        c,
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}'..='\u{9fff}'
            | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}'
    )
}

/// Removes case and accents, so that `Straße` matches `STRASSE` and `Müller` matches `muller`. The
/// only ASCII left is letters and digits, so a term needs no quoting.
fn fold(word: &str) -> String {
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    let plain = word
        .nfkd()
        .filter(|c| !is_accent(c))
        // The capital `ẞ` becomes `SS` only by way of `ß`.
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase);
    let plain = plain.filter(|c| !c.is_ascii() || c.is_ascii_alphanumeric());
    plain.nfc().take(MAX_TERM_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snippet_is_around_the_match_and_marks_it() {
        let text = format!(
            "{}🦀 die Kündigungsfrist\nbeträgt drei Monate",
            "lange Vorrede ".repeat(20)
        );
        let wanted = of_query("KUNDIGUNG");
        let snippet = snippet(&text, &wanted);
        assert_eq!(
            snippet,
            "…Vorrede lange Vorrede 🦀 die Kündigungsfrist beträgt drei Monate"
        );
        assert_eq!(matches(&snippet, &wanted), [Range { start: 30, end: 45 }]);
        assert_eq!(
            matches("我们的数据库很大", &of_query("数据库")),
            [Range { start: 3, end: 6 }]
        );
    }
}
