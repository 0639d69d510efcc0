/// Why an image cannot go to models. The text completes the sentence "the file ...".
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("has {width} by {height} pixels, over the limit of {} megapixels", limit / 1_000_000)]
    TooManyPixels {
        width: u32,
        height: u32,
        /// In pixels, for this kind of image.
        limit: u64,
    },
    #[error("cannot be read as an image")]
    Undecodable,
}

/// Drops a codec's error, which tells a user nothing that they can act on.
pub(crate) fn undecodable<E>(_: E) -> Error {
    Error::Undecodable
}
