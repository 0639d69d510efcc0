//! Recognises the line with which a model hands a file to the user: `MEDIA:` and a path.

use super::tags::Miss;
use super::tidy::Ending;

const MARK: &str = "MEDIA:";
/// A longer line is treated as text. This bounds what is held back.
const MAX_LINE_BYTES: usize = 1100;
const MAX_EXTENSION_BYTES: usize = 8;

/// Returns the path and the line's length. A line with a web address stays text, and nothing is fetched.
pub fn recognise(text: &str, ending: Option<Ending>) -> Result<(&str, usize), Miss> {
    let Some(rest) = text.strip_prefix(MARK) else {
        return Err(if ending.is_none() && MARK.starts_with(text) {
            Miss::NotYet
        } else {
            Miss::No
        });
    };
    let window = &rest[..rest.ceil_char_boundary(MAX_LINE_BYTES)];
    let line = match window.find('\n') {
        Some(end) => &window[..=end],
        None if window.len() >= MAX_LINE_BYTES => return Err(Miss::No),
        None if ending == Some(Ending::Complete) => window,
        None => return Err(Miss::NotYet),
    };
    let path = line.trim().trim_matches(['"', '\'', '`', '<', '>']);
    if path.starts_with("https://") || path.starts_with("http://") {
        return Err(Miss::No);
    }
    // A heading such as `MEDIA: press and radio` is no path.
    let is_extension = |it: &str| {
        (1..=MAX_EXTENSION_BYTES).contains(&it.len())
            && it.bytes().all(|it| it.is_ascii_alphanumeric())
    };
    let is_word =
        !path.is_empty() && !path.contains(' ') && (path.contains('/') || !line.starts_with(' '));
    match is_word
        || path
            .rsplit_once('.')
            .is_some_and(|(_, end)| is_extension(end))
    {
        true => Ok((path, MARK.len() + line.len())),
        false => Err(Miss::No),
    }
}
