//! Calling a provider until it answers or the attempts are spent.

use std::sync::Arc;
use std::time::Duration;

use claw_config::ModelConfig;

use super::decode::Decoder;
use super::discovery::{Discovery, Loading, Source};
use super::endpoint::Endpoint;
use super::error::{Failure, FailureKind};
use super::meter::{Meter, MeteredCall};
use super::profile::{Flag, Format, Profile};
use super::prompt::Prompt;
use super::quirks::Learned;
use super::remedy::{self, Remedy};
use super::{
    Model, ModelError, OnProgress, Progress, Request, anthropic, openai, responses, stream, wording,
};
use crate::store::Tenant;
use crate::transcript::{Reply, headline};

const MAX_ATTEMPTS: u32 = 3;
/// Requests that are changed after a refusal, beside those attempts.
const MAX_REMEDIES: usize = 6;
const MAX_LEARNED_REMEDIES: usize = 32;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait is not tried again.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_MESSAGE_CHARS: usize = 500;

type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

pub struct Remote {
    endpoint: Arc<Endpoint>,
    /// The table's profile, before what the server tells and before the settings.
    assumed: Profile,
    entry: ModelConfig,
    discovery: Discovery,
    remedies: Learned<Tenant, Vec<Remedy>>,
    /// The windows that overflows have named, by the session's row.
    windows: Learned<i64, u64>,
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
            assumed,
            entry,
            discovery: Discovery::new(sources),
            remedies: Learned::default(),
            windows: Learned::default(),
        }
    }

    pub async fn discover(&self, model: &Model, loading: Loading) {
        let on_told = |told| {
            let profile = self.assumed.clone().with(&told, &self.entry);
            if profile.window != model.context_window() {
                tracing::info!(
                    model = model.reference(),
                    tokens = profile.window,
                    "the server told its context window"
                );
            }
            *model.profile.lock() = Arc::new(profile);
        };
        let id = model.id_on_server(&self.assumed);
        self.discovery
            .refresh(&self.endpoint, &id, loading, on_told)
            .await;
    }

    pub fn learned_window(&self, session: i64) -> Option<u64> {
        self.windows.of(&session)
    }

    pub async fn reply(
        &self,
        model: &Model,
        request: &Request<'_>,
        meter: &Meter,
        on_progress: OnProgress<'_>,
    ) -> Result<Reply, ModelError> {
        let mut known = self.remedies.of(&meter.tenant).unwrap_or_default();
        let mut profile = model.profile();
        for remedy in &known {
            remedy.apply(Arc::make_mut(&mut profile));
        }
        let window = model.window_of(request.session);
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
            let prompt = Prompt::new(model, &profile, request);
            let failure = match self.attempt(model, &prompt, meter, &mut on_text).await {
                Ok(reply) => {
                    // Only a request that succeeds confirms what its refusals said.
                    tried.retain(Remedy::is_lasting);
                    if !tried.is_empty() && known.len() < MAX_LEARNED_REMEDIES {
                        known.append(&mut tried);
                        self.remedies.learn(meter.tenant.clone(), known);
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            self.note_window(&failure, &prompt);
            let remedy = find_remedy(model, &prompt, &failure, &tried);
            let pause = backoff(&failure, attempt).filter(|_| attempt < MAX_ATTEMPTS);
            let error = self.report(model, failure, attempt);
            if let Some((remedy, changed)) = remedy {
                tracing::warn!(%error, ?remedy, "trying the model with another request");
                tried.push(remedy);
                profile = Arc::new(changed);
            } else if let Some(pause) = pause {
                tracing::warn!(%error, ?pause, "trying the model again");
                tokio::time::sleep(pause).await;
                attempt += 1;
            } else {
                return Err(error);
            }
            if has_text {
                on_progress(Progress::Restart);
            }
        }
    }

    async fn attempt(
        &self,
        model: &Model,
        prompt: &Prompt<'_>,
        meter: &Meter,
        on_text: OnText<'_>,
    ) -> Result<Reply, Failure> {
        if prompt.has(Flag::DropsOverflow) {
            refuse_overflow(prompt)?;
        }
        let request = prompt.request;
        let mut reply = match prompt.profile.format() {
            Format::Chat => {
                let call = MeteredCall::<openai::Chunks>::new(meter, model, request);
                self.exchange(call, "/chat/completions", prompt, on_text)
                    .await?
            }
            Format::Responses => {
                let call = MeteredCall::<responses::Events>::new(meter, model, request);
                self.exchange(call, "/responses", prompt, on_text).await?
            }
            Format::Messages => {
                let call = MeteredCall::<anthropic::Events>::new(meter, model, request);
                self.exchange(call, "/messages", prompt, on_text).await?
            }
        };
        if prompt.hash.is_some() && !reply.reasoning.is_empty() {
            reply
                .replay
                .get_or_insert_default()
                .prompt_hash
                .clone_from(&prompt.hash);
        }
        Ok(reply)
    }

    async fn exchange(
        &self,
        mut call: MeteredCall<'_, impl Decoder>,
        path: &str,
        prompt: &Prompt<'_>,
        on_text: OnText<'_>,
    ) -> Result<Reply, Failure> {
        let result = stream::exchange(
            &self.endpoint,
            path,
            prompt.body(),
            &mut call.decoder,
            on_text,
        )
        .await;
        call.finish(result)
    }

    /// A number far above the refused request's size is not the limit that it ran into.
    fn note_window(&self, failure: &Failure, sent: &Prompt<'_>) {
        if failure.kind == FailureKind::ContextLength
            && let Some(limit) = wording::stated_limit(&failure.said)
            && limit < sent.profile.window
            && limit / 4 <= sent.request.estimated_tokens() + sent.max_tokens.unwrap_or(0)
        {
            self.windows.learn(sent.request.session, limit);
        }
    }

    fn report(&self, model: &Model, failure: Failure, attempt: u32) -> ModelError {
        let what = headline(&self.endpoint.redact(&failure.what), MAX_MESSAGE_CHARS);
        let mut message = format!("The model {} {what}", model.reference());
        if attempt > 1 {
            message += &format!(" (after {attempt} attempts)");
        }
        ModelError {
            kind: failure.kind,
            message,
            is_objection: failure.is_objection(),
        }
    }
}

/// Stands in for the refusal that the server would not give.
fn refuse_overflow(prompt: &Prompt<'_>) -> Result<(), Failure> {
    let (tokens, window) = (
        prompt.request.closely_estimated_tokens(),
        prompt.profile.window,
    );
    if tokens <= window {
        return Ok(());
    }
    let what = format!(
        "has a context window of {window} tokens on its server, which would drop part of this prompt of about {tokens} (OLLAMA_CONTEXT_LENGTH raises the window)"
    );
    Err(Failure::lasting(FailureKind::ContextLength, what))
}

/// The first remedy that is new and changes the request, with the profile that it gives.
fn find_remedy(
    model: &Model,
    sent: &Prompt<'_>,
    failure: &Failure,
    tried: &[Remedy],
) -> Option<(Remedy, Profile)> {
    let mut candidates = remedy::candidates(failure, sent);
    candidates.retain(|it| !tried.iter().any(|earlier| it.revisits(earlier)));
    if candidates.is_empty() || tried.len() == MAX_REMEDIES {
        return None;
    }
    let refused = sent.body();
    candidates.into_iter().find_map(|remedy| {
        let mut changed = sent.profile.clone();
        remedy.apply(&mut changed);
        let differs = changed != *sent.profile
            && Prompt::new(model, &changed, sent.request).body() != refused;
        differs.then_some((remedy, changed))
    })
}

fn backoff(failure: &Failure, attempt: u32) -> Option<Duration> {
    let own = (FIRST_BACKOFF * 2_u32.pow(attempt - 1)).mul_f64(1.0 - fastrand::f64() / 4.0);
    let pause = failure.retry_after.unwrap_or(own);
    (failure.may_pass && pause <= MAX_RETRY_AFTER).then_some(pause)
}
