//! The lines of an export that frame its records. docs/moving.md describes the format.

use serde::{Deserialize, Serialize};

use crate::store::SessionRecord;

/// Rises when an older release could no longer read an export whole.
pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Frame {
    Export {
        version: u32,
    },
    Session {
        #[serde(flatten)]
        head: Box<SessionRecord>,
        /// How many records follow, so that a session that was cut short is known as such.
        records: u64,
    },
    End,
}
