//! Tracks whether the visible text is in a Markdown code span or fence.

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Place {
    #[default]
    Prose,
    /// After this many backticks. It is code only if as many follow within the paragraph.
    Span(usize),
    /// After a line that starts with this mark, this many times.
    Fence(u8, usize),
}

/// What the line holds so far.
#[derive(Clone, Copy, Default, PartialEq)]
enum Line {
    #[default]
    Blank,
    /// Marks of a quotation, which a closing fence may follow.
    Quoted,
    /// Marks of a list item, which an opening fence may follow.
    Listed,
    OpeningFence,
    ClosingFence,
    Text,
}

#[derive(Clone, Copy, Default)]
pub struct Code {
    place: Place,
    line: Line,
    /// Backticks or tildes that are still being counted.
    run: Option<(u8, usize)>,
    is_escaped: bool,
    has_closed_span: bool,
}

impl Code {
    pub fn read(&mut self, text: &str) {
        for byte in text.bytes() {
            let is_plain = self.line == Line::Text && self.run.is_none() && !self.is_escaped;
            if !is_plain || matches!(byte, b'`' | b'\n' | b'\\') {
                self.read_byte(byte);
            }
        }
    }

    /// Where the next character is, assuming that it is not a backtick or a tilde.
    pub fn place(&mut self) -> Place {
        self.end_run();
        self.place
    }

    pub fn is_at_line_start(&self) -> bool {
        self.line == Line::Blank && self.run.is_none()
    }

    /// A copy that reads ahead, to find out whether the current span is closed.
    pub fn lookahead(&self) -> Self {
        Self {
            has_closed_span: false,
            ..*self
        }
    }

    /// Whether the span was closed, once it is over.
    pub fn span_outcome(&self) -> Option<bool> {
        (self.has_closed_span || !matches!(self.place, Place::Span(_)))
            .then_some(self.has_closed_span)
    }

    pub fn abandon_span(&mut self) {
        self.place = Place::Prose;
    }

    pub fn read_byte(&mut self, byte: u8) {
        if let Some((mark, length)) = &mut self.run
            && *mark == byte
        {
            *length += 1;
            return;
        }
        self.end_run();
        let is_escaped = std::mem::take(&mut self.is_escaped);
        self.is_escaped = byte == b'\\' && !is_escaped && self.place == Place::Prose;
        match (byte, self.line) {
            (b'`' | b'~', _) if !is_escaped => self.run = Some((byte, 1)),
            (b'\n', line) => {
                if matches!(
                    (self.place, line),
                    (Place::Span(_), Line::Blank) | (_, Line::ClosingFence)
                ) {
                    self.place = Place::Prose;
                }
                self.line = Line::Blank;
            }
            (b' ' | b'\t' | b'\r', _) | (_, Line::OpeningFence) => {}
            (b'>', Line::Blank | Line::Quoted) => self.line = Line::Quoted,
            (
                b'-' | b'*' | b'+' | b'.' | b')' | b'0'..=b'9',
                Line::Blank | Line::Quoted | Line::Listed,
            ) => {
                self.line = Line::Listed;
            }
            _ => self.line = Line::Text,
        }
    }

    fn end_run(&mut self) {
        let Some((mark, length)) = self.run.take() else {
            return;
        };
        let line = std::mem::replace(&mut self.line, Line::Text);
        match (self.place, line) {
            // More backticks on the line of an opening fence mean that it was a span.
            (Place::Fence(b'`', opening), Line::OpeningFence) if mark == b'`' => {
                self.place = if length == opening {
                    Place::Prose
                } else {
                    Place::Span(opening)
                };
            }
            (Place::Fence(..), Line::OpeningFence) => self.line = line,
            (Place::Fence(opener, opening), Line::Blank | Line::Quoted)
                if mark == opener && length >= opening =>
            {
                self.line = Line::ClosingFence;
            }
            (Place::Fence(..), _) => {}
            (_, Line::Blank | Line::Quoted | Line::Listed) if length >= 3 => {
                (self.place, self.line) = (Place::Fence(mark, length), Line::OpeningFence);
            }
            (Place::Prose, _) if mark == b'`' => self.place = Place::Span(length),
            (Place::Span(opening), _) if mark == b'`' && length == opening => {
                (self.place, self.has_closed_span) = (Place::Prose, true);
            }
            _ => {}
        }
    }
}
