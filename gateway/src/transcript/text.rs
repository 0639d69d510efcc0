//! Measures, shortens and decodes text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

const SAMPLE_BYTES: usize = 16 * 1024;
const SAMPLE_LEAD_BYTES: usize = 64;
const BYTES_PER_STRAY_NUL: usize = 20;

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
    let mut text = encoding.decode(bytes).0;
    // Exports of fixed-width fields leave a NUL here and there.
    if text.contains('\0')
        && text.matches('\0').count() * BYTES_PER_STRAY_NUL <= text.len()
        && !text.contains(|c| c != '\0' && is_binary(c))
    {
        text = text.replace('\0', "").into();
    }
    // Excel's "CSV (Macintosh)" ends its lines with CR alone.
    text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n")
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
    if is_mostly_utf8(bytes) {
        return UTF_8;
    }
    // The detector is slow, so it gets a sample from the first byte that is not ASCII.
    let start = Encoding::ascii_valid_up_to(bytes).saturating_sub(SAMPLE_LEAD_BYTES);
    let sample = &bytes[start..bytes.len().min(start + SAMPLE_BYTES)];
    let without_signs = (0..sample.len()).map(|at| {
        if is_lone_sign(sample, at) {
            b' '
        } else {
            sample[at]
        }
    });
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(
        &Vec::from_iter(without_signs),
        start + sample.len() == bytes.len(),
    );
    detector.guess(None, Utf8Detection::Deny)
}

/// Whether `c` rules out a text file. Logs hold escapes and backspaces, and DOS files end in SUB.
pub fn is_binary(c: char) -> bool {
    c < ' ' && !matches!(c, '\x07'..='\r' | '\x1a' | '\x1b')
}

/// One stray byte must not change all the other characters.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    let (mut valid, mut invalid) = (0, 0);
    for chunk in bytes.utf8_chunks() {
        if chunk.valid().len() == bytes.len() {
            return true;
        }
        valid += chunk.valid().bytes().filter(|&byte| byte >= 0xC0).count();
        invalid += usize::from(!chunk.invalid().is_empty());
    }
    valid >= 4 * invalid
}

/// The detector takes Windows-1252's `£5` and `20°C` for Polish and Chinese, so it is not shown such signs.
fn is_lone_sign(bytes: &[u8], at: usize) -> bool {
    let (before, after) = (
        at.checked_sub(1).map(|it| bytes[it]),
        bytes.get(at + 1).copied(),
    );
    let is_sign = match bytes[at] {
        0x80 | 0xA7 | 0xB0 | 0xB2 | 0xB5 | 0xBD => true,
        // Before a letter, these are the capitals Ł and Ľ.
        0xA3 | 0xBC => !after.is_some_and(|it| it.is_ascii_alphabetic()),
        _ => false,
    };
    is_sign && [before, after].iter().flatten().all(u8::is_ascii)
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
    fn signs_and_letters_survive_each_regions_encoding() {
        use encoding_rs::{BIG5, GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};
        for (encoding, text) in [
            (WINDOWS_1252, "Fee,£0.50\n".repeat(300).as_str()),
            (WINDOWS_1252, "Oven,20°C\nFilm,5µm\n"),
            (WINDOWS_1252, "Sugar,½,¼ cup,12 m²,§ 4,5 €\n"),
            (WINDOWS_1252, "Müller,£5\nJürgen,£7\n"),
            (
                WINDOWS_1250,
                "Łukasz mieszka w Łodzi, płaci 5 € i pisze książkę.\n",
            ),
            (WINDOWS_1251, "Температура в Москве сегодня 20°C.\n"),
            (SHIFT_JIS, "東京の気温は20度です。\n"),
            (GBK, "北京今天的气温是20度，天气很好。\n"),
            (BIG5, "台北今天的氣溫是20度，天氣很好。\n"),
        ] {
            assert_eq!(decode_file(&encoding.encode(text).0), text);
        }
        let stray = ["Müller, Größe, Köln ".as_bytes(), b"\xFF"].concat();
        assert_eq!(decode_file(&stray), "Müller, Größe, Köln \u{fffd}");
        assert_eq!(
            decode_file(b"Name,Town\nMiller\0,Leeds"),
            "Name,Town\nMiller,Leeds"
        );
        assert_eq!(decode_file(b"a;b\r1;2\r"), "a;b\n1;2\n");
    }

    #[test]
    fn files_saved_on_windows_read_like_any_other() {
        assert_eq!(decode_file(b"\xEF\xBB\xBFa\r\nb"), "a\nb");
        assert_eq!(decode_file(b"\xFF\xFEa\0\r\0\n\0b\0"), "a\nb");
    }
}
