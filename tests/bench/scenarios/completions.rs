//! Streamed one-off requests to the OpenAI-compatible API, as a named tenant.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::repeat;
use crate::{
    Bench,
    gateway::{Gateway, Servers, http},
    meter::Spent,
    report::Recorder,
    script::Script,
};

const CLIENTS: usize = 20;
const CHUNKS: usize = 50;
const MOST_EACH: usize = 1000;
const USER: &str = "program";

pub async fn completions(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let config = json!({"gateway": {
        "auth": {"tokens": [{"name": USER, "token": USER}]},
        "http": {"endpoints": {"chatCompletions": {"enabled": true}}},
    }});
    let gateway = Gateway::start_configured(bench, Servers::start().await, &config, None).await?;
    let http = http()?;
    let run = async |clients: usize, seconds: f64| {
        let loops = gateway.urls.iter().cycle().take(clients).map(|url| {
            let (http, url) = (
                &http,
                format!(
                    "{}/v1/chat/completions",
                    url.trim_end_matches('/').replacen("ws", "http", 1)
                ),
            );
            repeat(
                bench.count(MOST_EACH),
                bench.seconds(seconds),
                async move |_| complete(http, &url).await,
            )
        });
        try_join_all(loops).await.map(|times| times.concat())
    };
    run(bench.count(CLIENTS), 5.0).await?;
    let (meter, mut spent) = (gateway.processes().meter(), Spent::default());
    let count = run(bench.count(CLIENTS), 8.0).await?.len() as f64;
    meter.add_to(&mut spent);
    spent.record(count, "completion", out);

    let alone = run(1, 4.0).await?;
    out.times("first-delta", alone.iter().map(|(first, _)| *first));
    out.times("final", alone.iter().map(|(_, ended)| *ended));
    Ok(())
}

/// The times to the first text and to the end. The model answers at once, so the gateway adds all of both.
async fn complete(http: &reqwest::Client, url: &str) -> Result<(Duration, Duration)> {
    let script = Script::new(CHUNKS, Duration::ZERO);
    let body = json!({"stream": true, "messages": [{"role": "user", "content": script.send_params("")["message"]}]});
    let sent = Instant::now();
    let mut response = http
        .post(url)
        .bearer_auth(USER)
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
