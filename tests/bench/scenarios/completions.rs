//! Streamed one-off requests to the OpenAI-compatible API, and to a proxy that offers the same.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use claw_tests::{Port, Process};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::repeat;
use crate::{
    Bench, colleagues,
    gateway::{http, http_url, until_ready},
    meter::Processes,
    report::Recorder,
    script::Script,
};

const CLIENTS: usize = 20;
const CHUNKS: usize = 50;
const MOST_EACH: usize = 1000;
const PROXY_KEY: &str = "sk-benchmark";

pub async fn completions(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let gateway = bench.company().await?;
    let keys = Vec::from_iter((0..gateway.colleagues).map(colleagues::name));
    let ours = measure(bench, &gateway.urls, &keys, gateway.processes(), out).await?;
    drop(gateway);
    let Some(command) = &bench.options.proxy else {
        return Ok(());
    };
    let (port, model) = (Port::reserve(), bench.model.url_for(0));
    let variables = [
        ("PORT", &*port.number()),
        ("MODEL_URL", &model),
        ("KEY", PROXY_KEY),
    ];
    let proxy = Process::spawn(Command::new("sh").args(["-c", command]).envs(variables));
    let url = format!("ws://{}", port.address());
    until_ready(
        http()?
            .get(http_url(&url, "v1/models"))
            .bearer_auth(PROXY_KEY),
        &proxy,
    )
    .await?;
    let processes = Processes {
        gateway: vec![proxy.id()],
        postgres: None,
        nats: None,
    };
    let theirs = measure(
        bench,
        &[url],
        &[PROXY_KEY.into()],
        processes,
        &mut out.under("proxy"),
    )
    .await?;
    for (index, name) in ["cpu-ratio", "first-delta-ratio", "final-ratio"]
        .into_iter()
        .enumerate()
    {
        out.ratio(name, ours[index], theirs[index]);
    }
    Ok(())
}

/// Returns the CPU for a request, and the median times to its first text and to its end.
async fn measure(
    bench: &Bench,
    urls: &[String],
    keys: &[String],
    processes: Processes,
    out: &mut Recorder<'_>,
) -> Result<[Option<f64>; 3]> {
    let http = &http()?;
    let run = async |clients: usize, seconds: f64| {
        let loops = (0..clients).map(|client| {
            let url = http_url(&urls[client % urls.len()], "v1/chat/completions");
            repeat(
                bench.count(MOST_EACH),
                bench.seconds(seconds),
                async move |index| {
                    complete(http, &url, &keys[(index * clients + client) % keys.len()]).await
                },
            )
        });
        try_join_all(loops).await.map(|times| times.concat())
    };
    run(bench.count(CLIENTS), 5.0).await?;
    let meter = processes.meter();
    let count = run(bench.count(CLIENTS), 8.0).await?.len() as f64;
    let cpu = meter.stop(count, "completion", out);

    let alone = run(1, 4.0).await?;
    let first = out.times("first-delta", alone.iter().map(|(first, _)| *first));
    Ok([
        cpu,
        first,
        out.times("final", alone.iter().map(|(_, ended)| *ended)),
    ])
}

/// The times to the first text and to the end. The model answers at once, so the gateway adds all of both.
async fn complete(http: &reqwest::Client, url: &str, key: &str) -> Result<(Duration, Duration)> {
    let script = Script::new(CHUNKS, Duration::ZERO);
    let body = json!({"model": "openclaw", "stream": true, "messages": [{"role": "user", "content": script.send_params("")["message"]}]});
    let sent = Instant::now();
    let mut response = http
        .post(url)
        .bearer_auth(key)
        .json(&body)
        .send()
        .await?
        .error_for_status()?;
    let (mut events, mut first) = (String::new(), None);
    while let Some(piece) = response.chunk().await? {
        events += str::from_utf8(&piece)?;
        first = first.or_else(|| events.contains(&script.id).then(|| sent.elapsed()));
    }
    let (ended, mut text) = (sent.elapsed(), String::new());
    for event in events
        .lines()
        .filter_map(|line| line.strip_prefix("data: "))
        .filter(|it| *it != "[DONE]")
    {
        let chunk: Value = serde_json::from_str(event)?;
        ensure!(chunk["error"].is_null(), "a completion failed: {chunk}");
        text += chunk["choices"][0]["delta"]["content"]
            .as_str()
            .unwrap_or_default();
    }
    ensure!(
        text.trim_end() == script.text().trim_end(),
        "wrong text: {text:.80}"
    );
    Ok((first.context("no text")?, ended))
}
