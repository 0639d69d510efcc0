//! Tools. Dropping a call's future stops all that the call has started.

mod budgets;
mod context;
mod definition;
mod excerpt;
mod exec;
mod group;
mod host;
mod mcp;
mod message;
mod process;
mod read;
mod registry;
mod repair;
mod status;
mod toolset;

pub use context::ToolContext;
pub use host::{BackgroundRun, Job, Output, ToolHost};
pub use mcp::Discovery;
pub use message::CHANNEL;
pub use registry::{Report, Tools};
pub use toolset::{Tool, Toolset, about};
