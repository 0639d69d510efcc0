//! A member's message, as it is stored until it is handled.

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Written {
    /// In Slack's format.
    pub text: String,
    /// The thread that it was written in.
    pub thread: Option<String>,
    pub is_direct: bool,
    /// False for one that counts only because of where it was written.
    pub is_addressed: bool,
    pub channel_prompt: Option<String>,
    pub files: Vec<SharedFile>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedFile {
    pub name: Option<String>,
    pub mimetype: Option<String>,
    pub url_private: Option<String>,
}
