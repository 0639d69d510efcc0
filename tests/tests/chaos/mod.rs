//! Three pods under a mixed workload and a seeded schedule of faults, held to every promise.
//!
//! A seed fixes the faults and the clients' choices. It cannot fix how processes interleave.
//! With an even seed, NATS is a cluster of three servers.

mod approver;
mod check;
mod cluster;
mod figures;
mod index;
mod jobs;
mod nemesis;
mod provider;
mod record;
mod report;
mod schedule;
mod soak;
mod store;
mod ways_in;
mod workload;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use claw_tests::{PATIENCE, open_dir};
use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use sqlx::{Connection, PgConnection};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::{
    check::{Rule, check},
    cluster::{Cluster, VISITOR, token_of},
    nemesis::Nemesis,
    provider::Provider,
    record::{Record, TENANTS},
    schedule::Schedule,
    workload::Tenant,
};

const SHORT: Duration = Duration::from_secs(30);

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn short_seeds_keep_every_promise() {
    for seed in 1..=3 {
        run(seed, SHORT).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "tests/run chaos runs it"]
async fn as_long_as_asked() {
    let number = |name| std::env::var(name).expect(name).parse().expect(name);
    let length = Duration::from_secs(number("CHAOS_SECONDS"));
    run(number("CHAOS_SEED"), length).await;
}

async fn run(seed: u64, length: Duration) {
    println!("To repeat: tests/run chaos {} {seed}", length.as_secs());
    let (record, folder) = (Arc::<Mutex<Record>>::default(), open_dir());
    let provider = Provider::new(seed, record.clone(), folder.path());
    let visitor = ways_in::Visitor::new().await;
    let starting = Cluster::start(
        record.clone(),
        seed.is_multiple_of(2),
        visitor.slack.settings(),
    );
    let (cluster, postgres, nats) = starting.await;
    let database_url = postgres.url();
    let nemesis = Nemesis {
        cluster: &cluster,
        provider: &provider,
        record: &record,
        postgres: postgres.into(),
        nats: nats.into(),
    };
    let tenants = TENANTS.map(|name| Tenant::new(name, &cluster, &provider, &record));
    let (mut random, mut samples) = (Rng::with_seed(seed), Vec::new());
    let stop = CancellationToken::new();
    let jobs = jobs::Jobs::add(&cluster, length).await;

    let _logged_in = cluster.members()[0].connect_with(&token_of(VISITOR)).await;

    let harming = async {
        tokio::select! {
            _ = async { tokio::join!(nemesis.run(Schedule::new(seed), length), sleep(length)) } => stop.cancel(),
            () = soak::watch(&cluster, &mut samples) => {}
        }
    };
    let working = join_all(tenants.iter().map(|it| it.work(random.fork(), &stop)));
    let approving = approver::answer_requests(&cluster, &record, seed, &stop);
    let visiting = visitor.ask(&cluster, &stop);
    let ((), links, (), asked) = tokio::join!(harming, working, approving, visiting);
    let last_sends = tenants.iter().zip(&links);
    join_all(last_sends.map(|(tenant, links)| tenant.send_last(&links[0]))).await;

    jobs.check(&cluster, &database_url).await;
    settle(&record, &provider, &database_url).await;
    visitor.check(&asked, &database_url).await;
    let logs = cluster.close_logs();
    let record = record.lock();
    let mut violations = check(&record);
    figures::print(&record);
    soak::print(&samples);
    if !violations.is_empty() {
        report::print(&record, &mut violations);
        let file = std::env::temp_dir().join(format!("claw-chaos-{seed}.log"));
        std::fs::write(&file, format!("{logs}\n{record:#?}")).unwrap();
        panic!(
            "seed {seed} broke a promise; {} has the logs and the record",
            file.display()
        );
    }
    assert!(
        record.answers.iter().any(|it| it.is_acknowledged) && !record.files.is_empty(),
        "nothing was approved or written"
    );
    println!("No violation");
}

/// Waits for the last runs to end and their endings to arrive, and completes the record.
async fn settle(record: &Mutex<Record>, provider: &Provider, database_url: &str) {
    let mut database = PgConnection::connect(database_url).await.unwrap();
    let deadline = Instant::now() + PATIENCE * 2;
    loop {
        sleep(Duration::from_secs(2)).await;
        let is_late = Instant::now() > deadline;
        if !store::is_idle(&mut database).await && !is_late {
            continue;
        }
        let (runs, entries) = (
            store::runs(&mut database).await,
            store::entries(&mut database).await,
        );
        let files = store::files(&mut database).await;
        let (calls, tools) = (provider.calls(), provider.tool_runs());
        let mut record = record.lock();
        (record.runs, record.entries, record.files) = (runs, entries, files);
        (record.model_calls, record.tool_runs) = (calls, tools);
        if is_late
            || !check(&record)
                .iter()
                .any(|it| it.rule == Rule::FollowersGetOneEnding)
        {
            return;
        }
    }
}
