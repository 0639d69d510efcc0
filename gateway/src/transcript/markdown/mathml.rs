//! Typesetting TeX as MathML, which browsers draw unaided.

use std::convert::Infallible;
use std::panic::catch_unwind;
use std::sync::LazyLock;
use std::thread;

use ammonia::Builder;
use pulldown_latex::config::DisplayMode;
use pulldown_latex::event::{Content, Event};
use pulldown_latex::{Parser, RenderConfig, Storage, push_mathml};

/// The converter recurses without a limit, and an overflow would end the process. These are well
/// over what it takes in a debug build.
const STACK_PER_COMMAND: usize = 64 << 10;
const STACK_PER_BYTE: usize = 2 << 10;
/// Half of a thread's default stack.
const STACK_AT_HAND: usize = 1 << 20;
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

/// `None` if it cannot be typeset.
pub fn typeset(tex: &str, mode: DisplayMode) -> Option<String> {
    if defines_macro(tex) {
        return None;
    }
    let stack = tex.matches('\\').count() * STACK_PER_COMMAND + tex.len() * STACK_PER_BYTE;
    let converting = || convert(tex, mode);
    let converted = if stack <= STACK_AT_HAND {
        catch_unwind(converting).ok()
    } else {
        let roomy = thread::Builder::new().stack_size(STACK_AT_HAND + stack);
        thread::scope(|scope| roomy.spawn_scoped(scope, converting).ok()?.join().ok())
    };
    let mathml = converted?.filter(|mathml| depth(mathml) <= MAX_DEPTH)?;
    Some(SANITISER.clean(&mathml).to_string())
}

fn defines_macro(tex: &str) -> bool {
    let mut commands = tex
        .split('\\')
        .skip(1)
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphabetic()).next());
    commands.any(|name| MACRO_COMMANDS.iter().any(|end| name.ends_with(end)) && name != "bullet")
}

fn convert(tex: &str, display_mode: DisplayMode) -> Option<String> {
    let storage = Storage::new();
    let events = Parser::new(tex, &storage)
        .collect::<Result<Vec<_>, _>>()
        .ok()?;
    // The converter writes the name of an `\operatorname` unescaped.
    let is_markup = |event: &Event| matches!(event, Event::Content(Content::Function(name)) if name.contains(['<', '&']));
    if events.iter().any(is_markup) {
        return None;
    }
    let config = RenderConfig {
        display_mode,
        ..RenderConfig::default()
    };
    let mut mathml = String::new();
    push_mathml(
        &mut mathml,
        events.into_iter().map(Ok::<_, Infallible>),
        config,
    )
    .ok()?;
    Some(mathml)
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
