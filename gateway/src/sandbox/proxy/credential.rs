//! An entry of `tools.egress.credentials`, and the requests that it is for.

use claw_config::{EgressCredential, names_tenant};
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::domain::Tenant;

pub struct Credential {
    pub url: Url,
    pub headers: HeaderMap,
    tenants: Option<Vec<String>>,
}

impl Credential {
    /// Validation has already refused what gives `None`.
    pub fn new(config: &EgressCredential) -> Option<Self> {
        let headers = config.headers.iter().map(|(name, value)| {
            let mut value = HeaderValue::from_str(value.expose().trim()).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        });
        Some(Self {
            url: config.parsed_url()?,
            headers: headers.collect::<Option<_>>()?,
            tenants: config.tenants.clone(),
        })
    }

    pub fn serves(&self, tenant: &Tenant) -> bool {
        match &self.tenants {
            Some(names) => names.iter().any(|it| names_tenant(it, tenant.as_str())),
            None => tenant.is_default(),
        }
    }

    /// Whether `url` is at or below the entry's, however a server reads its path.
    pub fn covers(&self, url: &Url) -> bool {
        let folder = self.url.path().trim_end_matches('/');
        let is_below = |rest: &str| {
            let rest = percent_decode_str(rest).decode_utf8_lossy();
            // Some servers decode twice, take a backslash for a slash, or cut a name at a semicolon.
            let rest = percent_decode_str(&rest).decode_utf8_lossy();
            !rest.split(['/', '\\', ';']).any(|name| name.trim() == "..")
        };
        let rest = url.path().strip_prefix(folder);
        let rest = rest.filter(|it| it.is_empty() || it.starts_with('/'));
        url.origin() == self.url.origin() && (folder.is_empty() || rest.is_some_and(is_below))
    }
}
