//! Failed log-ins by client address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use claw_config::RateLimitConfig;
use claw_protocol::ErrorShape;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

/// Further addresses count as locked out until some of these have been forgotten.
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
    /// Behind a local proxy every client is on loopback, so it is spared only if no secret can be guessed.
    pub fn new(config: &RateLimitConfig, has_guessable_secret: bool) -> Self {
        let duration = |ms: u32| Duration::from_millis(ms.into());
        Self {
            max_attempts: config.max_attempts.unwrap_or(10),
            window: duration(config.window_ms.unwrap_or(60_000)),
            lockout: duration(config.lockout_ms.unwrap_or(300_000)),
            exempts_loopback: config.exempt_loopback.unwrap_or(!has_guessable_secret),
            table: Mutex::new(Table {
                tallies: HashMap::new(),
                pruned: Instant::now(),
            }),
        }
    }

    /// Holds the table's lock, so that guesses sent at once are judged one after another.
    pub fn of(&self, address: IpAddr) -> Attempts<'_> {
        let (mut table, now) = (self.table.lock(), Instant::now());
        if now - table.pruned > PRUNE_EVERY {
            table.tallies.retain(|_, tally| tally.until > now);
            table.pruned = now;
        }
        Attempts {
            failures: self,
            table,
            address,
            now,
        }
    }
}

/// One address's failures.
pub struct Attempts<'a> {
    failures: &'a Failures,
    table: MutexGuard<'a, Table>,
    address: IpAddr,
    now: Instant,
}

impl Attempts<'_> {
    /// The refusal, if the address has had too many failures.
    pub fn lockout(&self) -> Option<ErrorShape> {
        let wait = match self.table.tallies.get(&subscriber_of(self.address)) {
            _ if self.is_exempt() => return None,
            Some(tally) if tally.failures < self.failures.max_attempts => return None,
            Some(tally) => tally.until.checked_duration_since(self.now)?,
            None if self.table.tallies.len() < MAX_ADDRESSES => return None,
            None => PRUNE_EVERY,
        };
        Some(too_many(wait))
    }

    /// Returns whether the failure counted. One during a lockout does not, so that lockouts end.
    pub fn count_failure(&mut self) -> bool {
        if self.is_exempt() || self.lockout().is_some() {
            return false;
        }
        let (limits, address, now) = (self.failures, self.address, self.now);
        let fresh = || Tally {
            failures: 0,
            until: now + limits.window,
        };
        let tally = self
            .table
            .tallies
            .entry(subscriber_of(address))
            .or_insert_with(fresh);
        if tally.until <= now {
            *tally = fresh();
        }
        tally.failures += 1;
        if tally.failures == limits.max_attempts {
            tally.until = now + limits.lockout;
            tracing::warn!(%address, "too many failed log-ins");
        }
        true
    }

    fn is_exempt(&self) -> bool {
        self.failures.exempts_loopback && self.address.is_loopback()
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
