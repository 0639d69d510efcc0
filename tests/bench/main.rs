//! The benchmark. `docs/performance.md` describes its method.

mod chart;
mod colleagues;
mod connection;
mod gateway;
mod meter;
mod model;
mod reader;
mod reply;
mod report;
mod scenarios;
mod script;
mod servers;
mod targets;

use std::{panic::AssertUnwindSafe, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Parser, Subcommand, ValueEnum, value_parser};
use futures_util::FutureExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{
    gateway::Gateway,
    model::Model,
    report::{Recorder, Report},
    scenarios::{Load, Scenario},
};

/// Measures Claw Gateway, or any gateway that speaks OpenClaw's protocol. Needs Linux.
///
/// The exit status is 1 if a scenario failed, as it does on a wrong reply. A missed target is no failure.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// What to run [default: everything]
    scenarios: Vec<Scenario>,
    /// The loads of `neighbours` to run, with commas between them [default: all]
    #[arg(long, value_name = "LOAD", value_delimiter = ',')]
    only: Vec<Load>,
    /// How many pods to start, on Postgres and NATS
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..=32))]
    pods: u8,
    /// Start one process, on SQLite and without NATS
    #[arg(long, conflicts_with = "pods")]
    bare: bool,
    /// The program to start [default: the claw-gateway beside this one]
    #[arg(long, value_name = "FILE")]
    gateway: Option<PathBuf>,
    /// Measure the gateway at this ws:// URL instead. Repeat it for each pod
    #[arg(long, requires_all = ["token", "model_port"], conflicts_with_all = ["pods", "bare", "gateway"])]
    url: Vec<String>,
    /// That gateway's token
    #[arg(long, requires = "url")]
    token: Option<String>,
    /// That gateway calls the scripted model at http://127.0.0.1:PORT/v1
    #[arg(long, value_name = "PORT", requires = "url")]
    model_port: Option<u16>,
    /// A process of that gateway, whose CPU and memory count with its descendants'. Repeatable
    #[arg(long, requires = "url")]
    pid: Vec<u32>,
    /// A shell command that runs that gateway. Its start is timed, and its processes count
    #[arg(long, value_name = "COMMAND", requires = "url")]
    start: Option<String>,
    /// After that gateway, measure our three pods, with the relative targets derived from it
    #[arg(long, requires = "url", conflicts_with = "against")]
    compare: bool,
    /// A shell command that runs a proxy for `completions` to compare with. It must serve the model at $MODEL_URL as `openclaw`, on $PORT, to the key $KEY
    #[arg(long, value_name = "COMMAND")]
    proxy: Option<String>,
    /// Take the cumulative text in deltas, even if the gateway offers to leave it out
    #[arg(long)]
    no_delta_only: bool,
    /// Multiplies counts, sizes and durations: above 0, and at most 1
    #[arg(long, default_value_t = 1.0, value_parser = fraction)]
    scale: f64,
    /// How many turns a session takes before a new one replaces it
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    session_turns: u32,
    /// A scenario that takes longer than this fails [default: 150, 300 for `workspace` and `approvals`, and 1200 for `neighbours`]
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<u32>,
    /// The JSON of a run on OpenClaw, from which to derive the relative targets
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Write the JSON here, and not after the table
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Print an SVG chart from the JSON of a run with --compare, or of two runs
    Chart {
        ours: PathBuf,
        openclaw: Option<PathBuf>,
    },
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&it| it > 0.0 && it <= 1.0);
    number.ok_or("expected a number above 0, and at most 1")
}

/// What the scenarios share.
struct Bench {
    options: Options,
    model: Model,
    /// The gateway at `--url`.
    other: Option<Gateway>,
}

impl Bench {
    /// Ours is started anew, so that no scenario inherits another's memory or tables.
    async fn gateway(&self) -> Result<Gateway> {
        match &self.other {
            Some(other) => Ok(other.clone()),
            None => Gateway::start(self, self.options.pods.into()).await,
        }
    }

    /// The same, with named tenants if it is ours.
    async fn company(&self) -> Result<Gateway> {
        match &self.other {
            Some(other) => Ok(other.clone()),
            None => Gateway::start_for_colleagues(self, self.options.pods.into(), false).await,
        }
    }

    /// Our gateway's program.
    fn program(&self) -> Result<PathBuf> {
        let program = match &self.options.gateway {
            Some(program) => std::path::absolute(program)?,
            None => std::env::current_exe()?.with_file_name("claw-gateway"),
        };
        ensure!(program.is_file(), "{} is not a file", program.display());
        Ok(program)
    }

    fn count(&self, full: usize) -> usize {
        ((full as f64 * self.options.scale) as usize).max(2)
    }

    fn seconds(&self, full: f64) -> Duration {
        Duration::from_secs_f64(full * self.options.scale)
    }

    /// Ends the other gateway if it was started here, and turns to ours.
    fn leave_other(&mut self) {
        let Options {
            url, pid, token, ..
        } = &mut self.options;
        (self.other, *url, *pid, *token) = (None, Vec::new(), Vec::new(), None);
    }

    /// Runs the chosen scenarios whose names pass `filter`.
    async fn measure(&self, filter: fn(&str) -> bool) -> Result<Report> {
        let (chosen, mut report) = (&self.options.scenarios, Report::new(&self.options)?);
        for &scenario in Scenario::value_variants() {
            let is_chosen = chosen.is_empty() || chosen.contains(&scenario);
            if scenario == Scenario::Floor || (is_chosen && filter(&scenario.name())) {
                self.run(scenario, &mut report).await;
            }
        }
        Ok(report)
    }

    async fn run(&self, scenario: Scenario, report: &mut Report) {
        let name = scenario.name();
        if scenario.needs_our_cluster() && (self.options.bare || self.other.is_some()) {
            report.skipped.push(name);
            return;
        }
        eprintln!("{name} ...");
        let mut recorder = Recorder::new(&name, report);
        // It is one task for all connections. On a task's budget, some would wait for seconds to
        // have their events read, and that would count against the gateway.
        let work = tokio::task::unconstrained(scenario.run(self, &mut recorder));
        // The harness reports a server that does not start by panicking.
        let work = AssertUnwindSafe(work).catch_unwind();
        let limit = self.options.time_limit.unwrap_or(scenario.time_limit());
        let outcome = match tokio::time::timeout(Duration::from_secs(limit.into()), work).await {
            Ok(outcome) => outcome.unwrap_or_else(|_| Err(anyhow!("panicked; see above"))),
            Err(_) => Err(anyhow!("not done within {limit} s")),
        };
        if let Err(error) = outcome {
            report.failures.insert(name, format!("{error:#}"));
        }
    }
}

// One thread, and one for the model: waking other threads would add to every time measured.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if let Some(Command::Chart { ours, openclaw }) = &options.command {
        let mut ours = Report::read(ours)?;
        let openclaw = match openclaw {
            Some(path) => Report::read(path)?,
            None => *ours
                .against
                .take()
                .context("that run compared nothing: name another")?,
        };
        print!("{}", chart::draw(&ours, &openclaw)?);
        return Ok(ExitCode::SUCCESS);
    }
    let mut against = options.against.as_deref().map(Report::read).transpose()?;
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;

    let mut bench = Bench {
        model: Model::serve(options.model_port.unwrap_or(0)).context("cannot serve the model")?,
        options,
        other: None,
    };
    if !bench.options.url.is_empty() {
        bench.other = Some(Gateway::other(&bench.options).await?);
    }
    let mut has_failed = false;
    if bench.options.compare {
        let theirs = bench.measure(targets::compares).await?;
        println!("{theirs}");
        has_failed = !theirs.failures.is_empty();
        against = Some(theirs);
        bench.leave_other();
    }
    let mut report = bench.measure(|_| true).await?;
    if bench.other.is_none() {
        targets::judge(&mut report, against.as_ref());
        report.against = against.map(Box::new);
    }
    print!("{report}");
    match &bench.options.json {
        Some(path) => std::fs::write(path, serde_json::to_string_pretty(&report)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => println!("\n{}", serde_json::to_string(&report)?),
    }
    Ok(u8::from(has_failed || !report.failures.is_empty()).into())
}
