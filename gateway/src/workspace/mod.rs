//! Each tenant's files for an agent: its own, in the database, over the agent's configured folder.

mod attached;
mod file;
mod folder;
mod folder_writes;
mod handle;
mod listing;
mod memory;
mod prompt_cache;
mod prompt_files;
mod reading;
mod skill;
mod versions;
mod writing;

pub use file::File;
pub use handle::{Workspace, Workspaces, is_confined};
pub use listing::MAX_ENTRIES;
pub use prompt_files::{MAX_PROMPT_FILES, PromptFiles, Skill, SkillState};
pub use skill::{Needs, SkillHeader};
pub use writing::{Expected, WriteOptions};
