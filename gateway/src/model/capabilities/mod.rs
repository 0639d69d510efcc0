//! What each model accepts, from a built-in table, from its server and from the settings.

pub mod discovery;
pub mod profile;
pub mod table;
