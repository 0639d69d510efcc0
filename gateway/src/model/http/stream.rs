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

use super::endpoint::{Endpoint, root_cause};
use crate::domain::ErrorKind;
use crate::model::errors::failure::Failure;
use crate::model::errors::phrases;
use crate::model::wire::decode::{Decoder, Step, cut_short};

/// The size limit of a reply, and so also of one event.
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long to wait for an error's body, or for the usage that follows a whole answer.
const TRAILER_LIMIT: Duration = Duration::from_secs(5);
/// A connection is only used again if its response was read to the end.
const DRAIN_LIMIT: Duration = Duration::from_millis(100);

const STREAM_STARTS: [&str; 5] = [":", "data:", "event:", "id:", "retry:"];
const LONGEST_FIELD: usize = "\u{feff}event:".len();

pub type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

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
    let sent = sent.map_err(|_| idle_timeout(idle_limit))?;
    let mut response = sent.map_err(|error| {
        let is_timeout = error.is_timeout();
        let cause = root_cause(&error.without_url());
        let failure = match is_timeout {
            true => Failure::timeout("could not be reached"),
            false => Failure::transient("could not be reached"),
        };
        failure.at(format!("{}: {cause}", address()))
    })?;
    let status = response.status();
    if !status.is_success() {
        let limit = idle_limit.min(TRAILER_LIMIT);
        let body = read_body(&mut response, Vec::new(), MAX_ERROR_BYTES, limit).await;
        let mut failure = Failure::of_response(status.as_u16(), response.headers(), &body);
        if status.is_redirection() || matches!(status.as_u16(), 404 | 405) {
            failure = failure.at(address());
        }
        return Err(failure);
    }
    let media_type = response.headers().get(CONTENT_TYPE);
    if media_type.is_some_and(|it| it.as_bytes().starts_with(b"text/html")) {
        let problem = "answered with a web page, so its base URL is wrong";
        return Err(Failure::permanent(ErrorKind::Unknown, problem).at(address()));
    }
    read_answer(response, idle_limit, decoder, on_text).await
}

/// Recognises a stream by the body's first bytes. Servers that do not stream, or that report an
/// error under HTTP 200, often send the wrong media type.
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
            match start.is_empty() {
                true => start.extend_from_slice(chunk.trim_ascii_start()),
                false => start.extend_from_slice(&chunk),
            }
        }
        Ok(())
    };
    let read: Result<reqwest::Result<()>, _> = timeout(idle_limit, reading).await;
    let read = read.map_err(|_| idle_timeout(idle_limit))?;
    read.map_err(|error| interrupted(&error))?;
    let unmarked = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start);
    let begins_with = |field: &str| unmarked.starts_with(field.as_bytes());
    if unmarked.is_empty() || STREAM_STARTS.into_iter().any(begins_with) {
        return read_events(start, response, idle_limit, decoder, on_text).await;
    }
    let body = read_body(&mut response, start, MAX_REPLY_BYTES, idle_limit).await;
    match decode(decoder, &body, on_text)? {
        Step::Unknown => Err(error_in(&body).unwrap_or_else(|| unreadable(&body))),
        _ => Ok(()),
    }
}

/// Decodes one event, and also detects an error that is not in the API's format.
fn decode(decoder: &mut impl Decoder, data: &str, on_text: OnText<'_>) -> Result<Step, Failure> {
    match decoder.decode(data, on_text) {
        Ok(Step::Unknown) => match serde_json::from_str(data) {
            Ok(json) if phrases::is_error(&json) => Err(Failure::of_event(&json)),
            _ => Ok(Step::Unknown),
        },
        Err(failure) if failure.error_text.is_empty() && failure.is_transient => {
            Err(error_in(data).unwrap_or(failure))
        }
        decoded => decoded,
    }
}

/// The error that `data` reports, if it is plain text or JSON with a message.
fn error_in(data: &str) -> Option<Failure> {
    let data = data.trim();
    let is_text = !data.starts_with(['{', '[']);
    let json = serde_json::from_str(data).ok();
    let json = json.or(is_text.then(|| data.into()))?;
    phrases::message_of(&json).map(|_| Failure::of_event(&json))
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
        let length = chunk.as_ref().map_or(0, |bytes| bytes.len());
        unparsed.fetch_add(length, Ordering::Relaxed);
        std::future::ready(!is_overfull())
    });
    let mut events = pin!(SseStream::from_bytes_stream(bytes));
    let mut idle = pin!(sleep(idle_limit));
    // An error message in an unknown event. It is reported if the stream then ends early.
    let mut stray_error = None;
    let failure = loop {
        let event = tokio::select! {
            biased;
            () = &mut idle => break idle_timeout(idle_limit),
            event = events.next() => event,
        };
        let data = match event {
            Some(Ok(event)) => event.data.unwrap_or_default(),
            Some(Err(error)) => break interrupted(&error),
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
        match step {
            Step::Nothing => {}
            Step::Unknown => stray_error = error_in(&data).or(stray_error),
            Step::Progress => {
                stray_error = None;
                let limit = match decoder.is_complete() {
                    true => idle_limit.min(TRAILER_LIMIT),
                    false => idle_limit,
                };
                idle.as_mut().reset(Instant::now() + limit);
            }
            Step::End => {
                let drain = async { while let Some(Ok(_)) = events.next().await {} };
                timeout(DRAIN_LIMIT, drain).await.ok();
                break cut_short();
            }
        }
    };
    if decoder.is_complete() {
        Ok(())
    } else {
        Err(stray_error.unwrap_or(failure))
    }
}

/// Appends to `body` as much of the response as arrives within the limits.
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

fn idle_timeout(limit: Duration) -> Failure {
    let seconds = limit.as_secs();
    Failure::timeout(format!(
        "timed out: it sent nothing for {seconds} s (the provider's timeoutSeconds)"
    ))
}

fn interrupted(error: &(dyn std::error::Error + 'static)) -> Failure {
    Failure::transient(format!("broke off its answer: {}", root_cause(error)))
}

fn unreadable(body: &str) -> Failure {
    Failure::transient(format!("sent something other than an answer: {body}"))
}

fn oversize() -> Failure {
    let problem = format!("sent an answer of more than {} MiB", MAX_REPLY_BYTES >> 20);
    Failure::permanent(ErrorKind::Unknown, problem)
}
