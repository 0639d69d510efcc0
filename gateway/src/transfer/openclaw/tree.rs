//! The shape of an OpenClaw transcript: which entry follows which, and which branch is current.
//!
//! Its lines form a tree by `parentId`, bookkeeping included. A `leaf` line moves the current end,
//! and what is appended "aside" leaves it alone. Only the lines that become entries are nodes here.

use std::collections::HashMap;

pub struct Node {
    pub id: String,
    pub parent: Option<usize>,
    pub depth: i64,
    pub active: bool,
}

/// Where a line says that it belongs.
pub struct Link<'a> {
    pub id: &'a str,
    /// `None` in the oldest format, which is a plain list.
    pub parent_id: Option<Option<&'a str>>,
    pub is_aside: bool,
}

#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    /// By a line's id: its node or, for bookkeeping, the nearest one before it.
    places: HashMap<String, Option<usize>>,
    leaf: Option<usize>,
    /// After a `leaf` line, the id that the next line names although it follows the leaf.
    stand_in: Option<String>,
}

impl Tree {
    /// Returns false if the id is taken.
    pub fn add(&mut self, link: &Link<'_>, is_entry: bool) -> bool {
        if is_entry && self.places.contains_key(link.id) {
            return false;
        }
        let parent = match link.parent_id {
            Some(None) => None,
            Some(Some(id)) if link.is_aside || self.stand_in.as_deref() != Some(id) => {
                // A transcript that was trimmed names parents that are gone.
                self.places.get(id).copied().unwrap_or(self.leaf)
            }
            _ => self.leaf,
        };
        let place = if is_entry {
            let depth = parent.map_or(0, |parent| self.nodes[parent].depth) + 1;
            self.nodes.push(Node {
                id: link.id.to_owned(),
                parent,
                depth,
                active: false,
            });
            Some(self.nodes.len() - 1)
        } else {
            parent
        };
        self.places.entry(link.id.to_owned()).or_insert(place);
        if link.is_aside {
            self.stand_in = Some(link.id.to_owned());
        } else {
            (self.leaf, self.stand_in) = (place, None);
        }
        true
    }

    pub fn move_leaf(&mut self, id: Option<&str>, target_id: Option<&str>, stand_in: Option<&str>) {
        self.leaf =
            target_id.and_then(|target| self.places.get(target).copied().unwrap_or(self.leaf));
        self.places.extend(id.map(|id| (id.to_owned(), self.leaf)));
        self.stand_in = stand_in.map(str::to_owned);
    }

    pub fn mark_active_branch(&mut self) {
        let mut next = self.leaf;
        while let Some(node) = next.map(|index| &mut self.nodes[index]) {
            (node.active, next) = (true, node.parent);
        }
    }

    /// The oldest entry that a compaction keeps: the first on its branch from the line `kept_id` on.
    pub fn first_kept(&self, compaction: usize, kept_id: &str) -> &Node {
        let depth = match self.places.get(kept_id) {
            Some(Some(place)) => {
                self.nodes[*place].depth + i64::from(self.nodes[*place].id != kept_id)
            }
            Some(None) => 1,
            None => i64::MAX,
        };
        let mut kept = &self.nodes[compaction];
        while let Some(parent) = kept.parent.filter(|_| kept.depth > depth) {
            kept = &self.nodes[parent];
        }
        kept
    }
}
