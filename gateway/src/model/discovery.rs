//! Asking a server about its model: above all, how large the context window really is.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use url::Url;

use super::endpoint::Endpoint;
use super::profile::{EFFORTS, Flag, Told};
use super::stream::read_body;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// A server on the user's own hardware may be restarted with another window at any time.
const LOCAL_VALIDITY: Duration = Duration::from_secs(10);
const VALIDITY: Duration = Duration::from_secs(15 * 60);
/// A server that gave no answer rests this many times as long as it took, so that it delays few turns.
const REST_FACTOR: u32 = 50;
/// Ollama's window on the smallest machines.
const OLLAMA_LEAST_WINDOW: u64 = 4096;
/// Where vLLM, OpenRouter and Together, Groq, Mistral and llama.cpp put it in a list of models.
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

/// Ollama tells a model's window only once the model is in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    Allowed,
    Forbidden,
}

enum Finding {
    Told(Told),
    /// A safe assumption until the server tells.
    Assumed(Told),
    NotYet,
    Unanswered,
    Nothing,
}

pub struct Discovery {
    sources: &'static [Source],
    /// Held while asking, so that many turns at once ask once.
    state: Mutex<State>,
    was_answered: AtomicBool,
}

#[derive(Default)]
struct State {
    due: Option<Instant>,
    was_told: bool,
}

impl Discovery {
    pub fn new(sources: &'static [Source]) -> Self {
        Self {
            sources,
            state: Mutex::default(),
            was_answered: AtomicBool::new(false),
        }
    }

    /// Asks if it is time to. Once the server has answered, no caller waits for another's question.
    pub async fn refresh(
        &self,
        endpoint: &Endpoint,
        id: &str,
        loading: Loading,
        on_told: impl FnOnce(Told),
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
        let asking = self
            .sources
            .iter()
            .map(|source| source.ask(endpoint, id, loading));
        let mut findings = join_all(asking).await.into_iter();
        let mut finding = Finding::Nothing;
        while let Finding::Nothing | Finding::Unanswered = finding
            && let Some(next) = findings.next()
        {
            if !matches!(next, Finding::Nothing) {
                finding = next;
            }
        }
        let is_answer = matches!(finding, Finding::Told(_) | Finding::Nothing);
        self.was_answered.store(is_answer, Relaxed);
        let rest = match finding {
            Finding::Told(told) => {
                state.was_told = true;
                on_told(told);
                if endpoint.is_local() {
                    LOCAL_VALIDITY
                } else {
                    VALIDITY
                }
            }
            Finding::Assumed(told) if !state.was_told => {
                on_told(told);
                Duration::ZERO
            }
            Finding::Assumed(_) | Finding::NotYet => Duration::ZERO,
            Finding::Unanswered => began.elapsed() * REST_FACTOR,
            Finding::Nothing => VALIDITY,
        };
        state.due = Some(Instant::now() + rest);
    }
}

impl Source {
    async fn ask(self, endpoint: &Endpoint, id: &str, loading: Loading) -> Finding {
        let get = |url| fetch(endpoint, url, None, ANSWER_LIMIT);
        let told = match self {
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
        match told {
            Ok(told) if told.window.is_some() => Finding::Told(told),
            Ok(_) => Finding::Nothing,
            Err(finding) => finding,
        }
    }
}

async fn fetch(
    endpoint: &Endpoint,
    url: Url,
    body: Option<Value>,
    limit: Duration,
) -> Result<Value, Finding> {
    let request = match body {
        Some(body) => endpoint
            .request(Method::POST, url)
            .map(|it| it.body(body.to_string())),
        None => endpoint.request(Method::GET, url),
    };
    let sent = request.map_err(|_| Finding::Nothing)?.timeout(limit).send();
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
    let told = |window| Told {
        window: Some(window),
        flags: vec![(Flag::DropsOverflow, Some(true))],
        ..Told::default()
    };
    let untagged = |name: &str| name.trim_end_matches(":latest").to_lowercase();
    let loaded = async || {
        let running = fetch(endpoint, endpoint.server_url("/api/ps"), None, ANSWER_LIMIT).await?;
        let models = running["models"].as_array().ok_or(Finding::Nothing)?;
        let is_it = |model: &&Value| {
            let mut names = ["name", "model"]
                .iter()
                .filter_map(|key| model[key].as_str());
            names.any(|name| untagged(name) == untagged(id))
        };
        Ok(models
            .iter()
            .find(is_it)
            .map(|model| match count(&model["context_length"]) {
                Some(window) => Finding::Told(told(window)),
                None => Finding::Nothing,
            }))
    };
    if let Some(finding) = loaded().await? {
        return Ok(finding);
    } else if loading == Loading::Forbidden {
        return Ok(Finding::NotYet);
    }
    // A request without a prompt only loads the model, as the turn is about to do anyway.
    let (url, body) = (
        endpoint.server_url("/api/generate"),
        json!({"model": id, "stream": false}),
    );
    match fetch(endpoint, url, Some(body), endpoint.idle_limit).await {
        // Ollama's cloud models are never listed.
        Ok(_) => Ok(loaded().await?.unwrap_or(Finding::NotYet)),
        Err(_) => Ok(Finding::Assumed(told(OLLAMA_LEAST_WINDOW))),
    }
}

fn llama_cpp(props: &Value) -> Told {
    Told {
        window: count(&props["default_generation_settings"]["n_ctx"]),
        flags: vec![(Flag::TakesImages, props["modalities"]["vision"].as_bool())],
        ..Told::default()
    }
}

fn listed(list: &Value, id: &str) -> Told {
    let models = list["data"].as_array().or(list.as_array());
    let Some(model) = models.into_iter().flatten().find(|model| model["id"] == id) else {
        return Told::default();
    };
    let lists = |list: &Value, name: &str| Some(list.as_array()?.iter().any(|it| it == name));
    let takes_images = lists(&model["architecture"]["input_modalities"], "image");
    Told {
        window: WINDOW_FIELDS
            .iter()
            .find_map(|field| count(model.pointer(field)?)),
        max_output: count(&model["top_provider"]["max_completion_tokens"])
            .or(count(&model["max_completion_tokens"])),
        flags: vec![
            (
                Flag::TakesImages,
                takes_images.or(model["capabilities"]["vision"].as_bool()),
            ),
            (
                Flag::Reasons,
                lists(&model["supported_parameters"], "reasoning"),
            ),
        ],
        efforts: None,
    }
}

fn anthropic(model: &Value) -> Told {
    let can = &model["capabilities"];
    let is_supported = |capability: &Value| capability["supported"].as_bool();
    let takes = |kind: &str| is_supported(&can["thinking"]["types"][kind]);
    let efforts = EFFORTS
        .iter()
        .filter(|it| is_supported(&can["effort"][it]) == Some(true));
    let (disabled, between_tools) = (takes("disabled"), takes("between_tools"));
    Told {
        window: count(&model["max_input_tokens"]),
        max_output: count(&model["max_tokens"]),
        flags: vec![
            (Flag::TakesImages, is_supported(&can["image_input"])),
            (Flag::Reasons, is_supported(&can["thinking"])),
            (Flag::AdaptiveThinking, takes("adaptive")),
            (
                Flag::ThinksByDefault,
                (disabled == Some(false)).then_some(true),
            ),
            (
                Flag::OffBetweenTools,
                disabled.map(|it| !it && between_tools == Some(true)),
            ),
            (
                Flag::AlwaysThinks,
                disabled.map(|it| !it && between_tools != Some(true)),
            ),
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
