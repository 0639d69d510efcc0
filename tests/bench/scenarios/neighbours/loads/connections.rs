//! Sockets and subscriptions, as many as the gateway gives.

use std::{cell::RefCell, time::Duration};

use anyhow::Result;
use claw_tests::new_session;
use nix::sys::resource::{Resource, getrlimit};
use serde_json::json;

use crate::scenarios::neighbours::{
    noisy::{Noisy, at_once},
    tally::Miss,
};

const SUBSCRIBING_LIMIT: Duration = Duration::from_secs(30);
/// How many subscriptions a socket asks for before it reads the answers.
const BATCH: usize = 50;
const HOLD_SECONDS: f64 = 3.0;
const OPENING_SECONDS: f64 = 15.0;
const OPENED_AT_ONCE: usize = 48;
/// The others and the model are in this process too.
const DESCRIPTORS_KEPT: usize = 1000;

/// A socket goes on asking after a refusal.
pub async fn subscriptions(noisy: &Noisy) -> Result<()> {
    let (scale, tally) = (noisy.target.scale, &noisy.tally);
    noisy.begin();
    let _open = at_once(scale.count(100), SUBSCRIBING_LIMIT, async |index| {
        let subscribing = async {
            let mut socket = noisy.user(index).connect().await?;
            for _ in 0..scale.size(10_000).div_ceil(BATCH) {
                let keys = (0..BATCH).map(|_| json!({"key": new_session()}));
                socket.post("sessions.messages.subscribe", keys).await?;
                for _ in 0..BATCH {
                    match socket.response().await {
                        Err(broken @ Miss::Failed(_)) => return Err(broken),
                        answer => tally.count_outcome("subscription", answer),
                    };
                }
            }
            Ok(socket)
        };
        tally.count("socket", subscribing).await
    })
    .await;
    tokio::time::sleep(scale.seconds(HOLD_SECONDS)).await;
    Ok(())
}

pub async fn sockets(noisy: &Noisy) -> Result<()> {
    let (scale, tally) = (noisy.target.scale, &noisy.tally);
    let descriptors = usize::try_from(getrlimit(Resource::RLIMIT_NOFILE)?.0)?;
    let most = scale
        .count(60_000)
        .min(descriptors.saturating_sub(DESCRIPTORS_KEPT));
    tally.add("wanted", most as f64, "sockets");
    let open = RefCell::new(Vec::new());
    noisy.begin();
    at_once(
        OPENED_AT_ONCE,
        scale.seconds(OPENING_SECONDS),
        async |first| {
            for index in (first..most).step_by(OPENED_AT_ONCE) {
                let user = noisy.user(index);
                let opening = tally.retrying(async || user.connect().await);
                let socket = tally.count("socket", opening).await?;
                open.borrow_mut().push(socket);
            }
            Some(())
        },
    )
    .await;
    tokio::time::sleep(scale.seconds(HOLD_SECONDS)).await;
    Ok(())
}
