//! The same turns in a tenant with many workspace files and in one with none.

use anyhow::Result;
use serde_json::json;

use super::{
    note,
    tenants::{Load, alternate},
};
use crate::{
    Bench,
    connection::call,
    gateway::{Gateway, pooled},
    report::Recorder,
    servers::Servers,
};

const FILES: usize = 10_000;
const FILE_BYTES: usize = 200;
const PROMPT_FILES: [&str; 2] = ["USER.md", "MEMORY.md"];
const FOLDERS: [&str; 5] = ["", "memory/", "notes/", "uploads/", "projects/site/drafts/"];
const WRITERS: usize = 4;
const ROUNDS: usize = 8;
const ROUND_SECONDS: f64 = 1.25;
const WARM_UP_SECONDS: f64 = 2.5;
const TENANTS: [&str; 2] = ["empty", "full"];

pub async fn workspace(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    let tokens = TENANTS.map(
        |name| json!({"name": name, "token": name, "tenant": name, "scopes": ["operator.write"]}),
    );
    let config = json!({"gateway": {"auth": {"tokens": tokens}}});
    let gateway = Gateway::start_configured(bench, Servers::start().await, &config, None).await?;
    // One user on each pod.
    let users = TENANTS.map(|name| vec![gateway.with_token(name); gateway.urls.len()]);
    let files = bench.count(FILES);
    fill(&users[1][0], files).await?;
    out.put("files", files as f64, "");

    for users in &users {
        Load::of(users).run(bench.seconds(WARM_UP_SECONDS)).await?;
    }
    let mut loads = users.each_ref().map(|users| Load::of(users));
    alternate(&mut loads, ROUNDS, bench.seconds(ROUND_SECONDS)).await?;
    let [empty, full] = [0, 1].map(|index| {
        let (load, out) = (&loads[index], &mut out.under(TENANTS[index]));
        let cpu = load.record(None, out).cpu;
        (cpu, out.times("final", load.turns().map(|turn| turn.ended)))
    });
    out.ratio("cpu-ratio", full.0, empty.0);
    out.ratio("time-ratio", full.1, empty.1);
    Ok(())
}

pub async fn fill(user: &Gateway, files: usize) -> Result<()> {
    let clients = pooled(WRITERS, WRITERS, async |index| user.client(index).await).await?;
    let write = async |index: usize| {
        let path = match PROMPT_FILES.get(index) {
            Some(name) => (*name).to_owned(),
            None => format!("{}note-{index}.md", FOLDERS[index % FOLDERS.len()]),
        };
        let params =
            json!({"path": path, "content": note(index, FILE_BYTES), "expectedMissing": true});
        call(&clients[index % WRITERS], "agents.workspace.set", params).await
    };
    pooled(files, WRITERS, write).await.map(drop)
}
