//! Paragraphs and tables, whose elements have the same names in Word and PowerPoint.

use crate::output::{MAX_TEXT_BYTES, Output};
use crate::package::{Next, Node};

enum Block {
    Paragraph { label: String, text: String },
    Row(Vec<String>),
    Cell(String),
}

/// Writes a line for each paragraph, and for each row of a table.
pub struct Blocks<'a> {
    output: &'a mut Output,
    /// The outermost is first. A text box's paragraphs are inside another paragraph.
    open: Vec<Block>,
    is_in_text: bool,
    bytes: usize,
    /// What `bytes` was at the start of each open `AlternateContent`.
    alternatives: Vec<usize>,
}

impl<'a> Blocks<'a> {
    pub fn new(output: &'a mut Output) -> Self {
        Self {
            output,
            open: Vec::new(),
            is_in_text: false,
            bytes: 0,
            alternatives: Vec::new(),
        }
    }

    pub fn visit(&mut self, node: Node) -> Next {
        match node {
            Node::Open("p", _) => self.open.push(Block::Paragraph {
                label: String::new(),
                text: String::new(),
            }),
            Node::Open("tr", _) => self.open.push(Block::Row(Vec::new())),
            Node::Open("tc", _) => self.open.push(Block::Cell(String::new())),
            Node::Close("p" | "tr" | "tc") => self.close(),
            Node::Close("tbl") if self.open.is_empty() => self.output.blank_line(),
            Node::Open("t", _) => self.is_in_text = true,
            Node::Close("t") => self.is_in_text = false,
            Node::Text(text) if self.is_in_text => self.push(text),
            Node::Open("br" | "cr", _) => self.push("\n"),
            Node::Open("tab" | "ptab", _) => self.push("\t"),
            // These list tab stops, which are also named `tab`.
            Node::Open("tabs" | "tabLst", _) => return Next::Skip,
            Node::Open("AlternateContent", _) => self.alternatives.push(self.bytes),
            Node::Close("AlternateContent") => drop(self.alternatives.pop()),
            // A text box is stored again for older programs.
            Node::Open("Choice" | "Fallback", _)
                if self
                    .alternatives
                    .last()
                    .is_some_and(|start| *start < self.bytes) =>
            {
                return Next::Skip;
            }
            _ => {}
        }
        // One paragraph or row can be longer than the limit.
        if self.bytes > MAX_TEXT_BYTES {
            while !self.open.is_empty() {
                self.close();
            }
            self.output.cut();
        }
        if self.output.is_full() {
            Next::Stop
        } else {
            Next::Continue
        }
    }

    pub fn is_in_text(&self) -> bool {
        self.is_in_text
    }

    /// Adds to the open paragraph.
    pub fn push(&mut self, more: &str) {
        if let Some(Block::Paragraph { text, .. }) = self.open.last_mut() {
            text.push_str(more);
            self.bytes += more.len();
        }
    }

    /// Sets what comes before the open paragraph, if it turns out to have text.
    pub fn label(&mut self, new: String) {
        if let Some(Block::Paragraph { label, .. }) = self.open.last_mut() {
            *label = new;
        }
    }

    /// Adds empty cells to the open row, for columns that a merged cell covers.
    pub fn pad_row(&mut self, count: usize) {
        if let Some(Block::Row(cells)) = self.open.last_mut() {
            cells.resize(cells.len() + count, String::new());
        }
    }

    fn close(&mut self) {
        match self.open.pop() {
            Some(Block::Paragraph { label, text }) if !text.trim().is_empty() => {
                if label.starts_with('#') && self.open.is_empty() {
                    self.output.blank_line();
                }
                self.line(&(label + text.trim()));
            }
            Some(Block::Row(cells)) if cells.iter().any(|it| !it.is_empty()) => {
                self.line(&format!("| {} |", cells.join(" | ")));
            }
            Some(Block::Cell(text)) => {
                if let Some(Block::Row(cells)) = self.open.last_mut() {
                    cells.push(text.trim().replace('\n', " ").replace('|', "\\|"));
                }
            }
            _ => {}
        }
    }

    fn line(&mut self, line: &str) {
        match self.open.last_mut() {
            Some(Block::Cell(text)) => text.extend([line, "\n"]),
            Some(Block::Paragraph { text, .. }) => {
                let start = if text.ends_with('\n') { "" } else { "\n" };
                text.extend([start, line, "\n"]);
            }
            _ => self.output.line(line),
        }
    }
}
