//! The command `true` in a warm copy of a workspace, and in the host's shell.

use anyhow::Result;
use serde_json::json;

use super::workspace::fill;
use crate::{Bench, gateway::Gateway, report::Recorder, servers::Servers};

const FILES: usize = 1000;
const TURNS: usize = 100;
const WARM_UP_TURNS: usize = 5;

pub async fn sandbox(bench: &Bench, out: &mut Recorder<'_>) -> Result<()> {
    // The mode frees only the tenant `default`.
    let config = json!({
        "gateway": {"auth": {"tokens": [{"name": "ann", "token": "ann", "scopes": ["operator.write"]}]}},
        "agents": {"defaults": {"sandbox": {"mode": "off"}}},
        "tools": {"alsoAllow": ["exec"], "exec": {"tenants": ["ann"]}},
    });
    let owner = Gateway::start_configured(bench, Servers::start().await, &config, None).await?;
    let (ann, files) = (owner.with_token("ann"), bench.count(FILES));
    for user in [&owner, &ann] {
        fill(user, files).await?;
    }
    out.put("files", files as f64, "");

    // A session's turns stay on one pod, so its copy stays warm.
    let mut connections = [owner.follow_new(0).await?, ann.follow_new(0).await?];
    out.times("cold", [connections[1].run_command("true").await?]);
    let mut times = [Vec::new(), Vec::new()];
    for turn in 0..bench.count(WARM_UP_TURNS + TURNS) {
        // Each goes first in every other round, so that a steady drift cancels.
        for index in [turn % 2, 1 - turn % 2] {
            let time = connections[index].run_command("true").await?;
            if turn + 1 >= bench.count(WARM_UP_TURNS) {
                times[index].push(time);
            }
        }
    }
    let [unconfined, confined] = times;
    let medians = out
        .times("unconfined", unconfined)
        .zip(out.times("confined", confined));
    out.put(
        "added",
        medians.map(|(unconfined, confined)| confined - unconfined),
        "ms",
    );
    Ok(())
}
