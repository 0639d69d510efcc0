//! The gateway's own pods.

use serde_json::{Value, json};

use super::backing::{DATABASE_URL, NATS_URL};
use super::builder::Builder;
use super::pod::{CONFIG_PATH, Pod, resources, restrict, secret_variable, unless_empty};
use crate::object::{Component, Kind, digest};
use crate::references::Reference;
use crate::settings_files::{LAST_GOOD, NEWEST};
use crate::validate::{ENCRYPTION_KEY_VARIABLE, METRICS_PORT};

pub const CHAT_PORT_NAME: &str = "http";
pub const METRICS_PORT_NAME: &str = "metrics";

/// Time for proxies to learn that a pod is stopping, before it stops taking connections.
const PRE_STOP_SECONDS: i32 = 5;
/// Time after the drain, in which the gateway hands back its runs and closes its sockets.
const EXIT_SECONDS: i32 = 10;

impl Builder<'_> {
    pub(super) fn gateway(&mut self, last_good: Option<Value>) {
        let component = Component::Gateway;
        let valid = self.valid;
        let last_good = last_good.as_ref().unwrap_or(&valid.config);
        for (name, file) in [(NEWEST, &valid.config), (LAST_GOOD, last_good)] {
            self.files.insert(name.into(), format!("{file:#}\n"));
        }
        if let Some(token) = &valid.token {
            self.add_credential(component, token);
        }
        if let Some(key) = &valid.encryption_key {
            self.add_encryption_key(key);
        }
        let selector = json!({"matchLabels": valid.names.selector(component)});
        let deployment = json!({"spec": {
            "replicas": valid.spec.replicas,
            "strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"},
            },
            "selector": selector,
            "template": self.gateway_template(&selector),
        }});
        self.add_named(component, Kind::Deployment, deployment);
        let budget = json!({"spec": {
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": selector,
        }});
        self.add_named(component, Kind::PodDisruptionBudget, budget);
    }

    fn gateway_template(&mut self, selector: &Value) -> Value {
        let spec = self.valid.spec;
        let mut pod = self.gateway_pod();
        self.mount_workspace(&mut pod);
        self.use_sandbox(&mut pod);
        let mut template = self.template(pod);
        let metadata = &mut template["metadata"];
        for (group, extra) in [
            ("labels", &spec.pod_labels),
            ("annotations", &spec.pod_annotations),
        ] {
            for (key, value) in extra {
                if metadata[group][key].is_null() {
                    metadata[group][key] = json!(value);
                }
            }
        }
        let sidecars = spec.sidecars.iter().map(|sidecar| {
            let mut sidecar = json!(sidecar);
            sidecar["restartPolicy"] = "Always".into();
            restrict(&mut sidecar);
            sidecar
        });
        let pod = &mut template["spec"];
        pod["initContainers"] = json!(unless_empty(&sidecars.collect::<Vec<_>>()));
        pod["serviceAccountName"] = json!(spec.service_account_name);
        pod["terminationGracePeriodSeconds"] =
            json!(PRE_STOP_SECONDS + spec.drain_seconds + EXIT_SECONDS);
        pod["affinity"] = json!(spec.affinity);
        pod["topologySpreadConstraints"] = match &spec.topology_spread_constraints {
            Some(constraints) => json!(constraints),
            None => json!([{
                "maxSkew": 1,
                "topologyKey": "kubernetes.io/hostname",
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": selector,
                "matchLabelKeys": ["pod-template-hash"],
            }]),
        };
        template
    }

    /// The pod reads no Secret of the user's but through `volumes`, so it can start whatever becomes of those.
    fn gateway_pod(&mut self) -> Pod {
        let (valid, spec) = (self.valid, self.valid.spec);
        let mut files = vec![NEWEST, LAST_GOOD];
        let env = self.variables(&mut files);
        let probe = |path: &str, period: u32, failures: u32| {
            json!({
                "httpGet": {"path": path, "port": CHAT_PORT_NAME},
                "periodSeconds": period,
                "timeoutSeconds": 3,
                "failureThreshold": failures,
            })
        };
        Pod {
            component: Component::Gateway,
            container: json!({
                "image": spec.image.as_ref().unwrap_or(&valid.images.gateway_image),
                "command": ["claw-gateway", "serve"],
                "args": [
                    format!("--fallback-config={CONFIG_PATH}/{LAST_GOOD}"),
                    "--bind=0.0.0.0",
                    format!("--port={}", valid.port),
                    format!("--metrics-port={METRICS_PORT}"),
                    format!("--drain-seconds={}", spec.drain_seconds),
                ],
                "env": env,
                "ports": [
                    {"name": CHAT_PORT_NAME, "containerPort": valid.port},
                    {"name": METRICS_PORT_NAME, "containerPort": METRICS_PORT},
                ],
                "readinessProbe": probe("/readyz", 2, 3),
                "livenessProbe": probe("/healthz", 10, 6),
                "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
                "resources": resources(&spec.resources, "50m", "128Mi"),
            }),
            files,
            volumes: spec.volumes.iter().map(|it| json!(it)).collect(),
            mounts: spec.volume_mounts.iter().map(|it| json!(it)).collect(),
            inputs: json!([
                valid.encryption_key,
                valid.postgres_password,
                valid.nats_password,
                valid.process_variables,
                valid.startup_entries,
                valid.read_once,
            ]),
        }
    }

    /// Copies what they need into the config Secret, and adds to `files` those that must be mounted.
    fn variables(&mut self, files: &mut Vec<&'static str>) -> Vec<Value> {
        let (valid, spec, secret) = (self.valid, self.valid.spec, self.valid.names.config().name);
        let mut env = vec![
            plain_variable("CLAW_CONFIG", &format!("{CONFIG_PATH}/{NEWEST}")),
            plain_variable("CLAW_LOG_FORMAT", "json"),
            plain_variable("HOME", "/tmp"),
            secret_variable("CLAW_DATABASE_URL", &secret, DATABASE_URL),
            secret_variable("CLAW_NATS_URL", &secret, NATS_URL),
        ];
        for (field, entry, variable) in [
            ("database.urlFrom", DATABASE_URL, None),
            ("nats.urlFrom", NATS_URL, None),
            ("database.caFrom", "database-ca", Some("PGSSLROOTCERT")),
            ("nats.caFrom", "nats-ca", Some("CLAW_NATS_CA")),
            (
                "nats.credentialsFrom",
                "nats-credentials",
                Some("CLAW_NATS_CREDENTIALS"),
            ),
        ] {
            let Some(text) = valid.startup_entries.get(field) else {
                continue;
            };
            self.files.insert(entry.to_owned(), text.clone());
            if let Some(variable) = variable {
                files.push(entry);
                env.push(plain_variable(variable, &format!("{CONFIG_PATH}/{entry}")));
            }
        }
        if spec.database.ca_from.is_some() {
            env.push(plain_variable("PGSSLMODE", "verify-full"));
        }
        if valid.encryption_key.is_some() {
            let (secret, entry) = valid.names.encryption_key();
            env.push(secret_variable(
                ENCRYPTION_KEY_VARIABLE,
                &secret.name,
                entry,
            ));
        }
        // As in a container, `env` overrides ours, and ours override `envFrom`.
        env.retain(|ours| !spec.env.iter().any(|theirs| ours["name"] == theirs.name));
        for (name, value) in &valid.process_variables {
            if env.iter().all(|ours| ours["name"] != *name) {
                let entry = format!("variable-{}", digest(&json!(name)));
                let variable = env.push_mut(secret_variable(name, &secret, &entry));
                // An old pod must still be able to start once the entry is gone.
                variable["valueFrom"]["secretKeyRef"]["optional"] = true.into();
                self.files.insert(entry, value.clone());
            }
        }
        let not_copied = spec
            .env
            .iter()
            .filter(|it| Reference::of_env("", it).is_none());
        env.extend(not_copied.map(|it| json!(it)));
        env
    }
}

fn plain_variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}
