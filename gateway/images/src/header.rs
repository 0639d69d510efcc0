use crate::orientation::Orientation;
use crate::pixels::{MAX_SIDE, Size};

/// What is known of an image that is within the limits, before it is decoded.
pub struct Header {
    pub size: Size,
    /// Less than `size` if the decoder scales.
    pub decoded_size: Size,
    pub orientation: Orientation,
    /// In bytes, with the decoded pixels.
    pub memory_to_decode: u64,
}

impl Header {
    /// The size of the result, before it is turned.
    pub fn target(&self) -> Size {
        let longer_side = MAX_SIDE.min(self.decoded_size.longer_side());
        self.size.with_longer_side(longer_side)
    }
}
