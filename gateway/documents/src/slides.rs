//! PPTX: the slides in the order of the presentation, each with its notes.

use crate::blocks::Blocks;
use crate::error::Error;
use crate::output::Output;
use crate::package::{Next, Node, Package};

pub fn read(content: &[u8], output: &mut Output) -> Result<(), Error> {
    let mut package = Package::open_within_limit(content)?;
    let main = package.main_part()?;
    let relations = package.relations(&main)?;
    let mut ids = Vec::new();
    package.walk(&main, |node| {
        if let Node::Open("sldId", attributes) = node {
            ids.extend(attributes.relation());
        }
        Next::Continue
    })?;
    let (mut has_text, mut problem) = (false, Error::Empty);
    for (number, id) in (1..).zip(ids) {
        output.mark(&format!("Slide {number}"));
        let part = relations.target(&id).ok_or(Error::Damaged);
        match part.and_then(|part| slide(&mut package, part)) {
            Ok(text) => {
                has_text |= !text.is_empty();
                output.push(&text);
            }
            Err(error) => {
                problem = error;
                output.line("[This slide is damaged and cannot be read.]");
            }
        }
        if output.is_full() {
            break;
        }
    }
    if has_text { Ok(()) } else { Err(problem) }
}

fn slide(package: &mut Package, part: &str) -> Result<String, Error> {
    let relations = package.relations(part)?;
    let mut text = shapes(package, part)?;
    // SmartArt.
    for diagram in relations.targets("diagramData") {
        text += &shapes(package, diagram)?;
    }
    if let Some(notes) = relations.targets("notesSlide").next() {
        let notes = shapes(package, notes)?;
        if !notes.is_empty() {
            text.extend(["[Notes]\n", &notes]);
        }
    }
    Ok(text)
}

fn shapes(package: &mut Package, part: &str) -> Result<String, Error> {
    let mut output = Output::default();
    let mut blocks = Blocks::new(&mut output);
    let mut is_hidden = false;
    let mut placeholder = None;
    package.walk(part, |node| {
        match (&node, placeholder.as_deref()) {
            (Node::Open("sld", attributes), _) => is_hidden = attributes.is_off("show"),
            (Node::Open("ph", attributes), _) => placeholder = attributes.get("type"),
            (Node::Close("sp" | "pic" | "graphicFrame"), _) => placeholder = None,
            (Node::Open("txBody", _), Some("sldNum" | "sldImg")) => return Next::Skip,
            (Node::Close("p"), Some("title" | "ctrTitle")) => blocks.label("# ".to_owned()),
            _ => {}
        }
        blocks.visit(node)
    })?;
    let note = if is_hidden {
        "[This slide is hidden.]\n"
    } else {
        ""
    };
    Ok(note.to_owned() + &output.finish().unwrap_or_default())
}
