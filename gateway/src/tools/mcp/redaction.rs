//! Removing secrets that a server has repeated.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// Shorter values, such as `1` or `--stdio`, are not treated as secrets.
const MIN_SECRET_BYTES: usize = 8;
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// It also finds a secret as a URL or JSON would spell it.
pub fn without(secrets: impl IntoIterator<Item = impl AsRef<str>>, mut text: String) -> String {
    for secret in secrets {
        let secret = secret.as_ref();
        let in_url = utf8_percent_encode(secret, ESCAPED_IN_URLS).to_string();
        let in_json = secret.replace('/', "\\/");
        for spelling in [secret, &in_url, &in_json] {
            if secret.len() >= MIN_SECRET_BYTES && text.contains(spelling) {
                text = text.replace(spelling, "[redacted]");
            }
        }
    }
    text
}
