//! One pass over one gateway: read, validate, build, apply, report.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{Patch, PatchParams};
use kube::runtime::events::Recorder;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::apply::{Failure, Namespace};
use crate::build::build;
use crate::metrics::Metrics;
use crate::object::{Component, Kind, MANAGER, Names, Objects, drop_nulls};
use crate::platform::Platform;
use crate::problem::Problem;
use crate::references::references;
use crate::report::{self, Outcome, Workload};
use crate::resource::{RawGateway, Spec, Status};
use crate::settings_files;
use crate::validate::{Images, validate};

/// Some problems end without a watch event, as when an object with a conflicting name is deleted.
const PROBLEM_RETRY: Duration = Duration::from_secs(10);
/// No event tells what the pods would answer.
const ASK_PODS_EVERY: Duration = Duration::from_secs(30);
const ASK_UNSETTLED_PODS_EVERY: Duration = Duration::from_secs(2);

pub struct Context {
    pub client: Client,
    pub recorder: Recorder,
    pub metrics: Arc<Metrics>,
    pub images: Images,
    pub platform: Platform,
}

pub struct Pass {
    pub has_problem: bool,
    pub again_after: Duration,
}

pub async fn reconcile(gateway: &RawGateway, context: &Context) -> kube::Result<Pass> {
    if gateway.meta().deletion_timestamp.is_some() {
        return Ok(Pass {
            has_problem: false,
            again_after: ASK_PODS_EVERY,
        });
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
    let keys = keys.filter(|key| context.platform.kinds.contains(&key.kind));
    let mut live = namespace.read(keys.collect()).await?;
    let (pods, previous) = (namespace.ask_pods(names).await?, gateway.status());
    let last_good =
        settings_files::last_good(names, &live, &pods, report::refusal_in(&previous).is_some());

    let applied = match &spec {
        Ok(spec) => apply_spec(gateway, spec, last_good, &namespace, &mut live, context).await,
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
    let settings_id = settings_files::newest_id(names, &live);
    if let Some(id) = &settings_id {
        namespace.refresh_files(&pods, id).await?;
    }
    let has_problem = outcome.problem.is_some();
    let seen = report::Seen {
        live: &live,
        pods: &pods,
        settings_id: settings_id.as_deref(),
    };
    let status = report::status(names, gateway.meta().generation, &previous, &seen, outcome);
    if status != previous {
        write_status(gateway, &previous, &status, context).await?;
    }
    let again_after = if seen.is_unsettled() {
        ASK_UNSETTLED_PODS_EVERY
    } else if has_problem || report::refusal_in(&status).is_some() {
        PROBLEM_RETRY
    } else {
        ASK_PODS_EVERY
    };
    Ok(Pass {
        has_problem,
        again_after,
    })
}

async fn apply_spec(
    gateway: &RawGateway,
    spec: &Spec,
    last_good: Option<Value>,
    namespace: &Namespace<'_>,
    live: &mut Objects,
    context: &Context,
) -> Result<Outcome, Failure> {
    let valid = validate(gateway, spec, live, &context.images)?;
    let mut wanted = build(&valid, &context.platform, last_good);
    let missing = wanted.extract_if(.., |key, _| !context.platform.kinds.contains(&key.kind));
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
        problem: (!missing.is_empty())
            .then(|| Problem::new("MissingCRD", message))
            .or(valid.missing_credential.clone()),
    })
}

/// Deletes what the spec no longer asks for, except credentials and backups.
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
        if wanted.contains_key(&key)
            || matches!(key.kind, Kind::Secret | Kind::PersistentVolumeClaim)
            || is_needed
        {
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
