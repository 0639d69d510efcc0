//! Calls model providers. No provider's wire format leaves this module.
//!
//! A [`Request`] is fitted to a model's [`capabilities`] as a [`prompt`], encoded by [`wire`] and
//! sent by [`http`]. When it fails, [`errors`] says whether to try again, and with what changes.

mod capabilities;
mod catalog;
mod echo;
mod errors;
mod expiring;
mod handle;
mod http;
mod meter;
mod prompt;
mod property_names;
mod reachability;
mod remote;
mod request;
#[cfg(test)]
mod tests;
mod tool_schema;
mod wire;

pub use catalog::{ModelFlags, Models};
pub use errors::failure::ModelError;
pub use handle::Model;
pub use meter::Meter;
pub use prompt::turns::OPENING;
pub use property_names::{Names, sent_names, subschemas};
pub use request::*;
pub use tool_schema::Schema;
