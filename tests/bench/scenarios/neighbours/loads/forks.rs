//! Forks of long sessions, and of one with a large file.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use tokio::time::timeout;

use crate::scenarios::{
    neighbours::{
        noisy::{Noisy, at_once},
        seed::{import, session_with_file, transfer},
        tally::{Miss, Outcome},
    },
    note, timed,
};

const LENGTHS: [(&str, usize); 3] = [("short", 2000), ("medium", 8000), ("long", LONG)];
const LONG: usize = 80_000;
const MESSAGE_BYTES: usize = 200;
const STEP_LIMIT: Duration = Duration::from_secs(45);
const FILE_FORKS_AT_ONCE: usize = 10;

fn message(index: usize) -> String {
    note(index, MESSAGE_BYTES)
}

pub async fn one_at_a_time(noisy: &Noisy) -> Result<()> {
    let lengths = LENGTHS.map(|(_, entries)| noisy.target.scale.count(entries));
    let sessions = import(noisy, &lengths, message).await?;
    let user = noisy.user(0);
    noisy.begin();
    for ((name, _), session) in LENGTHS.iter().zip(&sessions) {
        let entries = session.entry_ids.len() as f64;
        noisy.tally.add(&format!("{name}.entries"), entries, "");
        let forking = user.call("sessions.fork", session.at_last_question());
        time(noisy, &format!("{name}.fork"), forking).await;
    }
    let long = &sessions[LENGTHS.len() - 1];
    time(
        noisy,
        "long.rewind",
        user.call("sessions.rewind", long.at(0)),
    )
    .await;
    let back = json!({"sessionKey": long.key, "leafEntryId": long.entry_ids.last()});
    time(
        noisy,
        "long.switch",
        user.call("sessions.branches.switch", back),
    )
    .await;
    let exporting = async {
        let exported = transfer(noisy, &["export", "--session", &long.key]).await;
        exported.map_err(|error| Miss::Failed(format!("{error:#}")))
    };
    time(noisy, "long.export", exporting).await;
    Ok(())
}

async fn time<T>(noisy: &Noisy, name: &str, step: impl Future<Output = Outcome<T>>) {
    let counted = noisy.tally.count("step", timed(step));
    if let Ok(Some((time, _))) = timeout(STEP_LIMIT, counted).await {
        noisy.tally.add(name, time.as_secs_f64() * 1000.0, "ms");
    }
}

/// A fork that is refused is not asked for again.
pub async fn many_at_once(noisy: &Noisy) -> Result<()> {
    let (scale, tally) = (noisy.target.scale, &noisy.tally);
    let sessions = import(noisy, &[scale.count(LONG)], message).await?;
    noisy.begin();
    let started = Instant::now();
    let forks = at_once(scale.count(100), STEP_LIMIT, async |index| {
        let user = noisy.user(index);
        let forking = async {
            let mut socket = user.connect().await?;
            socket
                .call("sessions.fork", sessions[0].at_last_question())
                .await
        };
        let key = tally.count("fork", forking).await?["sessionKey"].take();
        Some((user, key))
    })
    .await;
    tally.add("forking", started.elapsed().as_secs_f64(), "s");
    at_once(forks.len(), STEP_LIMIT, async |index| {
        let (user, key) = &forks[index];
        let deleting = user.call("sessions.delete", json!({"key": key}));
        tally.count("delete", deleting).await
    })
    .await;
    Ok(())
}

pub async fn with_a_file(noisy: &Noisy) -> Result<()> {
    let (forks, session) = (
        noisy.target.scale.count(330),
        session_with_file(noisy).await?,
    );
    noisy.tally.add("wanted", forks as f64, "forks");
    noisy.begin();
    at_once(FILE_FORKS_AT_ONCE, STEP_LIMIT, async |first| {
        for index in (first..forks).step_by(FILE_FORKS_AT_ONCE) {
            let user = noisy.user(index);
            let forking = user.call("sessions.fork", session.after_file.clone());
            noisy.tally.count("fork", forking).await;
        }
        Some(())
    })
    .await;
    Ok(())
}
