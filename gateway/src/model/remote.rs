//! Calling a provider until it answers or the attempts are spent.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use claw_config::Api;

use super::decode::Decoder;
use super::endpoint::Endpoint;
use super::error::Failure;
use super::meter::{Meter, MeteredCall};
use super::quirks::{LearnedQuirks, Quirks};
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
    learned: LearnedQuirks,
}

impl Remote {
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self {
            endpoint,
            learned: LearnedQuirks::default(),
        }
    }

    pub async fn reply(
        &self,
        model: &Model,
        request: &Request<'_>,
        meter: &Meter,
        on_progress: OnProgress<'_>,
    ) -> Result<Reply, ModelError> {
        let mut known = self.learned.of(&meter.tenant);
        known.needs_alternation |= self.endpoint.api == Api::AnthropicMessages;
        let mut form = Form {
            alternates: known.needs_alternation,
            keeps_reasoning: true,
        };
        let mut refuses_tools = known.refuses_tools;
        let mut request = Cow::Borrowed(request);
        let mut attempt = 1;
        loop {
            if refuses_tools && !request.tools.is_empty() {
                request.to_mut().tools.clear();
            }
            let mut has_text = false;
            let mut on_text = |text: &str| {
                has_text = true;
                on_progress(Progress::Text(text));
            };
            let attempted = self.attempt(model, &request, form, meter, &mut on_text);
            let failure = match attempted.await {
                Ok(reply) => {
                    let confirmed = Quirks {
                        needs_alternation: form.alternates,
                        refuses_tools,
                    };
                    if confirmed != known {
                        self.learned.learn(&meter.tenant, confirmed);
                    }
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            if !request.tools.is_empty() && failure.objects_to(&NO_TOOLS_WORDS) {
                tracing::warn!(model = model.reference(), "the model takes no tools");
                refuses_tools = true;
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
        meter: &Meter,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Reply, Failure> {
        let turns = Turns::new(model, request, form);
        match self.endpoint.api {
            Api::OpenAiCompletions => {
                let body = openai::encode(model, request, turns);
                let call = MeteredCall::<openai::Chunks>::new(meter, model, request);
                self.exchange(call, body, on_text).await
            }
            Api::AnthropicMessages => {
                let body = anthropic::encode(model, request, turns);
                let call = MeteredCall::<anthropic::Events>::new(meter, model, request);
                self.exchange(call, body, on_text).await
            }
        }
    }

    async fn exchange(
        &self,
        mut call: MeteredCall<'_, impl Decoder>,
        body: String,
        on_text: &mut (dyn FnMut(&str) + Send),
    ) -> Result<Reply, Failure> {
        let result = stream::exchange(&self.endpoint, body, &mut call.decoder, on_text).await;
        call.finish(result)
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
