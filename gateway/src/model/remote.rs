//! Calling a provider until it answers or the attempts are spent.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use claw_config::Api;

use super::endpoint::Endpoint;
use super::error::Failure;
use super::turns::{Form, Turns};
use super::{Model, ModelError, OnProgress, Progress, Request, anthropic, openai, stream};
use crate::transcript::{Reply, headline};

const MAX_ATTEMPTS: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A provider that asks for a longer wait is not tried again.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);
const MAX_MESSAGE_CHARS: usize = 500;
const REASONING_WORDS: [&str; 3] = ["thinking", "signature", "reasoning"];
const TEMPLATE_WORDS: [&str; 7] = [
    "alternat",
    "consecutive",
    "successive",
    "adjacent",
    "role",
    "system message",
    "template",
];
/// How Ollama, llama.cpp and vLLM say that a model takes no tools.
const NO_TOOLS_WORDS: [&str; 3] = [
    "does not support tools",
    "tools param requires",
    "--enable-auto-tool-choice",
];

pub struct Remote {
    endpoint: Arc<Endpoint>,
    /// Set once the model has refused free turns and then accepted alternating ones.
    needs_alternation: AtomicBool,
    refuses_tools: AtomicBool,
}

impl Remote {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        let needs_alternation = AtomicBool::new(endpoint.api == Api::AnthropicMessages);
        Self {
            endpoint,
            needs_alternation,
            refuses_tools: AtomicBool::new(false),
        }
    }

    pub async fn reply(
        &self,
        model: &Model,
        request: &Request<'_>,
        on_progress: OnProgress<'_>,
    ) -> Result<Reply, ModelError> {
        let mut form = Form {
            alternates: self.needs_alternation.load(Ordering::Relaxed),
            keeps_reasoning: true,
        };
        let mut request = Cow::Borrowed(request);
        let mut attempt = 1;
        loop {
            if self.refuses_tools.load(Ordering::Relaxed) && !request.tools.is_empty() {
                request.to_mut().tools.clear();
            }
            let mut has_text = false;
            let mut on_text = |text: &str| {
                has_text = true;
                on_progress(Progress::Text(text));
            };
            let failure = match self.attempt(model, &request, form, &mut on_text).await {
                Ok(reply) => {
                    self.needs_alternation
                        .fetch_or(form.alternates, Ordering::Relaxed);
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            if !request.tools.is_empty() && failure.objects_to(&NO_TOOLS_WORDS) {
                tracing::warn!(model = model.reference(), "the model takes no tools");
                self.refuses_tools.store(true, Ordering::Relaxed);
                continue;
            }
            let plainer = plainer_form(model, &request, form, &failure);
            let pause = plainer
                .map(|_| Duration::ZERO)
                .or_else(|| backoff(&failure, attempt));
            let error = self.report(model, failure, attempt);
            let Some(pause) = pause.filter(|_| attempt < MAX_ATTEMPTS) else {
                return Err(error);
            };
            tracing::warn!(%error, ?pause, "trying the model again");
            tokio::time::sleep(pause).await;
            if has_text {
                on_progress(Progress::Restart);
            }
            form = plainer.unwrap_or(form);
            attempt += 1;
        }
    }

    async fn attempt(
        &self,
        model: &Model,
        request: &Request<'_>,
        form: Form,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Reply, Failure> {
        let turns = Turns::new(model, request, form);
        match self.endpoint.api {
            Api::OpenAiCompletions => {
                let body = openai::encode(model, request, turns);
                stream::exchange(&self.endpoint, body, openai::Chunks::default(), on_text).await
            }
            Api::AnthropicMessages => {
                let body = anthropic::encode(model, request, turns);
                stream::exchange(&self.endpoint, body, anthropic::Events::default(), on_text).await
            }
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
        }
    }
}

/// A form of the request that lacks what the provider objected to, if there is one.
fn plainer_form(
    model: &Model,
    request: &Request<'_>,
    form: Form,
    failure: &Failure,
) -> Option<Form> {
    let candidates = [
        (
            REASONING_WORDS.as_slice(),
            Form {
                keeps_reasoning: false,
                ..form
            },
        ),
        (
            TEMPLATE_WORDS.as_slice(),
            Form {
                alternates: true,
                ..form
            },
        ),
    ];
    let differs = |plainer| Turns::new(model, request, plainer) != Turns::new(model, request, form);
    let found = candidates
        .into_iter()
        .find(|(words, plainer)| failure.objects_to(words) && differs(*plainer));
    found.map(|(_, plainer)| plainer)
}

fn backoff(failure: &Failure, attempt: u32) -> Option<Duration> {
    let own = (FIRST_BACKOFF * 2_u32.pow(attempt - 1)).mul_f64(1.0 - fastrand::f64() / 4.0);
    let pause = failure.retry_after.unwrap_or(own);
    (failure.may_pass && pause <= MAX_RETRY_AFTER).then_some(pause)
}
