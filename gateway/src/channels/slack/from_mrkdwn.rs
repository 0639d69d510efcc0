//! From Slack's format to Markdown.

const FENCE: &str = "```";

/// A mention of `bot` at the start only addresses the message, and is left out.
pub fn to_markdown(mrkdwn: &str, bot: &str) -> String {
    let mrkdwn = mrkdwn.trim();
    let mrkdwn = mrkdwn.strip_prefix(&format!("<@{bot}>")).unwrap_or(mrkdwn);
    let mut markdown = String::new();
    for (is_block, text) in enclosed(mrkdwn, FENCE) {
        if is_block {
            if !markdown.is_empty() && !markdown.ends_with('\n') {
                markdown.push('\n');
            }
            markdown += &format!(
                "{FENCE}\n{}\n{FENCE}\n",
                expand(text.trim_matches('\n'), true)
            );
            continue;
        }
        for (is_code, text) in enclosed(text.strip_prefix('\n').unwrap_or(text), "`") {
            markdown += &match is_code {
                true => format!("`{}`", expand(text, true)),
                false => expand(&doubled(&doubled(text, '*'), '~'), false),
            };
        }
    }
    markdown.trim().to_owned()
}

/// The parts of `text`, each with whether it stood between two marks.
fn enclosed<'a>(mut text: &'a str, mark: &str) -> Vec<(bool, &'a str)> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = text.split_once(mark)
        && let Some((inside, after)) = rest.split_once(mark)
    {
        parts.extend([(false, before), (true, inside)]);
        text = after;
    }
    parts.push((false, text));
    parts
}

/// Slack marks bold and struck text with one character where Markdown has two.
fn doubled(text: &str, mark: char) -> String {
    let chars = Vec::from_iter(text.chars());
    let (mut is_doubled, mut open, mut is_in_link) =
        (vec![false; chars.len()], None::<usize>, false);
    let is_outside = |c: Option<&char>| c.is_none_or(|&c| !c.is_alphanumeric() && c != mark);
    let is_inside = |c: Option<&char>| c.is_some_and(|&c| !c.is_whitespace() && c != mark);
    for (at, &c) in chars.iter().enumerate() {
        let (before, after) = (chars[..at].last(), chars.get(at + 1));
        match (c, open) {
            ('\n', _) => open = None,
            ('<' | '>', _) => is_in_link = c == '<',
            _ if c != mark || is_in_link => {}
            (_, Some(start)) if is_inside(before) && is_outside(after) => {
                (is_doubled[start], is_doubled[at], open) = (true, true, None);
            }
            _ if is_outside(before) && is_inside(after) => open = Some(at),
            _ => {}
        }
    }
    let repeated = chars.into_iter().zip(is_doubled);
    repeated
        .flat_map(|(c, is_doubled)| std::iter::repeat_n(c, 1 + usize::from(is_doubled)))
        .collect()
}

/// Replaces links, mentions and entities. In code, Slack has made links of what was typed as plain text.
fn expand(mut text: &str, is_code: bool) -> String {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once('<')
        && let Some((inside, after)) = rest.split_once('>')
    {
        let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
        expanded += before;
        expanded += &match (target.split_at_checked(1), label) {
            (Some(("!", name)), "") => format!("@{name}"),
            (_, "") => target.to_owned(),
            (Some((sign @ ("@" | "#"), _)), _) => format!("{sign}{label}"),
            _ if is_code || target.starts_with('!') => label.to_owned(),
            _ => format!("[{label}]({target})"),
        };
        text = after;
    }
    (expanded + text)
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
}
