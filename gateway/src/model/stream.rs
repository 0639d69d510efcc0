//! One HTTP exchange with a provider, bounded in time and size.

#[cfg(test)]
mod fuzz;

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Response};
use sse_stream::SseStream;
use tokio::time::{Instant, sleep, timeout};

use super::decode::{Decoder, Step, cut_short};
use super::endpoint::{Endpoint, root_cause};
use super::error::{Failure, FailureKind};
use super::wording;

/// The most that is kept of one reply, and so the most in one event.
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long to wait for an error's body, or for the usage that follows a whole answer.
const TRAILER_LIMIT: Duration = Duration::from_secs(5);
/// A connection is only used again if its response was read to the end.
const DRAIN_LIMIT: Duration = Duration::from_millis(100);

/// How a stream of events can begin.
const STREAM_STARTS: [&str; 5] = [":", "data:", "event:", "id:", "retry:"];
const LONGEST_FIELD: usize = "\u{feff}event:".len();

type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

/// Feeds the answer to `decoder`.
pub async fn exchange(
    endpoint: &Endpoint,
    path: &str,
    body: String,
    decoder: &mut impl Decoder,
    on_text: OnText<'_>,
) -> Result<(), Failure> {
    let (idle_limit, address) = (endpoint.idle_limit, || endpoint.address(path));
    let request = endpoint.request(Method::POST, endpoint.url(path))?;
    let sent = timeout(idle_limit, request.body(body).send()).await;
    let mut response = sent.map_err(|_| silence(idle_limit))?.map_err(|error| {
        let kind = if error.is_timeout() {
            FailureKind::Timeout
        } else {
            FailureKind::Unknown
        };
        let cause = root_cause(&error.without_url());
        Failure::passing(
            kind,
            format!("could not be reached at {}: {cause}", address()),
        )
    })?;
    let status = response.status();
    if !status.is_success() {
        let limit = idle_limit.min(TRAILER_LIMIT);
        let body = read_body(&mut response, Vec::new(), MAX_ERROR_BYTES, limit).await;
        let mut failure = Failure::of_response(status.as_u16(), response.headers(), &body);
        if status.is_redirection() || matches!(status.as_u16(), 404 | 405) {
            failure.what = format!("at {} {}", address(), failure.what);
        }
        return Err(failure);
    }
    let media_type = response.headers().get(CONTENT_TYPE);
    if media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/html")) {
        let what = format!(
            "at {} answered with a web page: check the base URL",
            address()
        );
        return Err(Failure::lasting(FailureKind::Unknown, what));
    }
    read_answer(response, idle_limit, decoder, on_text).await
}

/// Goes by the body's first bytes, since servers that do not stream, or that report an error under
/// HTTP 200, often name the wrong media type.
async fn read_answer(
    mut response: Response,
    idle_limit: Duration,
    decoder: &mut impl Decoder,
    on_text: OnText<'_>,
) -> Result<(), Failure> {
    let mut start = Vec::new();
    let reading = async {
        while start.len() < LONGEST_FIELD
            && let Some(chunk) = response.chunk().await?
        {
            start.extend_from_slice(if start.is_empty() {
                chunk.trim_ascii_start()
            } else {
                &chunk
            });
        }
        Ok(())
    };
    let read: reqwest::Result<()> = timeout(idle_limit, reading)
        .await
        .map_err(|_| silence(idle_limit))?;
    read.map_err(|error| broken(&error))?;
    let unmarked = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    if unmarked.is_empty()
        || STREAM_STARTS
            .iter()
            .any(|it| unmarked.starts_with(it.as_bytes()))
    {
        return read_events(start, response, idle_limit, decoder, on_text).await;
    }
    let body = read_body(&mut response, start, MAX_REPLY_BYTES, idle_limit).await;
    let step = decode(decoder, &body, on_text)?;
    match step {
        Step::Unknown => Err(complaint(&body).unwrap_or_else(|| unreadable(&body))),
        _ => Ok(()),
    }
}

/// Also finds an error that is not in the API's own form.
fn decode(decoder: &mut impl Decoder, data: &str, on_text: OnText<'_>) -> Result<Step, Failure> {
    match decoder.decode(data, on_text) {
        Ok(Step::Unknown) => match serde_json::from_str(data) {
            Ok(json) if wording::is_error(&json) => Err(Failure::of_event(&json)),
            _ => Ok(Step::Unknown),
        },
        Err(failure) if failure.said.is_empty() && failure.may_pass => {
            Err(complaint(data).unwrap_or(failure))
        }
        decoded => decoded,
    }
}

/// The failure that `data` tells of, if it is plain text or JSON with a message.
fn complaint(data: &str) -> Option<Failure> {
    let data = data.trim();
    let is_text = !data.starts_with(['{', '[']);
    let json = serde_json::from_str(data)
        .ok()
        .or(is_text.then(|| data.into()))?;
    wording::message_of(&json).map(|_| Failure::of_event(&json))
}

/// `start` is the part of the body that has been read already.
async fn read_events(
    start: Vec<u8>,
    response: Response,
    idle_limit: Duration,
    decoder: &mut impl Decoder,
    on_text: OnText<'_>,
) -> Result<(), Failure> {
    // The parser has no limit of its own on what it buffers.
    let unparsed = AtomicUsize::new(0);
    let is_overfull = || unparsed.load(Ordering::Relaxed) > MAX_REPLY_BYTES;
    let bytes = stream::iter([Ok(start.into())]).chain(response.bytes_stream());
    let bytes = bytes.take_while(|chunk| {
        unparsed.fetch_add(
            chunk.as_ref().map_or(0, |bytes| bytes.len()),
            Ordering::Relaxed,
        );
        std::future::ready(!is_overfull())
    });
    let mut events = pin!(SseStream::from_bytes_stream(bytes));
    let mut idle = pin!(sleep(idle_limit));
    // The message of the last event, if that was none of the API's.
    let mut remark = None;
    let failure = loop {
        let event = tokio::select! {
            biased;
            () = &mut idle => break silence(idle_limit),
            event = events.next() => event,
        };
        let data = match event {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(error)) => break broken(&error),
            None if is_overfull() => return Err(oversize()),
            None => break cut_short(),
        };
        unparsed.store(0, Ordering::Relaxed);
        if data.trim().is_empty() {
            continue;
        }
        let step = decode(decoder, &data, on_text)?;
        if decoder.size() > MAX_REPLY_BYTES {
            return Err(oversize());
        }
        if step == Step::Progress {
            remark = None;
        }
        match step {
            Step::Nothing => {}
            Step::Unknown => remark = complaint(&data).or(remark),
            Step::Progress if decoder.is_whole() => idle
                .as_mut()
                .reset(Instant::now() + idle_limit.min(TRAILER_LIMIT)),
            Step::Progress => idle.as_mut().reset(Instant::now() + idle_limit),
            Step::End => {
                let drain = async { while let Some(Ok(_)) = events.next().await {} };
                timeout(DRAIN_LIMIT, drain).await.ok();
                break cut_short();
            }
        }
    };
    if decoder.is_whole() {
        Ok(())
    } else {
        Err(remark.unwrap_or(failure))
    }
}

/// `body`, and as much of the rest as arrives within the limits.
pub async fn read_body(
    response: &mut Response,
    mut body: Vec<u8>,
    max_bytes: usize,
    limit: Duration,
) -> String {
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

fn broken(error: &(dyn std::error::Error + 'static)) -> Failure {
    let what = format!("broke off its answer: {}", root_cause(error));
    Failure::passing(FailureKind::Unknown, what)
}

fn unreadable(body: &str) -> Failure {
    Failure::passing(
        FailureKind::Unknown,
        format!("sent something other than an answer: {body}"),
    )
}

fn oversize() -> Failure {
    Failure::lasting(
        FailureKind::Unknown,
        format!("sent an answer of more than {} MiB", MAX_REPLY_BYTES >> 20),
    )
}
