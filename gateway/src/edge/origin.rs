//! Which web pages may open a socket. Other clients send no `Origin`, and are not asked for one.

use axum::http::{HeaderMap, header};
use claw_protocol::ErrorShape;
use serde_json::json;
use url::Url;

use crate::transcript::headline;

pub struct Origin {
    sent: String,
    host: String,
}

impl Origin {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let text = |name| {
            headers
                .get(name)
                .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        };
        Some(Self {
            sent: text(header::ORIGIN)?,
            host: text(header::HOST).unwrap_or_default(),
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
        let is_own = ["http", "https"]
            .iter()
            .any(|scheme| is_same_as(&format!("{scheme}://{}", self.host)));
        if is_own
            || allowed
                .iter()
                .any(|entry| entry == "*" || is_same_as(entry))
        {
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
