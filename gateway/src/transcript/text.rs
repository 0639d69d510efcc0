//! Measures, shortens and decodes text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

const SAMPLE_BYTES: usize = 16 * 1024;

/// The start of `text` within `limit` UTF-16 units, which is how clients count characters.
pub fn prefix(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    let mut units = 0;
    let end = text.char_indices().find(|(_, character)| {
        units += character.len_utf16();
        units > limit
    });
    end.map_or(text, |(index, _)| &text[..index])
}

/// `text` on one line of at most `limit` characters, for a title or an error message.
pub fn headline(text: &str, limit: usize) -> String {
    let words = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty());
    let mut characters = words
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1);
    let mut line: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

/// Replaces the control characters in untrusted text, which a terminal would act on.
pub fn printable(text: &str) -> String {
    let harmless = |c: char| !c.is_control() || matches!(c, '\n' | '\t');
    let shown = |c| if harmless(c) { c } else { '\u{fffd}' };
    text.chars().filter(|&c| c != '\r').map(shown).collect()
}

/// A file's text, whatever encoding and line ends it was saved with.
pub fn decode_file(bytes: &[u8]) -> String {
    decode_as(encoding_of(bytes), bytes)
}

/// A byte order mark overrides `encoding`.
pub fn decode_as(encoding: &'static Encoding, bytes: &[u8]) -> String {
    encoding.decode(bytes).0.replace("\r\n", "\n")
}

/// `text` with the line ends of `original`, in UTF-8. It gets a byte order mark unless the original
/// was plain UTF-8, because Excel reads a file without one in the system's encoding.
pub fn saved_like(original: &[u8], text: &str) -> Vec<u8> {
    let is_plain = Encoding::for_bom(original).is_none() && str::from_utf8(original).is_ok();
    let before = encoding_of(original).decode(original).0;
    let has_crlf = before
        .split_once('\n')
        .is_some_and(|(line, _)| line.ends_with('\r'));
    let mut saved = String::from(if is_plain { "" } else { "\u{feff}" });
    match has_crlf {
        true => saved += &text.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => saved += text,
    }
    saved.into_bytes()
}

pub fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    // The detector is slow, and start-up files are read at every turn. It gets no input for valid
    // UTF-8, which is its default guess, and otherwise a sample from the first non-ASCII byte.
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    if str::from_utf8(bytes).is_err() {
        let end = Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES;
        detector.feed(&bytes[..end.min(bytes.len())], end >= bytes.len());
    }
    detector.guess(None, Utf8Detection::Allow)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_never_splits_a_surrogate_pair() {
        assert_eq!(prefix("字字🦀🦀", 5), "字字🦀");
        assert_eq!(prefix("字字🦀🦀", 6), "字字🦀🦀");
    }

    #[test]
    fn a_headline_is_one_short_line() {
        assert_eq!(headline("  one\r\n\ttwo\0three ", 13), "one two three");
        assert_eq!(headline("one two three", 6), "one t…");
    }

    #[test]
    fn files_saved_on_windows_read_like_any_other() {
        assert_eq!(decode_file(b"\xEF\xBB\xBFa\r\nb"), "a\nb");
        assert_eq!(decode_file(b"\xFF\xFEa\0\r\0\n\0b\0"), "a\nb");
    }
}
