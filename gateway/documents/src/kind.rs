//! Tells a document's kind from its bytes.

use std::io::Cursor;

use crate::package::Package;

const ZIP: &[u8] = b"PK\x03\x04";
const OLE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";
const ODS: &str = "application/vnd.oasis.opendocument.spreadsheet";
/// Where the name starts in the header of a zip entry.
const ZIP_NAME_OFFSET: usize = 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Pdf,
    Docx,
    Xlsx,
    Pptx,
    Xls,
    Ods,
    /// DOC or PPT.
    OldOffice,
    /// Office's encrypted container, which does not show what it holds.
    LockedOffice,
    /// Too little is left to tell which program wrote it.
    DamagedOffice,
}

/// Whether a file that starts so is a PDF, or a container that documents use. It parses nothing.
pub fn may_be_document(start: &[u8]) -> bool {
    is_pdf(start) || start.starts_with(ZIP) || start.starts_with(OLE)
}

/// Some servers put a BOM or blank lines first. A text that only quotes the header is no PDF.
fn is_pdf(start: &[u8]) -> bool {
    let start = start.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(start);
    start.trim_ascii_start().starts_with(b"%PDF-")
}

impl Kind {
    /// `None` for a file that is no document, such as a plain zip.
    pub fn of(content: &[u8]) -> Option<Self> {
        if is_pdf(content) {
            Some(Self::Pdf)
        } else if content.starts_with(OLE) {
            Self::of_ole(content)
        } else if content.starts_with(ZIP) {
            match Package::open(content) {
                Ok(package) => Self::of_package(package),
                Err(_) => Self::of_damaged_zip(content),
            }
        } else {
            None
        }
    }

    fn of_ole(content: &[u8]) -> Option<Self> {
        let Ok(file) = cfb::CompoundFile::open(Cursor::new(content)) else {
            return Some(Self::DamagedOffice);
        };
        let streams = [
            ("EncryptedPackage", Self::LockedOffice),
            ("WordDocument", Self::OldOffice),
            ("PowerPoint Document", Self::OldOffice),
            ("Workbook", Self::Xls),
            ("Book", Self::Xls),
        ];
        let found = streams.into_iter().find(|(name, _)| file.is_stream(name));
        found.map(|(_, kind)| kind)
    }

    fn of_package(mut package: Package) -> Option<Self> {
        if package.starts_with("mimetype", ODS) {
            return Some(Self::Ods);
        }
        if !package.has("[Content_Types].xml") {
            return None;
        }
        match package.main_part() {
            // An XLSB's is `xl/workbook.bin`.
            Ok(part) if part.ends_with(".bin") => None,
            Ok(part) => Self::of_part(part.as_bytes()),
            Err(_) => [
                "word/document.xml",
                "xl/workbook.xml",
                "ppt/presentation.xml",
            ]
            .into_iter()
            .find(|part| package.has(part))
            .and_then(|part| Self::of_part(part.as_bytes())),
        }
    }

    /// A file that was cut short has lost its directory, but each entry's header still has a name.
    fn of_damaged_zip(content: &[u8]) -> Option<Self> {
        let first = content.get(ZIP_NAME_OFFSET..)?;
        if first
            .strip_prefix(b"mimetype")
            .is_some_and(|it| it.starts_with(ODS.as_bytes()))
        {
            return Some(Self::Ods);
        }
        let starts = ["[Content_Types].xml", "_rels/", "docProps/"];
        if !starts.iter().any(|it| first.starts_with(it.as_bytes())) {
            return Self::of_part(first);
        }
        let headers = content.windows(ZIP_NAME_OFFSET + "word/".len());
        let mut headers = headers.filter(|it| it.starts_with(ZIP));
        let kind = headers.find_map(|header| Self::of_part(&header[ZIP_NAME_OFFSET..]));
        kind.or(Some(Self::DamagedOffice))
    }

    fn of_part(name: &[u8]) -> Option<Self> {
        let folders = [
            ("word/", Self::Docx),
            ("xl/", Self::Xlsx),
            ("ppt/", Self::Pptx),
        ];
        let found = folders
            .into_iter()
            .find(|(folder, _)| name.starts_with(folder.as_bytes()));
        found.map(|(_, kind)| kind)
    }
}
