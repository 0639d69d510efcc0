//! Which of a conversation's images go into a request.

use crate::model::Image;
use crate::model::capabilities::profile::{Flag, Profile};

const NOT_TAKEN: &str = "[An image is left out: this model takes none.]";
const TOO_LARGE: &str =
    "[An image is left out: it is too large for this model. Ask the user for a smaller one.]";
const TOO_MANY: &str = "[An image is left out: this model takes no more of them in one request.]";

/// For each image, newest first, the note that replaces it, or `None` if it is sent.
pub fn omissions<'a>(
    newest_first: impl Iterator<Item = &'a Image<'a>>,
    profile: &Profile,
) -> Vec<Option<&'static str>> {
    let limits = profile.images;
    let (mut count, mut longest) = (0, 0);
    let omissions = newest_first.map(|image| {
        let side = imagesize::blob_size(image.bytes).map_or(0, |size| size.width.max(size.height));
        let exceeds_lower_limit = |(many, limit)| count >= many && longest.max(side) > limit;
        if !profile.has(Flag::TakesImages) {
            Some(NOT_TAKEN)
        } else if image.bytes.len() > limits.bytes || side > limits.side {
            Some(TOO_LARGE)
        } else if count == limits.count || limits.side_when_many.is_some_and(exceeds_lower_limit) {
            Some(TOO_MANY)
        } else {
            (count, longest) = (count + 1, longest.max(side));
            None
        }
    });
    omissions.collect()
}
