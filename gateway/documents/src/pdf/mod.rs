//! PDF: each page's text under its number.

mod device;
mod lines;

use std::panic::{AssertUnwindSafe, catch_unwind};

use hayro_interpret::hayro_syntax::content::TypedIter;
use hayro_interpret::hayro_syntax::object::dict::keys::CONTENTS;
use hayro_interpret::hayro_syntax::object::{Array, Stream};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use hayro_interpret::kurbo::{Affine, Rect};
use hayro_interpret::{
    Context, InterpreterCache, InterpreterSettings, RenderContent, interpret, interpret_page,
};

use crate::error::{Error, damaged};
use crate::output::Output;
use device::TextDevice;

/// Fonts are loaded again after this many pages, because a merged file has new ones on each.
const PAGES_PER_CACHE: usize = 32;

pub fn read(content: Vec<u8>, output: &mut Output) -> Result<(), Error> {
    let is_cut_short = !has_end_mark(&content);
    let pdf = Pdf::new(content).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::InvalidEncryption) | LoadPdfError::Invalid => {
            Error::Damaged
        }
        LoadPdfError::Decryption(_) => Error::Locked,
    })?;
    let mut result = Err(Error::Empty);
    let mut cache = InterpreterCache::new();
    for (number, page) in (1..).zip(pdf.pages().iter()) {
        if number % PAGES_PER_CACHE == 0 {
            cache = InterpreterCache::new();
        }
        output.mark(&format!("Page {number}"));
        let text =
            catch_unwind(AssertUnwindSafe(|| page_text(page, &cache))).unwrap_or_else(|_| {
                cache = InterpreterCache::new();
                Err(Error::Damaged)
            });
        output.push(match &text {
            Ok(text) => text,
            Err(Error::Empty) => "[This page is blank.]\n",
            Err(Error::Scanned) => "[This page is scanned or drawn, and has no text.]\n",
            Err(Error::UnknownLetters) => {
                "[This page's fonts do not say which letters they show.]\n"
            }
            Err(_) => "[This page is damaged and cannot be read.]\n",
        });
        if text.is_ok() || result == Err(Error::Empty) {
            result = text.map(drop);
        }
        if output.is_full() {
            break;
        }
    }
    if is_cut_short || pdf.pages().is_empty() {
        output.mark("The end of the file is missing, so pages may be missing too.");
        return result.map_err(damaged);
    }
    result
}

/// The parser recovers what it can from a file that was cut short, and does not say so.
fn has_end_mark(content: &[u8]) -> bool {
    let end = content
        .iter()
        .rposition(|byte| *byte != 0)
        .map_or(0, |it| it + 1);
    content[end.saturating_sub(4096)..end]
        .windows(5)
        .any(|it| it == b"%%EOF")
}

fn page_text<'a>(page: &Page<'a>, cache: &InterpreterCache<'a>) -> Result<String, Error> {
    let (width, height) = page.base_dimensions();
    let area = Rect::new(0.0, 0.0, width.into(), height.into());
    let settings = InterpreterSettings {
        render_content: RenderContent::ANNOTATIONS,
        ..InterpreterSettings::default()
    };
    let context = || Context::new(Affine::IDENTITY, area, cache, page.xref(), settings.clone());
    let mut device = TextDevice::default();
    interpret(
        TypedIter::new(&instructions(page)?),
        page.resources(),
        &mut context(),
        &mut device,
    );
    // What is filled into a form is in annotations.
    interpret_page(page, &mut context(), &mut device);
    device.finish()
}

/// `Page::page_stream` would keep every page's in memory, and hide that one is damaged.
fn instructions(page: &Page) -> Result<Vec<u8>, Error> {
    let streams: Vec<Stream> = match page.raw().get::<Array>(CONTENTS) {
        Some(streams) => streams.filter_iter().collect(),
        None if page.raw().contains_key(CONTENTS) => {
            vec![page.raw().get(CONTENTS).ok_or(Error::Damaged)?]
        }
        None => Vec::new(),
    };
    let mut all = Vec::new();
    for stream in streams {
        let data = stream.decoded_data().map_err(damaged)?;
        if all.is_empty() {
            all = data.into_owned();
        } else {
            all.push(b'\n');
            all.extend_from_slice(&data);
        }
    }
    Ok(all)
}
