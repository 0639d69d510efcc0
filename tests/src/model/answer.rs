//! What the model does with one request, in a form that no provider owns.

use std::{io, time::Duration};

use axum::{body::Body, response::Response};
use futures_util::stream;

use super::Performance;

/// A list of steps. Most start with [`Answer::stream`] and end with [`Answer::finish`].
#[derive(Clone)]
pub struct Answer {
    pub(super) steps: Vec<Step>,
}

#[derive(Clone)]
pub(super) enum Step {
    Send(Wire),
    Hold,
    Pause(Duration),
}

#[derive(Clone)]
pub(super) enum Wire {
    Head(u16, Vec<(&'static str, String)>),
    Event(Event),
    Raw(String),
    Cut,
}

/// What each provider's module puts into its own format.
#[derive(Clone)]
pub(super) enum Event {
    Text(String),
    Reasoning(String),
    Signature(String),
    Call {
        id: String,
        name: String,
        arguments: String,
    },
    Finish {
        usage: Option<(u64, u64)>,
        is_cut_off: bool,
    },
}

impl Answer {
    pub fn text(text: &str) -> Self {
        Self::stream().delta(text).finish()
    }

    /// Streams "partial" and waits. Once released, it adds " rest" and finishes.
    pub fn hanging() -> Self {
        Self::stream()
            .delta("partial")
            .hold()
            .delta(" rest")
            .finish()
    }

    /// Takes the request, and sends not even a status line.
    pub fn silent() -> Self {
        let steps = vec![Step::Hold];
        Self { steps }
    }

    /// The head of an event stream.
    pub fn stream() -> Self {
        Self::head(200, &[("content-type", "text/event-stream")])
    }

    /// A failure with a JSON error body.
    pub fn failure(status: u16, message: &str) -> Self {
        let body = serde_json::json!({"error": {"message": message}});
        Self::head(status, &[("content-type", "application/json")]).raw(&body.to_string())
    }

    pub fn head(status: u16, headers: &[(&'static str, &str)]) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name, value.into()));
        let steps = vec![Step::Send(Wire::Head(status, headers.collect()))];
        Self { steps }
    }

    pub fn delta(self, text: &str) -> Self {
        self.then(Step::Send(Wire::Event(Event::Text(text.into()))))
    }

    pub fn reasoning(self, text: &str) -> Self {
        self.then(Step::Send(Wire::Event(Event::Reasoning(text.into()))))
    }

    /// Signs and ends the reasoning before it. In the Responses API this is its encrypted content.
    pub fn signature(self, signature: &str) -> Self {
        self.then(Step::Send(Wire::Event(Event::Signature(signature.into()))))
    }

    /// A whole tool call. `arguments` is JSON, or text that fails to be.
    pub fn call(self, id: &str, name: &str, arguments: impl ToString) -> Self {
        let (id, name, arguments) = (id.into(), name.into(), arguments.to_string());
        self.then(Step::Send(Wire::Event(Event::Call {
            id,
            name,
            arguments,
        })))
    }

    /// Bytes of the body, as they are.
    pub fn raw(self, bytes: &str) -> Self {
        self.then(Step::Send(Wire::Raw(bytes.into())))
    }

    /// Waits for [`super::Script::release`].
    pub fn hold(self) -> Self {
        self.then(Step::Hold)
    }

    pub fn pause(self, millis: u64) -> Self {
        self.then(Step::Pause(Duration::from_millis(millis)))
    }

    /// Breaks the connection. Without a hold before it, the last bytes may be lost too.
    pub fn cut(self) -> Self {
        self.then(Step::Send(Wire::Cut))
    }

    /// Ends the reply, with a usage of 11 tokens in and 3 out if the request asked for it.
    pub fn finish(self) -> Self {
        self.finish_with_usage(Some((11, 3)))
    }

    pub fn finish_with_usage(self, usage: Option<(u64, u64)>) -> Self {
        self.then(Step::Send(Wire::Event(Event::Finish {
            usage,
            is_cut_off: false,
        })))
    }

    /// Ends the reply as one that has reached its cap.
    pub fn cut_off(self) -> Self {
        let usage = Some((11, 3));
        self.then(Step::Send(Wire::Event(Event::Finish {
            usage,
            is_cut_off: true,
        })))
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}

impl Performance {
    pub(super) async fn respond(
        mut self,
        encode: impl FnMut(Event) -> String + Send + 'static,
    ) -> Response {
        let mut response = Response::builder().status(504);
        if let Some(Wire::Head(status, headers)) = self.next().await {
            response = response.status(status);
            for (name, value) in headers {
                response = response.header(name, value);
            }
        }
        let body = stream::unfold((self, encode), |(mut performance, mut encode)| async move {
            let bytes = match performance.next().await? {
                Wire::Event(event) => Ok(encode(event)),
                Wire::Raw(bytes) => Ok(bytes),
                Wire::Cut | Wire::Head(..) => Err(io::Error::other("cut by the script")),
            };
            Some((bytes, (performance, encode)))
        });
        response.body(Body::from_stream(body)).unwrap()
    }
}
