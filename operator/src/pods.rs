//! Asks a gateway's pods which settings they run, and makes the kubelet hand them new ones.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use crate::apply::Namespace;
use crate::object::{Component, Names};
use crate::validate::METRICS_PORT;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);
const REFRESH_ANNOTATION: &str = "clawgateway.dev/settings";

/// What a pod serves at `/status`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodStatus {
    pub settings_id: Option<String>,
    pub settings_refusal: Option<String>,
    /// `None` while it is finding out.
    pub unreachable_models: Option<Vec<String>>,
}

/// A pod that runs and is not being deleted.
#[derive(Default)]
pub struct GatewayPod {
    pub name: String,
    /// The value of [`REFRESH_ANNOTATION`].
    pub refreshed_for: String,
    /// `None` if it is starting, or the operator cannot reach it.
    pub status: Option<PodStatus>,
}

impl GatewayPod {
    pub fn runs(&self, settings_id: Option<&str>) -> bool {
        let status = self.status.as_ref();
        status.is_some_and(|it| it.settings_id.as_deref() == settings_id)
    }
}

impl Namespace<'_> {
    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), self.name)
    }

    pub async fn ask_pods(&self, names: Names<'_>) -> kube::Result<Vec<GatewayPod>> {
        let selector = ListParams::default().labels(&names.selector_text(Component::Gateway));
        let pods = self.pods().list(&selector).await?.into_iter();
        let running = pods.filter_map(|pod| {
            let status = pod
                .status
                .as_ref()
                .filter(|it| it.phase.as_deref() == Some("Running"))?;
            let address = SocketAddr::new(status.pod_ip.as_ref()?.parse().ok()?, METRICS_PORT);
            pod.metadata
                .deletion_timestamp
                .is_none()
                .then_some((pod, address))
        });
        let asking = running.map(async |(pod, address)| GatewayPod {
            name: pod.name_any(),
            refreshed_for: pod
                .annotations()
                .get(REFRESH_ANNOTATION)
                .cloned()
                .unwrap_or_default(),
            status: ask(address).await,
        });
        let mut pods = join_all(asking).await;
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(pods)
    }

    /// The kubelet updates a Secret's files about once a minute, and at once when the pod changes.
    /// It may not have the new Secret yet, so a pod that says it is behind is changed again.
    pub async fn refresh_files(&self, pods: &[GatewayPod], settings_id: &str) -> kube::Result<()> {
        let value = format!("{settings_id} {}", Timestamp::now().as_second());
        let patch = Patch::Merge(json!({"metadata": {"annotations": {REFRESH_ANNOTATION: value}}}));
        for pod in pods {
            let is_behind = pod.status.is_some() && !pod.runs(Some(settings_id));
            if is_behind || !pod.refreshed_for.starts_with(settings_id) {
                match self
                    .pods()
                    .patch(&pod.name, &PatchParams::default(), &patch)
                    .await
                {
                    Err(kube::Error::Api(status)) if status.is_not_found() => {}
                    result => drop(result?),
                }
            }
        }
        Ok(())
    }
}

async fn ask(address: SocketAddr) -> Option<PodStatus> {
    static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
        let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let builder = builder.timeout(ANSWER_LIMIT).pool_max_idle_per_host(0);
        builder.build().expect("it reads no file")
    });
    let answer = HTTP
        .get(format!("http://{address}/status"))
        .send()
        .await
        .ok()?;
    answer.error_for_status().ok()?.json().await.ok()
}
