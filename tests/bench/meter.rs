//! CPU and memory of process trees, from `/proc`.

use std::time::{Duration, Instant};

use crate::report::Recorder;

/// Linux reports CPU time in hundredths of a second.
const TICK_MS: f64 = 10.0;

/// The roots of the trees that count.
#[derive(Clone)]
pub struct Processes {
    pub gateway: Vec<u32>,
    pub postgres: Option<u32>,
    pub nats: Option<u32>,
}

struct Stat {
    id: u32,
    parent: u32,
    cpu_ms: f64,
}

impl Stat {
    fn read(id: u32) -> Option<Self> {
        let text = std::fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
        let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
        // User and system time, its own and that of the children that it has waited for.
        let ticks = fields.get(11..15)?.iter().flat_map(|it| it.parse::<f64>());
        Some(Self {
            id,
            parent: fields[1].parse().ok()?,
            cpu_ms: ticks.sum::<f64>() * TICK_MS,
        })
    }

    fn all() -> Vec<Self> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.filter_map(Self::read).collect()
    }
}

fn tree<'a>(all: &'a [Stat], roots: &[u32]) -> Vec<&'a Stat> {
    let mut found: Vec<_> = all.iter().filter(|it| roots.contains(&it.id)).collect();
    let mut next = 0;
    while let Some(parent) = found.get(next).map(|it| it.id) {
        found.extend(
            all.iter()
                .filter(|it| it.parent == parent && !roots.contains(&it.id)),
        );
        next += 1;
    }
    found
}

impl Processes {
    /// The gateway's `Rss` or `Pss` in kB. `None` if its processes are unknown.
    pub fn memory(&self, kind: &str) -> Option<f64> {
        let kilobytes = |process: &Stat| {
            let text =
                std::fs::read_to_string(format!("/proc/{}/smaps_rollup", process.id)).ok()?;
            let rest = text.split_once(&format!("\n{kind}:"))?.1;
            rest.split_whitespace().next()?.parse::<f64>().ok()
        };
        let all = Stat::all();
        let sizes = tree(&all, &self.gateway).into_iter().filter_map(kilobytes);
        sizes.reduce(|sum, size| sum + size)
    }

    /// Of the gateway, Postgres and NATS.
    fn cpu_ms(&self) -> [Option<f64>; 3] {
        let all = Stat::all();
        [
            &self.gateway,
            self.postgres.as_slice(),
            self.nats.as_slice(),
        ]
        .map(|roots| {
            let times = tree(&all, roots).into_iter().map(|it| it.cpu_ms);
            times.reduce(|sum, time| sum + time)
        })
    }

    /// How many cores all of them use over the next `time`.
    pub async fn cores_used(&self, time: Duration) -> f64 {
        let total_ms = || self.cpu_ms().into_iter().flatten().sum::<f64>();
        let before = total_ms();
        tokio::time::sleep(time).await;
        (total_ms() - before) / 1000.0 / time.as_secs_f64()
    }

    pub fn meter(self) -> Meter {
        Meter {
            before: self.cpu_ms(),
            own_before: own_cpu_ms(),
            started: Instant::now(),
            processes: self,
        }
    }
}

fn own_cpu_ms() -> f64 {
    Stat::read(std::process::id()).map_or(0.0, |it| it.cpu_ms)
}

pub struct Meter {
    processes: Processes,
    before: [Option<f64>; 3],
    own_before: f64,
    started: Instant,
}

/// What was spent in one or more stretches of time.
#[derive(Default)]
pub struct Spent {
    /// Of the gateway, Postgres and NATS.
    cpu_ms: [Option<f64>; 3],
    own_cpu_ms: f64,
    seconds: f64,
}

impl Meter {
    pub fn add_to(self, spent: &mut Spent) {
        spent.seconds += self.started.elapsed().as_secs_f64();
        spent.own_cpu_ms += own_cpu_ms() - self.own_before;
        let readings = self.processes.cpu_ms().into_iter().zip(self.before);
        for (sum, (after, before)) in spent.cpu_ms.iter_mut().zip(readings) {
            *sum = after
                .zip(before)
                .map(|(after, before)| sum.unwrap_or(0.0) + after - before);
        }
    }

    /// See [`Spent::record`].
    pub fn stop(self, count: f64, operation: &str, out: &mut Recorder) -> Option<f64> {
        let mut spent = Spent::default();
        self.add_to(&mut spent);
        spent.record(count, operation, out)
    }
}

impl Spent {
    /// Records the rate of `count` operations and the CPU of each, and returns that CPU.
    pub fn record(&self, count: f64, operation: &str, out: &mut Recorder) -> Option<f64> {
        let parts = self.cpu_ms.map(|part| Some(part? / count));
        let total = parts[0].map(|_| parts.iter().flatten().sum());
        let unit = format!("ms/{operation}");
        out.put("rate", count / self.seconds, &format!("{operation}/s"));
        out.put("cpu", total, &unit);
        if parts[1].is_some() {
            for (name, part) in ["cpu.pods", "cpu.postgres", "cpu.nats"]
                .into_iter()
                .zip(parts)
            {
                out.put(name, part, &unit);
            }
        }
        out.put(
            "generator",
            self.own_cpu_ms / 1000.0 / self.seconds,
            "cores",
        );
        total
    }
}
