//! Whether a paragraph is a heading or a list item, which it mostly inherits from its style.

use std::collections::HashMap;

use crate::error::Error;
use crate::package::{Attributes, Next, Node, Package};

/// Ends the search if styles are based on each other.
const MAX_ANCESTORS: usize = 16;

#[derive(Clone, Default)]
pub struct Properties {
    style: Option<String>,
    pub outline_level: Option<u32>,
    pub list: Option<u32>,
    pub list_level: Option<u32>,
}

impl Properties {
    pub fn set(&mut self, element: &str, attributes: &Attributes) {
        match element {
            "pStyle" | "basedOn" => self.style = attributes.get("val"),
            "outlineLvl" => self.outline_level = attributes.number("val"),
            "numId" => self.list = attributes.number("val"),
            "ilvl" => self.list_level = attributes.number("val"),
            _ => {}
        }
    }
}

#[derive(Default)]
pub struct Styles(HashMap<String, Properties>);

impl Styles {
    pub fn read(package: &mut Package, part: &str) -> Result<Self, Error> {
        let mut styles = HashMap::new();
        let (mut id, mut style) = (None, Properties::default());
        package.walk(part, |node| {
            match node {
                Node::Open("style", it) => (id, style) = (it.get("styleId"), Properties::default()),
                Node::Close("style") => styles.extend(id.take().map(|id| (id, style.clone()))),
                // The names of built-in styles are English in every language, unlike their ids.
                Node::Open("name", it) => {
                    let name = it.get("val").unwrap_or_default().to_lowercase();
                    let number = name
                        .strip_prefix("heading ")
                        .and_then(|it| it.parse::<u32>().ok());
                    style.outline_level = number
                        .and_then(|it| it.checked_sub(1))
                        .or((name == "title").then_some(0));
                }
                Node::Open(name, attributes) => style.set(name, &attributes),
                _ => {}
            }
            Next::Continue
        })?;
        Ok(Self(styles))
    }

    /// A paragraph's own properties, with those that it inherits.
    pub fn complete(&self, own: &Properties) -> Properties {
        let parent = |it: &&Properties| self.0.get(it.style.as_ref()?);
        let chain = || std::iter::successors(Some(own), parent).take(MAX_ANCESTORS);
        Properties {
            style: None,
            outline_level: chain().find_map(|it| it.outline_level),
            list: chain().find_map(|it| it.list),
            list_level: chain().find_map(|it| it.list_level),
        }
    }
}
