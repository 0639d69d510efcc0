//! One pass over one gateway: read, validate, build, apply, report.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::events::Recorder;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use crate::apply::{Failure, Namespace};
use crate::build::build;
use crate::metrics::Metrics;
use crate::object::{Component, Kind, MANAGER, Names, Objects, drop_nulls};
use crate::problem::Problem;
use crate::references::references;
use crate::report::{self, Outcome, Workload};
use crate::resource::{RawGateway, Spec, Status};
use crate::validate::{Images, validate};

/// Some problems end without a watch event, as when an object with a conflicting name is deleted.
const PROBLEM_RETRY: Duration = Duration::from_secs(10);

pub struct Context {
    pub client: Client,
    pub recorder: Recorder,
    pub metrics: Arc<Metrics>,
    pub images: Images,
    /// The kinds that this cluster has.
    pub available_kinds: BTreeSet<Kind>,
}

/// Returns the problem that the gateway has, if any.
pub async fn reconcile(gateway: &RawGateway, context: &Context) -> kube::Result<Option<Problem>> {
    if gateway.meta().deletion_timestamp.is_some() {
        return Ok(None);
    }
    let (name, namespace) = (gateway.name_any(), gateway.namespace().unwrap_or_default());
    let names = Names(&name);
    let namespace = Namespace {
        client: &context.client,
        name: &namespace,
    };
    let spec = gateway.spec();

    let referenced = spec.iter().flat_map(references).map(|found| found.object);
    let keys = names.children().into_iter().chain(referenced);
    let keys = keys.filter(|key| context.available_kinds.contains(&key.kind));
    let mut live = namespace.read(keys.collect()).await?;

    let applied = match &spec {
        Ok(spec) => apply_spec(gateway, spec, &namespace, &mut live, context).await,
        Err(error) => Err(Problem::new("InvalidSpec", format!("spec.{error}")).into()),
    };
    let outcome = match applied {
        Ok(outcome) => outcome,
        Err(Failure::Api(error)) => return Err(error),
        Err(Failure::Problem(problem)) => Outcome {
            url: None,
            problem: Some(problem),
        },
    };
    let problem = outcome.problem.clone();
    let previous = gateway.status();
    let status = report::status(names, gateway.meta().generation, &previous, &live, outcome);
    if status != previous {
        write_status(gateway, &previous, &status, context).await?;
    }
    Ok(problem)
}

pub fn next_action(problem: &Option<Problem>) -> Action {
    match problem {
        Some(_) => Action::requeue(PROBLEM_RETRY),
        None => Action::await_change(),
    }
}

async fn apply_spec(
    gateway: &RawGateway,
    spec: &Spec,
    namespace: &Namespace<'_>,
    live: &mut Objects,
    context: &Context,
) -> Result<Outcome, Failure> {
    let valid = validate(gateway, spec, live, &context.images)?;
    let mut wanted = build(&valid);
    let missing = wanted.extract_if(.., |key, _| !context.available_kinds.contains(&key.kind));
    let missing: Vec<_> = missing.map(|(key, _)| key.kind.resource()).collect();
    namespace.apply(valid.names, &wanted, live).await?;
    prune(valid.names, &wanted, namespace, live).await?;

    let kinds = missing
        .iter()
        .map(|kind| format!("{} ({})", kind.kind, kind.api_version));
    let kinds = kinds.collect::<Vec<_>>().join(" or ");
    let message = format!("the cluster has no {kinds}; everything else is applied");
    Ok(Outcome {
        url: Some(valid.url()),
        problem: (!missing.is_empty()).then(|| Problem::new("MissingCRD", message)),
    })
}

/// Deletes what the spec no longer asks for, except credentials.
async fn prune(
    names: Names<'_>,
    wanted: &Objects,
    namespace: &Namespace<'_>,
    live: &mut Objects,
) -> kube::Result<()> {
    let gateway = Workload::find(names, Component::Gateway, live);
    let is_rolled_out = gateway.is_some_and(Workload::is_rolled_out);
    for key in names.children() {
        // Old pods need a managed Postgres, NATS or the sandbox pods until they have been replaced.
        let is_needed = key.name != names.0 && !is_rolled_out;
        if wanted.contains_key(&key) || key.kind == Kind::Secret || is_needed {
            continue;
        }
        if let Some(found) = live.remove(&key).filter(|found| names.owns(found)) {
            namespace.delete(&key, &found).await?;
        }
    }
    Ok(())
}

async fn write_status(
    gateway: &RawGateway,
    previous: &Status,
    status: &Status,
    context: &Context,
) -> kube::Result<()> {
    let namespace = gateway.namespace().unwrap_or_default();
    let api = Api::<RawGateway>::namespaced(context.client.clone(), &namespace);
    let mut body = json!({
        "apiVersion": RawGateway::api_version(&()),
        "kind": RawGateway::kind(&()),
        "metadata": {"resourceVersion": gateway.resource_version()},
        "status": status,
    });
    drop_nulls(&mut body);
    let params = PatchParams::apply(MANAGER).force();
    match api
        .patch_status(&gateway.name_any(), &params, &Patch::Apply(body))
        .await
    {
        // The resource was changed or deleted meanwhile, and the watch will report that.
        Err(kube::Error::Api(refusal)) if refusal.is_conflict() || refusal.is_not_found() => {
            return Ok(());
        }
        result => drop(result?),
    }
    for event in report::events(previous, status) {
        tracing::info!(reason = event.reason, note = event.note, "status changed");
        if let Err(error) = context
            .recorder
            .publish(&event, &gateway.object_ref(&()))
            .await
        {
            tracing::warn!(%error, "cannot record an event");
        }
    }
    Ok(())
}
