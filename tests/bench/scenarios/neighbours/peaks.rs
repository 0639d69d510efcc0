//! The most memory that each pod takes under one load, and whether it survives.

use std::{cell::Cell, pin::pin, time::Duration};

use claw_tests::{Cgroup, Pod};

use super::config::MIB;
use crate::{gateway::Gateway, report::Recorder};

/// The kernel keeps the peak, but not that of a process which has died.
const READ_EVERY: Duration = Duration::from_millis(100);

pub struct Peaks<'a>(Vec<Watched<'a>>);

struct Watched<'a> {
    pod: &'a Pod,
    rss: Cell<u64>,
    /// `None` also if its peak cannot be reset.
    cgroup: Option<&'a Cgroup>,
}

impl<'a> Peaks<'a> {
    pub fn reset(gateway: &'a Gateway) -> Self {
        let pods = gateway.pods.iter().enumerate().map(|(index, pod)| {
            // If this fails, the peak is that of the pod's whole life, which is no lower.
            let _ = std::fs::write(format!("/proc/{}/clear_refs", pod.id()), "5");
            let cgroup = gateway.cgroups.get(index).map(|it| &**it);
            Watched {
                pod,
                rss: Cell::new(0),
                cgroup: cgroup.filter(|it| it.reset_peak_memory().is_ok()),
            }
        });
        Self(pods.collect())
    }

    pub async fn watch_during<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            let ended = tokio::time::timeout(READ_EVERY, &mut work).await;
            for Watched { pod, rss, .. } in self.0.iter().filter(|it| it.pod.is_running()) {
                rss.set(rss.get().max(pod.peak_memory().unwrap_or(0)));
            }
            if let Ok(result) = ended {
                return result;
            }
        }
    }

    pub fn record(&self, out: &mut Recorder<'_>) {
        let mebibytes = |bytes: u64| bytes as f64 / MIB as f64;
        let dead = self.0.iter().filter(|it| !it.pod.is_running());
        out.put("deaths", dead.count() as f64, "pods");
        let highest = self.0.iter().map(|it| it.rss.get()).max();
        out.put("peak-rss", highest.map(mebibytes), "MiB");
        for (index, watched) in self.0.iter().enumerate() {
            let mut out = out.under(&format!("pod{index}"));
            out.put("rss", mebibytes(watched.rss.get()), "MiB");
            let cgroup = watched.cgroup.and_then(Cgroup::peak_memory);
            out.put("cgroup", cgroup.map(mebibytes), "MiB");
            if !watched.pod.is_running() {
                let log = watched.pod.stderr();
                let last = log.lines().last().unwrap_or_default();
                out.note(&format!("died, and its log ends with: {last:.200}"));
            }
        }
    }
}
