//! Which web pages may open a socket. Other clients send no `Origin`, and are not asked for one.

use axum::http::HeaderMap;
use url::Url;

use super::Error;
use crate::transcript::headline;

pub struct Origin {
    sent: String,
    /// The gateway's own origins, by the name under which the browser reached it.
    own: Vec<String>,
}

impl Origin {
    pub fn of(headers: &HeaderMap, is_from_trusted_proxy: bool) -> Option<Self> {
        let text = |name: &str| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()));
        // The first of a list is from the proxy that is nearest to the browser.
        let forwarded = |name| {
            let list = text(name).filter(|_| is_from_trusted_proxy)?;
            Some(list.split(',').next()?.trim().to_owned())
        };
        let sent = text("origin")?.into_owned();
        let schemes: &[&str] = match forwarded("x-forwarded-proto").as_deref() {
            Some("https" | "wss") => &["https"],
            _ => &["http", "https"],
        };
        let mut own = Vec::new();
        let host = text("host").map(String::from);
        for host in host.into_iter().chain(forwarded("x-forwarded-host")) {
            own.extend(schemes.iter().map(|scheme| format!("{scheme}://{host}")));
        }
        Some(Self { sent, own })
    }

    /// The gateway's own origin passes, and any that is listed.
    pub fn check<'a>(&'a self, allowed: impl Iterator<Item = &'a String>) -> Result<(), Error> {
        let parsed = Url::parse(&self.sent).ok().filter(Url::has_host);
        let is_same_as = |other: &str| {
            let (Some(sent), Ok(other)) = (&parsed, Url::parse(other.trim())) else {
                return false;
            };
            (sent.scheme(), sent.host(), sent.port())
                == (other.scheme(), other.host(), other.port())
        };
        let is_listed = |entry: &String| entry == "*" || is_same_as(entry);
        if self.own.iter().chain(allowed).any(is_listed) {
            return Ok(());
        }
        Err(Error::OriginNotAllowed(headline(&self.sent, 200)))
    }
}
