//! Finding TeX formulas in text, and typesetting them as MathML, which browsers draw unaided.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::LazyLock;

use ammonia::Builder;
use pulldown_latex::config::DisplayMode;
use pulldown_latex::{Parser, RenderConfig, Storage, push_mathml};

const MAX_BYTES: usize = 4096;
/// The sanitiser's time grows with the square of the nesting.
const MAX_DEPTH: usize = 32;
/// A macro can expand a few bytes into a megabyte.
const MACRO_COMMANDS: [&str; 3] = ["def", "let", "command"];

pub const TAGS: &str = "math mfrac mi mn mo mover mpadded mphantom mroot mrow mspace msqrt msub msubsup msup mtable mtd mtext mtr munder munderover";
pub const ATTRIBUTES: &str = "accent class depth display displaystyle height largeop linethickness lspace mathvariant maxsize minsize movablelimits rspace scriptlevel stretchy symmetric width";

/// The converter does not promise safe markup, and writes `style`, which the page's policy forbids.
static SANITISER: LazyLock<Builder<'static>> = LazyLock::new(|| {
    let mut builder = Builder::empty();
    builder
        .tags(TAGS.split(' ').collect())
        .generic_attributes(ATTRIBUTES.split(' ').collect());
    builder
});

pub struct Formula<'a> {
    /// Its place in the text, with its delimiters.
    pub range: Range<usize>,
    pub written: &'a str,
    tex: &'a str,
    is_display: bool,
    is_quoted: bool,
}

/// The formulas within one stretch of `source`. None goes past a blank line.
pub fn find(source: &str, stretch: Range<usize>) -> Vec<Formula<'_>> {
    let (mut found, mut start) = (Vec::new(), stretch.start);
    let mut end = start;
    for line in source[stretch.clone()].split_inclusive('\n') {
        end += line.len();
        if line.trim().is_empty() || end == stretch.end {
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
    // Where each closing delimiter was last found, so that no stretch is searched twice.
    let mut closings = [0; DELIMITERS.len()];
    let is_quoted = text[paragraph.start..].trim_start().starts_with('>');
    let mut at = paragraph.start;
    while let Some(offset) = text[at..].find(['$', '\\']) {
        at += offset;
        let Some(kind) = DELIMITERS
            .iter()
            .position(|(opening, _)| text[at..].starts_with(opening))
        else {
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
        let (tex, end) = (
            &text[inside..closings[kind]],
            closings[kind] + closing.len(),
        );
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
    let starts_line = matches!(
        before.trim_end_matches([' ', '>']).chars().next_back(),
        None | Some('\n')
    );
    let starts_word = after.starts_with(|c: char| c.is_ascii_alphanumeric() || "${(_".contains(c));
    match opening {
        _ if tex.trim().is_empty() => false,
        "\\(" => true,
        "\\[" => has_operator() || (starts_line && tex.starts_with(char::is_whitespace)),
        "$$" => !starts_word && (starts_line || has_operator() || tex.trim() == tex),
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
        let mut commands = tex
            .split('\\')
            .skip(1)
            .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphabetic()).next());
        if commands
            .any(|name| MACRO_COMMANDS.iter().any(|end| name.ends_with(end)) && name != "bullet")
        {
            return None;
        }
        let config = RenderConfig {
            display_mode: if self.is_display {
                DisplayMode::Block
            } else {
                DisplayMode::Inline
            },
            ..RenderConfig::default()
        };
        let converted = catch_unwind(|| {
            let (storage, mut mathml) = (Storage::new(), String::new());
            let events = Parser::new(&tex, &storage)
                .collect::<Result<Vec<_>, _>>()
                .ok()?;
            let events = events.into_iter().map(Ok::<_, std::convert::Infallible>);
            push_mathml(&mut mathml, events, config)
                .ok()
                .map(|()| mathml)
        });
        let mathml = converted
            .ok()?
            .filter(|mathml| depth(mathml) <= MAX_DEPTH)?;
        Some(SANITISER.clean(&mathml).to_string())
    }
}

fn depth(markup: &str) -> usize {
    let tags = markup
        .split('<')
        .skip(1)
        .map(|rest| rest.split('>').next().unwrap_or_default());
    let depths = tags.scan(0_usize, |depth, tag| {
        *depth = match tag {
            _ if tag.starts_with('/') => depth.saturating_sub(1),
            _ if tag.ends_with('/') => *depth,
            _ => *depth + 1,
        };
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
