//! The attached files that go into one prompt.

use std::collections::HashMap;

use encoding_rs::Encoding;

use super::run::{TurnError, TurnHost};
use crate::shares::{Reserved, compute};
use crate::store::StoredFile;
use crate::transcript::{Attachment, FileKind, decode_as, encoding_of, type_by_name};
use claw_documents::with_commas;

/// Keeps a request below what providers accept.
pub const BYTES_PER_PROMPT: usize = 20 * 1024 * 1024;
/// After so many files that do not fit, older ones are not looked up.
const MAX_LEFT_OUT: usize = 10;
/// A request holds a file, its base64, and that again in a body that grows by doubling.
const COPIES: usize = 4;
/// A line end takes four bytes in UTF-16, and one once decoded.
const MAX_BYTES_PER_DECODED_BYTE: usize = 4;
/// A longer text is decoded on a thread of its own.
const QUICK_BYTES: usize = 32 * 1024;
const TABLE_TYPES: [&str; 3] = ["text/csv", "application/csv", "text/tab-separated-values"];

/// By the attachments' ids.
#[derive(Default)]
pub struct Files {
    by_id: HashMap<String, File>,
    _reserved: Option<Reserved>,
}

pub enum File {
    Image {
        mime_type: String,
        bytes: Vec<u8>,
    },
    Text {
        shown: String,
        /// The number of whole lines before the cut, if there is one.
        cut_after: Option<usize>,
    },
    /// With a sentence that says why.
    WithoutText(String),
}

/// A file, and the most of its text that the model gets.
pub type Wanted<'a> = (&'a Attachment, usize);

impl Files {
    /// Reads as many of `wanted` as fit, in order.
    pub async fn read(run: &impl TurnHost, wanted: Vec<Wanted<'_>>) -> Result<Self, TurnError> {
        let (mut chosen, mut total, mut left_out) = (Vec::new(), 0, 0);
        for (attachment, share) in wanted {
            let Some(file) = run.find_file(&attachment.id).await? else {
                continue;
            };
            let file = file.for_models();
            let bytes = bytes_to_read(&file, share);
            if total + bytes <= BYTES_PER_PROMPT {
                total += bytes;
                chosen.push((attachment, file, bytes, share));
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
        for (attachment, stored, bytes, share) in chosen {
            if let Some(Err(problem)) = stored.document {
                files
                    .by_id
                    .insert(attachment.id.clone(), File::WithoutText(problem));
                continue;
            }
            let Some(bytes) = run.read_file(&stored, bytes).await? else {
                continue;
            };
            let file = match stored.kind() {
                FileKind::Image => File::Image {
                    mime_type: stored.mime_type,
                    bytes,
                },
                FileKind::Other => cut(String::from_utf8_lossy(&bytes).into_owned(), share),
                FileKind::Text if bytes.len() <= QUICK_BYTES => {
                    start_of_text(attachment, &stored, &bytes, share)
                }
                FileKind::Text => {
                    let attachment = attachment.clone();
                    let decoding = compute((), move || {
                        start_of_text(&attachment, &stored, &bytes, share)
                    });
                    decoding
                        .await
                        .map_err(|error| TurnError::failed(error.to_string()))?
                }
            };
            files.by_id.insert(attachment.id.clone(), file);
        }
        Ok(files)
    }

    pub fn get(&self, id: &str) -> Option<&File> {
        self.by_id.get(id)
    }
}

/// A little more than is shown, which tells whether there is more.
fn bytes_to_read(file: &StoredFile, share: usize) -> usize {
    match (file.kind(), &file.document) {
        (FileKind::Other, Some(Ok(bytes))) => (share + 8).min(*bytes),
        (FileKind::Other, _) => 0,
        _ if file.encoding.is_some() => file.bytes.min((share + 8) * MAX_BYTES_PER_DECODED_BYTE),
        _ => file.bytes,
    }
}

fn start_of_text(attachment: &Attachment, file: &StoredFile, bytes: &[u8], share: usize) -> File {
    let known = file
        .encoding
        .as_ref()
        .and_then(|name| Encoding::for_label(name.as_bytes()));
    let mut file_text = cut(
        decode_as(known.unwrap_or_else(|| encoding_of(bytes)), bytes),
        share,
    );
    let named = type_by_name(attachment.file_name.as_deref().unwrap_or_default());
    // This comes after the cut, whose line is that of the file as `read` gives it.
    if let File::Text { shown, .. } = &mut file_text
        && [named, &file.mime_type]
            .iter()
            .any(|it| TABLE_TYPES.contains(it))
    {
        *shown = with_commas(shown);
    }
    file_text
}

/// At the end of a line, unless that would leave out much that fits.
fn cut(mut shown: String, share: usize) -> File {
    let is_cut = shown.len() > share;
    if is_cut {
        let end = shown.floor_char_boundary(share);
        shown.truncate(
            shown[..end]
                .rfind('\n')
                .filter(|&at| at > end / 2)
                .map_or(end, |at| at + 1),
        );
    }
    File::Text {
        cut_after: is_cut.then(|| shown.matches('\n').count()),
        shown,
    }
}
