//! The gateway's own pods.

use serde_json::{Value, json};

use super::backing::{DATABASE_URL, NATS_URL};
use super::builder::Builder;
use super::pod::{CONFIG_PATH, Pod, resources, restrict, secret_variable, unless_empty};
use crate::object::{Component, Kind};
use crate::resource::SecretKey;
use crate::validate::{ENCRYPTION_KEY_VARIABLE, METRICS_PORT};

pub const CHAT_PORT_NAME: &str = "http";
pub const METRICS_PORT_NAME: &str = "metrics";

const CONFIG_FILE: &str = "config.json";
/// Time for proxies to learn that a pod is stopping, before it stops taking connections.
const PRE_STOP_SECONDS: i32 = 5;
/// Time after the drain, in which the gateway hands back its runs and closes its sockets.
const EXIT_SECONDS: i32 = 10;

impl Builder<'_> {
    pub(super) fn gateway(&mut self) {
        let component = Component::Gateway;
        let valid = self.valid;
        self.files
            .insert(CONFIG_FILE.into(), format!("{:#}\n", valid.config));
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

    fn gateway_pod(&self) -> Pod<'static> {
        let (valid, spec) = (self.valid, self.valid.spec);
        let mut env = self.secret_variables();
        env.extend([
            plain_variable("HOME", "/tmp"),
            plain_variable("CLAW_LOG_FORMAT", "json"),
        ]);
        let mut volumes: Vec<_> = spec.volumes.iter().map(|volume| json!(volume)).collect();
        let mut mounts: Vec<_> = spec
            .volume_mounts
            .iter()
            .map(|mount| json!(mount))
            .collect();
        let mut mount = |name: &str, path: &str, mut volume: Value| {
            volume["name"] = format!("claw-{name}").into();
            mounts.push(json!({"name": volume["name"], "mountPath": path, "readOnly": true}));
            volumes.push(volume);
        };
        let files = [
            ("database-ca", "PGSSLROOTCERT", &spec.database.ca_from),
            ("nats-ca", "CLAW_NATS_CA", &spec.nats.ca_from),
            (
                "nats-credentials",
                "CLAW_NATS_CREDENTIALS",
                &spec.nats.credentials_from,
            ),
        ];
        for (name, variable, from) in files {
            let Some(from) = from else { continue };
            let folder = format!("/etc/claw/{name}");
            let items = json!([{"key": from.key, "path": name}]);
            mount(
                name,
                &folder,
                json!({"secret": {"secretName": from.name, "items": items}}),
            );
            env.push(plain_variable(variable, &format!("{folder}/{name}")));
        }
        if spec.database.ca_from.is_some() {
            env.push(plain_variable("PGSSLMODE", "verify-full"));
        }
        env.retain(|ours| !spec.env.iter().any(|theirs| ours["name"] == theirs.name));
        env.extend(spec.env.iter().map(|variable| json!(variable)));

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
                    format!("--config={CONFIG_PATH}/{CONFIG_FILE}"),
                    "--bind=0.0.0.0",
                    format!("--port={}", valid.port),
                    format!("--metrics-port={METRICS_PORT}"),
                    format!("--drain-seconds={}", spec.drain_seconds),
                ],
                "env": env,
                "envFrom": unless_empty(&spec.env_from),
                "ports": [
                    {"name": CHAT_PORT_NAME, "containerPort": valid.port},
                    {"name": METRICS_PORT_NAME, "containerPort": METRICS_PORT},
                ],
                "readinessProbe": probe("/readyz", 2, 3),
                "livenessProbe": probe("/healthz", 10, 6),
                "lifecycle": {"preStop": {"sleep": {"seconds": PRE_STOP_SECONDS}}},
                "resources": resources(&spec.resources, "50m", "128Mi"),
            }),
            files: &[CONFIG_FILE],
            volumes,
            mounts,
            inputs: json!([
                valid.encryption_key,
                valid.references_digest,
                valid.token,
                valid.postgres_password,
                valid.nats_password,
                spec.workspace.as_ref().map(|it| &it.files),
            ]),
        }
    }

    fn secret_variables(&self) -> Vec<Value> {
        let (names, spec) = (self.valid.names, self.valid.spec);
        let variable = |name, from: &Option<SecretKey>, (secret, entry): (_, &str)| match from {
            Some(from) => secret_variable(name, &from.name, &from.key),
            None => secret_variable(name, secret, entry),
        };
        let config = names.config().name;
        let (token, entry) = names.credential(Component::Gateway);
        let mut env = vec![
            variable(
                "CLAW_DATABASE_URL",
                &spec.database.url_from,
                (&config, DATABASE_URL),
            ),
            variable("CLAW_NATS_URL", &spec.nats.url_from, (&config, NATS_URL)),
        ];
        if spec.token_from.is_some() || self.valid.token.is_some() {
            env.push(variable(
                "CLAW_TOKEN",
                &spec.token_from,
                (&token.name, entry),
            ));
        }
        if self.valid.encryption_key.is_some() {
            let (secret, entry) = names.encryption_key();
            env.push(secret_variable(
                ENCRYPTION_KEY_VARIABLE,
                &secret.name,
                entry,
            ));
        }
        env
    }
}

fn plain_variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}
