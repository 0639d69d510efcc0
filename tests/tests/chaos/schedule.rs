//! Which fault strikes when. The seed decides, and nothing here has an effect.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    KillAll,
    Freeze,
    Drain,
    RollingRestart,
    /// A fourth pod joins, and is drained again.
    Add,
    NatsRestart,
    NatsDown,
    NatsCutOff,
    PostgresRestart,
    PostgresDown,
    PostgresCutOff,
    /// One pod's commits arrive, and their answers do not.
    CommitUnanswered,
    ProviderStalls,
    ProviderResets,
    Provider429,
    Provider500,
    ClientStopsReading,
    SettingsChange,
}

use Fault::*;

impl Fault {
    pub fn kills(self) -> bool {
        matches!(self, Kill | KillAll)
    }

    pub fn drains(self) -> bool {
        matches!(self, Drain | RollingRestart | Add)
    }

    pub fn stops_postgres(self) -> bool {
        matches!(self, PostgresRestart | PostgresDown)
    }

    /// Whether a pod lives on, and cannot learn what has become of its runs.
    pub fn isolates(self) -> bool {
        self.stops_postgres() || matches!(self, Freeze | PostgresCutOff | CommitUnanswered)
    }

    pub fn harms(self) -> bool {
        self.kills() || self.isolates()
    }

    pub fn stops_nats(self) -> bool {
        matches!(self, NatsDown | NatsCutOff)
    }

    fn duration(self, random: &mut Rng) -> Duration {
        Duration::from_millis(random.u64(match self {
            KillAll | Drain | RollingRestart | NatsRestart | PostgresRestart | SettingsChange => {
                0..=0
            }
            Kill | CommitUnanswered => 500..=3000,
            Provider429 | Provider500 | ProviderResets | ProviderStalls => 500..=3000,
            // Past the lease, and the sweep that follows it.
            Freeze | PostgresCutOff => 7500..=10_000,
            Add | NatsDown | NatsCutOff | ClientStopsReading => 5000..=12_000,
            PostgresDown => 20_000..=20_000,
        }))
    }
}

#[derive(Debug, PartialEq)]
pub struct Step {
    /// The calm before it.
    pub pause: Duration,
    pub fault: Fault,
    pub duration: Duration,
    /// Chooses the pod.
    pub aim: usize,
}

/// An endless series of faults of one part. The lanes run at once, so their faults overlap.
pub struct Lane {
    random: Rng,
    faults: &'static [Fault],
    longest_pause_ms: u64,
    /// Dealt like cards, so that every fault has its turn.
    deck: Vec<Fault>,
    is_first: bool,
}

pub struct Schedule {
    /// These end every pod, so they come only in the first eighth of a run. From then on one pod
    /// is never ended, and shows whether anything leaks.
    pub opening: Lane,
    pub pods: Lane,
    pub nats: Lane,
    pub postgres: Lane,
    pub outside: Lane,
    pub settings: Lane,
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut lane = |longest_pause_ms, faults| Lane {
            random: random.fork(),
            faults,
            longest_pause_ms,
            deck: Vec::new(),
            is_first: true,
        };
        Self {
            opening: lane(24_000, &[KillAll, RollingRestart][..]),
            pods: lane(18_000, &[Kill, Kill, Freeze, Freeze, Drain, Add]),
            nats: lane(36_000, &[NatsRestart, NatsDown, NatsCutOff]),
            postgres: lane(
                56_000,
                &[
                    PostgresRestart,
                    PostgresDown,
                    PostgresCutOff,
                    PostgresCutOff,
                    CommitUnanswered,
                    CommitUnanswered,
                ],
            ),
            outside: lane(
                30_000,
                &[
                    ProviderStalls,
                    ProviderResets,
                    Provider429,
                    Provider500,
                    ClientStopsReading,
                ],
            ),
            settings: lane(30_000, &[SettingsChange]),
        }
    }
}

impl Iterator for Lane {
    type Item = Step;

    fn next(&mut self) -> Option<Step> {
        if self.deck.is_empty() {
            self.deck = self.faults.to_vec();
            self.random.shuffle(&mut self.deck);
        }
        let fault = self.deck.pop()?;
        // Even a short run meets a fault of each lane.
        let haste = if std::mem::take(&mut self.is_first) {
            5
        } else {
            1
        };
        let pause = self
            .random
            .u64(self.longest_pause_ms / 8..self.longest_pause_ms);
        Some(Step {
            pause: Duration::from_millis(pause / haste),
            fault,
            duration: fault.duration(&mut self.random),
            aim: self.random.usize(..1 << 16),
        })
    }
}
