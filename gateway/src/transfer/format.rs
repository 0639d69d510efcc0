//! The lines of an export that frame its records. docs/moving.md describes the format.

use serde::{Deserialize, Serialize};

use crate::store::{FileRecord, SessionRecord};

/// Increase this when an older release could no longer read all of an export.
pub const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Frame {
    Export {
        version: u32,
    },
    Session {
        #[serde(flatten)]
        head: Box<SessionRecord>,
        /// How many records follow, so that a truncated session can be detected.
        records: u64,
    },
    File(Box<FileRecord>),
    End,
}
