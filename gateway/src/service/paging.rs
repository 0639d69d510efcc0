//! One page of a list.

/// For items that were read with a limit of one more. Also returns whether there are more.
pub fn page<T>(mut items: Vec<T>, limit: usize) -> (Vec<T>, bool) {
    let has_more = items.len() > limit;
    items.truncate(limit);
    (items, has_more)
}
