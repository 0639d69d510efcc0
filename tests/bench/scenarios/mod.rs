//! What is measured.

mod admin;
mod approvals;
mod completions;
mod connections;
mod floor;
mod growth;
mod jobs;
mod neighbours;
mod requests;
mod sandbox;
mod streams;
mod tenants;
mod turns;
mod workspace;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;

pub use self::neighbours::Load;
use crate::{Bench, report::Recorder};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    /// A bare Postgres commit and a NATS round trip. Part of every run
    Floor,
    /// Start to ready, and the memory of an idle pod
    Start,
    /// Memory for each of 10,000 idle connections, before and after large frames
    Idle,
    /// CPU for a turn of 50 chunks, with 20 sessions at once
    Turns,
    /// The same with 200 sessions, against 20
    ManyTurns,
    /// CPU for a turn in which the model reads five files, one after another
    ToolTurns,
    /// Send to acknowledgement and to first delta, in one session
    Latency,
    /// Abort until the model's socket closes, across pods
    Abort,
    /// A page of 50 out of 1,200 messages
    History,
    /// Delay added to 100 streams of 20 chunks a second
    Streams,
    /// The same for 2,000 streams
    ManyStreams,
    /// One stream with 1,000 readers
    Readers,
    /// 10,000 connections arrive at once after their pod's death
    Reconnect,
    /// History, send and abort in a session of 100 MB and in a small one
    LargeSession,
    /// sessions.list with 1,000 and 100,000 sessions
    ManySessions,
    /// The admin's lists and reports, with 10,000 tenants and a month of spend
    Admin,
    /// CPU and NATS bytes for replies of 250 kB and 1 MB
    LargeReply,
    /// CPU for a turn on one pod and on eight
    ScaleOut,
    /// What NATS sends to a pod whose connections follow none of the busy sessions
    QuietPod,
    /// A tenant with limits against tenant `default`, on a direct and on a delayed database link
    Tenants,
    /// CPU and time for a streamed request to the OpenAI-compatible API
    Completions,
    /// A plain turn of a tenant with 10,000 workspace files against that of one with none
    Workspace,
    /// The command `true` in a warm workspace of 1,000 files, against the host's shell
    Sandbox,
    /// Memory and CPU while 10,000 runs wait for approval
    Approvals,
    /// CPU with 100,000 idle jobs, and the start of 1,000 that are due in the same second
    Jobs,
    /// Some tenants chat on pods of 512 MiB, while another brings one heavy load after another
    Neighbours,
}

impl Scenario {
    pub fn name(self) -> String {
        let value = self.to_possible_value().expect("no variant is hidden");
        value.get_name().into()
    }

    pub fn needs_our_cluster(self) -> bool {
        matches!(
            self,
            Self::ScaleOut
                | Self::Admin
                | Self::QuietPod
                | Self::Tenants
                | Self::Completions
                | Self::Workspace
                | Self::Sandbox
                | Self::Approvals
                | Self::Jobs
                | Self::Neighbours
        )
    }

    /// In seconds.
    pub fn time_limit(self) -> u32 {
        match self {
            Self::Neighbours => 1200,
            Self::Workspace | Self::Approvals => 300,
            _ => 150,
        }
    }

    pub async fn run(self, bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
        match self {
            Self::Floor => floor::floor(bench, out).await,
            Self::Start => connections::start(bench, out).await,
            Self::Idle => connections::idle(bench, out).await,
            Self::Turns => turns::turns(bench, out).await,
            Self::ManyTurns => turns::many_turns(bench, out).await,
            Self::ToolTurns => turns::tool_turns(bench, out).await,
            Self::Latency => turns::latency(bench, out).await,
            Self::Abort => requests::abort(bench, out).await,
            Self::History => requests::history(bench, out).await,
            Self::Streams => streams::streams(bench, 100, out).await,
            Self::ManyStreams => streams::streams(bench, 2000, out).await,
            Self::Readers => streams::readers(bench, out).await,
            Self::Reconnect => connections::reconnect(bench, out).await,
            Self::LargeSession => growth::large_session(bench, out).await,
            Self::ManySessions => growth::many_sessions(bench, out).await,
            Self::Admin => admin::admin(bench, out).await,
            Self::LargeReply => growth::large_reply(bench, out).await,
            Self::ScaleOut => turns::scale_out(bench, out).await,
            Self::QuietPod => turns::quiet_pod(bench, out).await,
            Self::Tenants => tenants::tenants(bench, out).await,
            Self::Completions => completions::completions(bench, out).await,
            Self::Workspace => workspace::workspace(bench, out).await,
            Self::Sandbox => sandbox::sandbox(bench, out).await,
            Self::Approvals => approvals::approvals(bench, out).await,
            Self::Jobs => jobs::jobs(bench, out).await,
            Self::Neighbours => neighbours::neighbours(bench, out).await,
        }
    }
}

/// Runs `job` once, and then again until it has run `most` times or `time` is up.
async fn repeat<T>(
    most: usize,
    time: Duration,
    mut job: impl AsyncFnMut(usize) -> Result<T>,
) -> Result<Vec<T>> {
    let started = Instant::now();
    let mut results = vec![job(0).await?];
    while results.len() < most && started.elapsed() < time {
        results.push(job(results.len()).await?);
    }
    Ok(results)
}

async fn timed<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<(Duration, T), E> {
    let started = Instant::now();
    let result = work.await?;
    Ok((started.elapsed(), result))
}

/// Text of about `bytes`, which starts with its number.
pub fn note(number: usize, bytes: usize) -> String {
    // Random words, because Postgres would compress repeated ones to nothing.
    let mut random = fastrand::Rng::with_seed(number as u64);
    let mut text = format!("note {number}");
    while text.len() < bytes {
        text.push(' ');
        text.extend((0..7).map(|_| random.lowercase()));
    }
    text
}
