//! DOCX: the body, and then what Word shows around it.

mod numbering;
mod styles;

use std::collections::{HashMap, HashSet};

use crate::blocks::Blocks;
use crate::error::Error;
use crate::output::Output;
use crate::package::{Next, Node, Package};
use numbering::Numbering;
use styles::{Properties, Styles};

/// Word's own limit for a table.
const MAX_COLUMNS: u32 = 63;

pub fn read(content: &[u8], output: &mut Output) -> Result<(), Error> {
    let mut package = Package::open_within_limit(content)?;
    let main = package.main_part()?;
    let relations = package.relations(&main)?;
    let part = |kind| relations.targets(kind).find(|it| package.has(it));
    let (styles, numbering) = (part("styles"), part("numbering"));
    let mut document = Document {
        styles: styles.map_or(Ok(Styles::default()), |it| Styles::read(&mut package, it))?,
        numbering: numbering.map_or(Ok(Numbering::default()), |it| {
            Numbering::read(&mut package, it)
        })?,
        notes: Notes::default(),
        package,
    };
    document.read_part(&main, output)?;
    for (kind, name) in [
        ("footnotes", "Footnotes"),
        ("endnotes", "Endnotes"),
        ("comments", "Comments"),
        ("diagramData", "Diagram"),
        ("header", "Header"),
        ("footer", "Footer"),
    ] {
        // Each section has its own headers, which mostly say the same.
        let mut seen = HashSet::new();
        for part in relations.targets(kind) {
            if output.is_full() {
                return Ok(());
            }
            let mut text = Output::default();
            if document.read_part(part, &mut text).is_err() {
                text.line("[This part is damaged and cannot be read.]");
            }
            if let Ok(text) = text.finish()
                && seen.insert(text.clone())
            {
                output.mark(name);
                output.push(&text);
            }
        }
    }
    Ok(())
}

struct Document<'a> {
    package: Package<'a>,
    styles: Styles,
    numbering: Numbering,
    notes: Notes,
}

/// For each kind of note, the numbers that Word shows. They follow the text, and ids do not.
#[derive(Default)]
struct Notes(HashMap<String, HashMap<Option<u32>, usize>>);

impl Notes {
    fn mark(&mut self, kind: &str, id: Option<u32>) -> String {
        let numbers = self.0.entry(kind.to_owned()).or_default();
        let next = numbers.len() + 1;
        format!("[{kind} {}]", numbers.entry(id).or_insert(next))
    }
}

impl Document<'_> {
    fn read_part(&mut self, part: &str, output: &mut Output) -> Result<(), Error> {
        let relations = self.package.relations(part)?;
        let mut blocks = Blocks::new(output);
        let mut properties = Properties::default();
        // For each open field, whether its code is still going on. Its result comes after that.
        let mut fields = Vec::new();
        let mut is_hidden = false;
        let mut note: Option<String> = None;
        let mut link = None;
        let mut spans = Vec::new();
        self.package.walk(part, |node| {
            match &node {
                // Tracked deletions, earlier formatting, and readings above Japanese words.
                Node::Open(
                    "del" | "moveFrom" | "pPrChange" | "rPrChange" | "tcPrChange" | "rt",
                    _,
                ) => return Next::Skip,
                Node::Open("pPr", _) => properties = Properties::default(),
                Node::Close("pPr") => blocks.label(label(
                    &self.styles.complete(&properties),
                    &mut self.numbering,
                )),
                Node::Open("r", _) => is_hidden = false,
                Node::Open("vanish", it) => is_hidden = !it.is_off("val"),
                Node::Open("fldChar", it) => match it.get("fldCharType").as_deref() {
                    Some("begin") => fields.push(true),
                    Some("separate") => fields.last_mut().into_iter().for_each(|it| *it = false),
                    _ => drop(fields.pop()),
                },
                Node::Open("t", _) if is_hidden || fields.contains(&true) => return Next::Skip,
                Node::Text(text) if note.is_some() && blocks.is_in_text() => {
                    blocks.push(&note.take().unwrap_or_default());
                    return blocks.visit(Node::Text(text.trim_start()));
                }
                Node::Open("noBreakHyphen", _) => blocks.push("-"),
                Node::Open(name @ ("footnote" | "endnote" | "comment"), it) => {
                    note = Some(self.notes.mark(name, it.number("id")) + " ");
                }
                Node::Open(
                    name @ ("footnoteReference" | "endnoteReference" | "commentReference"),
                    it,
                ) => {
                    let name = name.trim_end_matches("Reference");
                    blocks.push(&self.notes.mark(name, it.number("id")));
                }
                Node::Open("hyperlink", it) => {
                    link = it.relation().and_then(|id| relations.target(&id))
                }
                Node::Close("hyperlink") => {
                    if let Some(address) = link.take() {
                        blocks.push(&format!(" <{address}>"));
                    }
                }
                Node::Open("tc", _) => spans.push(1),
                Node::Open("gridSpan", it) => {
                    if let (Some(span), Some(columns)) = (spans.last_mut(), it.number("val")) {
                        *span = columns.clamp(1, MAX_COLUMNS) as usize;
                    }
                }
                Node::Close("tc") => {
                    let next = blocks.visit(node);
                    blocks.pad_row(spans.pop().unwrap_or(1) - 1);
                    return next;
                }
                Node::Open(name, attributes) => properties.set(name, attributes),
                _ => {}
            }
            blocks.visit(node)
        })
    }
}

/// A heading's marks and a list item's number, as in Markdown.
fn label(properties: &Properties, numbering: &mut Numbering) -> String {
    let level = properties.list_level.unwrap_or(0) as usize;
    let number = properties.list.and_then(|list| numbering.next(list, level));
    match (properties.outline_level, number) {
        // Level 9 is body text.
        (Some(depth @ 0..9), number) => {
            "#".repeat(depth as usize + 1) + " " + &number.unwrap_or_default()
        }
        (_, Some(number)) => "  ".repeat(level) + &number,
        (_, None) => String::new(),
    }
}
