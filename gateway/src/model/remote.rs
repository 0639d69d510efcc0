//! Calls a provider, with retries and workarounds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use claw_config::ModelConfig;
use parking_lot::Mutex;

use super::capabilities::discovery::{self, Discovery, Loading, Source};
use super::capabilities::profile::{Flag, Format, Profile, ServerInfo};
use super::errors::failure::Failure;
use super::errors::phrases;
use super::errors::workaround::{self, Workaround};
use super::expiring::ExpiringMap;
use super::http::endpoint::Endpoint;
use super::http::stream::{self, OnText};
use super::meter::{Meter, MeteredCall};
use super::prompt::Prompt;
use super::wire::decode::Decoder;
use super::wire::{self, anthropic, openai, responses};
use super::{ModelError, OnProgress, Progress, Request};
use crate::domain::{ErrorKind, Price, Tenant};
use crate::transcript::{Reply, headline};

const MAX_ATTEMPTS: u32 = 3;
/// How often a refused request is changed and sent again. These do not count as attempts.
const MAX_WORKAROUNDS: usize = 6;
const MAX_REMEMBERED_WORKAROUNDS: usize = 32;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait is not tried again.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const ANSWER_COUNTS_FOR: Duration = Duration::from_secs(600);
const MAX_MESSAGE_CHARS: usize = 500;

pub struct Remote {
    endpoint: Arc<Endpoint>,
    /// The table's profile, without what the server reports and without the settings.
    assumed: Profile,
    entry: ModelConfig,
    profile: Mutex<Arc<Profile>>,
    discovery: Discovery,
    /// An error can quote the request, so any user can forge one. What is learned from an error
    /// therefore applies only to that tenant or session, and expires.
    workarounds: ExpiringMap<Tenant, Vec<Workaround>>,
    /// The windows that overflow errors have reported, by the session's row id.
    windows: ExpiringMap<i64, u64>,
    /// When the last call was answered, or `Err` if it failed through no fault of its request.
    last_call: Mutex<Option<Result<Instant, ()>>>,
}

impl Remote {
    pub fn new(
        endpoint: Arc<Endpoint>,
        assumed: Profile,
        sources: &'static [Source],
        entry: ModelConfig,
    ) -> Self {
        Self {
            endpoint,
            profile: Arc::new(assumed.clone().with(&ServerInfo::default(), &entry)).into(),
            assumed,
            entry,
            discovery: Discovery::new(sources),
            workarounds: ExpiringMap::default(),
            windows: ExpiringMap::default(),
            last_call: Mutex::default(),
        }
    }

    pub fn profile(&self) -> Arc<Profile> {
        self.profile.lock().clone()
    }

    pub fn price(&self) -> Option<Price> {
        Price::of(&self.entry.cost)
    }

    pub async fn discover(&self, loading: Loading) {
        let on_info = |info| {
            let profile = self.assumed.clone().with(&info, &self.entry);
            let (model, tokens) = (profile.reference(), profile.window);
            if tokens != self.profile().window {
                tracing::info!(model, tokens, "the server told its context window");
            }
            *self.profile.lock() = Arc::new(profile);
        };
        let id = self.assumed.id_on_server();
        self.discovery
            .refresh(&self.endpoint, &id, loading, on_info)
            .await;
    }

    /// Whether a recent answer or the server's list of models shows that the model is there.
    pub async fn seems_well(&self) -> bool {
        let last_call = *self.last_call.lock();
        match last_call {
            Some(Err(())) => false,
            Some(Ok(at)) if at.elapsed() < ANSWER_COUNTS_FOR => true,
            _ => discovery::is_listed(&self.endpoint, &self.assumed.id_on_server()).await,
        }
    }

    pub fn window_of(&self, session: i64) -> u64 {
        let learned = self.windows.get(&session);
        self.profile().window.min(learned.unwrap_or(u64::MAX))
    }

    pub async fn reply(
        &self,
        request: &Request<'_>,
        meter: &Meter,
        on_progress: OnProgress<'_>,
    ) -> Result<Reply, ModelError> {
        let mut known = self.workarounds.get(&meter.tenant).unwrap_or_default();
        let mut profile = self.profile();
        for workaround in &known {
            workaround.apply(Arc::make_mut(&mut profile));
        }
        let window = self.window_of(request.session);
        if window < profile.window {
            Arc::make_mut(&mut profile).window = window;
        }
        let (mut attempt, mut tried) = (1, Vec::new());
        loop {
            let mut has_text = false;
            let mut on_text = |text: &str| {
                has_text = true;
                on_progress(Progress::Text(text));
            };
            let prompt = Prompt::new(&profile, request);
            if let Some(setting) = wire::generation::unsupported(&prompt) {
                let problem = format!("does not take {setting}.");
                return Err(self.report(Failure::permanent(ErrorKind::InvalidRequest, problem), 1));
            }
            let failure = match self.attempt(&prompt, meter, &mut on_text).await {
                Ok(reply) => {
                    *self.last_call.lock() = Some(Ok(Instant::now()));
                    // A workaround is remembered only after a request has succeeded with it.
                    tried.retain(Workaround::is_about_server);
                    if !tried.is_empty() && known.len() < MAX_REMEMBERED_WORKAROUNDS {
                        known.append(&mut tried);
                        self.workarounds.insert(meter.tenant.clone(), known);
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            self.note_window(&failure, &prompt);
            let workaround = find_workaround(&prompt, &failure, &tried);
            let pause = backoff(&failure, attempt).filter(|_| attempt < MAX_ATTEMPTS);
            let error = self.report(failure, attempt);
            if let Some((workaround, changed)) = workaround {
                tracing::warn!(%error, ?workaround, "trying the model with another request");
                tried.push(workaround);
                profile = Arc::new(changed);
            } else if let Some(pause) = pause {
                tracing::warn!(%error, ?pause, "trying the model again");
                tokio::time::sleep(pause).await;
                attempt += 1;
            } else {
                if !error.is_rejection && error.kind != ErrorKind::ContextLength {
                    *self.last_call.lock() = Some(Err(()));
                }
                return Err(error);
            }
            if has_text {
                on_progress(Progress::Restart);
            }
        }
    }

    async fn attempt(
        &self,
        prompt: &Prompt<'_>,
        meter: &Meter,
        on_text: OnText<'_>,
    ) -> Result<Reply, Failure> {
        if prompt.has(Flag::DropsOverflow) {
            refuse_overflow(prompt)?;
        }
        let mut reply = match prompt.profile.format() {
            Format::Chat => self.call::<openai::Chunks>(prompt, meter, on_text).await,
            Format::Responses => self.call::<responses::Events>(prompt, meter, on_text).await,
            Format::Messages => self.call::<anthropic::Events>(prompt, meter, on_text).await,
        }?;
        if prompt.hash.is_some() && !reply.reasoning.is_empty() {
            reply.replay.get_or_insert_default().prompt_hash = prompt.hash.clone();
        }
        Ok(reply)
    }

    async fn call<D: Decoder>(
        &self,
        prompt: &Prompt<'_>,
        meter: &Meter,
        on_text: OnText<'_>,
    ) -> Result<Reply, Failure> {
        let (path, body) = (wire::path(prompt.profile.format()), wire::encode(prompt));
        let mut call = MeteredCall::<D>::new(meter, prompt, self.price());
        let result = stream::exchange(&self.endpoint, path, body, &mut call.decoder, on_text).await;
        call.finish(result)
    }

    /// Remembers the window that an overflow error states. A number far above the request's size
    /// cannot be the limit that it exceeded, so it is ignored.
    fn note_window(&self, failure: &Failure, sent: &Prompt<'_>) {
        if failure.kind == ErrorKind::ContextLength
            && let Some(limit) = phrases::stated_limit(&failure.error_text)
            && limit < sent.profile.window
            && limit / 4 <= sent.request.estimated_tokens() + sent.max_tokens.unwrap_or(0)
        {
            self.windows.insert(sent.request.session, limit);
        }
    }

    fn report(&self, failure: Failure, attempt: u32) -> ModelError {
        let line = |problem: &str| headline(&self.endpoint.redact(problem), MAX_MESSAGE_CHARS);
        let sentence = |problem: &str, place: Option<&String>| {
            let mut text = format!("The model {} {problem}", self.assumed.reference());
            text.extend(place.map(|it| format!(", at {}", line(it))));
            text.extend((attempt > 1).then(|| format!(" (after {attempt} attempts)")));
            text
        };
        let (problem, place) = (line(&failure.problem), failure.place.as_ref());
        ModelError {
            kind: failure.kind,
            message: sentence(&self.endpoint.without_addresses(&problem), None),
            cause: sentence(&line(failure.problem_for_log()), place),
            details: sentence(&problem, place),
            is_rejection: failure.is_rejection(),
        }
    }
}

/// Refuses a prompt that is too long, for a server that would silently cut it.
fn refuse_overflow(prompt: &Prompt<'_>) -> Result<(), Failure> {
    let tokens = prompt.request.closely_estimated_tokens();
    let window = prompt.profile.window;
    if tokens <= window {
        return Ok(());
    }
    let problem = format!(
        "has a context window of {window} tokens on its server, which would drop part of this prompt of about {tokens} (OLLAMA_CONTEXT_LENGTH raises the window)"
    );
    Err(Failure::permanent(ErrorKind::ContextLength, problem))
}

/// The first untried workaround that changes the request, with the profile that it gives.
fn find_workaround(
    sent: &Prompt<'_>,
    failure: &Failure,
    tried: &[Workaround],
) -> Option<(Workaround, Profile)> {
    let mut candidates = workaround::candidates(failure, sent);
    candidates.retain(|it| !tried.iter().any(|earlier| it.revisits(earlier)));
    if candidates.is_empty() || tried.len() == MAX_WORKAROUNDS {
        return None;
    }
    let refused = wire::encode(sent);
    candidates.into_iter().find_map(|workaround| {
        let mut changed = sent.profile.clone();
        workaround.apply(&mut changed);
        let differs = changed != *sent.profile
            && wire::encode(&Prompt::new(&changed, sent.request)) != refused;
        differs.then_some((workaround, changed))
    })
}

fn backoff(failure: &Failure, attempt: u32) -> Option<Duration> {
    let own = (FIRST_BACKOFF * 2_u32.pow(attempt - 1)).mul_f64(1.0 - fastrand::f64() / 4.0);
    let pause = failure.retry_after.unwrap_or(own);
    (failure.is_transient && pause <= MAX_RETRY_AFTER).then_some(pause)
}
