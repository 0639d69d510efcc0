//! The programs that a shell command runs, if its text alone tells that.
//!
//! Only plain words and quotes are understood, joined by `|`, `&&`, `||`, `;` or line breaks.

use tree_sitter::{Node, Parser};

const MAX_BYTES: usize = 16 * 1024;
const MAX_INVOCATIONS: usize = 32;
const WILDCARDS: &str = "*?[]";

#[derive(Debug, PartialEq)]
pub struct Invocation {
    pub program: String,
    pub arguments: Vec<String>,
    /// The shell may replace some arguments with names of files.
    pub has_wildcard: bool,
}

/// `None` if the command holds anything else, such as a substitution, a redirection or a variable.
pub fn invocations(source: &str) -> Option<Vec<Invocation>> {
    let is_unclear = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if source.len() > MAX_BYTES || source.contains(is_unclear) {
        return None;
    }
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()?;
    let tree = parser
        .parse(source, None)
        .filter(|it| !it.root_node().has_error())?;
    let (mut found, mut read_to, mut pending) = (Vec::new(), 0, vec![tree.root_node()]);
    while let Some(node) = pending.pop() {
        match node.kind() {
            "program" | "list" | "pipeline" => {
                pending.extend(children(node).into_iter().rev());
                continue;
            }
            "command" if found.len() < MAX_INVOCATIONS => found.push(invocation(node, source)?),
            "|" | "&&" | "||" | ";" => {}
            _ => return None,
        }
        skip_only(" \t\n", source, &mut read_to, node)?;
    }
    let is_all_read = source.get(read_to..)?.chars().all(|c| " \t\n".contains(c));
    (is_all_read && !found.is_empty()).then_some(found)
}

fn invocation(command: Node<'_>, source: &str) -> Option<Invocation> {
    let (mut words, mut has_wildcard, mut read_to) = (Vec::new(), false, command.start_byte());
    for word in children(command) {
        skip_only(" \t", source, &mut read_to, word)?;
        let is_name = word.kind() == "command_name";
        if is_name != words.is_empty() {
            return None;
        }
        has_wildcard |= check_word(word, source)?;
        let text = source.get(word.byte_range())?;
        if is_name && (has_wildcard || text.contains('=')) {
            return None;
        }
        let [unquoted] = <[String; 1]>::try_from(shlex::split(text)?).ok()?;
        words.push(unquoted);
    }
    // The grammar is bash's and is lenient, so a POSIX splitter must find the same words.
    if shlex::split(source.get(command.byte_range())?)? != words {
        return None;
    }
    let mut words = words.into_iter();
    Some(Invocation {
        program: words.next()?,
        arguments: words.collect(),
        has_wildcard,
    })
}

/// Returns whether the word has a wildcard, or `None` if the shell would change it in another way.
fn check_word(word: Node<'_>, source: &str) -> Option<bool> {
    let text = source.get(word.byte_range())?;
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    match word.kind() {
        "command_name" | "concatenation" => {
            let (mut has_wildcard, mut read_to) = (false, word.start_byte());
            for part in children(word) {
                skip_only("", source, &mut read_to, part)?;
                has_wildcard |= check_word(part, source)?;
            }
            (read_to == word.end_byte()).then_some(has_wildcard)
        }
        "word" | "number" => {
            let is_plain =
                |c: char| c.is_alphanumeric() || "-_./:=@%+,".contains(c) || WILDCARDS.contains(c);
            text.chars()
                .all(is_plain)
                .then(|| text.contains(|c| WILDCARDS.contains(c)))
        }
        "raw_string" => (!inside('\'')?.contains('\'')).then_some(false),
        "string" => (!inside('"')?.contains(['"', '$', '`', '\\'])).then_some(false),
        _ => None,
    }
}

/// Moves past `node`, unless the parser has left out something other than `blanks` before it.
fn skip_only(blanks: &str, source: &str, read_to: &mut usize, node: Node<'_>) -> Option<()> {
    let skipped = source.get(*read_to..node.start_byte())?;
    *read_to = node.end_byte();
    skipped.chars().all(|c| blanks.contains(c)).then_some(())
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}
