//! The text of PDF, Word, Excel and PowerPoint files, and CSV in one form.
//!
//! A hostile file can make the parsers behind [`Kind::of`] and [`text`] panic, hang or take any
//! amount of memory. Call those two in a process of their own, under limits.

mod blocks;
mod commas;
mod error;
mod kind;
mod output;
mod package;
mod pdf;
mod sheets;
mod slides;
mod word;

pub use commas::with_commas;
pub use error::Error;
pub use kind::{Kind, may_be_document};
pub use output::MAX_TEXT_BYTES;

/// The text of a file whose kind [`Kind::of`] has told.
pub fn text(kind: Kind, content: Vec<u8>) -> Result<String, Error> {
    let mut output = output::Output::default();
    match kind {
        Kind::Pdf => pdf::read(content, &mut output),
        Kind::Docx => word::read(&content, &mut output),
        Kind::Pptx => slides::read(&content, &mut output),
        Kind::Xlsx => sheets::read_xlsx(&content, &mut output),
        Kind::Xls => sheets::read_xls(&content, &mut output),
        Kind::Ods => sheets::read_ods(&content, &mut output),
        Kind::OldOffice => Err(Error::OldFormat),
        Kind::LockedOffice => Err(Error::Locked),
        Kind::DamagedOffice => Err(Error::Damaged),
    }?;
    output.finish()
}
