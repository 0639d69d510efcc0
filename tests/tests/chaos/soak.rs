//! What the oldest pod holds on to, over time.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::cluster::Cluster;

const SERIES: [&str; 4] = [
    "process_resident_memory_bytes",
    "claw_tasks",
    "process_open_fds",
    "claw_connections",
];
const PERIODS: usize = 5;

pub struct Sample {
    pod: String,
    at: Instant,
    /// [`SERIES`], then the most NATS subscriptions of any pod, then the machine's load.
    values: Vec<f64>,
}

pub async fn watch(cluster: &Cluster, samples: &mut Vec<Sample>) {
    let client = reqwest::Client::builder()
        .no_proxy()
        .pool_max_idle_per_host(0);
    let client = client.timeout(Duration::from_secs(2)).build().unwrap();
    loop {
        tokio::time::sleep(Duration::from_secs(3)).await;
        samples.extend(sample(cluster, &client).await);
    }
}

/// `None` if a fault is in the way.
async fn sample(cluster: &Cluster, client: &reqwest::Client) -> Option<Sample> {
    let get = async |url: String| client.get(url).send().await.ok()?.text().await.ok();
    let pod = cluster.member(0)?;
    let metrics = get(pod.announced("Metrics on ")?).await?;
    let nats = get(format!("http://{}/connz", cluster.nats_monitor.address())).await?;
    let nats: Value = serde_json::from_str(&nats).ok()?;
    let pods = nats["connections"].as_array()?.iter();
    let most_subscriptions = pods.filter_map(|it| it["subscriptions"].as_u64()).max()?;
    let load = std::fs::read_to_string("/proc/loadavg").ok()?;

    let value = |name| {
        let mut lines = metrics.lines();
        lines.find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
    };
    let mut values: Vec<f64> = SERIES.into_iter().map(value).collect::<Option<_>>()?;
    values[0] /= f64::from(1 << 20);
    values.extend([
        most_subscriptions as f64,
        load.split(' ').next()?.parse().ok()?,
    ]);
    Some(Sample {
        pod: pod.name.clone(),
        at: Instant::now(),
        values,
    })
}

pub fn print(samples: &[Sample]) {
    let Some(last) = samples.last() else { return };
    let life = &samples[samples.partition_point(|it| it.pod != last.pod)..];
    println!(
        "The oldest pod, as median/most: MiB, tasks, descriptors, connections; any pod's NATS subscriptions; load"
    );
    for period in life.chunks(life.len().div_ceil(PERIODS)) {
        let columns = (0..last.values.len()).map(|column| {
            let mut values: Vec<_> = period.iter().map(|it| it.values[column]).collect();
            values.sort_by(f64::total_cmp);
            format!(
                "{:.1}/{:.1}",
                values[values.len() / 2],
                values[values.len() - 1]
            )
        });
        let age = (period[period.len() - 1].at - life[0].at).as_secs();
        println!(
            "  to {age:>5} s: {}",
            columns.collect::<Vec<_>>().join("  ")
        );
    }
}
