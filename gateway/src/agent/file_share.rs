//! How much of each attached file's text a model gets.

use crate::transcript::Attachment;

/// All of one message's files together get this many times the share of one.
const SHARES_PER_MESSAGE: usize = 2;

/// The most bytes of any one of a message's files. What the small ones leave goes to the large ones.
pub fn share_of_each(files: &[Attachment], inline_bytes: usize) -> usize {
    let mut sizes = Vec::from_iter(files.iter().map(Attachment::text_size));
    sizes.sort_unstable();
    let mut room = SHARES_PER_MESSAGE * inline_bytes;
    for (done, &size) in sizes.iter().enumerate() {
        let even = room / (sizes.len() - done);
        if size > even {
            return even.min(inline_bytes);
        }
        room -= size;
    }
    inline_bytes
}
