//! Decides when each gateway is reconciled.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use kube::api::DynamicObject;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::events::Recorder;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use tracing::Instrument;

use crate::metrics::Metrics;
use crate::object::{Key, Kind, MANAGED_BY_LABEL, MANAGER, Names};
use crate::platform::Platform;
use crate::reconcile::{Context, reconcile};
use crate::references::references;
use crate::resource::RawGateway;
use crate::validate::Images;

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);
const RECONCILE_DEADLINE: Duration = Duration::from_secs(60);
const ERROR_RETRY: Duration = Duration::from_secs(5);
/// One change causes several events. This wait lets one reconcile cover them all.
const DEBOUNCE: Duration = Duration::from_millis(100);
const CONCURRENCY: u16 = 16;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server did not answer in time")]
    Deadline,
}

/// Reconciles the gateways of `namespaces`, or of all if there are none, until it is dropped.
pub async fn run(client: &Client, namespaces: &[String], images: &Images, metrics: &Arc<Metrics>) {
    let scopes: Vec<_> = match namespaces {
        [] => vec![None],
        _ => BTreeSet::from_iter(namespaces)
            .into_iter()
            .map(|name| Some(name.as_str()))
            .collect(),
    };
    let mut platform = wait_for_platform_other_than(client, &Platform::default()).await;
    loop {
        let context = Arc::new(Context {
            client: client.clone(),
            recorder: Recorder::new(client.clone(), MANAGER.into()),
            metrics: metrics.clone(),
            images: images.clone(),
            platform: platform.clone(),
        });
        // Each namespace has its own controller, so that one which cannot be read stalls no other.
        let controllers: Vec<_> = scopes.iter().map(|scope| watch(*scope, &context)).collect();
        let _leading = metrics.leading(controllers.iter().map(Controller::store).collect());
        let running = controllers
            .into_iter()
            .map(|controller| run_controller(controller, &context));
        // The watches restart when the definition of an optional kind is installed or removed.
        platform = tokio::select! {
            _ = join_all(running) => return,
            changed = wait_for_platform_other_than(client, &platform) => changed,
        };
    }
}

async fn wait_for_platform_other_than(client: &Client, known: &Platform) -> Platform {
    loop {
        match tokio::time::timeout(RECONCILE_DEADLINE, Platform::discover(client)).await {
            Ok(Ok(platform)) if platform != *known => return platform,
            Ok(Ok(_)) => {}
            Ok(Err(error)) => tracing::warn!(%error, "cannot list the cluster's APIs"),
            Err(error) => tracing::warn!(%error, "cannot list the cluster's APIs"),
        }
        tokio::time::sleep(DISCOVERY_INTERVAL).await;
    }
}

fn watch(namespace: Option<&str>, context: &Context) -> Controller<RawGateway> {
    let client = || context.client.clone();
    let gateways = match namespace {
        Some(namespace) => Api::namespaced(client(), namespace),
        None => Api::all(client()),
    };
    let settings = controller::Config::default()
        .debounce(DEBOUNCE)
        .concurrency(CONCURRENCY);
    let mut controller =
        Controller::new(gateways, watcher::Config::default()).with_config(settings);
    for &kind in &context.platform.kinds {
        let resource = kind.resource();
        // Only metadata is watched, so that the operator does not receive every Secret's contents.
        let api: Api<PartialObjectMeta<DynamicObject>> = match namespace {
            Some(namespace) => Api::namespaced_with(client(), namespace, &resource),
            None => Api::all_with(client(), &resource),
        };
        let filter = match kind {
            Kind::Secret | Kind::ConfigMap | Kind::PersistentVolumeClaim => {
                watcher::Config::default()
            }
            _ => watcher::Config::default().labels(&format!("{MANAGED_BY_LABEL}={MANAGER}")),
        };
        let store = controller.store();
        controller = controller.watches_with(api, resource, filter, move |object| {
            gateways_using(&store, object.namespace(), &kind.named(object.name_any()))
        });
    }
    controller
}

/// The gateways that own an object, or whose spec names it.
fn gateways_using(
    store: &Store<RawGateway>,
    namespace: Option<String>,
    key: &Key,
) -> Vec<ObjectRef<RawGateway>> {
    let uses_object = |gateway: &RawGateway| {
        let mut referenced = gateway
            .spec()
            .into_iter()
            .flat_map(|spec| references(&spec));
        Names(&gateway.name_any()).children().contains(key)
            || referenced.any(|reference| reference.object == *key)
    };
    let gateways = store.state().into_iter();
    gateways
        .filter(|gateway| gateway.metadata.namespace == namespace && uses_object(gateway))
        .map(|gateway| ObjectRef::from_obj(&*gateway))
        .collect()
}

async fn run_controller(controller: Controller<RawGateway>, context: &Arc<Context>) {
    let results = controller.run(
        reconcile_with_deadline,
        |_, _, _| Action::requeue(ERROR_RETRY),
        context.clone(),
    );
    results
        .for_each(async |result| match result {
            Err(controller::Error::ReconcilerFailed(error, gateway)) => {
                tracing::warn!(%gateway, %error, "reconcile failed");
            }
            Err(controller::Error::QueueError(error)) => {
                context.metrics.watch_errors.inc();
                tracing::warn!(%error, "watch failed");
            }
            _ => {}
        })
        .await;
}

async fn reconcile_with_deadline(
    gateway: Arc<RawGateway>,
    context: Arc<Context>,
) -> Result<Action, Error> {
    let started = Instant::now();
    let span = tracing::info_span!(
        "reconcile",
        namespace = gateway.namespace(),
        name = gateway.name_any()
    );
    let attempt = reconcile(&gateway, &context).instrument(span);
    let result = match tokio::time::timeout(RECONCILE_DEADLINE, attempt).await {
        Ok(result) => result.map_err(Error::from),
        Err(_) => Err(Error::Deadline),
    };
    context.metrics.reconciled(
        result.as_ref().map(|pass| pass.has_problem),
        started.elapsed(),
    );
    result.map(|pass| Action::requeue(pass.again_after))
}
