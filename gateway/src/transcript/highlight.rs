//! Which parts of a piece of code are keywords, strings and so on.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

/// Grammars are regular expressions, which can take very long on a long line.
const MAX_LINE_BYTES: usize = 1000;
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// The languages that are highlighted: a file extension, then the other names that models write.
/// Rare ones are left out, because each grammar stays in memory after its first use.
const LANGUAGES: &[&str] = &[
    "bash sh shell zsh console",
    "c h",
    "cpp c++ cc hpp",
    "cs csharp c#",
    "css",
    "dart",
    "diff patch",
    "dockerfile docker",
    "go golang",
    "graphql",
    "html vue",
    "ini cfg conf",
    "java",
    "js javascript jsx mjs cjs",
    "json jsonc jsonl json5",
    "kt kotlin",
    "lua",
    "makefile make",
    "php",
    "pl perl",
    "proto protobuf",
    "py python python3",
    "r",
    "rb ruby",
    "rs rust",
    "scala",
    "scss",
    "sql postgresql mysql sqlite",
    "swift",
    "tex latex",
    "tf terraform hcl",
    "toml",
    "ts typescript",
    "tsx",
    "xml svg",
    "yaml yml",
];

/// The grammars' scopes, and the kind that each is shown as. The first match is used.
const KINDS: &[(&str, &str)] = &[
    ("comment", "comment"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword.operator.word", "keyword"),
    ("keyword.operator", ""),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("entity.name.function", "function"),
    ("support.function", "function"),
    ("variable.function", "function"),
    ("entity", "name"),
    ("support", "name"),
    ("variable.language", "keyword"),
    ("markup.inserted", "inserted"),
    ("markup.deleted", "deleted"),
];

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
static SCOPES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let scopes = KINDS
        .iter()
        .map(|(scope, kind)| (Scope::new(scope).expect("a valid scope"), *kind));
    scopes.collect()
});

/// Splits the code into spans. Each has a length in UTF-16 units and a kind, which is empty for
/// plain text. The lengths add up to the whole code.
pub fn highlight(language: &str, code: &str) -> Vec<(usize, &'static str)> {
    let mut spans = parsed_spans(language, code);
    let parsed: usize = spans.iter().map(|(length, _)| length).sum();
    let rest = code.encode_utf16().count().saturating_sub(parsed);
    spans.extend((rest > 0).then_some((rest, "")));
    spans
}

/// The spans end early if the grammar fails or is too slow. An unknown language has none.
fn parsed_spans(language: &str, code: &str) -> Vec<(usize, &'static str)> {
    let is_wanted = |name: &str| name.eq_ignore_ascii_case(language);
    let names = LANGUAGES.iter().find(|it| it.split(' ').any(is_wanted));
    let extension = names.and_then(|names| names.split(' ').next());
    let Some(syntax) = extension.and_then(|it| SYNTAXES.find_syntax_by_token(it)) else {
        return Vec::new();
    };
    let (mut state, mut stack) = (ParseState::new(syntax), ScopeStack::new());
    let mut spans: Vec<(usize, &str)> = Vec::new();
    let mut add = |text: &str, kind| match (text.encode_utf16().count(), spans.last_mut()) {
        (0, _) => {}
        (length, Some(last)) if last.1 == kind => last.0 += length,
        (length, _) => spans.push((length, kind)),
    };
    let mut began = None;
    for line in code.split_inclusive('\n') {
        if line.len() > MAX_LINE_BYTES {
            add(line, "");
            continue;
        }
        let Ok(changes) = state.parse_line(line, &SYNTAXES) else {
            break;
        };
        for (range, change) in ScopeRangeIterator::new(&changes, line) {
            let _ = stack.apply(change);
            add(&line[range], kind_of(&stack));
        }
        // Counted from the first line's end, since that one also compiles the grammar.
        if began.get_or_insert_with(Instant::now).elapsed() > TIME_LIMIT {
            break;
        }
    }
    spans
}

fn kind_of(stack: &ScopeStack) -> &'static str {
    let mut innermost_first = stack.as_slice().iter().rev();
    let kind = innermost_first
        .find_map(|&scope| SCOPES.iter().find(|(known, _)| known.is_prefix_of(scope)));
    kind.map_or("", |(_, kind)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_language_has_a_grammar() {
        for names in LANGUAGES {
            let extension = names.split(' ').next().unwrap();
            let syntax = SYNTAXES.find_syntax_by_token(extension);
            assert!(syntax.is_some(), "{names}");
        }
    }

    #[test]
    fn spans_are_measured_in_utf16_units() {
        let expected = [
            (2, "keyword"),
            (1, ""),
            (4, "string"),
            (2, ""),
            (3, "comment"),
        ];
        assert_eq!(highlight("Python", "if '🦀': # x"), expected);
        assert_eq!(highlight("no-such-language", "if"), [(2, "")]);
    }
}
