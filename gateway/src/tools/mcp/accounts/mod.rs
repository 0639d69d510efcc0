//! Users' own accounts at an MCP server with `auth: oauth`.

mod connecting;
mod handle;
mod keys;
mod provider;
mod refresh;
mod tokens;

pub use connecting::{Begun, Callback, finish};
pub use handle::{Account, AccountState, Accounts, Unusable};
pub use keys::{EncryptionKeys, keep_resealing};
pub use provider::{CALLBACK_PATH, CLIENT_DOCUMENT_PATH, client_document};
