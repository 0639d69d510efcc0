//! Keeps what prompts take from files, so that a turn reads only those that have changed.

use std::path::PathBuf;
use std::sync::Arc;

use hashlink::LruCache;
use parking_lot::Mutex;

use super::folder::Place;
use super::skill::SkillHeader;
use crate::domain::{Tenant, WorkspacePath};

/// Room for an entry's key and its smaller fields.
const BYTES_PER_ENTRY: usize = 1024;

#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    pub owner: Owner,
    pub version: String,
    /// `None` for a skill.
    pub max_chars: Option<usize>,
}

#[derive(PartialEq, Eq, Hash)]
pub enum Owner {
    Tenant(Tenant),
    /// The configured folder, and the file's spelling within it.
    Folder(PathBuf, PathBuf),
}

pub enum Parsed {
    /// The start of the text, and how many characters all of it has.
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

    pub fn get(&self, key: &Key) -> Option<Arc<Cached>> {
        self.entries.lock().0.get(key).cloned()
    }

    pub fn add(&self, key: Key, text: &str, place: Option<Place>) -> Arc<Cached> {
        let text = text.trim();
        let parsed = match key.max_chars {
            Some(most) => Parsed::StartUp(text.chars().take(most).collect(), text.chars().count()),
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
