//! Downloads that nobody reads, and uploads without end.

use std::{cell::Cell, future::pending, time::Duration};

use anyhow::Result;
use claw_tests::new_session;
use serde_json::json;

use crate::{
    scenarios::{
        neighbours::{
            config::{FILLING, FILLING_FILE_BYTES, MIB},
            noisy::{Noisy, at_once},
            seed::session_with_file,
        },
        note,
    },
    script::Script,
};

/// Longer than a gateway keeps a socket that does not read, so that the waiting ones get a turn.
const DOWNLOAD_SECONDS: f64 = 40.0;
const STORING_USERS: usize = 16;
const STORING_LIMIT: Duration = Duration::from_secs(60);

pub async fn downloads(noisy: &Noisy) -> Result<()> {
    let (scale, tally) = (noisy.target.scale, &noisy.tally);
    let id = session_with_file(noisy).await?.file_id;
    noisy.begin();
    at_once(
        scale.count(400),
        scale.seconds(DOWNLOAD_SECONDS),
        async |index| {
            let user = noisy.user(index);
            if index % 4 == 0 {
                let asking = async {
                    let mut socket = user.connect().await?;
                    socket
                        .post("chat.attachment.get", [json!({"attachmentId": id})])
                        .await?;
                    Ok(socket)
                };
                let _unread = tally.count("socket-request", asking).await?;
                pending::<Option<()>>().await
            } else {
                let _unread = tally.count("http-head", user.download(&id)).await?;
                pending().await
            }
        },
    )
    .await;
    Ok(())
}

/// Each user goes on until it is refused. Twice the limit ends a gateway that refuses nothing.
pub async fn storage(noisy: &Noisy) -> Result<()> {
    let (scale, tally) = (noisy.target.scale, &noisy.tally);
    let (limit, stored) = (scale.storage_limit(), Cell::new(0));
    noisy.begin();
    at_once(scale.size(STORING_USERS), STORING_LIMIT, async |index| {
        let user = noisy.user_of(FILLING, index);
        while stored.get() < 2 * limit {
            let text = note(fastrand::usize(..), scale.size(FILLING_FILE_BYTES));
            let (bytes, script) = (text.len(), Script::new(20, Duration::ZERO));
            let storing = async {
                let file = user.upload("text/plain", &[text.into()]).await?;
                stored.set(stored.get() + bytes);
                user.turn(&new_session(), &script, &[file], &[]).await
            };
            tally.count("message", storing).await?;
        }
        Some(())
    })
    .await;
    tally.add("limit", limit as f64 / MIB as f64, "MiB");
    tally.add("uploaded", stored.get() as f64 / MIB as f64, "MiB");
    Ok(())
}
