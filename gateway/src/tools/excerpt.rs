//! The start and the end of a text of any length, in bounded memory.

/// Room for the line that says how much is left out.
const NOTICE_BYTES: usize = 64;

pub struct Excerpt {
    limit: usize,
    head: String,
    tail: String,
    total: usize,
}

impl Excerpt {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            head: String::new(),
            tail: String::new(),
            total: 0,
        }
    }

    pub fn of(text: &str, limit: usize) -> String {
        let mut excerpt = Self::new(limit);
        excerpt.push(text);
        excerpt.finish()
    }

    pub fn push(&mut self, mut text: &str) {
        self.total += text.len();
        if self.tail.is_empty() {
            let start;
            (start, text) = text.split_at(text.floor_char_boundary(self.half() - self.head.len()));
            self.head += start;
        }
        self.tail += text;
        // Trimming only at twice the limit keeps the total time linear in the output.
        if self.tail.len() > 2 * self.limit {
            self.tail = end_of(&self.tail, self.limit).to_owned();
        }
    }

    /// At most `limit` bytes.
    pub fn finish(self) -> String {
        if self.total <= self.limit {
            return self.head + &self.tail;
        }
        let tail = end_of(&self.tail, self.half());
        let omitted = self.total - self.head.len() - tail.len();
        format!("{}\n[{omitted} bytes are left out.]\n{tail}", self.head)
    }

    fn half(&self) -> usize {
        self.limit.saturating_sub(NOTICE_BYTES) / 2
    }
}

pub fn end_of(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn pieces_give_the_same_bounded_excerpt_as_the_whole(
            pieces in prop::collection::vec("[a字🦀]{0,40}", 0..12),
            limit in 80_usize..300,
        ) {
            let whole = pieces.concat();
            let mut excerpt = Excerpt::new(limit);
            pieces.iter().for_each(|piece| excerpt.push(piece));
            let text = excerpt.finish();
            prop_assert_eq!(&text, &Excerpt::of(&whole, limit));
            prop_assert!(text.len() <= limit);
            prop_assert_eq!(text == whole, whole.len() <= limit);
            prop_assert!(whole.starts_with(text.lines().next().unwrap_or_default()));
            prop_assert!(whole.ends_with(text.lines().last().unwrap_or_default()));
        }
    }
}
