//! A response's body: its type, its compression and its encoding.

use std::io::Read;

use encoding_rs::Encoding;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName};
use url::Url;

use super::html;
use super::page::{Format, Page};
use crate::transcript::{decode_as, encoding_of};

/// The subtypes and suffixes that are text, beside all of `text/*`.
const TEXT_SUBTYPES: [&str; 8] = [
    "json",
    "x-ndjson",
    "xml",
    "yaml",
    "x-yaml",
    "toml",
    "javascript",
    "x-javascript",
];
/// The longest type that is repeated to the model. The server chooses it.
const MAX_TYPE_BYTES: usize = 80;

enum Kind {
    Html,
    Text,
    Undeclared,
}

enum Compression {
    None,
    Gzip,
    Zlib,
}

pub struct Body {
    kind: Kind,
    compression: Compression,
    charset: Option<&'static Encoding>,
    /// One more than `max_bytes` shows that the response has more.
    bytes: Vec<u8>,
    max_bytes: usize,
}

/// The errors here are text for the model.
impl Body {
    /// Refuses what cannot be read, before it is downloaded.
    pub fn new(headers: &HeaderMap, max_bytes: usize) -> Result<Self, String> {
        let header = |name: HeaderName| {
            let value = headers.get(name).map(|it| it.as_bytes());
            String::from_utf8_lossy(value.unwrap_or_default()).to_ascii_lowercase()
        };
        let content_type = header(CONTENT_TYPE);
        let mut parts = content_type.split([';', ',']).map(str::trim);
        let kind = kind_of(parts.next().unwrap_or_default())?;
        let label = parts.find_map(|part| part.strip_prefix("charset="));
        let label = label.unwrap_or_default().trim_matches(['"', '\'']);
        let compression = match header(CONTENT_ENCODING).trim() {
            "" | "identity" => Compression::None,
            "gzip" | "x-gzip" => Compression::Gzip,
            "deflate" => Compression::Zlib,
            _ => return Err("The response is compressed in a way that was not asked for.".into()),
        };
        Ok(Self {
            kind,
            compression,
            charset: Encoding::for_label_no_replacement(label.as_bytes()),
            bytes: Vec::with_capacity(max_bytes + 1),
            max_bytes,
        })
    }

    pub fn push(&mut self, chunk: &[u8]) {
        let room = self.max_bytes + 1 - self.bytes.len();
        self.bytes
            .extend_from_slice(&chunk[..chunk.len().min(room)]);
    }

    pub fn is_cut(&self) -> bool {
        self.bytes.len() > self.max_bytes
    }

    /// Text after the first `wanted_bytes` may be left out.
    pub fn into_page(self, url: &Url, format: Format, wanted_bytes: usize) -> Result<Page, String> {
        let mut bytes = self.unpack()?;
        let is_cut = self.is_cut() || bytes.len() > self.max_bytes;
        bytes.truncate(self.max_bytes);
        // A character that the cut has split would make UTF-8 look like another encoding.
        if let Err(error) = str::from_utf8(&bytes)
            && is_cut
            && error.error_len().is_none()
        {
            bytes.truncate(error.valid_up_to());
        }
        let is_html = match self.kind {
            Kind::Html => true,
            Kind::Text => false,
            Kind::Undeclared => starts_as_html(&bytes),
        };
        let in_page = || is_html.then(|| html::declared_encoding(&bytes)).flatten();
        let encoding = self.charset.or_else(in_page);
        let text = decode_as(encoding.unwrap_or_else(|| encoding_of(&bytes)), &bytes);
        let mut page = match is_html {
            true => html::main_text(&text, url, format, wanted_bytes),
            false if text.contains('\0') => return Err("The response is not text.".to_owned()),
            false => Page {
                text,
                ..Page::default()
            },
        };
        page.is_cut |= is_cut;
        Ok(page)
    }

    fn unpack(&self) -> Result<Vec<u8>, String> {
        let packed = self.bytes.as_slice();
        let reader: Box<dyn Read> = match self.compression {
            Compression::None => Box::new(packed),
            Compression::Gzip => Box::new(MultiGzDecoder::new(packed)),
            Compression::Zlib => Box::new(ZlibDecoder::new(packed)),
        };
        let mut bytes = Vec::new();
        let most = self.max_bytes as u64 + 1;
        match reader.take(most).read_to_end(&mut bytes) {
            Err(_) if !self.is_cut() => Err("The response's compression is damaged.".to_owned()),
            _ => Ok(bytes),
        }
    }
}

fn kind_of(media_type: &str) -> Result<Kind, String> {
    let subtype = media_type.rsplit(['/', '+']).next().unwrap_or_default();
    match media_type {
        "" => Ok(Kind::Undeclared),
        "text/html" | "application/xhtml+xml" => Ok(Kind::Html),
        _ if media_type.starts_with("text/") || TEXT_SUBTYPES.contains(&subtype) => Ok(Kind::Text),
        _ => {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/.+-".contains(c);
            let is_shown = media_type.len() <= MAX_TYPE_BYTES && media_type.chars().all(is_allowed);
            let name = if is_shown { media_type } else { "unknown" };
            Err(format!(
                "The response's type is {name}. Only HTML and text, such as JSON or Markdown, can be read."
            ))
        }
    }
}

fn starts_as_html(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let bytes = bytes.trim_ascii_start();
    ["<!doctype html", "<html"].iter().any(|start| {
        (bytes.get(..start.len())).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
    })
}
