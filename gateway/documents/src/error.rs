/// Why a document has no text, in words for its user.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, thiserror::Error, strum::EnumString, strum::IntoStaticStr,
)]
pub enum Error {
    #[error(
        "The file is scanned and has no text. Run text recognition (OCR) on it, or send its pages as images."
    )]
    Scanned,
    #[error("The file has no text. If it holds pictures, send them as images.")]
    Empty,
    #[error(
        "The file's fonts do not say which letters they show. Run text recognition (OCR) on it, or send its pages as images."
    )]
    UnknownLetters,
    #[error("The file is locked by a password. Save a copy without the password, and send that.")]
    Locked,
    #[error(
        "The file is damaged and cannot be read. Save or download it again, and send the new copy."
    )]
    Damaged,
    #[error("The file is too large when unpacked. Split it, or send only the part that you need.")]
    TooLargeUnpacked,
    #[error("The file took too long to read. Split it, or send only the part that you need.")]
    TookTooLong,
    #[error(
        "The file needs too much memory to read. Split it, or send only the part that you need."
    )]
    TooMuchMemory,
    #[error(
        "The file is in the old .doc or .ppt format. Save it as .docx, .pptx or PDF, and send that."
    )]
    OldFormat,
}

/// Drops a parser's error, which tells a user nothing that they can act on.
pub(crate) fn damaged<E>(_: E) -> Error {
    Error::Damaged
}
