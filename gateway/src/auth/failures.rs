//! Failed log-ins by client address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use claw_config::RateLimitConfig;
use parking_lot::{Mutex, MutexGuard};

use super::Error;

/// Further addresses count as locked out. Evicting an entry instead would end its lockout early.
const MAX_ADDRESSES: usize = 100_000;
const PRUNE_EVERY: Duration = Duration::from_secs(10);

pub struct Failures {
    max_attempts: u32,
    window: Duration,
    lockout: Duration,
    exempts_loopback: bool,
    table: Arc<Mutex<Table>>,
}

struct Table {
    counts: HashMap<IpAddr, Count>,
    pruned: Instant,
}

struct Count {
    failures: u32,
    /// The end of the window, or of the lockout.
    until: Instant,
}

impl Failures {
    /// Behind a local proxy every client is on loopback, so it is exempt only if no secret can be guessed.
    pub fn new(
        config: &RateLimitConfig,
        has_guessable_secret: bool,
        previous: Option<&Self>,
    ) -> Self {
        let empty = || Table {
            counts: HashMap::new(),
            pruned: Instant::now(),
        };
        let duration = |ms: u32| Duration::from_millis(ms.into());
        Self {
            max_attempts: config.max_attempts.unwrap_or(10),
            window: duration(config.window_ms.unwrap_or(60_000)),
            lockout: duration(config.lockout_ms.unwrap_or(300_000)),
            exempts_loopback: config.exempt_loopback.unwrap_or(!has_guessable_secret),
            table: previous.map_or_else(|| Arc::new(empty().into()), |it| it.table.clone()),
        }
    }

    /// Holds the table's lock, so that guesses sent at once are judged one after another.
    pub fn of(&self, address: IpAddr) -> Attempts<'_> {
        let (mut table, now) = (self.table.lock(), Instant::now());
        if now - table.pruned > PRUNE_EVERY {
            table.counts.retain(|_, count| count.until > now);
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
    pub fn lockout(&self) -> Option<Error> {
        let wait = match self.table.counts.get(&network_of(self.address)) {
            _ if self.is_exempt() => return None,
            Some(count) if count.failures < self.failures.max_attempts => return None,
            Some(count) => count.until.checked_duration_since(self.now)?,
            None if self.table.counts.len() < MAX_ADDRESSES => return None,
            None => PRUNE_EVERY,
        };
        let retry_after_ms = wait.as_millis() as u64 + 1;
        Some(Error::LockedOut { retry_after_ms })
    }

    /// Returns whether the failure counted. One during a lockout does not, so that lockouts end.
    pub fn count_failure(&mut self) -> bool {
        if self.is_exempt() || self.lockout().is_some() {
            return false;
        }
        let (limits, now) = (self.failures, self.now);
        let fresh = || Count {
            failures: 0,
            until: now + limits.window,
        };
        let entry = self.table.counts.entry(network_of(self.address));
        let count = entry.or_insert_with(fresh);
        if count.until <= now {
            *count = fresh();
        }
        count.failures += 1;
        if count.failures == limits.max_attempts {
            count.until = now + limits.lockout;
            tracing::warn!(address = %self.address, "too many failed log-ins");
        }
        true
    }

    fn is_exempt(&self) -> bool {
        self.failures.exempts_loopback && self.address.is_loopback()
    }
}

/// An IPv6 client can take any address of its /64.
fn network_of(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}
