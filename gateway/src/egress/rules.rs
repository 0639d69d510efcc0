//! `tools.egress.allow`, applied to a host and its addresses.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use claw_config::{EgressConfig, EgressHosts, EgressRule};
use url::Host;

use super::public::is_public;

pub struct Egress(Vec<EgressRule>);

impl Egress {
    pub fn new(config: &EgressConfig) -> Self {
        Self(config.rules())
    }

    /// The host's addresses that are public or listed. A name that cannot be looked up has none.
    /// Connect to these, and not to the name: a second look-up could give others.
    ///
    /// A look-up cannot be stopped, so it keeps `reserved` until it ends, even if the caller stops waiting.
    pub async fn addresses(
        &self,
        host: &Host<&str>,
        port: u16,
        reserved: impl Send + 'static,
    ) -> Vec<SocketAddr> {
        let mut addresses = match *host {
            Host::Ipv4(address) => vec![(address, port).into()],
            Host::Ipv6(address) => vec![(address, port).into()],
            Host::Domain(name) => {
                let target = (name.to_owned(), port);
                let lookup = tokio::task::spawn_blocking(move || {
                    let _reserved = reserved;
                    Vec::from_iter(target.to_socket_addrs().into_iter().flatten())
                });
                lookup.await.unwrap_or_default()
            }
        };
        addresses.retain(|&address| {
            is_public(address.ip()) || self.lists(host, Some(address.ip()), port)
        });
        addresses
    }

    /// Whether an entry admits the host as it is written. It looks no name up, because a look-up
    /// would itself carry data out.
    pub fn names(&self, host: &Host<&str>, port: u16) -> bool {
        let address = match *host {
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
            Host::Domain(_) => None,
        };
        self.lists(host, address, port)
    }

    fn lists(&self, host: &Host<&str>, address: Option<IpAddr>, port: u16) -> bool {
        let name = match *host {
            Host::Domain(name) => name.strip_suffix('.').unwrap_or(name),
            Host::Ipv4(_) | Host::Ipv6(_) => "",
        };
        self.0.iter().any(|rule| {
            let has_host = match &rule.hosts {
                EgressHosts::Name(listed) => name == listed,
                EgressHosts::NamesBelow(parent) => {
                    (name.strip_suffix(parent.as_str())).is_some_and(|start| start.ends_with('.'))
                }
                EgressHosts::Range(range) => {
                    address.is_some_and(|it| range.contains(&it.to_canonical()))
                }
            };
            has_host && rule.port.is_none_or(|it| it == port)
        })
    }
}
