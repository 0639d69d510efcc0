//! An Office file: a zip of XML parts, which refer to each other.

use std::collections::BTreeMap;
use std::io::{BufReader, Cursor, Read};

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use crate::error::{Error, damaged};

/// A spreadsheet unpacks to about ten times its size.
const MAX_UNPACKED_BYTES: u128 = 1 << 30;

pub struct Package<'a>(ZipArchive<Cursor<&'a [u8]>>);

/// A step through a part. Names have no prefix.
pub enum Node<'a> {
    Open(&'a str, Attributes<'a>),
    Close(&'a str),
    Text(&'a str),
}

/// What to do after a [`Node`].
#[derive(PartialEq)]
pub enum Next {
    Continue,
    /// Passes over the element that has just opened, and over its closing.
    Skip,
    Stop,
}

pub struct Attributes<'a>(&'a BytesStart<'a>);

impl Attributes<'_> {
    pub fn get(&self, name: &str) -> Option<String> {
        self.find(|key| key.rsplit(':').next() == Some(name))
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok()
    }

    pub fn is_off(&self, name: &str) -> bool {
        matches!(self.get(name).as_deref(), Some("0" | "false" | "off"))
    }

    /// The id of the relation that the element refers to. It may have a plain `id` too.
    pub fn relation(&self) -> Option<String> {
        self.find(|key| key.ends_with(":id"))
    }

    fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let mut all = self.0.attributes();
        let found = all
            .with_checks(false)
            .flatten()
            .find(|it| is_wanted(it.key.as_ref()))?;
        Some(
            found
                .normalized_value(XmlVersion::Implicit1_0)
                .ok()?
                .into_owned(),
        )
    }
}

/// What a part refers to, by id.
#[derive(Default)]
pub struct Relations(BTreeMap<String, Relation>);

struct Relation {
    /// The last word of its type, such as `footnotes`.
    kind: String,
    /// A part's name, or an address outside the file.
    target: String,
}

impl Relations {
    pub fn target(&self, id: &str) -> Option<&str> {
        self.0.get(id).map(|it| it.target.as_str())
    }

    pub fn targets(&self, kind: &str) -> impl Iterator<Item = &str> {
        let found = self.0.values().filter(move |it| it.kind == kind);
        found.map(|it| it.target.as_str())
    }
}

impl<'a> Package<'a> {
    pub fn open(content: &'a [u8]) -> Result<Self, Error> {
        ZipArchive::new(Cursor::new(content))
            .map(Self)
            .map_err(damaged)
    }

    /// The stated sizes can be trusted, because `zip` refuses to unpack more than them.
    pub fn open_within_limit(content: &'a [u8]) -> Result<Self, Error> {
        let mut package = Self::open(content)?;
        let mut total = 0;
        for index in 0..package.0.len() {
            total += u128::from(package.0.by_index_raw(index).map_err(damaged)?.size());
        }
        if total > MAX_UNPACKED_BYTES {
            return Err(Error::TooLargeUnpacked);
        }
        Ok(package)
    }

    pub fn has(&self, part: &str) -> bool {
        self.0.index_for_name(part).is_some()
    }

    pub fn starts_with(&mut self, part: &str, start: &str) -> bool {
        let mut found = vec![0; start.len()];
        let part = self.0.by_name(part);
        part.is_ok_and(|mut it| it.read_exact(&mut found).is_ok()) && found == start.as_bytes()
    }

    pub fn main_part(&mut self) -> Result<String, Error> {
        let relations = self.relations("")?;
        let main = relations.targets("officeDocument").next();
        main.map(str::to_owned).ok_or(Error::Damaged)
    }

    pub fn relations(&mut self, part: &str) -> Result<Relations, Error> {
        let (folder, name) = part.rsplit_once('/').unwrap_or(("", part));
        let list = resolve(folder, &format!("_rels/{name}.rels"));
        let mut relations = Relations::default();
        if !self.has(&list) {
            return Ok(relations);
        }
        self.walk(&list, |node| {
            if let Node::Open("Relationship", it) = node
                && let (Some(id), Some(kind), Some(mut target)) =
                    (it.get("Id"), it.get("Type"), it.get("Target"))
            {
                if it.get("TargetMode").as_deref() != Some("External") {
                    target = resolve(folder, &target);
                }
                let kind = kind.rsplit('/').next().unwrap_or_default().to_owned();
                relations.0.insert(id, Relation { kind, target });
            }
            Next::Continue
        })?;
        Ok(relations)
    }

    /// Shows a part's nodes to `visit` as they are unpacked.
    pub fn walk(&mut self, part: &str, mut visit: impl FnMut(Node) -> Next) -> Result<(), Error> {
        let part = self.0.by_name(part).map_err(damaged)?;
        let mut reader = quick_xml::Reader::from_reader(BufReader::new(part));
        reader.config_mut().expand_empty_elements = true;
        let (mut buffer, mut skipped) = (Vec::new(), Vec::new());
        let mut depth = 0_usize;
        loop {
            buffer.clear();
            let next = match reader.read_event_into(&mut buffer).map_err(damaged)? {
                Event::Start(element) => {
                    let next = visit(Node::Open(
                        element.local_name().as_ref(),
                        Attributes(&element),
                    ));
                    if next == Next::Skip {
                        reader
                            .read_to_end_into(element.name(), &mut skipped)
                            .map_err(damaged)?;
                        skipped.clear();
                    } else {
                        depth += 1;
                    }
                    next
                }
                Event::End(element) => {
                    depth = depth.saturating_sub(1);
                    visit(Node::Close(element.local_name().as_ref()))
                }
                Event::Text(text) => visit(Node::Text(&text.xml10_content())),
                Event::CData(text) => visit(Node::Text(&text.xml10_content())),
                Event::GeneralRef(name) => match name.resolve_char_ref() {
                    Ok(Some(letter)) => visit(Node::Text(letter.encode_utf8(&mut [0; 4]))),
                    _ => visit(Node::Text(
                        resolve_predefined_entity(&name).unwrap_or_default(),
                    )),
                },
                Event::Eof if depth > 0 => return Err(Error::Damaged),
                Event::Eof => Next::Stop,
                _ => Next::Continue,
            };
            if next == Next::Stop {
                return Ok(());
            }
        }
    }
}

fn resolve(folder: &str, target: &str) -> String {
    let folder = if target.starts_with('/') { "" } else { folder };
    let mut path = Vec::new();
    for name in folder.split('/').chain(target.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(path.pop()),
            _ => path.push(name),
        }
    }
    path.join("/")
}
