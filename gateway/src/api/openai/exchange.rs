//! One request from the commit of its message to its last byte. It has a task of its own, so that it
//! is still there to abort the run when the client hangs up.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::errors::ApiError;
use super::live_text::{LiveText, rest};
use super::request::Delivery;
use super::wire::{self, Chunks, DONE};
use crate::api::web::logged_in::LoggedIn;
use crate::clock;
use crate::domain::commands::AbortTarget;
use crate::metrics::METRICS;
use crate::service::{Joined, RunResult};
use crate::shares::TenantTally;

/// Proxies commonly close a connection that has been silent for 60 s, and some after 30 s.
const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(15);
/// Until then, an answer that is not streamed can still get the status of a failure.
const STATUS_WAIT: Duration = Duration::from_secs(50);
/// Clients limit the length of a line.
const MAX_DELTA_BYTES: usize = 8 * 1024;
const LAST_WRITE_WAIT: Duration = Duration::from_secs(1);

pub struct Exchange {
    pub user: LoggedIn,
    pub delivery: Delivery,
    pub joined: Joined,
    pub live: Arc<LiveText>,
    pub outgoing: Arc<TenantTally>,
    pub closing: CancellationToken,
}

enum Cut {
    HungUp,
    Failed(ApiError),
}

/// The way to the client. Its first bytes also send the head of a successful response.
struct Output {
    head: Option<(oneshot::Sender<Response>, Response)>,
    /// It holds one piece, so a slow reader gets fewer and larger ones.
    body: mpsc::Sender<Bytes>,
}

impl Output {
    async fn write(&mut self, bytes: impl Into<Bytes>) -> Result<(), Cut> {
        if let Some((respond, response)) = self.head.take() {
            respond.send(response).map_err(|_| Cut::HungUp)?;
        }
        self.body.send(bytes.into()).await.map_err(|_| Cut::HungUp)
    }

    async fn closed(&mut self) {
        match &mut self.head {
            Some((respond, _)) => respond.closed().await,
            None => self.body.closed().await,
        }
    }

    async fn write_text(&mut self, chunks: &Chunks, mut text: &str) -> Result<(), Cut> {
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(text.floor_char_boundary(MAX_DELTA_BYTES));
            self.write(chunks.delta(&json!({"content": piece}), None))
                .await?;
        }
        Ok(())
    }
}

impl Exchange {
    pub async fn serve(self, respond: oneshot::Sender<Response>) {
        let (body, mut pieces) = mpsc::channel(1);
        // The connection drops this with the body, and a pod that shuts down waits for that.
        let (until_sent, sent) = oneshot::channel::<()>();
        let pieces = stream::poll_fn(move |context| {
            let _held = &until_sent;
            pieces
                .poll_recv(context)
                .map(|it| it.map(Ok::<Bytes, Infallible>))
        });
        let head = Some((respond, self.head(Body::from_stream(pieces))));
        let mut output = Output { head, body };
        let mut has_ended = false;
        let answered = tokio::select! {
            biased;
            answered = self.answer(&mut output, &mut has_ended) => answered,
            () = self.closing.cancelled() => Err(Cut::Failed(ApiError::shutting_down())),
        };
        // With a key, the client can get the answer from another pod.
        let is_wanted = self.delivery.has_idempotency_key && !matches!(answered, Err(Cut::HungUp));
        if !has_ended && !is_wanted && !self.joined.is_repeat {
            let LoggedIn(service, caller, _) = &self.user;
            let run = AbortTarget {
                run_id: Some(self.joined.run_id.clone()),
                ..AbortTarget::default()
            };
            // Without the database, the run's pod is told all the same.
            let _ = service.abort(caller, Some(&self.joined.key), &run).await;
        }
        let outcome = match answered {
            Ok(()) => "answered",
            Err(Cut::HungUp) => "hung_up",
            Err(Cut::Failed(error)) => {
                self.fail(&mut output, error, is_wanted).await;
                "failed"
            }
        };
        METRICS.completions.with_label_values(&[outcome]).inc();
        drop(output);
        let _ = timeout(LAST_WRITE_WAIT, sent).await;
    }

    fn head(&self, body: Body) -> Response {
        let content_type = if self.delivery.is_stream {
            "text/event-stream; charset=utf-8"
        } else {
            "application/json"
        };
        let headers = [
            (header::CONTENT_TYPE, content_type),
            (header::CACHE_CONTROL, "no-store, no-transform"),
        ];
        // Otherwise nginx holds the chunks back.
        let mut response = (headers, [("x-accel-buffering", "no")], body).into_response();
        if let Ok(key) = HeaderValue::from_str(self.joined.key.as_str()) {
            response.headers_mut().insert("x-openclaw-session-key", key);
        }
        response
    }

    async fn fail(&self, output: &mut Output, error: ApiError, may_retry: bool) {
        if let Some((respond, _)) = output.head.take() {
            let _ = respond.send(
                if may_retry {
                    error
                } else {
                    error.without_retry()
                }
                .into_response(),
            );
            return;
        }
        let text = match self.delivery.is_stream {
            true => format!("data: {}\n\n{DONE}", error.body()),
            false => error.body().to_string(),
        };
        let _ = output.write(text).await;
    }

    async fn answer(&self, output: &mut Output, has_ended: &mut bool) -> Result<(), Cut> {
        let (delivery, id) = (&self.delivery, &self.joined.run_id);
        let chunks = Chunks::new(id, &delivery.model, clock::now_ms() / 1000);
        if delivery.is_stream {
            output
                .write(chunks.delta(&json!({"role": "assistant", "content": ""}), None))
                .await?;
        }
        let (result, sent) = self.until_end(output, &chunks).await?;
        *has_ended = true;
        if let Some(error) = ApiError::of_outcome(&result.outcome) {
            return Err(Cut::Failed(error));
        }
        let mut reply = wire::reply_of(&result, delivery);
        let _tallied = self.outgoing.add(reply.text.len());
        if delivery.is_stream {
            let rest = rest(&sent, &reply.text, &result.replies).ok_or_else(restarted)?;
            output.write_text(&chunks, &rest).await?;
            reply.text = sent + &rest;
        }
        if let Some(entry_id) = &result.last_entry_id {
            // Without this note, the client's next request starts a session from its history.
            let _ = self.user.0.note_reply(&self.joined, &reply, entry_id).await;
        }
        if !delivery.is_stream {
            let mut json = wire::completion(id, &delivery.model, &result, &reply);
            while !json.is_empty() {
                output
                    .write(json.split_to(json.len().min(MAX_DELTA_BYTES)))
                    .await?;
            }
            return Ok(());
        }
        let mut end = String::new();
        for (index, mut call) in wire::calls(&reply).into_iter().enumerate() {
            call["index"] = index.into();
            end += &chunks.delta(&json!({"tool_calls": [call]}), None);
        }
        end += &chunks.delta(&json!({}), Some(wire::finish_reason(&reply)));
        if delivery.includes_usage {
            end += &chunks.usage(&wire::usage(&result));
        }
        output.write(end + DONE).await
    }

    /// Also returns the text that it has streamed meanwhile.
    async fn until_end(
        &self,
        output: &mut Output,
        chunks: &Chunks,
    ) -> Result<(RunResult, String), Cut> {
        let (LoggedIn(service, caller, _), joined) = (&self.user, &self.joined);
        // It has a task of its own, because it may hold a database connection while a write is blocked.
        let (service, caller, key, run_id) = (
            service.clone(),
            caller.clone(),
            joined.key.clone(),
            joined.run_id.clone(),
        );
        let ending = tokio::spawn(async move { service.await_run(&caller, &key, &run_id).await });
        let mut ending = AbortOnDropHandle::new(ending);
        let (is_stream, mut sent) = (self.delivery.is_stream, String::new());
        let mut due = Instant::now()
            + if is_stream {
                KEEP_ALIVE_EVERY
            } else {
                STATUS_WAIT
            };
        loop {
            tokio::select! {
                biased;
                () = output.closed() => return Err(Cut::HungUp),
                result = &mut ending => {
                    let result = result.expect("waiting for a run does not panic");
                    return Ok((result.map_err(|error| Cut::Failed(error.into()))?, sent));
                }
                // A repeat may have missed the run's earlier replies.
                () = self.live.changed.notified(), if !joined.is_repeat => {
                    let more = self.live.after(&sent);
                    if more.is_empty() {
                        continue;
                    }
                    output.write_text(chunks, &more).await?;
                    sent += &more;
                }
                () = sleep_until(due) => output.write(if is_stream { ": keep-alive\n\n" } else { "\n" }).await?,
            }
            due = Instant::now() + KEEP_ALIVE_EVERY;
        }
    }
}

fn restarted() -> Cut {
    let message = "the reply was interrupted and written anew, so the text so far is not valid: send the request again";
    Cut::Failed(ApiError::new(StatusCode::BAD_GATEWAY, message).with_code("reply_restarted"))
}
