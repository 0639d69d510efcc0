//! Asks a server about its model, mainly for the size of the context window.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

use super::profile::{EFFORTS, Flag, ServerInfo};
use crate::model::http::endpoint::Endpoint;
use crate::model::http::stream::read_body;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// A server on the user's own hardware may be restarted with another window at any time.
const LOCAL_VALIDITY: Duration = Duration::from_secs(10);
const VALIDITY: Duration = Duration::from_secs(15 * 60);
/// After a server fails to answer, the next try waits this many times as long as the failed one
/// took, so that a hung server delays few turns.
const RETRY_DELAY_FACTOR: u32 = 50;
/// Ollama's default window on the smallest machines.
const OLLAMA_MIN_WINDOW: u64 = 4096;
/// Where vLLM, OpenRouter and Together, Groq, Mistral and llama.cpp list a model's window.
const WINDOW_FIELDS: [&str; 5] = [
    "/max_model_len",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/meta/n_ctx",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// `GET /api/ps`
    Ollama,
    /// `GET /props`
    LlamaCpp,
    /// `GET /v1/models`
    ModelList,
    /// `GET /v1/models/ID`
    Anthropic,
}

/// Whether to make Ollama load the model. It reports the window only of a loaded model.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    Allowed,
    Forbidden,
}

enum Finding {
    Reported(ServerInfo),
    /// A safe assumption, used until the server reports.
    Assumed(ServerInfo),
    NotYet,
    Unanswered,
    Nothing,
}

pub struct Discovery {
    sources: &'static [Source],
    /// Held during a request, so that concurrent turns send only one.
    state: Mutex<State>,
    was_answered: AtomicBool,
}

#[derive(Default)]
struct State {
    due: Option<Instant>,
    has_info: bool,
}

impl Discovery {
    pub fn new(sources: &'static [Source]) -> Self {
        Self {
            sources,
            state: Mutex::default(),
            was_answered: AtomicBool::new(false),
        }
    }

    /// Asks the server if the last answer has expired. Once the server has answered, a caller does
    /// not wait for another caller's request.
    pub async fn refresh(
        &self,
        endpoint: &Endpoint,
        id: &str,
        loading: Loading,
        on_info: impl FnOnce(ServerInfo),
    ) {
        let mut state = match self.state.try_lock() {
            Ok(state) => state,
            Err(_) if self.was_answered.load(Relaxed) => return,
            Err(_) => self.state.lock().await,
        };
        let began = Instant::now();
        if state.due.is_some_and(|due| began < due) {
            return;
        }
        let asking = self.sources.iter().map(|it| it.ask(endpoint, id, loading));
        let mut findings = join_all(asking).await.into_iter();
        let mut finding = Finding::Nothing;
        while let Finding::Nothing | Finding::Unanswered = finding
            && let Some(next) = findings.next()
        {
            if !matches!(next, Finding::Nothing) {
                finding = next;
            }
        }
        let is_answer = matches!(finding, Finding::Reported(_) | Finding::Nothing);
        self.was_answered.store(is_answer, Relaxed);
        let validity = match finding {
            Finding::Reported(info) => {
                state.has_info = true;
                on_info(info);
                match endpoint.is_local() {
                    true => LOCAL_VALIDITY,
                    false => VALIDITY,
                }
            }
            Finding::Assumed(info) if !state.has_info => {
                on_info(info);
                Duration::ZERO
            }
            Finding::Assumed(_) | Finding::NotYet => Duration::ZERO,
            Finding::Unanswered => began.elapsed() * RETRY_DELAY_FACTOR,
            Finding::Nothing => VALIDITY,
        };
        state.due = Some(Instant::now() + validity);
    }
}

impl Source {
    async fn ask(self, endpoint: &Endpoint, id: &str, loading: Loading) -> Finding {
        let get = |url| fetch(endpoint, url, None, ANSWER_LIMIT);
        let info = match self {
            Self::Ollama => return ollama(endpoint, id, loading).await.unwrap_or_else(|it| it),
            Self::LlamaCpp => get(endpoint.server_url("/props"))
                .await
                .map(|it| llama_cpp(&it)),
            Self::ModelList => get(endpoint.url("/models")).await.map(|it| listed(&it, id)),
            Self::Anthropic => {
                const RESERVED: &percent_encoding::AsciiSet =
                    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
                let path = format!("/models/{}", utf8_percent_encode(id, RESERVED));
                get(endpoint.url(&path)).await.map(|it| anthropic(&it))
            }
        };
        match info {
            Ok(info) if info.window.is_some() => Finding::Reported(info),
            Ok(_) => Finding::Nothing,
            Err(finding) => finding,
        }
    }
}

pub async fn is_listed(endpoint: &Endpoint, id: &str) -> bool {
    let list = fetch(endpoint, endpoint.url("/models"), None, ANSWER_LIMIT).await;
    list.is_ok_and(|list| entry_of(&list, id).is_some())
}

fn entry_of<'a>(list: &'a Value, id: &str) -> Option<&'a Value> {
    let models = list["data"].as_array().or(list.as_array())?;
    models.iter().find(|model| model["id"] == id)
}

async fn fetch(
    endpoint: &Endpoint,
    url: Url,
    body: Option<Value>,
    limit: Duration,
) -> Result<Value, Finding> {
    let method = body.as_ref().map_or(Method::GET, |_| Method::POST);
    let mut request = endpoint.request(method, url).or(Err(Finding::Nothing))?;
    if let Some(body) = body {
        request = request.body(body.to_string());
    }
    let sent = request.timeout(limit).send();
    let mut response = sent.await.map_err(|_| Finding::Unanswered)?;
    match response.status() {
        StatusCode::OK => {
            let body = read_body(&mut response, Vec::new(), MAX_ANSWER_BYTES, limit).await;
            serde_json::from_str(&body).map_err(|_| Finding::Nothing)
        }
        // llama.cpp answers 503 while it loads its model.
        status if matches!(status.as_u16(), 429 | 502..=504 | 529) => Err(Finding::Unanswered),
        _ => Err(Finding::Nothing),
    }
}

async fn ollama(endpoint: &Endpoint, id: &str, loading: Loading) -> Result<Finding, Finding> {
    let info = |window| ServerInfo {
        window: Some(window),
        flags: vec![(Flag::DropsOverflow, Some(true))],
        ..ServerInfo::default()
    };
    let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let loaded = async || {
        let running = fetch(endpoint, endpoint.server_url("/api/ps"), None, ANSWER_LIMIT).await?;
        let models = running["models"].as_array().ok_or(Finding::Nothing)?;
        let is_it = |name: &Value| name.as_str().is_some_and(|it| untagged(it) == untagged(id));
        let model = models
            .iter()
            .find(|it| is_it(&it["name"]) || is_it(&it["model"]));
        Ok(model.map(|model| match count(&model["context_length"]) {
            Some(window) => Finding::Reported(info(window)),
            None => Finding::Nothing,
        }))
    };
    if let Some(finding) = loaded().await? {
        return Ok(finding);
    } else if loading == Loading::Forbidden {
        return Ok(Finding::NotYet);
    }
    // A request without a prompt only loads the model, as the turn is about to do anyway.
    let url = endpoint.server_url("/api/generate");
    let body = json!({"model": id, "stream": false});
    match fetch(endpoint, url, Some(body), endpoint.idle_limit).await {
        // Ollama's cloud models are never listed.
        Ok(_) => Ok(loaded().await?.unwrap_or(Finding::NotYet)),
        Err(_) => Ok(Finding::Assumed(info(OLLAMA_MIN_WINDOW))),
    }
}

fn llama_cpp(props: &Value) -> ServerInfo {
    ServerInfo {
        window: count(&props["default_generation_settings"]["n_ctx"]),
        flags: vec![(Flag::TakesImages, props["modalities"]["vision"].as_bool())],
        ..ServerInfo::default()
    }
}

fn listed(list: &Value, id: &str) -> ServerInfo {
    let Some(model) = entry_of(list, id) else {
        return ServerInfo::default();
    };
    let lists = |list: &Value, name: &str| Some(list.as_array()?.iter().any(|it| it == name));
    let takes_images = lists(&model["architecture"]["input_modalities"], "image")
        .or(model["capabilities"]["vision"].as_bool());
    let reasons = lists(&model["supported_parameters"], "reasoning");
    let mut fields = WINDOW_FIELDS.iter();
    ServerInfo {
        window: fields.find_map(|field| count(model.pointer(field)?)),
        max_output: count(&model["top_provider"]["max_completion_tokens"])
            .or(count(&model["max_completion_tokens"])),
        flags: vec![(Flag::TakesImages, takes_images), (Flag::Reasons, reasons)],
        efforts: None,
    }
}

fn anthropic(model: &Value) -> ServerInfo {
    let can = &model["capabilities"];
    let is_supported = |capability: &Value| capability["supported"].as_bool();
    let takes = |kind: &str| is_supported(&can["thinking"]["types"][kind]);
    let efforts = EFFORTS
        .iter()
        .filter(|it| is_supported(&can["effort"][it]) == Some(true));
    let always_on = takes("disabled").map(|can_disable| !can_disable);
    let pauses = takes("between_tools") == Some(true);
    ServerInfo {
        window: count(&model["max_input_tokens"]),
        max_output: count(&model["max_tokens"]),
        flags: vec![
            (Flag::TakesImages, is_supported(&can["image_input"])),
            (Flag::Reasons, is_supported(&can["thinking"])),
            (Flag::AdaptiveThinking, takes("adaptive")),
            (Flag::ThinksByDefault, always_on.filter(|it| *it)),
            (Flag::OffBetweenTools, always_on.map(|it| it && pauses)),
            (Flag::AlwaysThinks, always_on.map(|it| it && !pauses)),
        ],
        efforts: is_supported(&can["effort"]).map(|_| efforts.map(|&it| it.to_owned()).collect()),
    }
}

/// Servers write 0 for "not known".
fn count(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .filter(|count| (1..=u32::MAX.into()).contains(count))
}
