//! A namespace with an operator process of its own.

use claw_tests::{Port, Process};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::{Namespace, Operator, chart, install};

pub struct Fixture {
    pub process: Process,
    pub port: Port,
    pub operator: Operator,
    pub namespace: Namespace,
}

impl std::ops::Deref for Fixture {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl Fixture {
    pub async fn start() -> Self {
        static DEFINITION: OnceCell<()> = OnceCell::const_new();
        DEFINITION
            .get_or_init(async || install(&chart(), "--set replicas=0").await)
            .await;
        let namespace = Namespace::create().await;
        let (operator, port) = (Operator::install(&namespace).await, Port::reserve());
        let process = operator.start(&port);
        Self {
            process,
            port,
            operator,
            namespace,
        }
    }

    /// Applies a gateway whose pods stay pending, so that it makes no difference whether the
    /// cluster could run them, and waits for its summary.
    pub async fn pending(&self, name: &str, mut spec: Value, summary: &str) -> Value {
        spec["nodeSelector"] = json!({"example.test/no-such-node": "true"});
        if spec["database"].is_null() {
            spec["database"] = json!({"storage": {"className": "no-such-class"}});
        }
        self.gateway(name, spec).await;
        self.reports(name, summary).await
    }

    /// Waits for a gateway that has no problem.
    pub async fn applied(&self, name: &str, spec: Value) -> Value {
        self.pending(name, spec, "RollingOut").await
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let log = self.process.stderr();
        let refusal = log
            .lines()
            .find(|line| line.contains("system:serviceaccount"));
        assert!(
            refusal.is_none() || std::thread::panicking(),
            "RBAC refused: {refusal:?}"
        );
    }
}
