//! The type of an imported file.

use crate::documents::may_be_document;
use crate::transcript::{decode_file, image_type, other_type, text_type};

/// What an upload of these bytes would get. A declared type is not trusted, since it goes into headers.
pub fn type_of(content: &[u8], declared: &str) -> String {
    if may_be_document(content) {
        return other_type(declared);
    }
    let image = image_type(content).map(str::to_owned);
    let known = image.or_else(|| text_type(declared, &decode_file(content)));
    known.unwrap_or_else(|| other_type(declared))
}
