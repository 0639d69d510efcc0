//! The tree of an OpenClaw transcript: which entry follows which, and which branch is current.
//!
//! All lines, including bookkeeping, form a tree by `parentId`. A `leaf` line moves the end of the
//! current branch, and a line with `appendMode: side` does not. Only entries become nodes here.

use std::collections::HashMap;

pub struct Node {
    pub id: String,
    pub parent: Option<usize>,
    pub depth: i64,
    pub active: bool,
}

/// A line's id and the parent that it names.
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
    node_of_line: HashMap<String, Option<usize>>,
    leaf: Option<usize>,
    /// A line that names this id as its parent is attached to the leaf instead.
    leaf_alias: Option<String>,
}

impl Tree {
    /// Returns false if the id is taken.
    pub fn add(&mut self, link: &Link<'_>, is_entry: bool) -> bool {
        if is_entry && self.node_of_line.contains_key(link.id) {
            return false;
        }
        let parent = match link.parent_id {
            Some(None) => None,
            Some(Some(id)) if link.is_aside || self.leaf_alias.as_deref() != Some(id) => {
                // A transcript that was trimmed names parents that are gone.
                self.node_of_line.get(id).copied().unwrap_or(self.leaf)
            }
            _ => self.leaf,
        };
        let position = if is_entry {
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
        self.node_of_line
            .entry(link.id.to_owned())
            .or_insert(position);
        if link.is_aside {
            self.leaf_alias = Some(link.id.to_owned());
        } else {
            (self.leaf, self.leaf_alias) = (position, None);
        }
        true
    }

    pub fn move_leaf(
        &mut self,
        id: Option<&str>,
        target_id: Option<&str>,
        leaf_alias: Option<&str>,
    ) {
        self.leaf = target_id
            .and_then(|target| self.node_of_line.get(target).copied().unwrap_or(self.leaf));
        self.node_of_line
            .extend(id.map(|id| (id.to_owned(), self.leaf)));
        self.leaf_alias = leaf_alias.map(str::to_owned);
    }

    pub fn mark_active_branch(&mut self) {
        let mut next = self.leaf;
        while let Some(node) = next.map(|index| &mut self.nodes[index]) {
            (node.active, next) = (true, node.parent);
        }
    }

    /// The oldest entry that a compaction keeps: the first on its branch from the line `kept_id` on.
    pub fn first_kept(&self, compaction: usize, kept_id: &str) -> &Node {
        let depth = match self.node_of_line.get(kept_id) {
            Some(Some(position)) => {
                self.nodes[*position].depth + i64::from(self.nodes[*position].id != kept_id)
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
