//! Checks that several sections' validation shares.

use crate::ConfigError;

pub(crate) const MAX_NAME_CHARS: usize = 64;

pub(crate) fn has_variable(text: &str) -> bool {
    text.contains("${")
}

/// The message leaves the URL out, since it may hold a password.
pub(crate) fn check_url(key: &[&str], text: &str, schemes: &[&str]) -> Result<(), ConfigError> {
    match url::Url::parse(text) {
        Ok(url) if schemes.contains(&url.scheme()) => Ok(()),
        _ => {
            let message = format!(
                "must be a URL that starts with {}:// or {}://",
                schemes[0], schemes[1]
            );
            Err(ConfigError::new(key, message))
        }
    }
}
