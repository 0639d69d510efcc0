//! Tools. Dropping a call's future stops all that the call has started.

mod approval;
mod automations;
mod budgets;
mod context;
mod definition;
mod excerpt;
mod exec;
mod files;
mod group;
mod host;
mod mcp;
mod message;
mod process;
mod registry;
mod repair;
mod skill_needs;
mod status;
mod toolset;
mod web_fetch;

pub use context::ToolContext;
pub use files::TurnFiles;
pub use host::{BackgroundRun, Job, Output, ToolHost};
pub use mcp::{Discovery, accounts, check_server};
pub use message::CHANNEL;
pub use registry::{Report, Resources, Tools};
pub use toolset::{Called, Tool, Toolset, about};
