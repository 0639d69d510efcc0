//! Some tenants chat on pods with little memory, while another brings one heavy load after another.

mod config;
mod jpeg;
mod loads;
mod noisy;
mod others;
mod peaks;
mod seed;
mod socket;
mod tally;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use claw_tests::Cgroup;
use sqlx::{Connection, PgConnection};

pub use self::loads::Load;
use self::{
    config::{MIB, POD_MEMORY, Scale},
    noisy::Target,
    others::Others,
    peaks::Peaks,
};
use crate::{Bench, gateway::Gateway, report::Recorder, servers::Servers};

const WARM_UP_SECONDS: f64 = 3.0;
const QUIET_SECONDS: f64 = 10.0;
/// How long what a load has left behind may go on before the next one starts.
const SETTLE_SECONDS: f64 = 15.0;
const IDLE_CORES: f64 = 0.25;

pub async fn neighbours(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let scale = Scale(bench.options.scale);
    let mut config = config::config(scale);
    let memory_limit = match Cgroup::with_memory_limit(POD_MEMORY) {
        Ok(_) => Some(POD_MEMORY),
        Err(error) => {
            out.note(&format!(
                "no cgroup can be made ({error}), so the pods have gateway.limits.memoryBytes, \
                 and nothing ends one that takes more"
            ));
            config["gateway"]["limits"]["memoryBytes"] = POD_MEMORY.into();
            None
        }
    };
    let servers = Servers::start().await;
    let database_url = servers.database_url();
    let gateway = Gateway::start_configured(bench, servers, &config, memory_limit).await?;
    let mut stage = Stage {
        bench,
        scale,
        database: PgConnection::connect(&database_url).await?,
        database_url,
        others: Others::new(),
        gateway,
    };
    let quiet_ms = stage.quiet(&mut out.under("quiet")).await?;

    let (only, mut failures) = (&bench.options.only, Vec::new());
    for &load in Load::value_variants() {
        if only.is_empty() || only.contains(&load) {
            let name = load.name();
            eprintln!("neighbours.{name} ...");
            stage.settle().await?;
            if let Err(error) = stage.measure(load, quiet_ms, &mut out.under(&name)).await {
                failures.push(format!("{name}: {error:#}"));
            }
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}

/// What all loads are measured on.
struct Stage<'a> {
    bench: &'a Bench,
    scale: Scale,
    database: PgConnection,
    database_url: String,
    others: Others,
    gateway: Gateway,
}

impl Stage<'_> {
    /// Returns the median time of the others' turn, in milliseconds.
    async fn quiet(&mut self, out: &mut Recorder<'_>) -> Result<f64> {
        let pause = |seconds| tokio::time::sleep(self.scale.seconds(seconds));
        self.others
            .chat_during(&self.gateway, pause(WARM_UP_SECONDS))
            .await;
        let peaks = Peaks::reset(&self.gateway);
        let chatting = self.others.chat_during(&self.gateway, pause(QUIET_SECONDS));
        let (seen, ()) = peaks.watch_during(chatting).await;
        peaks.record(out);
        let median = seen.record(None, &mut out.under("others"));
        median.context("no turn succeeded on the quiet gateway")
    }

    async fn measure(&mut self, load: Load, quiet_ms: f64, out: &mut Recorder<'_>) -> Result<()> {
        let peaks = Peaks::reset(&self.gateway);
        let target = Target {
            urls: self.gateway.urls.clone(),
            program: self.bench.program()?,
            database_url: self.database_url.clone(),
            scale: self.scale,
        };
        let mut running = noisy::start(target, async move |noisy| load.run(noisy).await);
        peaks.watch_during(running.prepared()).await;

        let (started, bytes_before) = (Instant::now(), database_bytes(&mut self.database).await?);
        let chatting = self.others.chat_during(&self.gateway, running.ended());
        let (seen, ended) = peaks.watch_during(chatting).await;
        out.put("time", started.elapsed().as_secs_f64(), "s");
        peaks.record(out);
        seen.record(Some(quiet_ms), &mut out.under("others"));
        let growth = database_bytes(&mut self.database).await? - bytes_before;
        out.put("database-growth", growth as f64 / MIB as f64, "MiB");
        let (tally, outcome) = ended?;
        tally.record(out);
        outcome
    }

    /// Keeps one load's effects out of the next one's figures.
    async fn settle(&mut self) -> Result<()> {
        if self.gateway.replace_dead_pods(self.bench).await? > 0 {
            self.others = Others::new();
        }
        let processes = self.gateway.processes();
        let idle =
            async { while processes.cores_used(Duration::from_millis(500)).await > IDLE_CORES {} };
        let _ = tokio::time::timeout(self.scale.seconds(SETTLE_SECONDS), idle).await;
        Ok(())
    }
}

async fn database_bytes(database: &mut PgConnection) -> Result<i64> {
    let size = sqlx::query_scalar("SELECT pg_database_size(current_database())");
    Ok(size.fetch_one(database).await?)
}
