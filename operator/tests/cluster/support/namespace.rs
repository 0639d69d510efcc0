use base64::prelude::*;
use claw_tests::{has, items, unique};
use serde_json::{Value, json};
use tokio::process::Command;

use super::commands::{attempt, command, require, succeed, until};

/// A namespace of one test, in which pods must pass the `restricted` level. A failing test shows
/// what was in it.
pub struct Namespace {
    pub name: String,
}

impl Namespace {
    pub async fn create() -> Self {
        let name = unique("claw-test").replace('_', "-")[..20].to_owned();
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": name, "labels": labels});
        let namespace = Self { name };
        namespace
            .apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .await;
        namespace.becomes("serviceaccount/default", json!({})).await;
        namespace
    }

    pub fn command(&self, line: &str) -> Command {
        command("kubectl", &format!("--namespace {} {line}", self.name))
    }

    pub async fn kubectl(&self, line: &str) -> String {
        succeed(&mut self.command(line)).await
    }

    pub async fn try_apply(&self, manifest: &str) -> Result<String, String> {
        attempt(&mut self.command("apply -f -"), manifest).await
    }

    pub async fn apply(&self, object: Value) {
        self.try_apply(&object.to_string()).await.unwrap();
    }

    pub async fn try_gateway(&self, name: &str, spec: Value) -> Result<String, String> {
        let (version, metadata) = ("clawgateway.dev/v1alpha1", json!({"name": name}));
        let object = json!({"apiVersion": version, "kind": "ClawGateway", "metadata": metadata, "spec": spec});
        self.try_apply(&object.to_string()).await
    }

    pub async fn gateway(&self, name: &str, spec: Value) {
        self.try_gateway(name, spec).await.unwrap();
    }

    pub async fn secret(&self, name: &str, data: Value) {
        let metadata = json!({"name": name});
        self.apply(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
        )
        .await;
    }

    /// A JSON patch if `patch` is a list, and otherwise a merge patch.
    pub async fn patch(&self, object: &str, patch: Value) {
        let type_ = if patch.is_array() { "json" } else { "merge" };
        let mut command = self.command(&format!("patch {object} --type {type_} --patch"));
        succeed(command.arg(patch.to_string())).await;
    }

    /// Null if there is no such object.
    pub async fn get(&self, what: &str) -> Value {
        let text = self
            .kubectl(&format!("get {what} -o json --ignore-not-found"))
            .await;
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub async fn secret_value(&self, name: &str, key: &str) -> String {
        let secret = self.becomes(&format!("secret/{name}"), json!({})).await;
        let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str().expect(key));
        String::from_utf8(bytes.unwrap()).unwrap()
    }

    /// Waits until the object [`has`] the `shape`. Null stands for its absence.
    pub async fn becomes(&self, object: &str, shape: Value) -> Value {
        until(async || {
            let found = self.get(object).await;
            require(
                has(&found, &shape),
                format!("{object} to be like {shape}: {found}"),
            )?;
            Ok(found)
        })
        .await
    }

    /// Waits until the status describes the current spec and has this summary, and returns it.
    pub async fn reports(&self, gateway: &str, summary: &str) -> Value {
        until(async || {
            let found = self.get(&format!("clawgateway/{gateway}")).await;
            let shape =
                json!({"summary": summary, "observedGeneration": found["metadata"]["generation"]});
            let status = &found["status"];
            require(
                has(status, &shape),
                format!("{gateway} to report {summary}: {status}"),
            )?;
            Ok(status.clone())
        })
        .await
    }

    /// The names of a gateway's own pods, those that are stopping too.
    pub async fn pods(&self, gateway: &str) -> Vec<String> {
        let selector =
            format!("app.kubernetes.io/instance={gateway},app.kubernetes.io/component=gateway");
        let names = self
            .kubectl(&format!("get pods -o name -l {selector}"))
            .await;
        names.lines().map(|name| name.replace("pod/", "")).collect()
    }

    /// Waits until the gateway serves from `count` pods, none of which is in `old`.
    pub async fn rolled(&self, gateway: &str, count: usize, old: &[String]) -> Vec<String> {
        let pods = until(async || {
            let pods = self.pods(gateway).await;
            let is_new = pods.len() == count && pods.iter().all(|pod| !old.contains(pod));
            require(is_new, format!("{count} new pods: {pods:?}")).map(|()| pods)
        });
        let pods = pods.await;
        self.reports(gateway, "Serving").await;
        pods
    }

    /// An HTTP GET to a pod, through the API server.
    pub async fn fetch(&self, pod: &str, port: u16, path: &str) -> Result<String, String> {
        let url = format!(
            "/api/v1/namespaces/{}/pods/{pod}:{port}/proxy{path}",
            self.name
        );
        attempt(self.command("get --raw").arg(url), "").await
    }

    pub async fn has_event(&self, reason: &str) {
        until(async || {
            let events = self.get("events").await;
            let shape = json!({"reason": reason, "involvedObject": {"kind": "ClawGateway"}});
            let found = !events.is_null()
                && items(&events["items"])
                    .iter()
                    .any(|event| has(event, &shape));
            require(found, format!("the event {reason}"))
        })
        .await;
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let mut lines = vec![format!("delete namespace {} --wait=false", self.name)];
        if std::thread::panicking() {
            let logs = "logs --prefix --tail 30 --ignore-errors -l app.kubernetes.io/name";
            lines.splice(
                ..0,
                ["get clawgateways,pods,pvc,events", logs].map(String::from),
            );
        }
        for line in lines {
            if let Ok(output) = self.command(&line).as_std_mut().output() {
                eprintln!("{}", String::from_utf8_lossy(&output.stdout));
            }
        }
    }
}
