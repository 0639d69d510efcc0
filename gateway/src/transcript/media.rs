//! Which files a message can carry.

use super::decode_file;

/// What fits in a frame as base64, with room for the rest of the request.
pub const MAX_ATTACHMENT_BYTES: usize = 19_464_192;
pub const MAX_IMAGE_BYTES: usize = 6 * 1024 * 1024;
/// The subtypes of `application/` that are text.
const TEXT_SUBTYPES: [&str; 11] = [
    "json",
    "xml",
    "yaml",
    "x-yaml",
    "toml",
    "javascript",
    "typescript",
    "x-sh",
    "sql",
    "x-ndjson",
    "csv",
];

/// Detects the type from the bytes, because providers refuse an image whose declared type is wrong.
pub fn image_type(content: &[u8]) -> Option<&'static str> {
    match content {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, form @ ..] if form.starts_with(b"WEBP") => {
            Some("image/webp")
        }
        _ => None,
    }
}

pub fn text_type(declared: &str, content: &[u8]) -> Option<String> {
    let is_token_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    let is_token = |subtype: &str| subtype.len() <= 64 && subtype.bytes().all(is_token_byte);
    match declared.split_once('/') {
        Some(("text", subtype)) if is_token(subtype) => Some(declared.to_owned()),
        Some(("application", subtype)) if TEXT_SUBTYPES.contains(&subtype) => {
            Some(declared.to_owned())
        }
        Some(("image" | "audio", _) | ("application", "pdf")) => None,
        // Browsers have no type for most source files, and a wrong one for some, such as `.ts` and `.csv`.
        _ => (!decode_file(content).contains(is_binary)).then(|| "text/plain".to_owned()),
    }
}

/// Whether `c` rules out a text file. Logs hold escapes and backspaces, and DOS files end in SUB.
fn is_binary(c: char) -> bool {
    c == char::REPLACEMENT_CHARACTER || (c < ' ' && !matches!(c, '\x07'..='\r' | '\x1a' | '\x1b'))
}
