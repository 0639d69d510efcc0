//! The contexts of a pod's latest turns. An entry never changes and has one parent, so a stretch
//! whose last entry is on the active path is all on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use sqlx::Row;
use sqlx::any::AnyRow;

use super::connection::JsonColumns;
use super::{Result, Session};
use crate::transcript::Entry;

const REMEMBERED_BYTES: usize = 32 << 20;
const REMEMBERED_FOR: Duration = Duration::from_secs(5 * 60);

/// A stretch of a path, oldest first.
#[derive(Clone, Default)]
pub struct Stretch {
    pub entries: Arc<Vec<Entry>>,
    /// As stored.
    pub bytes: usize,
}

/// What the store knows of an entry, beside the entry itself.
pub struct Link {
    pub parent_id: Option<String>,
    pub bytes: usize,
}

impl Stretch {
    pub fn starts_at(&self, depth: i64) -> bool {
        self.entries
            .first()
            .is_some_and(|first| first.depth == depth)
    }

    pub fn ends_with(&self, id: &Option<String>) -> bool {
        self.entries.last().map(|last| &last.id) == id.as_ref()
    }

    fn memory(&self) -> usize {
        self.bytes + self.entries.capacity() * size_of::<Entry>()
    }
}

#[derive(Default)]
pub struct Contexts(Mutex<Remembered>);

impl Contexts {
    pub fn take(&self, session_row: i64) -> Option<Stretch> {
        self.0.lock().take(session_row)
    }

    pub fn keep(&self, session_row: i64, stretch: Stretch) {
        self.0.lock().keep(session_row, stretch);
    }

    /// Adds a committed entry, if it is the next one of a remembered context.
    pub fn add(&self, session_row: i64, link: &Link, entry: &Entry) {
        let Some(mut stretch) = self.take(session_row) else {
            return;
        };
        if stretch.ends_with(&link.parent_id) {
            Arc::make_mut(&mut stretch.entries).push(entry.clone());
            stretch.bytes += link.bytes;
        }
        self.keep(session_row, stretch);
    }

    /// The same for the session's leaf, if `row` has its columns. A first entry starts a context.
    pub fn add_leaf(&self, session: &Session, row: &AnyRow) -> Result<()> {
        let (Some(id), Ok(Some(body))) = (session.leaf_id.clone(), row.optional_json("body"))
        else {
            return Ok(());
        };
        let link = Link {
            parent_id: row.try_get("parent_id")?,
            bytes: row.try_get::<i64, _>("bytes")? as usize,
        };
        if link.parent_id.is_none() {
            self.keep(session.row, Stretch::default());
        }
        let depth = session.depth;
        self.add(session.row, &link, &Entry { id, depth, body });
        Ok(())
    }

    pub fn forget_idle(&self) {
        self.0.lock().trim(Instant::now());
    }
}

/// The contexts that were used last, by their sessions' rows, oldest first.
#[derive(Default)]
struct Remembered {
    contexts: LinkedHashMap<i64, (Stretch, Instant)>,
    memory: usize,
}

impl Remembered {
    fn take(&mut self, session_row: i64) -> Option<Stretch> {
        let (stretch, _) = self.contexts.remove(&session_row)?;
        self.memory -= stretch.memory();
        Some(stretch)
    }

    fn keep(&mut self, session_row: i64, stretch: Stretch) {
        self.take(session_row);
        self.memory += stretch.memory();
        self.contexts.insert(session_row, (stretch, Instant::now()));
        self.trim(Instant::now());
    }

    fn trim(&mut self, now: Instant) {
        while let Some((&oldest, (_, kept_at))) = self.contexts.front()
            && (self.memory > REMEMBERED_BYTES || now - *kept_at > REMEMBERED_FOR)
        {
            self.take(oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_contexts_make_room_and_idle_ones_go() {
        let mut remembered = Remembered::default();
        let third = Stretch {
            bytes: REMEMBERED_BYTES / 3,
            ..Stretch::default()
        };
        for session_row in [1, 2, 3, 1, 4] {
            remembered.keep(session_row, third.clone());
        }
        assert_eq!(Vec::from_iter(remembered.contexts.keys()), [&3, &1, &4]);
        remembered.trim(Instant::now() + 2 * REMEMBERED_FOR);
        assert_eq!((remembered.contexts.len(), remembered.memory), (0, 0));
    }
}
