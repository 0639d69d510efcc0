//! Cuts a tree down to what can be written as text in bounded time, memory and stack. Writing
//! recurses, indents each line once for each list or quote around it, and repeats links' addresses.

use dom_query::NodeRef;
use url::Url;

/// Deeper elements keep their text, and lose their structure.
const MAX_DEPTH: usize = 100;
/// The cost is about the most bytes that the written text could have.
const BASE_COST: usize = 1 << 20;
const COST_PER_WANTED_BYTE: usize = 16;
/// More than an element's markup, since each also takes time.
const ELEMENT_COST: usize = 100;
/// The most that one list or quote indents a line by.
const INDENT_BYTES: usize = 12;

/// Makes links absolute on the way. Tells whether it has left out the end.
pub fn shorten(root: NodeRef<'_>, base: &Url, wanted_bytes: usize) -> bool {
    let mut walk = Walk {
        base,
        text_left: wanted_bytes,
        cost_left: BASE_COST + COST_PER_WANTED_BYTE * wanted_bytes,
        is_cut: false,
    };
    walk.children(root, 0, 0);
    walk.is_cut
}

struct Walk<'a> {
    base: &'a Url,
    /// Bytes other than white space.
    text_left: usize,
    cost_left: usize,
    is_cut: bool,
}

impl Walk<'_> {
    fn children(&mut self, parent: NodeRef<'_>, depth: usize, indent: usize) {
        for node in parent.children() {
            if self.is_cut {
                node.remove_from_parent();
            } else if node.is_text() {
                self.text(node, indent);
            } else if node.is_element() {
                self.element(node, depth + 1, indent);
            }
        }
    }

    fn element(&mut self, node: NodeRef<'_>, depth: usize, indent: usize) {
        if depth == MAX_DEPTH {
            let texts = node.descendants_it().filter(NodeRef::is_text);
            node.set_text(String::from_iter(texts.map(|it| format!("{} ", it.text()))));
        }
        for name in ["href", "src"] {
            self.make_absolute(node, name);
        }
        let attributes: usize = node.attrs().iter().map(|it| it.value.len()).sum();
        let cost = ELEMENT_COST + attributes + 2 * indent;
        self.is_cut = cost > self.cost_left;
        self.cost_left = self.cost_left.saturating_sub(cost);
        let indents = ["ul", "ol", "blockquote"]
            .iter()
            .any(|it| node.has_name(it));
        self.children(node, depth, indent + usize::from(indents) * INDENT_BYTES);
    }

    /// Removes an address that cannot be fetched, or that leads to the same page.
    fn make_absolute(&self, node: NodeRef<'_>, attribute: &str) {
        let Some(address) = node.attr(attribute) else {
            return;
        };
        match self.base.join(&address) {
            Ok(url)
                if matches!(url.scheme(), "http" | "https" | "mailto")
                    && !address.starts_with('#') =>
            {
                node.set_attr(attribute, url.as_str());
            }
            _ => node.remove_attr(attribute),
        }
    }

    fn text(&mut self, node: NodeRef<'_>, indent: usize) {
        let text = node.text();
        for (index, character) in text.char_indices() {
            let (bytes, cost) = match character {
                '\n' => (0, 1 + indent),
                _ if character.is_whitespace() => (0, character.len_utf8()),
                _ => (character.len_utf8(), character.len_utf8()),
            };
            if bytes > self.text_left || cost > self.cost_left {
                self.is_cut = true;
                return node.set_text(&text[..index]);
            }
            self.text_left -= bytes;
            self.cost_left -= cost;
        }
    }
}
