//! Which web pages may open a socket. Other clients send no `Origin`, and are not asked for one.

use axum::http::HeaderMap;
use claw_protocol::ErrorShape;
use serde_json::json;
use url::Url;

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
        let hosts = [
            text("host").map(String::from),
            forwarded("x-forwarded-host"),
        ];
        let hosts = hosts.iter().flatten();
        let own = hosts.flat_map(|host| {
            schemes
                .iter()
                .map(move |scheme| format!("{scheme}://{host}"))
        });
        Some(Self {
            sent,
            own: own.collect(),
        })
    }

    /// The gateway's own origin passes, and any that is listed.
    pub fn check(&self, allowed: &[String]) -> Result<(), ErrorShape> {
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
        let message = format!(
            "origin not allowed: add {} to gateway.controlUi.allowedOrigins",
            headline(&self.sent, 200)
        );
        Err(ErrorShape::invalid(message)
            .with_details(json!({"code": "CONTROL_UI_ORIGIN_NOT_ALLOWED"})))
    }
}
