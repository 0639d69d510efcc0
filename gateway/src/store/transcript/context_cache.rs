//! The contexts of a pod's latest turns. An entry never changes and has one parent, so a cached
//! context is still right as long as its last entry is on the active path.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use parking_lot::Mutex;

use crate::domain::Session;
use crate::transcript::Entry;

const MAX_BYTES: usize = 32 << 20;
const MAX_IDLE: Duration = Duration::from_secs(5 * 60);

/// Consecutive entries of one path, oldest first.
#[derive(Clone, Default)]
pub struct Stretch {
    pub entries: Arc<Vec<Entry>>,
    /// As stored.
    pub bytes: usize,
}

impl Stretch {
    pub fn starts_at(&self, depth: i64) -> bool {
        self.entries
            .first()
            .is_some_and(|first| first.depth == depth)
    }

    pub fn ends_with(&self, id: Option<&str>) -> bool {
        self.entries.last().map(|last| &*last.id) == id
    }

    fn memory(&self) -> usize {
        self.bytes + self.entries.capacity() * size_of::<Entry>()
    }
}

#[derive(Default)]
pub struct ContextCache(Mutex<Lru>);

impl ContextCache {
    pub fn take(&self, session_row: i64) -> Option<Stretch> {
        self.0.lock().take(session_row)
    }

    pub fn keep(&self, session_row: i64, stretch: Stretch) {
        self.0.lock().keep(session_row, stretch);
    }

    pub fn bytes_if_current(&self, session: &Session) -> Option<usize> {
        let cache = self.0.lock();
        let (stretch, _) = cache.contexts.get(&session.row)?;
        let is_current = stretch.starts_at(session.context_start)
            && stretch.ends_with(session.leaf_id.as_deref());
        is_current.then_some(stretch.bytes)
    }

    /// Adds a committed entry, if it is the next one of a cached context.
    pub fn add(
        &self,
        session_row: i64,
        parent_id: Option<&str>,
        entry: impl FnOnce() -> Entry,
        bytes: usize,
    ) {
        let Some(mut stretch) = self.take(session_row) else {
            return;
        };
        if stretch.ends_with(parent_id) {
            Arc::make_mut(&mut stretch.entries).push(entry());
            stretch.bytes += bytes;
        }
        self.keep(session_row, stretch);
    }

    /// The same on the pod that runs the session's turn, where a first entry also starts a context.
    pub fn add_for_turn(
        &self,
        session_row: i64,
        parent_id: Option<&str>,
        entry: Entry,
        bytes: usize,
    ) {
        if parent_id.is_none() {
            self.keep(session_row, Stretch::default());
        }
        self.add(session_row, parent_id, || entry, bytes);
    }

    pub fn clear(&self) {
        *self.0.lock() = Lru::default();
    }

    pub fn forget_idle(&self) {
        self.0.lock().trim(Instant::now());
    }
}

/// The contexts that were used last, by their sessions' rows, oldest first.
#[derive(Default)]
struct Lru {
    contexts: LinkedHashMap<i64, (Stretch, Instant)>,
    memory: usize,
}

impl Lru {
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
            && (self.memory > MAX_BYTES || now - *kept_at > MAX_IDLE)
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
        let mut cache = Lru::default();
        let third = Stretch {
            bytes: MAX_BYTES / 3,
            ..Stretch::default()
        };
        for session_row in [1, 2, 3, 1, 4] {
            cache.keep(session_row, third.clone());
        }
        assert_eq!(Vec::from_iter(cache.contexts.keys()), [&3, &1, &4]);
        cache.trim(Instant::now() + 2 * MAX_IDLE);
        assert_eq!((cache.contexts.len(), cache.memory), (0, 0));
    }
}
