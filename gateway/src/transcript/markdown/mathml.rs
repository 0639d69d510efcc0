//! Typesets TeX as MathML, which browsers render without scripts.

use std::convert::Infallible;
use std::panic::catch_unwind;
use std::sync::LazyLock;
use std::thread;

use ammonia::Builder;
use pulldown_latex::config::DisplayMode;
use pulldown_latex::event::{Content, Event};
use pulldown_latex::{Parser, RenderConfig, Storage, push_mathml};

/// The converter recurses without a limit, and a stack overflow would end the process. These sizes
/// are well above what it needs in a debug build.
const STACK_PER_COMMAND: usize = 64 << 10;
const STACK_PER_BYTE: usize = 2 << 10;
/// Half of a thread's default stack.
const AVAILABLE_STACK: usize = 1 << 20;
/// The sanitiser's time grows with the square of the nesting.
const MAX_DEPTH: usize = 32;
/// A macro can expand a few bytes into a megabyte.
const MACRO_COMMANDS: [&str; 3] = ["def", "let", "command"];
/// Commands that models write and the converter lacks. None uses its argument twice, so nesting
/// them cannot grow the text exponentially.
const DEFINITIONS: [(&str, &str); 10] = [
    (
        r"\boxed",
        r"#1{\begin{array}{|c|}\hline\displaystyle #1\\\hline\end{array}}",
    ),
    (r"\tag", r"#1{\qquad(\mathrm{#1})}"),
    (r"\label", "#1{{}}"),
    (r"\nonumber", "{{}}"),
    (r"\notag", "{{}}"),
    (r"\mod", r"{\bmod}"),
    (r"\lcm", r"{\operatorname{lcm}}"),
    (r"\bm", r"#1{\boldsymbol{#1}}"),
    (r"\mathscr", r"#1{\mathcal{#1}}"),
    (r"\mbox", r"#1{\text{#1}}"),
];
/// The most commands that one of those expands to.
const COMMANDS_PER_DEFINED: usize = 8;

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
    let (tex, defined) = completed(tex);
    let commands = tex.matches('\\').count() + defined * COMMANDS_PER_DEFINED;
    let stack = commands * STACK_PER_COMMAND + tex.len() * STACK_PER_BYTE;
    let converting = || convert(&tex, mode);
    let converted = if stack <= AVAILABLE_STACK {
        catch_unwind(converting).ok()
    } else {
        let builder = thread::Builder::new().stack_size(AVAILABLE_STACK + stack);
        thread::scope(|scope| builder.spawn_scoped(scope, converting).ok()?.join().ok())
    };
    let mathml = converted?.filter(|mathml| depth(mathml) <= MAX_DEPTH)?;
    Some(SANITISER.clean(&mathml).to_string())
}

/// `tex` with the definitions and the environment that it needs, and how many uses of them it has.
fn completed(tex: &str) -> (String, usize) {
    let (mut whole, mut defined) = (String::new(), 0);
    for (name, definition) in DEFINITIONS {
        let uses = tex.matches(name).count();
        if uses > 0 {
            whole.extend([r"\def", name, definition]);
            defined += uses;
        }
    }
    if tex.contains(r"\\") && !tex.contains(r"\begin") && !tex.contains(r"\substack") {
        whole.extend([r"\begin{aligned}", tex, r"\end{aligned}"]);
    } else {
        whole.push_str(tex);
    }
    (whole, defined)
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
    let events = events.into_iter().map(Ok::<_, Infallible>);
    push_mathml(&mut mathml, events, config).ok()?;
    Some(mathml)
}

fn depth(markup: &str) -> usize {
    let tags = markup.split('<').skip(1);
    let tags = tags.map(|rest| rest.split('>').next().unwrap_or_default());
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
