//! The pods that run commands, in the user's image.

use serde_json::{Value, json};

use super::builder::Builder;
use super::pod::{Pod, secret_variable};
use crate::object::{Component, Kind};
use crate::resource::Sandbox;
use crate::validate::SANDBOX_TOKEN_VARIABLE;

const SANDBOX: Component = Component::Sandbox;
const PORT: u16 = 18790;
const PROGRAM_VOLUME: &str = "claw-program";
const PROGRAM_FOLDER: &str = "/claw";
const PROGRAM: &str = "/claw/claw-gateway";
const EXIT_SECONDS: i32 = 5;

impl Builder<'_> {
    pub(super) fn sandbox(&mut self, sandbox: &Sandbox, token: &str) {
        let names = self.valid.names;
        let selector = json!({"matchLabels": names.selector(SANDBOX)});
        self.add_credential(SANDBOX, token);
        let deployment = json!({"spec": {
            "replicas": sandbox.replicas,
            "strategy": {
                "type": "RollingUpdate",
                "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"},
            },
            "selector": selector,
            "template": self.sandbox_template(sandbox, token),
        }});
        self.add_named(SANDBOX, Kind::Deployment, deployment);
        // Its name gives each pod's address, so that the gateway can choose the pod that has a copy.
        let service = json!({"spec": {
            "clusterIP": "None",
            "selector": names.selector(SANDBOX),
            "ports": [{"name": SANDBOX.as_ref(), "port": PORT}],
        }});
        self.add_named(SANDBOX, Kind::Service, service);
        // It has no egress rule, since the gateway opens every connection, those for the proxy too.
        let gateway = json!({"podSelector": {"matchLabels": names.selector(Component::Gateway)}});
        let policy = json!({"spec": {
            "podSelector": selector,
            "policyTypes": ["Ingress", "Egress"],
            "ingress": [{"from": [gateway], "ports": [{"port": PORT}]}],
        }});
        self.add_named(SANDBOX, Kind::NetworkPolicy, policy);
    }

    /// Sends the commands of a gateway pod to the sandbox pods, if there are any.
    pub(super) fn use_sandbox(&self, pod: &mut Pod) {
        let Some(token) = &self.valid.sandbox_token else {
            return;
        };
        let address = format!("{}:{PORT}", self.valid.names.of(SANDBOX));
        let env = pod.container["env"].as_array_mut().expect("a list");
        env.extend([
            json!({"name": "CLAW_SANDBOX_PODS", "value": address}),
            self.sandbox_token_variable(),
        ]);
        pod.inputs = json!([pod.inputs, token]);
    }

    fn sandbox_token_variable(&self) -> Value {
        let (secret, entry) = self.valid.names.credential(SANDBOX);
        secret_variable(SANDBOX_TOKEN_VARIABLE, &secret.name, entry)
    }

    fn sandbox_template(&self, sandbox: &Sandbox, token: &str) -> Value {
        let (valid, spec) = (self.valid, self.valid.spec);
        let mut args = vec![
            "--bind=0.0.0.0".to_owned(),
            format!("--port={PORT}"),
            format!("--drain-seconds={}", spec.drain_seconds),
            "--log-format=json".to_owned(),
        ];
        let limits = &valid.limits;
        args.extend(
            limits
                .command_memory_bytes
                .map(|it| format!("--command-memory-bytes={it}")),
        );
        args.extend(
            limits
                .command_disk_bytes
                .map(|it| format!("--command-disk-bytes={it}")),
        );
        let resources = match &sandbox.resources {
            Some(chosen) => json!(chosen),
            None => {
                json!({"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}})
            }
        };
        let mut template = self.template(Pod {
            component: SANDBOX,
            container: json!({
                "image": sandbox.image,
                "command": [PROGRAM, "sandbox"],
                "args": args,
                // The image may name a temporary folder that is read-only here.
                "env": [self.sandbox_token_variable(), {"name": "TMPDIR", "value": "/tmp"}],
                "ports": [{"name": SANDBOX.as_ref(), "containerPort": PORT}],
                "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 2},
                "resources": resources,
            }),
            files: vec![],
            volumes: vec![json!({"name": PROGRAM_VOLUME, "emptyDir": {}})],
            mounts: vec![
                json!({"name": PROGRAM_VOLUME, "mountPath": PROGRAM_FOLDER, "readOnly": true}),
            ],
            inputs: json!(token),
        });
        let pod = &mut template["spec"];
        // The program comes from the gateway's image, so both sides have one version.
        pod["initContainers"] = json!([{
            "name": "copy-program",
            "image": spec.image.as_ref().unwrap_or(&valid.images.gateway_image),
            "imagePullPolicy": spec.image_pull_policy,
            "command": ["claw-gateway", "copy-program", PROGRAM],
            "volumeMounts": [{"name": PROGRAM_VOLUME, "mountPath": PROGRAM_FOLDER}],
            "resources": resources,
            "securityContext": pod["containers"][0]["securityContext"],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }]);
        pod["terminationGracePeriodSeconds"] = json!(spec.drain_seconds + EXIT_SECONDS);
        template
    }
}
