//! The protocol's methods: params in, one call, result out.

pub mod attachments;
mod background;
mod branches;
mod catalog;
mod chat;
mod compaction;
mod crossing;
#[cfg(test)]
mod fuzz;
mod history;
mod keys;
mod listing;
mod markdown;
mod methods;
mod params;
mod records;
mod resolve;
mod search;
mod sessions;
mod subscriptions;
mod tools;
mod views;

use std::sync::Arc;
use std::time::Instant;

use claw_config::Config;
use claw_protocol::{ErrorCode, ErrorShape};
use futures_util::future::BoxFuture;
pub use methods::{METHODS, Method, Sequencing};
pub use params::parse;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
pub use views::{DEFAULT_MAX_CHARS, SessionMessage, without_nulls};

use crate::cluster::Topic;
use crate::metrics::METRICS;
use crate::run::{Caller, Runner};
use crate::store::StoreError;
use crate::transcript::headline;

pub struct Api {
    pub runner: Arc<Runner>,
    pub main_key: String,
    bare_history_bytes: usize,
}

/// The connection that a request came in on.
pub trait Peer: Send + Sync {
    fn caller(&self) -> &Caller;

    fn may_cross_tenants(&self) -> bool;

    /// OpenClaw's own apps cannot page through history.
    fn can_page(&self) -> bool;

    /// Completes once events on the topic will arrive. They do until each of its observers has left.
    fn follow(&self, topic: Topic, observer: &str) -> BoxFuture<'_, Result<(), ErrorShape>>;

    fn unfollow(&self, topic: &Topic, observer: &str);
}

pub struct Failure {
    pub error: ErrorShape,
    pub payload: Option<Value>,
}

pub type Answer = Result<Box<RawValue>, Box<Failure>>;

impl From<ErrorShape> for Box<Failure> {
    fn from(error: ErrorShape) -> Self {
        Box::new(Failure {
            error,
            payload: None,
        })
    }
}

impl From<StoreError> for Box<Failure> {
    fn from(error: StoreError) -> Self {
        ErrorShape::from(error).into()
    }
}

/// One request, past its scope check.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    api: &'a Api,
    runner: &'a Arc<Runner>,
    peer: &'a dyn Peer,
    caller: &'a Caller,
    method: &'static str,
    params: &'a str,
}

impl Call<'_> {
    /// `unused` names, between spaces, the fields that OpenClaw has and that mean nothing here.
    fn params<P: DeserializeOwned>(self, unused: &str) -> Result<P, ErrorShape> {
        let is_unused = |field: &str| {
            field == crossing::TENANT_PARAM || unused.split(' ').any(|name| name == field)
        };
        parse(self.params, is_unused).map_err(|problem| self.invalid(&problem))
    }

    /// For a method that reads none of its params.
    fn no_params(self, unused: &str) -> Result<(), ErrorShape> {
        #[derive(serde::Deserialize)]
        struct Nothing {}
        self.params(unused).map(|Nothing {}| ())
    }

    fn invalid(self, problem: &str) -> ErrorShape {
        ErrorShape::invalid(format!("invalid {} params: {problem}", self.method))
    }
}

impl Api {
    pub fn new(runner: Arc<Runner>, config: &Config) -> Self {
        Self {
            runner,
            main_key: config.main_key(),
            bare_history_bytes: config.bare_history_bytes(),
        }
    }

    /// `params` is JSON text.
    pub async fn answer(&self, peer: &dyn Peer, name: &str, params: &str) -> Answer {
        let began = Instant::now();
        let method = Method::named(name);
        let answer = self.dispatch(peer, method, name, params).await;
        let label = method.map_or("unknown", |method| method.name);
        let outcome = match answer.as_ref().map_err(|failure| failure.error.code) {
            Ok(_) => "ok",
            Err(ErrorCode::Forbidden) => "forbidden",
            Err(ErrorCode::Unavailable) => "unavailable",
            Err(_) => "invalid_request",
        };
        METRICS
            .rpc_requests
            .with_label_values(&[label, outcome])
            .inc();
        METRICS
            .rpc_duration
            .with_label_values(&[label])
            .observe(began.elapsed().as_secs_f64());
        answer
    }

    async fn dispatch(
        &self,
        peer: &dyn Peer,
        method: Option<&'static Method>,
        name: &str,
        params: &str,
    ) -> Answer {
        let caller = peer.caller();
        if name == "connect" {
            return Err(ErrorShape::invalid("connect is only valid as the first request").into());
        }
        let Some(method) = method else {
            return Err(
                ErrorShape::invalid(format!("unknown method: {}", headline(name, 100))).into(),
            );
        };
        method
            .scope_for(caller, params)
            .map_or(Ok(()), |scope| caller.require(scope))?;
        let call = Call {
            api: self,
            runner: &self.runner,
            peer,
            caller,
            method: method.name,
            params,
        };
        let visitor = call.visitor().await?;
        (method.handler)(Call {
            caller: visitor.as_ref().unwrap_or(caller),
            ..call
        })
        .await
    }
}

fn ok(payload: impl Serialize) -> Answer {
    Ok(to_raw_value(&payload).expect("payloads have only string keys"))
}
