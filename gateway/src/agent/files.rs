//! The attached files that go into one prompt.

use std::collections::HashMap;

use encoding_rs::Encoding;

use super::run::{TurnError, TurnHost};
use crate::shares::Reserved;
use crate::store::StoredFile;
use crate::transcript::{Attachment, decode_as, encoding_of};

/// Keeps a request below what providers accept.
pub const BYTES_PER_PROMPT: usize = 20 * 1024 * 1024;
/// After so many files that do not fit, older ones are not looked up.
const MAX_LEFT_OUT: usize = 10;
/// A request holds a file, its base64, and that again in a body that grows by doubling.
const COPIES: usize = 4;
/// A line end takes four bytes in UTF-16, and one once decoded.
const MAX_BYTES_PER_DECODED_BYTE: usize = 4;

/// By the attachments' ids.
#[derive(Default)]
pub struct Files {
    by_id: HashMap<String, File>,
    _reserved: Option<Reserved>,
}

pub enum File {
    Image { mime_type: String, bytes: Vec<u8> },
    Text(String),
}

impl Files {
    /// Reads as many of `wanted` as fit, in order. A text file is cut to about `inline_bytes`.
    pub async fn read(
        run: &impl TurnHost,
        wanted: Vec<&Attachment>,
        inline_bytes: usize,
    ) -> Result<Self, TurnError> {
        let (mut chosen, mut total, mut left_out) = (Vec::new(), 0, 0);
        for attachment in wanted {
            let Some(file) = run.find_file(&attachment.id).await? else {
                continue;
            };
            let file = file.for_models();
            let bytes = bytes_to_read(&file, inline_bytes);
            if total + bytes <= BYTES_PER_PROMPT {
                total += bytes;
                chosen.push((attachment, file, bytes));
            } else if left_out == MAX_LEFT_OUT {
                break;
            } else {
                left_out += 1;
            }
        }
        let mut files = Self {
            by_id: HashMap::new(),
            _reserved: run.reserve_for_files(COPIES * total).await,
        };
        for (attachment, stored, bytes) in chosen {
            let Some(bytes) = run.read_file(&stored, bytes).await? else {
                continue;
            };
            let file = match attachment.is_image() {
                true => File::Image {
                    mime_type: stored.mime_type,
                    bytes,
                },
                false => File::Text(start_of_text(&stored, &bytes, inline_bytes)),
            };
            files.by_id.insert(attachment.id.clone(), file);
        }
        Ok(files)
    }

    pub fn get(&self, id: &str) -> Option<&File> {
        self.by_id.get(id)
    }
}

fn bytes_to_read(file: &StoredFile, inline_bytes: usize) -> usize {
    match file.encoding {
        // A little more than is shown, which tells whether there is more.
        Some(_) => file
            .bytes
            .min((inline_bytes + 8) * MAX_BYTES_PER_DECODED_BYTE),
        None => file.bytes,
    }
}

fn start_of_text(file: &StoredFile, bytes: &[u8], inline_bytes: usize) -> String {
    let known = file
        .encoding
        .as_ref()
        .and_then(|name| Encoding::for_label(name.as_bytes()));
    let text = decode_as(known.unwrap_or_else(|| encoding_of(bytes)), bytes);
    let kept = &text[..text.floor_char_boundary(inline_bytes)];
    match kept.len() < text.len() {
        true => format!("{kept}\n[The rest of the file is too long to show.]"),
        false => text,
    }
}
