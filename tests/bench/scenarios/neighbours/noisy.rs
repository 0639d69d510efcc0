//! The noisy tenant's clients. They have a thread of low priority, so that their own work is not
//! in the others' times.

use std::{cell::Cell, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use axum::body::Bytes;
use claw_protocol::ErrorShape;
use futures_util::{StreamExt, stream, stream::FuturesUnordered};
use reqwest::{
    Body, Method, RequestBuilder, Response,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::timeout};

use super::{
    config::{NOISY, Scale, token},
    socket::Socket,
    tally::{Miss, Outcome, Tally},
};
use crate::script::Script;

const NICENESS: i32 = 10;
/// Each load bounds its own steps. This ends one whose preparation hangs.
const LOAD_LIMIT: Duration = Duration::from_secs(300);

/// What the load is aimed at.
pub struct Target {
    pub urls: Vec<String>,
    pub program: PathBuf,
    pub database_url: String,
    pub scale: Scale,
}

pub struct Noisy {
    pub target: Target,
    pub tally: Tally,
    http: reqwest::Client,
    prepared: Cell<Option<oneshot::Sender<()>>>,
}

/// A load on its thread. Dropping this stops it.
pub struct Running {
    prepared: oneshot::Receiver<()>,
    ended: oneshot::Receiver<(Tally, Result<()>)>,
}

pub fn start(
    target: Target,
    load: impl AsyncFnOnce(&Noisy) -> Result<()> + Send + 'static,
) -> Running {
    let (report_prepared, prepared) = oneshot::channel();
    let (mut report_end, ended) = oneshot::channel();
    std::thread::spawn(move || {
        // On Linux, a priority belongs to one thread.
        let _ = rustix::process::nice(NICENESS);
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build().expect("a runtime");
        let http = reqwest::Client::builder()
            .no_proxy()
            .pool_max_idle_per_host(0);
        let noisy = Noisy {
            target,
            tally: Tally::default(),
            http: http.build().expect("an HTTP client"),
            prepared: Cell::new(Some(report_prepared)),
        };
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = timeout(LOAD_LIMIT, load(&noisy)) => outcome.context("the load hangs")?,
                () = report_end.closed() => Ok(()),
            }
        });
        // This closes every connection that is left.
        drop(runtime);
        let _ = report_end.send((noisy.tally, outcome));
    });
    Running { prepared, ended }
}

impl Running {
    /// Waits until the load begins, or its preparation has failed.
    pub async fn prepared(&mut self) {
        let _ = (&mut self.prepared).await;
    }

    pub async fn ended(self) -> Result<(Tally, Result<()>)> {
        self.ended.await.context("the load panicked; see above")
    }
}

impl Noisy {
    /// Ends the preparation. The others are timed from here on.
    pub fn begin(&self) {
        if let Some(prepared) = self.prepared.take() {
            let _ = prepared.send(());
        }
    }

    pub fn user(&self, index: usize) -> User<'_> {
        self.user_of(NOISY, index)
    }

    /// Users are spread over the pods.
    pub fn user_of(&self, tenant: &str, index: usize) -> User<'_> {
        User {
            noisy: self,
            url: &self.target.urls[index % self.target.urls.len()],
            token: token(tenant, index),
        }
    }
}

/// Runs `job(0)` to `job(count - 1)` at once, and returns the results that come within `time`.
pub async fn at_once<T>(
    count: usize,
    time: Duration,
    job: impl AsyncFn(usize) -> Option<T>,
) -> Vec<T> {
    let jobs = FuturesUnordered::from_iter((0..count).map(|index| job(index)));
    let results = jobs.take_until(tokio::time::sleep(time));
    results.filter_map(std::future::ready).collect().await
}

pub struct User<'a> {
    noisy: &'a Noisy,
    url: &'a str,
    token: String,
}

impl User<'_> {
    pub async fn connect(&self) -> Outcome<Socket> {
        Socket::open(self.url, &self.token).await
    }

    /// One request on a new socket, repeated after retryable refusals.
    pub async fn call(&self, method: &str, params: Value) -> Outcome<Value> {
        let request = async || self.connect().await?.call(method, params.clone()).await;
        self.noisy.tally.retrying(request).await
    }

    /// A whole turn on a new socket. See [`Socket::call_with_contents`] and [`Socket::run_ends`].
    pub async fn turn(
        &self,
        session: &str,
        script: &Script,
        attachments: &[Value],
        contents: &[[&str; 2]],
    ) -> Outcome<Vec<Value>> {
        let mut params = script.send_params(session);
        params["attachments"] = attachments.into();
        let request = async || {
            let mut socket = self.connect().await?;
            socket
                .call("sessions.messages.subscribe", json!({"key": session}))
                .await?;
            let sent = socket
                .call_with_contents("chat.send", params.clone(), contents)
                .await?;
            match sent["status"] == "ok" {
                // An earlier attempt was stored in spite of its refusal.
                true => Ok(Vec::new()),
                false => socket.run_ends(&script.id).await,
            }
        };
        self.noisy.tally.retrying(request).await
    }

    /// Returns the attachment that names the file in a message.
    pub async fn upload(&self, mime_type: &str, parts: &[Bytes]) -> Outcome<Value> {
        let request = async || {
            let body = stream::iter(parts.to_vec()).map(Ok::<_, std::io::Error>);
            let request = self
                .request(Method::POST, "attachments")
                .header(CONTENT_TYPE, mime_type)
                .header(CONTENT_LENGTH, parts.iter().map(Bytes::len).sum::<usize>())
                .body(Body::wrap_stream(body));
            let stored: Value = accepted(request).await?.json().await?;
            Ok(json!({"id": stored["id"]}))
        };
        self.noisy.tally.retrying(request).await
    }

    /// Returns when the head of the response has come.
    pub async fn download(&self, id: &str) -> Outcome<Response> {
        let path = format!("attachments/{id}");
        let request = async || accepted(self.request(Method::GET, &path)).await;
        self.noisy.tally.retrying(request).await
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = format!("{}/{path}", self.url.replacen("ws", "http", 1));
        self.noisy
            .http
            .request(method, url)
            .bearer_auth(&self.token)
    }
}

async fn accepted(request: RequestBuilder) -> Outcome<Response> {
    #[derive(Deserialize)]
    struct Refusal {
        error: ErrorShape,
    }
    let response = request.send().await.map_err(reqwest::Error::without_url)?;
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(match response.json().await {
            Ok(Refusal { error }) => Miss::Refused(error),
            Err(_) => Miss::Failed(format!("HTTP {status}")),
        }),
    }
}
