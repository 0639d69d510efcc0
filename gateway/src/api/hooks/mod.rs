//! OpenClaw's `/hooks/agent` and `/hooks/wake`.

mod bodies;
mod route;

pub use route::intercept;
