//! Failed log-ins by client address. Only a failure is ever turned away for them.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use claw_config::RateLimitConfig;
use claw_protocol::ErrorShape;
use parking_lot::Mutex;
use serde_json::json;

/// Further addresses go uncounted until some of these have been forgotten.
const MAX_ADDRESSES: usize = 100_000;
const PRUNE_EVERY: Duration = Duration::from_secs(10);

pub struct Failures {
    max_attempts: u32,
    window: Duration,
    lockout: Duration,
    exempts_loopback: bool,
    table: Mutex<Table>,
}

struct Table {
    tallies: HashMap<IpAddr, Tally>,
    pruned: Instant,
}

struct Tally {
    failures: u32,
    /// The end of the window, or of the lockout.
    until: Instant,
}

impl Failures {
    pub fn new(config: &RateLimitConfig) -> Self {
        let duration = |ms: u32| Duration::from_millis(ms.into());
        Self {
            max_attempts: config.max_attempts.unwrap_or(10),
            window: duration(config.window_ms.unwrap_or(60_000)),
            lockout: duration(config.lockout_ms.unwrap_or(300_000)),
            exempts_loopback: config.exempt_loopback.unwrap_or(true),
            table: Mutex::new(Table {
                tallies: HashMap::new(),
                pruned: Instant::now(),
            }),
        }
    }

    /// Counts a failure, and returns the refusal if the address has had too many.
    pub fn count(&self, address: IpAddr) -> Option<ErrorShape> {
        if self.exempts_loopback && address.is_loopback() {
            return None;
        }
        let (mut table, now) = (self.table.lock(), Instant::now());
        if now - table.pruned > PRUNE_EVERY {
            table.tallies.retain(|_, tally| tally.until > now);
            table.pruned = now;
        }
        let subscriber = subscriber_of(address);
        if table.tallies.len() >= MAX_ADDRESSES && !table.tallies.contains_key(&subscriber) {
            return None;
        }
        let fresh = || Tally {
            failures: 0,
            until: now + self.window,
        };
        let tally = table.tallies.entry(subscriber).or_insert_with(fresh);
        if tally.until <= now {
            *tally = fresh();
        }
        if tally.failures == self.max_attempts {
            return Some(too_many(tally.until - now));
        }
        tally.failures += 1;
        if tally.failures == self.max_attempts {
            tally.until = now + self.lockout;
            tracing::warn!(%address, "too many failed log-ins");
        }
        None
    }
}

/// An IPv6 client can take any address of its /64.
fn subscriber_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

fn too_many(wait: Duration) -> ErrorShape {
    let mut refusal = ErrorShape::invalid(
        "unauthorized: too many failed log-ins from this address (gateway.auth.rateLimit)",
    );
    refusal.retryable = true;
    refusal.retry_after_ms = Some(wait.as_millis() as u64 + 1);
    refusal.with_details(json!({"code": "AUTH_RATE_LIMITED"}))
}
