//! What happens within a run: the prompt, the model calls, and compaction.

mod agents;
mod ask;
mod client_tools;
mod compaction;
mod file_share;
mod files;
mod handed_files;
mod prompt;
mod repeats;
mod rounds;
mod run;
mod system_prompt;
mod turn;
mod window;

pub use agents::Agents;
pub use rounds::Answered;
pub use run::{TurnError, TurnHost};
pub use system_prompt::SystemPrompt;
pub use turn::Turn;
pub use window::inline_bytes;
