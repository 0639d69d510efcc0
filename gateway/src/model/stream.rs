//! One HTTP exchange with a provider, bounded in time and size.

#[cfg(test)]
mod fuzz;

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseStream;
use tokio::time::{Instant, sleep, timeout};

use super::decode::{Decoder, Step};
use super::endpoint::{Endpoint, root_cause};
use super::error::{Failure, FailureKind};

/// The most that is kept of one reply, and so the most in one event.
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long to wait for an error's body, or for the usage that follows a whole answer.
const TRAILER_LIMIT: Duration = Duration::from_secs(5);
/// A connection is only used again if its response was read to the end.
const DRAIN_LIMIT: Duration = Duration::from_millis(100);

type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

/// Feeds the answer to `decoder`.
pub async fn exchange(
    endpoint: &Endpoint,
    body: String,
    decoder: &mut impl Decoder,
    on_text: OnText<'_>,
) -> Result<(), Failure> {
    let idle_limit = endpoint.idle_limit;
    let sent = timeout(idle_limit, endpoint.post()?.body(body).send()).await;
    let mut response = sent.map_err(|_| silence(idle_limit))?.map_err(|error| {
        let kind = if error.is_timeout() {
            FailureKind::Timeout
        } else {
            FailureKind::Unknown
        };
        let cause = root_cause(&error.without_url());
        Failure::passing(
            kind,
            format!("could not be reached at {}: {cause}", endpoint.address()),
        )
    })?;
    let status = response.status();
    let media_type = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    if !status.is_success() {
        let body = read_body(
            &mut response,
            MAX_ERROR_BYTES,
            idle_limit.min(TRAILER_LIMIT),
        )
        .await;
        let mut failure = Failure::of_response(status.as_u16(), response.headers(), &body);
        if status.is_redirection() || matches!(status.as_u16(), 404 | 405) {
            failure.what = format!("at {} {}", endpoint.address(), failure.what);
        }
        return Err(failure);
    } else if media_type.starts_with("text/html") {
        let what = format!(
            "at {} answered with a web page: check the base URL",
            endpoint.address()
        );
        return Err(Failure::lasting(FailureKind::Unknown, what));
    } else if media_type.starts_with("application/json") {
        // Some servers do not stream, or report an error this way.
        decoder.decode(
            &read_body(&mut response, MAX_REPLY_BYTES, idle_limit).await,
            on_text,
        )?;
    } else {
        read_events(response, idle_limit, decoder, on_text).await?;
    }
    Ok(())
}

async fn read_events(
    response: Response,
    idle_limit: Duration,
    decoder: &mut impl Decoder,
    on_text: OnText<'_>,
) -> Result<(), Failure> {
    // The parser has no limit of its own on what it buffers.
    let unparsed = AtomicUsize::new(0);
    let is_overfull = || unparsed.load(Ordering::Relaxed) > MAX_REPLY_BYTES;
    let bytes = response.bytes_stream().take_while(|chunk| {
        unparsed.fetch_add(
            chunk.as_ref().map_or(0, |bytes| bytes.len()),
            Ordering::Relaxed,
        );
        std::future::ready(!is_overfull())
    });
    let mut events = pin!(SseStream::from_bytes_stream(bytes));
    let mut idle = pin!(sleep(idle_limit));
    let failure = loop {
        let event = tokio::select! {
            biased;
            () = &mut idle => break silence(idle_limit),
            event = events.next() => event,
        };
        let data = match event {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(error)) => {
                break Failure::passing(
                    FailureKind::Unknown,
                    format!("broke off its answer: {}", root_cause(&error)),
                );
            }
            None if is_overfull() => return Err(oversize()),
            None => return Ok(()),
        };
        unparsed.store(0, Ordering::Relaxed);
        if data.trim().is_empty() {
            continue;
        }
        let step = decoder.decode(&data, on_text)?;
        if decoder.size() > MAX_REPLY_BYTES {
            return Err(oversize());
        }
        match step {
            Step::Nothing => {}
            Step::Progress if decoder.is_whole() => idle
                .as_mut()
                .reset(Instant::now() + idle_limit.min(TRAILER_LIMIT)),
            Step::Progress => idle.as_mut().reset(Instant::now() + idle_limit),
            Step::End => {
                let drain = async { while let Some(Ok(_)) = events.next().await {} };
                timeout(DRAIN_LIMIT, drain).await.ok();
                return Ok(());
            }
        }
    };
    if decoder.is_whole() {
        Ok(())
    } else {
        Err(failure)
    }
}

/// As much of the body as arrives within the limits.
async fn read_body(response: &mut Response, max_bytes: usize, limit: Duration) -> String {
    let mut body = Vec::new();
    let read = async {
        while body.len() < max_bytes
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    timeout(limit, read).await.ok();
    String::from_utf8_lossy(&body).into_owned()
}

fn silence(limit: Duration) -> Failure {
    let what = format!(
        "timed out: it sent nothing for {} s (the provider's timeoutSeconds)",
        limit.as_secs()
    );
    Failure::passing(FailureKind::Timeout, what)
}

fn oversize() -> Failure {
    Failure::lasting(
        FailureKind::Unknown,
        format!("sent an answer of more than {} MiB", MAX_REPLY_BYTES >> 20),
    )
}
