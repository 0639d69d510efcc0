//! Searches that keep the database busy.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::scenarios::neighbours::{
    noisy::{Noisy, at_once},
    seed::import,
    tally::Miss,
};

const SESSIONS: usize = 100;
const MESSAGES_OF_A_SESSION: usize = 500;
const WORDS_OF_A_MESSAGE: usize = 20;
const VOCABULARY: usize = 5000;
/// Each of the first two words is in half of the messages, and no message has both. That is the
/// costliest kind of search. The last is the start of a fifth of all other words.
const QUERIES: [&str; 3] = ["question answer", "question", "term1"];
const INDEXING_LIMIT: Duration = Duration::from_secs(120);
/// Longer than a gateway lets a search wait.
const SECONDS: f64 = 35.0;

pub async fn searches(noisy: &Noisy) -> Result<()> {
    let (scale, tally) = (noisy.target.scale, &noisy.tally);
    let lengths = vec![scale.size(MESSAGES_OF_A_SESSION); scale.count(SESSIONS)];
    import(noisy, &lengths, message).await?;
    tally.add("messages", lengths.iter().sum::<usize>() as f64, "");
    index(noisy).await?;
    noisy.begin();
    at_once::<()>(scale.count(640), scale.seconds(SECONDS), async |index| {
        let mut socket = tally.count("socket", noisy.user(index).connect()).await?;
        loop {
            let params = json!({"query": QUERIES[fastrand::usize(..QUERIES.len())]});
            let search =
                tally.retrying(async || socket.call("sessions.search", params.clone()).await);
            tally.count("search", search).await?;
        }
    })
    .await;
    Ok(())
}

fn message(index: usize) -> String {
    let mut text = String::from(["question", "answer"][index % 2]);
    let word = |_| format!(" term{}", fastrand::usize(..VOCABULARY));
    text.extend((1..WORDS_OF_A_MESSAGE).map(word));
    text
}

/// Each search indexes some of what is new.
async fn index(noisy: &Noisy) -> Result<()> {
    let (user, started) = (noisy.user(0), Instant::now());
    loop {
        let search = user.call("sessions.search", json!({"query": "question"}));
        let page = search.await.map_err(Miss::into_error)?;
        if page["indexing"] == false {
            ensure!(page["results"][0].is_object(), "the messages are not found");
            return Ok(());
        }
        ensure!(started.elapsed() < INDEXING_LIMIT, "indexing does not end");
    }
}
