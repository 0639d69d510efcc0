//! A file that comes within a request's JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bytes::Bytes;

use crate::blobs::check_file_size;
use crate::domain::{Error, Result};

/// The most files that one request may bring.
pub const MAX_ATTACHMENTS: usize = 50;

/// Reads base64 or a data URL. Returns the URL's type, if any, and the bytes. `label` names the file in a refusal.
pub fn decode_inline(label: &str, encoded: String) -> Result<(String, Bytes)> {
    let data_url = encoded
        .strip_prefix("data:")
        .and_then(|url| url.split_once(";base64,"));
    let (url_type, data) = data_url.unwrap_or(("", &encoded));
    let (url_type, start) = (url_type.to_owned(), encoded.len() - data.len());
    let mut data = encoded.into_bytes();
    data.drain(..start);
    data.retain(|byte| !byte.is_ascii_whitespace());
    let content = STANDARD_PAD_INDIFFERENT.decode(data);
    let content =
        content.map_err(|_| Error::InvalidFile(format!("{label} is not valid base64")))?;
    check_file_size(label, content.len())?;
    Ok((url_type, content.into()))
}
