//! What a reverse proxy says of its client, believed only from a trusted address.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderMap;
use claw_config::{AuthMode, Config, TrustedProxyConfig, canonical_user};
use ipnet::IpNet;

use super::Error;
use super::principal::{Directory, Principal, widest};
use crate::domain::{Identity, IdentitySource};

pub const FORWARDED_FOR: &str = "x-forwarded-for";
/// With this header a proxy narrows a user's scopes.
const SCOPES_HEADER: &str = "x-openclaw-scopes";

pub struct Proxies {
    trusted: Vec<IpNet>,
    /// Set if proxies may name the user too.
    login: Option<TrustedProxyConfig>,
}

impl Proxies {
    pub fn new(config: &Config) -> Self {
        let auth = &config.gateway.auth;
        let login = auth.trusted_proxy.clone();
        Self {
            trusted: config.trusted_proxies(),
            login: login.filter(|_| auth.mode() == AuthMode::TrustedProxy),
        }
    }

    pub fn trusts(&self, address: IpAddr) -> bool {
        self.trusted.iter().any(|range| range.contains(&address))
    }

    /// Each proxy appends the address that it saw, so the client may have forged all before the last untrusted one.
    pub fn client_address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lines = headers.get_all(FORWARDED_FOR).iter().rev();
        let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','));
        let mut client = peer;
        while self.trusts(client)
            && let Some(hop) = hops.next().and_then(parse_hop)
        {
            client = hop;
        }
        client
    }

    /// `None` unless the mode is `trusted-proxy`.
    pub fn user(
        &self,
        peer: IpAddr,
        headers: &HeaderMap,
        directory: &Directory,
    ) -> Option<Result<Principal, Error>> {
        let login = self.login.as_ref()?;
        let user = self.named_user(login, peer, headers);
        Some(user.map_err(Error::NoValidUser).and_then(|user| {
            let lines = headers.get_all(SCOPES_HEADER).iter();
            let cap = lines
                .map(|line| widest(line.to_str().unwrap_or_default().split(',')))
                .min();
            let lines = login
                .groups_header
                .iter()
                .flat_map(|name| headers.get_all(name));
            let groups = lines
                .filter_map(|line| str::from_utf8(line.as_bytes()).ok())
                .flat_map(|line| line.split(','));
            directory.principal(Identity {
                groups: groups
                    .map(str::trim)
                    .filter(|it| !it.is_empty())
                    .map(str::to_owned)
                    .collect(),
                scope_cap: cap.map(Vec::from_iter),
                ..Identity::new(IdentitySource::Proxy, user)
            })
        }))
    }

    /// Whether a proxy may name this user.
    pub fn admits(&self, user: &str) -> bool {
        let wanted = canonical_user(user);
        self.login.as_ref().is_some_and(|login| {
            let mut allowed = login.allow_users.iter();
            login.allow_users.is_empty() || allowed.any(|name| canonical_user(name) == wanted)
        })
    }

    fn named_user<'a>(
        &self,
        login: &TrustedProxyConfig,
        peer: IpAddr,
        headers: &'a HeaderMap,
    ) -> Result<&'a str, String> {
        if !self.trusts(peer) {
            return Err(format!("{peer} is not in gateway.trustedProxies"));
        }
        if peer.is_loopback() && !login.allow_loopback {
            return Err("a proxy on loopback needs gateway.auth.trustedProxy.allowLoopback".into());
        }
        let missing = |name: &str| format!("the proxy sent no {name} header");
        for name in &login.required_headers {
            if headers.get(name).is_none_or(|value| value.is_empty()) {
                return Err(missing(name));
            }
        }
        let user =
            only_header(headers, &login.user_header)?.ok_or_else(|| missing(&login.user_header))?;
        if !self.admits(user) {
            return Err("this user is not in gateway.auth.trustedProxy.allowUsers".into());
        }
        Ok(user)
    }
}

/// The header's text, if it is there once. Two could be the proxy's and the client's own.
pub fn only_header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, String> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    let text =
        str::from_utf8(value.as_bytes()).map_err(|_| format!("the header {name} is not UTF-8"))?;
    // Some proxies join repeated headers with a comma.
    if values.next().is_some() || text.contains(',') {
        return Err(format!("the header {name} has more than one value"));
    }
    Ok(Some(text.trim()).filter(|text| !text.is_empty()))
}

/// Some load balancers add the port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(hop).ok()?.trim();
    let with_port = || text.parse().ok().map(|address: SocketAddr| address.ip());
    Some(text.parse().ok().or_else(with_port)?.to_canonical())
}
