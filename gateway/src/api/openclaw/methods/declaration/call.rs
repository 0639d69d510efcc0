//! A method's declaration, and the checks that a request passes before its function is called.

use claw_protocol::ErrorShape;
use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Params, Text, parse};
use crate::cluster::Topic;
use crate::domain::{Caller, Error, Permission, Result, SessionKey, Tenant};
use crate::service::Service;
use crate::settings::Settings;

pub struct Method {
    pub name: &'static str,
    /// Checked early, so that a missing scope is reported before a fault in the params.
    pub permission: Option<Permission>,
    pub sequencing: Sequencing,
    pub takes_tenant: bool,
    pub answer: for<'a> fn(Call<'a>, &'a str) -> BoxFuture<'a, Answer>,
    #[cfg(test)]
    pub schemas: fn() -> [schemars::Schema; 2],
}

/// How a request relates to the same connection's other traffic about the same session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sequencing {
    Free,
    /// It waits for earlier requests, and later ones wait for it.
    InOrder,
    /// In order, and the session's events also wait for its response.
    AheadOfEvents,
}

/// The connection that a request came in on.
pub trait Peer: Send + Sync {
    fn caller(&self) -> &Caller;

    /// OpenClaw's own apps cannot page through history.
    fn can_page(&self) -> bool;

    /// Completes once events on the topic will arrive. They do until each of its observers has left.
    fn follow(&self, topic: Topic, observer: &str) -> BoxFuture<'_, Result<(), ErrorShape>>;

    fn unfollow(&self, topic: &Topic, observer: &str);
}

pub type Answer = Result<Box<RawValue>, Box<Failure>>;

pub struct Failure {
    pub error: ErrorShape,
    pub payload: Option<Box<RawValue>>,
}

impl<E: Into<ErrorShape>> From<E> for Box<Failure> {
    fn from(error: E) -> Self {
        let (error, payload) = (error.into(), None);
        Box::new(Failure { error, payload })
    }
}

/// One request.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub service: &'a Service,
    pub settings: &'a Settings,
    pub peer: &'a dyn Peer,
    pub caller: &'a Caller,
    pub method: &'static Method,
}

impl Call<'_> {
    /// Returns the params and, if they name a tenant, the caller acting in it.
    /// A missing scope is reported first, then a refused tenant, and then other faults.
    pub async fn admit<P: Params>(self, json: &str) -> Result<(P, Option<Caller>)> {
        let params = P::read(json).map_err(|problem| self.invalid(&problem));
        let permission = params.as_ref().ok().and_then(P::permission);
        if let Some(permission) = permission.or(self.method.permission) {
            self.caller.require(permission)?;
        }
        let tenant = params.as_ref().map(|it| it.tenant().map(Tenant::new));
        let Some(tenant) = tenant.unwrap_or_else(|_| tenant_in_invalid(json)) else {
            return Ok((params?, None));
        };
        if !self.method.takes_tenant {
            self.caller.in_tenant(tenant)?;
            return Err(self.invalid("tenant: only methods that read, abort or inject take it"));
        }
        let key = params.as_ref().ok();
        let key = key.and_then(|params| self.optional_key(params).ok()?);
        let (service, action) = (self.service, self.method.name);
        let caller = service.enter_tenant(self.caller, tenant, action, key.as_ref());
        let caller = caller.await?;
        Ok((params?, Some(caller)))
    }

    /// The canonical key of the session that the params name.
    pub fn key(self, params: &impl Params) -> Result<SessionKey> {
        let key = self.optional_key(params)?;
        key.ok_or_else(|| self.invalid("a session key is required"))
    }

    pub fn optional_key(self, params: &impl Params) -> Result<Option<SessionKey>> {
        let (spelling, agent_id) = params.session();
        let key = spelling.map(|it| self.settings.session_key_for(self.caller, it, agent_id));
        key.transpose()
    }

    pub fn invalid(self, problem: &str) -> Error {
        Error::Invalid(format!("invalid {} params: {problem}", self.method.name))
    }
}

fn tenant_in_invalid(json: &str) -> Option<Tenant> {
    #[derive(Deserialize)]
    struct Named {
        tenant: Text<1, 300>,
    }
    Some(Tenant::new(&parse::<Named>(json, |_| true).ok()?.tenant))
}
