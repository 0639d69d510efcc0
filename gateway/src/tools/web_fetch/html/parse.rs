//! Parses HTML in bounded time and memory. The parser has no limits of its own: its time is quadratic in
//! the nesting and in a tag's attributes, and a few bytes can make it copy hundreds of elements.

use std::cell::Cell;
use std::time::Duration;

use cpu_time::ThreadTime;
use dom_query::{Document, NodeId};
use encoding_rs::Encoding;
use html5ever::TokenizerResult;
use html5ever::tokenizer::{BufferQueue, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer};
use html5ever::tree_builder::{Tracer, TreeBuilder};

const MAX_NODES: usize = 60_000;
const MAX_OPEN_ELEMENTS: usize = 512;
const MAX_PROCESSOR_TIME: Duration = Duration::from_secs(2);
/// The time is checked after each so many bytes.
const CHUNK_BYTES: usize = 2048;
/// Those that choosing and writing the text use.
const KEPT_ATTRIBUTES: [&str; 9] = [
    "alt",
    "aria-hidden",
    "class",
    "hidden",
    "href",
    "id",
    "role",
    "src",
    "start",
];
const MAX_ATTRIBUTE_BYTES: usize = 2048;
/// The HTML standard wants a page to declare its encoding within these.
const DECLARATION_BYTES: usize = 1024;

/// Also tells whether a limit has left out the end.
pub fn parse(html: &str) -> (Document, bool) {
    let builder = BoundedBuilder {
        builder: TreeBuilder::new(Document::default(), Default::default()),
        is_cut: Cell::new(false),
    };
    let tokenizer = Tokenizer::new(builder, Default::default());
    let (input, started, mut rest) = (BufferQueue::default(), ThreadTime::now(), html);
    while !rest.is_empty() && !tokenizer.sink.is_cut.get() {
        let chunk;
        (chunk, rest) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
        input.push_back(chunk.into());
        while !matches!(tokenizer.feed(&input), TokenizerResult::Done) {}
        tokenizer.sink.builder.sink.errors.borrow_mut().clear();
        if started.elapsed() > MAX_PROCESSOR_TIME {
            tokenizer.sink.is_cut.set(true);
        }
    }
    tokenizer.end();
    (tokenizer.sink.builder.sink, tokenizer.sink.is_cut.get())
}

/// The encoding in a `meta` element.
pub fn declared_encoding(html: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&html[..html.len().min(DECLARATION_BYTES)]);
    let parser = html5ever::parse_document(Document::default(), Default::default());
    parser.input_buffer.push_back(start.as_ref().into());
    loop {
        match parser.tokenizer.feed(&parser.input_buffer) {
            TokenizerResult::Done => return None,
            TokenizerResult::Script(_) => {}
            // A page that could be read this far is not in UTF-16, whatever it says.
            TokenizerResult::EncodingIndicator(label) => {
                return Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding);
            }
        }
    }
}

struct BoundedBuilder {
    builder: TreeBuilder<NodeId, Document>,
    is_cut: Cell<bool>,
}

impl TokenSink for BoundedBuilder {
    type Handle = NodeId;

    fn process_token(&self, mut token: Token, line: u64) -> TokenSinkResult<NodeId> {
        if self.is_cut.get() {
            return TokenSinkResult::Continue;
        }
        let open = Count::default();
        if let Token::TagToken(tag) = &mut token
            && tag.kind == TagKind::StartTag
        {
            tag.attrs.retain(|it| {
                KEPT_ATTRIBUTES.contains(&&*it.name.local) && it.value.len() <= MAX_ATTRIBUTE_BYTES
            });
            tag.attrs.shrink_to_fit();
            self.builder.trace_handles(&open);
        }
        let is_full = open.0.get() > MAX_OPEN_ELEMENTS || self.builder.sink.tree.len() > MAX_NODES;
        self.is_cut.set(is_full);
        self.builder.process_token(token, line)
    }

    fn end(&self) {
        self.builder.end();
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&self) -> bool {
        self.builder
            .adjusted_current_node_present_but_not_in_html_namespace()
    }
}

#[derive(Default)]
struct Count(Cell<usize>);

impl Tracer for Count {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.set(self.0.get() + 1);
    }
}
