//! Keeps what prompts take from files, so that a turn reads only those that have changed.

use std::path::PathBuf;
use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;

use super::folder::Place;
use super::skill::SkillHeader;
use crate::domain::{MEMORY_FILE, Tenant, WorkspacePath};

/// Room for an entry's key and its smaller fields.
const BYTES_PER_ENTRY: usize = 1024;
const GAP: &str = "\n[...]\n";

#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    pub owner: Owner,
    pub version: String,
    /// `None` for a skill.
    pub max_chars: Option<usize>,
    pub keeps_end: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Owner {
    Tenant(Tenant),
    /// The configured folder, and the file's spelling within it.
    Folder(PathBuf, PathBuf),
}

pub enum Parsed {
    /// What fits of the text, and how many characters all of it has.
    StartUp(String, usize),
    Skill(Result<SkillHeader, String>),
}

pub struct Cached {
    pub parsed: Parsed,
    /// For a file of the configured folder.
    pub place: Option<Place>,
    bytes: usize,
}

pub struct PromptCache {
    max_bytes: usize,
    entries: Mutex<(LruCache<Key, Arc<Cached>>, usize)>,
}

impl Key {
    pub fn new(owner: Owner, path: &WorkspacePath, version: &str, max_chars: usize) -> Self {
        Self {
            owner,
            version: version.to_owned(),
            max_chars: path.is_start_up_file().then_some(max_chars),
            keeps_end: path.as_str() == MEMORY_FILE,
        }
    }
}

impl PromptCache {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            entries: Mutex::new((LruCache::new_unbounded(), 0)),
        }
    }

    pub fn clear(&self) {
        *self.entries.lock() = (LruCache::new_unbounded(), 0);
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Cached>> {
        self.entries.lock().0.get(key).cloned()
    }

    pub fn add(&self, key: Key, text: &str, place: Option<Place>) -> Arc<Cached> {
        let text = text.trim();
        let parsed = match key.max_chars {
            Some(most) => {
                Parsed::StartUp(shortened(text, most, key.keeps_end), text.chars().count())
            }
            None => Parsed::Skill(SkillHeader::parse(text)),
        };
        let bytes = match &parsed {
            Parsed::StartUp(kept, _) => kept.len(),
            Parsed::Skill(header) => {
                8 * format!("{:?}", header.as_ref().map(SkillHeader::needs)).len()
                    + 2 * BYTES_PER_ENTRY
            }
        };
        let cached = Arc::new(Cached {
            parsed,
            place,
            bytes: bytes + BYTES_PER_ENTRY,
        });
        let (entries, total) = &mut *self.entries.lock();
        *total += cached.bytes;
        *total -= entries
            .insert(key, cached.clone())
            .map_or(0, |old| old.bytes);
        while *total > self.max_bytes {
            *total -= entries.remove_lru().map_or(*total, |(_, old)| old.bytes);
        }
        cached
    }
}

/// At most `chars` characters. `keeps_end` is for a file that grows at its end, where the newest matters most.
pub fn shortened(text: &str, chars: usize, keeps_end: bool) -> String {
    let start_of = |chars| {
        text.char_indices()
            .nth(chars)
            .map_or(text, |(at, _)| &text[..at])
    };
    if text.len() <= chars || start_of(chars).len() == text.len() {
        return text.to_owned();
    }
    match (chars - chars / 3)
        .checked_sub(GAP.len() + 1)
        .filter(|_| keeps_end)
    {
        Some(last) => [
            start_of(chars / 3),
            GAP,
            text.char_indices()
                .nth_back(last)
                .map_or("", |(at, _)| &text[at..]),
        ]
        .concat(),
        None => start_of(chars).to_owned(),
    }
}
