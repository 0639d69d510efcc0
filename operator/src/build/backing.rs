//! The managed Postgres and NATS: one instance each.

use serde_json::json;

use super::builder::Builder;
use super::pod::{CONFIG_PATH, Pod, USER, resources, secret_variable};
use crate::object::{Component, Kind};

/// Entries of the config Secret, from which the gateway takes its URLs.
pub const DATABASE_URL: &str = "database-url";
pub const NATS_URL: &str = "nats-url";

pub const VOLUME_SIZE: &str = "1Gi";
const POSTGRES_PORT: u16 = 5432;
const NATS_PORT: u16 = 4222;

impl Builder<'_> {
    pub(super) fn postgres(&mut self, password: &str) {
        let component = Component::Postgres;
        let (names, database) = (self.valid.names, &self.valid.spec.database);
        let host = names.of(component);
        self.files.extend([
            (
                DATABASE_URL.into(),
                format!("postgres://claw:{password}@{host}:{POSTGRES_PORT}/postgres"),
            ),
            (
                "pg_hba.conf".into(),
                "host all claw all scram-sha-256\n".to_owned(),
            ),
            // initdb needs a passwd entry for its user, and the image may have none for this user id.
            (
                "passwd".into(),
                format!("claw:x:{USER}:{USER}::/tmp:/bin/sh\n"),
            ),
        ]);
        let mut mounts = vec![json!({"name": "data", "mountPath": "/data"})];
        // A platform that assigns the user also writes its entry.
        if !self.platform.assigns_users {
            mounts.push(
                json!({"name": "claw-config", "mountPath": "/etc/passwd", "subPath": "passwd"}),
            );
        }
        let (secret, entry) = names.credential(component);
        let template = self.template(Pod {
            component,
            container: json!({
                "image": self.valid.postgres_image,
                // Any edit of this script, even of a comment, restarts every managed Postgres at the upgrade.
                "command": ["sh", "-ec", include_str!("start-postgres.sh"), "start-postgres"],
                "args": [
                    "--listen_addresses=*",
                    "--unix_socket_directories=",
                    "--max_connections=300",
                    format!("--hba_file={CONFIG_PATH}/pg_hba.conf"),
                ],
                // The variables after PGDATA let psql and pg_dump run in the pod without arguments.
                "env": [
                    {"name": "PGDATA", "value": "/data/postgres"},
                    {"name": "PGHOST", "value": "127.0.0.1"},
                    {"name": "PGDATABASE", "value": "postgres"},
                    secret_variable("PGPASSWORD", &secret.name, entry),
                ],
                "ports": [{"name": component.as_ref(), "containerPort": POSTGRES_PORT}],
                "readinessProbe": {"tcpSocket": {"port": POSTGRES_PORT}, "periodSeconds": 2},
                // After SIGTERM Postgres waits for its clients to disconnect. After SIGINT it does not.
                "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "kill -INT 1"]}}},
                "resources": resources(&database.resources, "50m", "256Mi"),
            }),
            files: vec!["pg_hba.conf", "passwd"],
            volumes: Vec::new(),
            mounts,
            inputs: json!(password),
        });
        let storage = database.storage.clone().unwrap_or_default();
        let stateful_set = json!({"spec": {
            "replicas": 1,
            "serviceName": host,
            // The default policy never replaces a pod that is not ready, such as one with a bad image.
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": names.selector(component)},
            "template": template,
            "volumeClaimTemplates": [{
                "metadata": {"name": "data"},
                "spec": {
                    "accessModes": ["ReadWriteOnce"],
                    "storageClassName": storage.class_name,
                    "resources": {"requests": {"storage": storage.size.as_deref().unwrap_or(VOLUME_SIZE)}},
                },
            }],
        }});
        self.add_named(component, Kind::StatefulSet, stateful_set);
        self.expose_to_gateway(component, POSTGRES_PORT, password);
    }

    pub(super) fn nats(&mut self, password: &str) {
        let component = Component::Nats;
        let (names, nats) = (self.valid.names, &self.valid.spec.nats);
        let host = names.of(component);
        self.files.extend([
            (
                NATS_URL.into(),
                format!("nats://claw:{password}@{host}:{NATS_PORT}"),
            ),
            (
                "nats.conf".into(),
                format!("authorization {{ user: claw, password: \"{password}\" }}\n"),
            ),
        ]);
        let template = self.template(Pod {
            component,
            container: json!({
                "image": self.valid.nats_image,
                "command": ["nats-server", "--config", format!("{CONFIG_PATH}/nats.conf")],
                "ports": [{"name": component.as_ref(), "containerPort": NATS_PORT}],
                "readinessProbe": {"tcpSocket": {"port": NATS_PORT}, "periodSeconds": 2},
                "resources": resources(&nats.resources, "50m", "32Mi"),
            }),
            files: vec!["nats.conf"],
            volumes: Vec::new(),
            mounts: Vec::new(),
            inputs: json!(null),
        });
        let deployment = json!({"spec": {
            "replicas": 1,
            // Two servers at once would split the gateway's pods into groups that exchange no messages.
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": names.selector(component)},
            "template": template,
        }});
        self.add_named(component, Kind::Deployment, deployment);
        self.expose_to_gateway(component, NATS_PORT, password);
    }

    fn expose_to_gateway(&mut self, component: Component, port: u16, password: &str) {
        self.add_credential(component, password);
        self.add_service(
            component,
            json!([{"name": component.as_ref(), "port": port}]),
        );
        if self.valid.spec.network_policy.is_some() {
            let backup = (component == Component::Postgres).then_some(Component::Backup);
            let clients = [Component::Gateway].into_iter().chain(backup);
            let peer =
                |client| json!({"podSelector": {"matchLabels": self.valid.names.selector(client)}});
            let from = Vec::from_iter(clients.map(peer));
            self.add_policy(
                component,
                json!([{"from": from, "ports": [{"port": port}]}]),
            );
        }
    }
}
