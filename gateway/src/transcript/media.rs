//! The types of files, and what a model gets of them.

use claw_images::Scaled;

use super::{encoding_of, is_binary};

/// What fits in a frame as base64, with room for the rest of the request.
pub const MAX_ATTACHMENT_BYTES: usize = 19_464_192;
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

const UNKNOWN_TYPE: &str = "application/octet-stream";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    /// One that models take.
    Image,
    Text,
    /// It has text only if it turns out to be a document.
    Other,
}

impl FileKind {
    /// Of a type that [`image_type`], [`text_type`] or [`other_type`] gave.
    pub fn of(mime_type: &str) -> Self {
        match mime_type.split_once('/') {
            Some(("image", "png" | "jpeg" | "gif" | "webp")) => Self::Image,
            Some(("text", _)) => Self::Text,
            Some(("application", subtype)) if TEXT_SUBTYPES.contains(&subtype) => Self::Text,
            _ => Self::Other,
        }
    }
}

/// What is worked out once from all of a file, and stored with it.
#[derive(Default)]
pub struct Examined {
    /// The name of a text's encoding.
    pub encoding: Option<&'static str>,
    /// What models get in place of a large or rotated image.
    pub scaled: Option<Scaled>,
}

/// An image that cannot be read here goes to the provider as it is, which may know better.
pub fn examine(content: &[u8]) -> Examined {
    let is_image = image_type(content).is_some();
    let needs_scaling = is_image && matches!(claw_images::memory_to_scale(content), Ok(Some(_)));
    Examined {
        encoding: (!is_image).then(|| encoding_of(content).name()),
        scaled: needs_scaling
            .then(|| claw_images::scale(content).ok())
            .flatten(),
    }
}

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

/// `None` if the file is not text. `text` is its decoded content.
pub fn text_type(declared: &str, text: &str) -> Option<String> {
    if is_well_formed(declared) && FileKind::of(declared) == FileKind::Text && !text.contains('\0')
    {
        return Some(declared.to_owned());
    }
    // Browsers have no type for most source files, and a wrong one for some, such as `.ts` and `.csv`.
    let found = match declared {
        "application/vnd.ms-excel" => "text/csv",
        _ => "text/plain",
    };
    (!text.contains(is_binary)).then(|| found.to_owned())
}

/// The type of a file that is neither text nor an image that models take.
pub fn other_type(declared: &str) -> String {
    match is_well_formed(declared) && FileKind::of(declared) == FileKind::Other {
        true => declared.to_owned(),
        false => UNKNOWN_TYPE.to_owned(),
    }
}

/// The type that a file of this name is likely to have, or none.
pub fn type_by_name(name: &str) -> &'static str {
    mime_guess::from_path(name).first_raw().unwrap_or_default()
}

/// Whether it is that of a PDF or an office suite's file.
pub fn is_document_type(mime_type: &str) -> bool {
    matches!(
        mime_type,
        "application/pdf" | "application/msword" | "application/vnd.ms-excel"
    ) || mime_type.contains(".opendocument.")
        || mime_type.contains("officedocument")
}

/// A type goes into headers.
fn is_well_formed(mime_type: &str) -> bool {
    let is_token_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte);
    let is_token = |part: &str| (1..=100).contains(&part.len()) && part.bytes().all(is_token_byte);
    mime_type
        .split_once('/')
        .is_some_and(|(main, sub)| is_token(main) && is_token(sub))
}
