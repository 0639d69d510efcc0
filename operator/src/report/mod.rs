//! Computes a gateway's status from its live objects, and the events for a change of status.

mod seen;
#[cfg(test)]
mod tests;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::{Event, EventType};
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::object::{Component, Names, Objects, items};
use crate::problem::Problem;
use crate::resource::{ConditionType, Status};
pub use seen::{Seen, refusal_in};

/// The API server's limit on the note of an event.
const MAX_MESSAGE_BYTES: usize = 1024;

/// The result of applying a spec.
pub struct Outcome {
    /// Absent if the spec could not be applied, in which case the status keeps its earlier URL.
    pub url: Option<String>,
    pub problem: Option<Problem>,
}

/// A Deployment or a StatefulSet.
#[derive(Clone, Copy)]
pub struct Workload<'a>(&'a Value);

impl<'a> Workload<'a> {
    pub fn find(names: Names, component: Component, live: &'a Objects) -> Option<Self> {
        let found = live.get(&names.workload(component));
        found.filter(|found| names.owns(found)).map(Self)
    }

    fn count(self, field: &str) -> i32 {
        self.0["status"][field].as_i64().unwrap_or(0) as i32
    }

    fn ready(self) -> i32 {
        self.count("readyReplicas")
    }

    fn wanted(self) -> i32 {
        self.0["spec"]["replicas"].as_i64().unwrap_or(0) as i32
    }

    pub fn is_rolled_out(self) -> bool {
        let counts = ["replicas", "updatedReplicas", "readyReplicas"];
        self.0["status"]["observedGeneration"] == self.0["metadata"]["generation"]
            && counts
                .iter()
                .all(|field| self.count(field) == self.wanted())
    }

    /// Whether a Deployment's latest rollout came to its end, whatever has happened to the pods since.
    fn has_rolled_out(self) -> bool {
        items(&self.0["status"]["conditions"]).any(|it| it["reason"] == "NewReplicaSetAvailable")
    }

    fn failure(self) -> Option<Problem> {
        items(&self.0["status"]["conditions"]).find_map(|condition| {
            let reason = if condition["type"] == "ReplicaFailure" && condition["status"] == "True" {
                "PodsRejected"
            } else if condition["reason"] == "ProgressDeadlineExceeded" {
                "RolloutStalled"
            } else {
                return None;
            };
            Some(Problem::new(
                reason,
                condition["message"].as_str().unwrap_or_default(),
            ))
        })
    }
}

/// A condition without its type and its timestamp.
#[derive(Clone)]
struct ConditionState {
    is_true: bool,
    reason: &'static str,
    message: String,
}

impl ConditionState {
    fn new(is_true: bool, reason: &'static str, message: String) -> Self {
        Self {
            is_true,
            reason,
            message,
        }
    }
}

pub fn status(
    names: Names,
    generation: Option<i64>,
    previous: &Status,
    seen: &Seen,
    outcome: Outcome,
) -> Status {
    let (live, is_applied) = (seen.live, outcome.url.is_some());
    let gateway = Workload::find(names, Component::Gateway, live);
    let unready_backing = [Component::Postgres, Component::Nats]
        .into_iter()
        .find(|component| Workload::find(names, *component, live).is_some_and(|w| w.ready() == 0))
        .map(|component| format!("{} has no ready pod", names.workload(component)));
    let problem = outcome.problem.or_else(|| {
        gateway?.failure().or_else(|| {
            // Waiting for Postgres or NATS is normal until the gateway has been ready once.
            let has_served = previous.true_condition(ConditionType::Ready).is_some()
                || previous.summary.as_deref() == Some("BackingUnavailable");
            let message = unready_backing.clone().filter(|_| has_served)?;
            Some(Problem::new("BackingUnavailable", message))
        })
    });
    let sandbox = Workload::find(names, Component::Sandbox, live);
    let problem = problem.or_else(|| sandbox_problem(names, sandbox?));
    let is_rolled_out = gateway.is_some_and(Workload::is_rolled_out);
    let problem = problem.or_else(|| seen.refusal(previous, gateway?.wanted()));
    let degraded = match problem {
        Some(problem) => ConditionState::new(true, problem.reason, problem.message),
        None => ConditionState::new(false, "AsExpected", String::new()),
    };
    let (ready, mut progressing) = match gateway {
        Some(gateway) => pod_conditions(gateway, unready_backing),
        None => {
            let blocked = ConditionState {
                is_true: false,
                ..degraded.clone()
            };
            (blocked.clone(), blocked)
        }
    };
    if let Some(sandbox) = sandbox
        && progressing.reason == "RolledOut"
        && !sandbox.is_rolled_out()
        && sandbox.failure().is_none()
    {
        let (ready, wanted) = (sandbox.ready().min(sandbox.wanted()), sandbox.wanted());
        let message = format!("{ready} of {wanted} sandbox pods are ready");
        progressing = ConditionState::new(true, "RollingOut", message);
    }
    let behind = seen.pods_behind();
    if progressing.reason == "RolledOut" && behind > 0 {
        let message = format!("{behind} of {} pods run older settings", seen.pods.len());
        progressing = ConditionState::new(!degraded.is_true, "Reloading", message);
    }
    let of_fault = |reason, fault: Option<String>| match fault {
        Some(message) => ConditionState::new(true, reason, message),
        None => ConditionState::new(false, "AsExpected", String::new()),
    };
    let models = of_fault("ModelsUnreachable", seen.unreachable_models(previous));
    let backup = of_fault("BackupFailed", seen.backup_failure(names, previous));
    let summary = [&degraded, &progressing, &models, &backup]
        .into_iter()
        .find(|state| state.is_true);
    let summary = summary.unwrap_or(&ready).reason.to_owned();
    let states = ConditionType::iter().zip([ready, progressing, degraded, models, backup]);
    let is_running =
        is_applied && is_rolled_out && seen.pods.iter().all(|pod| pod.runs(seen.settings_id));
    let count = |field| Some(gateway.map_or(0, |gateway| gateway.count(field)));
    Status {
        observed_generation: generation,
        conditions: states
            .map(|(type_, state)| condition(type_, state, generation, previous))
            .collect(),
        summary: Some(summary),
        replicas: count("replicas"),
        ready_replicas: count("readyReplicas"),
        updated_replicas: count("updatedReplicas")
            .map(|it| it.min(count("replicas").unwrap_or(0) - behind).max(0)),
        running_generation: generation
            .filter(|_| is_running)
            .or(previous.running_generation),
        last_backup_time: seen
            .last_backup_time(names)
            .or_else(|| previous.last_backup_time.clone()),
        selector: Some(names.selector_text(Component::Gateway)),
        url: outcome.url.or_else(|| previous.url.clone()),
    }
}

/// Chats go on without sandbox pods, so this leaves `Ready` as it is.
fn sandbox_problem(names: Names, sandbox: Workload) -> Option<Problem> {
    let is_down = sandbox.has_rolled_out() && sandbox.ready() == 0;
    let why = match sandbox.failure() {
        Some(failure) => failure.message,
        None => is_down.then(|| "no pod is ready".to_owned())?,
    };
    let message = format!("{}: {why}", names.workload(Component::Sandbox));
    Some(Problem::new("SandboxUnavailable", message))
}

/// The states of `Ready` and `Progressing`.
fn pod_conditions(
    gateway: Workload,
    unready_backing: Option<String>,
) -> (ConditionState, ConditionState) {
    let (wanted, updated) = (gateway.wanted(), gateway.count("updatedReplicas"));
    let mut pods = format!("{} of {wanted} pods are ready", gateway.ready().min(wanted));
    pods.extend(unready_backing.map(|message| format!("; {message}")));
    let ready = match wanted {
        0 => ConditionState::new(false, "ScaledToZero", pods),
        _ if gateway.ready() >= wanted => ConditionState::new(true, "Serving", pods),
        _ => ConditionState::new(false, "PodsNotReady", pods),
    };
    let is_rolling_out = !gateway.is_rolled_out();
    let reason = match (is_rolling_out, gateway.failure()) {
        (false, _) => "RolledOut",
        (true, None) => "RollingOut",
        (true, Some(failure)) => failure.reason,
    };
    let message = format!("{} of {wanted} pods are up to date", updated.min(wanted));
    (
        ready,
        ConditionState::new(reason == "RollingOut", reason, message),
    )
}

fn condition(
    type_: ConditionType,
    ConditionState {
        is_true,
        reason,
        mut message,
    }: ConditionState,
    generation: Option<i64>,
    previous: &Status,
) -> Condition {
    let status = if is_true { "True" } else { "False" };
    let unchanged = previous.condition(type_).filter(|old| old.status == status);
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    Condition {
        type_: type_.as_ref().to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message,
        observed_generation: generation,
        last_transition_time: unchanged.map_or_else(
            || Time(Timestamp::now()),
            |old| old.last_transition_time.clone(),
        ),
    }
}

/// One event for each condition that has become true, and for each new problem.
pub fn events(previous: &Status, status: &Status) -> Vec<Event> {
    let event = |type_| {
        let now = status.true_condition(type_)?;
        let is_warning = !matches!(type_, ConditionType::Ready | ConditionType::Progressing);
        let before = previous.true_condition(type_);
        let is_new = before.is_none_or(|before| is_warning && before.message != now.message);
        is_new.then(|| Event {
            type_: if is_warning {
                EventType::Warning
            } else {
                EventType::Normal
            },
            reason: now.reason.clone(),
            note: Some(now.message.clone()),
            // The recorder merges events with the same action and keeps only the first note, so
            // each generation gets its own action.
            action: format!(
                "Reconcile generation {}",
                now.observed_generation.unwrap_or(0)
            ),
            secondary: None,
        })
    };
    ConditionType::iter().filter_map(event).collect()
}
