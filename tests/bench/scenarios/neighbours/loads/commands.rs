//! Background commands that only sleep.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use claw_protocol::ErrorShape;
use claw_tests::new_session;
use serde_json::{Value, json};

use crate::{
    scenarios::neighbours::{
        noisy::{Noisy, at_once},
        tally::{Miss, Outcome},
    },
    script::Script,
};

const SESSIONS: usize = 200;
/// As many as a session may have.
const COMMANDS_OF_A_SESSION: usize = 16;
const STEP_LIMIT: Duration = Duration::from_secs(30);
const HOLD_SECONDS: f64 = 5.0;
/// Longer than the load, and short enough that a command which is missed ends by itself.
const SLEEP_SECONDS: u32 = 150;

pub async fn commands(noisy: &Noisy) -> Result<()> {
    let (scale, tally) = (noisy.target.scale, &noisy.tally);
    let sessions = Vec::from_iter((0..scale.count(SESSIONS)).map(|_| new_session()));
    // The fraction tells these commands from any other `sleep` on the machine.
    let seconds = format!("{SLEEP_SECONDS}.{}", fastrand::u32(..));
    noisy.begin();
    at_once(sessions.len(), STEP_LIMIT, async |index| {
        let (user, script) = (noisy.user(index), Script::new(1, Duration::ZERO));
        let call = json!({"command": format!("sleep {seconds}"), "background": true});
        *script.calls.lock() = vec![("exec", call); COMMANDS_OF_A_SESSION];
        let turn = user.turn(&sessions[index], &script, &[], &[]);
        for result in tally.count("turn", turn).await? {
            tally.count_outcome("command", outcome(&result));
        }
        Some(())
    })
    .await;
    tokio::time::sleep(scale.seconds(HOLD_SECONDS)).await;
    tally.add("running", sleeping(&seconds)? as f64, "commands");

    at_once(sessions.len(), STEP_LIMIT, async |index| {
        let (user, params) = (noisy.user(index), json!({"sessionKey": sessions[index]}));
        tally.count("abort", user.call("chat.abort", params)).await
    })
    .await;
    let aborted = Instant::now();
    while let left @ 1.. = sleeping(&seconds)? {
        ensure!(
            aborted.elapsed() < STEP_LIMIT,
            "{left} commands outlived their abort"
        );
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}

/// A tool's refusal is only text for the model, with the limit's name in quotes.
fn outcome(result: &Value) -> Outcome<()> {
    if result["isError"] == false {
        return Ok(());
    }
    let text = result["result"]["content"][0]["text"]
        .as_str()
        .unwrap_or_default();
    let limit = text
        .split_once("the limit \"")
        .and_then(|it| it.1.split('"').next());
    let details = json!({"limit": limit});
    Err(Miss::Refused(
        ErrorShape::invalid(text).with_details(details),
    ))
}

fn sleeping(seconds: &str) -> Result<usize> {
    let wanted = format!("sleep\0{seconds}\0");
    let processes = std::fs::read_dir("/proc")?.flatten();
    let lines = processes.filter_map(|it| std::fs::read(it.path().join("cmdline")).ok());
    Ok(lines.filter(|line| line == wanted.as_bytes()).count())
}
