//! How clients and Prometheus reach the gateway.

use serde_json::{Value, json};

use super::builder::Builder;
use super::gateway::{CHAT_PORT_NAME, METRICS_PORT_NAME};
use crate::object::{Component, Kind, MANAGER};
use crate::resource::{HttpRoute, Ingress, Monitoring, NetworkPolicy};
use crate::validate::METRICS_PORT;

const GATEWAY: Component = Component::Gateway;

impl Builder<'_> {
    pub(super) fn network(&mut self) {
        let spec = self.valid.spec;
        // Some Gateway API implementations upgrade a connection only with this protocol.
        let protocol = spec.http_route.as_ref().map(|_| "kubernetes.io/ws");
        let ports = json!([
            {
                "name": CHAT_PORT_NAME,
                "port": self.valid.port,
                "targetPort": CHAT_PORT_NAME,
                "appProtocol": protocol,
            },
            {"name": METRICS_PORT_NAME, "port": METRICS_PORT, "targetPort": METRICS_PORT_NAME},
        ]);
        self.add_service(GATEWAY, ports);
        if let Some(ingress) = &spec.ingress {
            self.ingress(ingress);
        }
        if let Some(route) = &spec.http_route {
            self.http_route(route);
        }
        if let Some(policy) = &spec.network_policy {
            self.network_policy(policy);
        }
        if let Some(monitoring) = &spec.monitoring {
            self.service_monitor(monitoring);
        }
    }

    fn ingress(&mut self, ingress: &Ingress) {
        let mut annotations = ingress.annotations.clone();
        // ingress-nginx would close a socket that is silent for a minute.
        if ingress.class_name.as_deref() == Some("nginx") {
            for direction in ["read", "send"] {
                let key = format!("nginx.ingress.kubernetes.io/proxy-{direction}-timeout");
                annotations.entry(key).or_insert_with(|| "3600".to_owned());
            }
            // By default it refuses an upload of over 1 MB.
            let key = "nginx.ingress.kubernetes.io/proxy-body-size".to_owned();
            annotations.entry(key).or_insert_with(|| "20m".to_owned());
        }
        let tls = ingress.tls.as_ref();
        let service = json!({"name": self.valid.names.0, "port": {"name": CHAT_PORT_NAME}});
        let path = json!({"path": "/", "pathType": "Prefix", "backend": {"service": service}});
        let body = json!({
            "metadata": {"annotations": annotations},
            "spec": {
                "ingressClassName": ingress.class_name,
                "tls": tls.map(|tls| json!([{"hosts": [ingress.host], "secretName": tls.secret_name}])),
                "rules": [{"host": ingress.host, "http": {"paths": [path]}}],
            },
        });
        self.add_named(GATEWAY, Kind::Ingress, body);
    }

    fn http_route(&mut self, route: &HttpRoute) {
        let has_timeouts = route.timeouts.unwrap_or(!self.platform.is_gke());
        if !has_timeouts && self.platform.is_gke() {
            // Its load balancer would otherwise close a socket after 30 s.
            let service = json!({"group": "", "kind": "Service", "name": self.valid.names.0});
            let policy = json!({"spec": {"default": {"timeoutSec": 86_400}, "targetRef": service}});
            self.add_named(GATEWAY, Kind::GcpBackendPolicy, policy);
        }
        let body = json!({"spec": {
            "parentRefs": route.parent_refs,
            "hostnames": [route.host],
            "rules": [{
                "backendRefs": [{"name": self.valid.names.0, "port": self.valid.port}],
                // A socket is one request, which must not time out.
                "timeouts": has_timeouts.then(|| json!({"request": "0s"})),
            }],
        }});
        self.add_named(GATEWAY, Kind::HttpRoute, body);
    }

    fn network_policy(&mut self, policy: &NetworkPolicy) {
        let metrics_from = match &policy.metrics_from {
            // The operator asks each pod for its status.
            Some(peers) => Value::from_iter(peers.iter().map(|it| json!(it)).chain([json!({
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.platform.operator_namespace}},
                "podSelector": {"matchLabels": {"app.kubernetes.io/name": MANAGER}},
            })])),
            None => json!([{"namespaceSelector": {}}]),
        };
        let rules = [
            (CHAT_PORT_NAME, json!(policy.from)),
            (METRICS_PORT_NAME, metrics_from),
        ];
        // An empty list means nobody in the spec but anyone in a rule, so such a rule is left out.
        let rules = rules.into_iter().filter(|(_, from)| *from != json!([]));
        let rules = rules.map(|(port, from)| json!({"from": from, "ports": [{"port": port}]}));
        self.add_policy(GATEWAY, rules.collect());
    }

    fn service_monitor(&mut self, monitoring: &Monitoring) {
        let body = json!({
            "metadata": {"labels": monitoring.labels},
            "spec": {
                "selector": {"matchLabels": self.valid.names.selector(GATEWAY)},
                "endpoints": [{"port": METRICS_PORT_NAME, "interval": monitoring.interval}],
            },
        });
        self.add_named(GATEWAY, Kind::ServiceMonitor, body);
    }
}
