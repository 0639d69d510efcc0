//! Child processes that run under restrictions. Nothing here knows of tenants, settings or the database.

mod job;
mod output;
mod own_program;
mod quote;
mod resources;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod supervisor;
pub mod tree;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
#[path = "unsupported.rs"]
pub mod supervisor;

pub use job::{
    Ending, Job, KILL, Order, PROXY_ADDRESS, ProxyAccess, Report, STOP, SUPERVISE, Usage,
};
pub use output::copy_output;
pub use own_program::own_program;
pub use quote::quote;
#[cfg(target_os = "linux")]
pub use resources::kill_first;
pub use resources::lower;
