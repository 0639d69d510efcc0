//! Connections and statements, without regard to what is stored.

mod batch;
mod connection;
pub mod grants;
mod json;
mod pool;
pub mod pooler;
mod servers;
mod shares;

pub use batch::{Argument, Batch, Write};
pub use connection::{Connection, Statement};
pub use json::{JsonColumns, to_json};
pub use pool::{CONNECT_LIMIT, Pool};
pub use servers::Servers;
pub use shares::{Permits, Purpose, Shares};
