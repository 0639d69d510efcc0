//! Files from Slack and to it. Neither the token nor a file goes to another host.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use serde_json::json;

use super::Slack;
use super::api::{Called, Failure, text};
use super::message::SharedFile;
use crate::blobs::check_file_size;
use crate::domain::{Caller, Error, Result, SlackPlace, Upload};
use crate::service::UploadRoute;

const TRANSFER_LIMIT: Duration = Duration::from_secs(120);

/// Stores the file for a message of the caller's.
pub async fn fetch(slack: &Slack, caller: &Caller, file: &SharedFile) -> Result<Upload> {
    let label = file
        .name
        .as_ref()
        .map_or("a file".to_owned(), |name| format!("the file {name:?}"));
    let url = file
        .url_private
        .as_deref()
        .and_then(|it| slack.api.own_url(it));
    let url = url.ok_or_else(|| {
        Error::InvalidFile(format!("{label} is not stored in Slack: upload it there"))
    })?;
    let unavailable = |error: reqwest::Error| Error::Unavailable(Failure::from(error).to_string());
    let request = slack
        .api
        .http
        .get(url)
        .bearer_auth(slack.api.bot_token.expose());
    let response = request
        .timeout(TRANSFER_LIMIT)
        .send()
        .await
        .map_err(unavailable)?;
    let status = response.status();
    if !status.is_success() {
        let problem = format!("Slack answers {status} for {label}");
        return Err(match status.is_server_error() || status == 429 {
            true => Error::Unavailable(problem),
            false => Error::InvalidFile(format!(
                "{problem}: it was deleted, or the app lacks the scope files:read"
            )),
        });
    }
    check_file_size(&label, response.content_length().unwrap_or(0) as usize)?;
    let mut bytes = 0;
    let body = response.bytes_stream().map(|piece| {
        let piece = piece.map_err(unavailable)?;
        bytes += piece.len();
        check_file_size(&label, bytes).map(|()| piece)
    });
    let mime_type = file.mimetype.as_deref().unwrap_or_default();
    let stored = slack
        .service
        .upload(caller, UploadRoute::Inline, &label, mime_type, body.boxed())
        .await?;
    Ok(Upload {
        id: stored.id,
        file_name: file
            .name
            .as_ref()
            .map(|name| name.replace(char::is_control, "")),
        path: None,
        inline: None,
    })
}

/// Returns Slack's id for the file, which nobody sees until it is shared.
pub async fn upload(slack: &Slack, name: &str, bytes: Bytes) -> Called<String> {
    const METHOD: &str = "files.getUploadURLExternal";
    let answer = slack
        .api
        .call(METHOD, json!({"filename": name, "length": bytes.len()}))
        .await?;
    let url = slack.api.own_url(text(&answer["upload_url"]));
    let url =
        url.ok_or_else(|| Failure::Refused(METHOD, "the address is not Slack's".to_owned()))?;
    let response = slack
        .api
        .http
        .post(url)
        .timeout(TRANSFER_LIMIT)
        .body(bytes)
        .send()
        .await?;
    if response.status().is_client_error() && response.status() != 429 {
        return Err(Failure::Refused(METHOD, response.status().to_string()));
    }
    response.error_for_status()?;
    Ok(text(&answer["file_id"]).to_owned())
}

/// Slack refuses a second call for the same file.
pub async fn share(slack: &Slack, id: &str, name: &str, place: &SlackPlace) -> Called<()> {
    let arguments = json!({"files": [{"id": id, "title": name}], "channel_id": place.channel, "thread_ts": place.thread});
    slack
        .api
        .call("files.completeUploadExternal", arguments)
        .await
        .map(drop)
}
