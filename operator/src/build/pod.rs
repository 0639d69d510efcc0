//! What the pods of all components share.

use k8s_openapi::api::core::v1::ResourceRequirements;
use serde_json::{Value, json};

use super::builder::Builder;
use crate::object::{Component, digest};

pub const USER: u32 = 65532;
pub const CONFIG_PATH: &str = "/etc/claw/config";
const INPUTS_ANNOTATION: &str = "clawgateway.dev/inputs";

/// The parts of a pod template that differ between components.
pub struct Pod {
    pub component: Component,
    pub container: Value,
    /// The entries of the config Secret that appear in [`CONFIG_PATH`].
    pub files: Vec<&'static str>,
    pub volumes: Vec<Value>,
    pub mounts: Vec<Value>,
    /// What the container reads once, at its start. When it changes, the pods are replaced.
    pub inputs: Value,
}

impl Builder<'_> {
    /// A pod template that passes the `restricted` Pod Security level.
    pub(super) fn template(&self, mut pod: Pod) -> Value {
        let (names, spec) = (self.valid.names, self.valid.spec);
        let items = pod
            .files
            .iter()
            .map(|file| json!({"key": file, "path": file}));
        let config = json!({"secretName": names.config().name, "items": Value::from_iter(items)});
        // A volume with no items would show the whole Secret.
        if !pod.files.is_empty() {
            pod.volumes
                .push(json!({"name": "claw-config", "secret": config}));
            pod.mounts
                .push(json!({"name": "claw-config", "mountPath": CONFIG_PATH, "readOnly": true}));
        }
        pod.volumes
            .push(json!({"name": "claw-tmp", "emptyDir": {}}));
        pod.mounts
            .push(json!({"name": "claw-tmp", "mountPath": "/tmp"}));
        let mut container = pod.container;
        container["name"] = pod.component.as_ref().into();
        container["imagePullPolicy"] = json!(spec.image_pull_policy);
        container["volumeMounts"] = pod.mounts.into();
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        container["securityContext"]["readOnlyRootFilesystem"] = true.into();
        restrict(&mut container);
        // The gateway reads its files again when they change.
        let files = pod
            .files
            .iter()
            .filter(|_| pod.component != Component::Gateway);
        let files: Vec<_> = files.map(|file| &self.files[*file]).collect();
        let user = (!self.platform.assigns_users).then_some(USER);
        json!({
            "metadata": {
                "labels": names.labels(pod.component),
                "annotations": {INPUTS_ANNOTATION: digest(&json!([files, pod.inputs]))},
            },
            "spec": {
                "containers": [container],
                "volumes": pod.volumes,
                "automountServiceAccountToken": false,
                // A Service named `claw` would set CLAW_PORT.
                "enableServiceLinks": false,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": user,
                    "runAsGroup": user,
                    "fsGroup": user,
                    // The default policy makes the data group-writable at each mount, which Postgres refuses.
                    "fsGroupChangePolicy": "OnRootMismatch",
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                "imagePullSecrets": unless_empty(&spec.image_pull_secrets),
                "nodeSelector": spec.node_selector,
                "tolerations": spec.tolerations,
                "priorityClassName": spec.priority_class_name,
            },
        })
    }
}

/// Adds the settings that the `restricted` level requires, unless the container sets them itself.
pub fn restrict(container: &mut Value) {
    let context = &mut container["securityContext"];
    let defaults = [
        (
            "allowPrivilegeEscalation",
            json!(context["privileged"] == true),
        ),
        ("capabilities", json!({"drop": ["ALL"]})),
    ];
    for (field, default) in defaults {
        if context[field].is_null() {
            context[field] = default;
        }
    }
}

pub fn resources(chosen: &Option<ResourceRequirements>, cpu: &str, memory: &str) -> Value {
    match chosen {
        Some(chosen) => json!(chosen),
        None => json!({"requests": {"cpu": cpu, "memory": memory}}),
    }
}

pub fn secret_variable(name: &str, secret: &str, key: &str) -> Value {
    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

pub fn unless_empty<T>(list: &[T]) -> Option<&[T]> {
    (!list.is_empty()).then_some(list)
}
