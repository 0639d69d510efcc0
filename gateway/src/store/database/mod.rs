//! Connections and statements, without regard to what is stored.

mod batch;
mod connection;
pub mod grants;
mod group_sql;
mod groups;
mod json;
mod pool;
pub mod pooler;
mod servers;
mod shares;

pub use batch::{Argument, Batch, Part, Write};
pub use connection::{Connection, STATEMENT_LIMIT, Statement};
pub use groups::{Groups, Member, Outcome};
pub use json::{JsonColumns, to_json};
pub use pool::{CONNECT_LIMIT, Pool};
pub use servers::Servers;
pub use shares::{Permits, Purpose, Shares};
