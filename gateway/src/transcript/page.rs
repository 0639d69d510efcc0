//! Fills a history page, newest message first.

use serde_json::value::RawValue;

use super::PlacedMessage;

#[derive(Clone, Copy, Debug)]
pub struct PageLimits {
    pub messages: usize,
    /// For the JSON array of the messages.
    pub bytes: usize,
    /// For each text in a message.
    pub chars: usize,
}

pub struct Page {
    limits: PageLimits,
    newest_first: Vec<Box<RawValue>>,
    bytes: usize,
}

impl Page {
    pub fn new(limits: PageLimits) -> Self {
        Self {
            limits,
            newest_first: Vec::new(),
            bytes: "[".len(),
        }
    }

    pub fn room(&self) -> usize {
        self.limits.messages - self.newest_first.len()
    }

    /// Adds the next older message if it fits. The first always does: it is cut to fit.
    pub fn offer(&mut self, message: PlacedMessage<'_>) -> bool {
        // Each message is followed by a comma or the closing bracket.
        let space = self.limits.bytes.saturating_sub(self.bytes + 1);
        let mut json = message.to_bounded_json(self.limits.chars);
        if json.get().len() > space {
            if !self.newest_first.is_empty() {
                return false;
            }
            json = message.to_fitted_json(self.limits.chars, space);
        }
        self.bytes += json.get().len() + 1;
        self.newest_first.push(json);
        true
    }

    /// The messages, oldest first.
    pub fn into_messages(mut self) -> Vec<Box<RawValue>> {
        self.newest_first.reverse();
        self.newest_first
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;
    use crate::transcript::{Body, Content, ShownMessage};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_page_keeps_its_ceiling_and_its_newest_message(
            texts in prop::collection::vec("[a\"\\x01字🦀]{1,900}", 1..6),
            bytes in 1024_usize..5000,
            chars in 1_usize..1200,
        ) {
            let mut page = Page::new(PageLimits { messages: 10, bytes, chars });
            for (index, text) in texts.into_iter().enumerate() {
                let shown = ShownMessage::of(&Body::new(Content::System { text })).unwrap();
                if !page.offer(PlacedMessage { id: &index.to_string(), depth: 1, shown: &shown }) {
                    break;
                }
            }
            let json = serde_json::to_string(&page.into_messages()).unwrap();
            prop_assert!(json.len() <= bytes);
            let messages: Vec<Value> = serde_json::from_str(&json).unwrap();
            prop_assert_eq!(&messages.last().unwrap()["__openclaw"]["id"], "0");
        }
    }
}
