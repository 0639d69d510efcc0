//! The release, namespaces and helper pods that these tests share.

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::{Namespace, chart, command, install, option, repository, succeed};

pub async fn namespace() -> Namespace {
    static OPERATOR: OnceCell<()> = OnceCell::const_new();
    let image = option("IMAGE");
    let (repository, tag) = image.rsplit_once(':').expect("the image has a tag");
    let values = format!("--set image.repository={repository},image.tag={tag},replicas=2");
    OPERATOR
        .get_or_init(async || {
            // From a package, which must hold all that the chart needs.
            let folder = claw_tests::scratch_dir();
            succeed(
                command("helm", "package --destination")
                    .arg(folder.path())
                    .arg(chart()),
            )
            .await;
            let package =
                folder
                    .path()
                    .join(concat!("claw-operator-", env!("CARGO_PKG_VERSION"), ".tgz"));
            install(package.to_str().unwrap(), &values).await;
        })
        .await;
    Namespace::create().await
}

pub async fn apply_example(namespace: &Namespace, name: &str) {
    let manifest = std::fs::read_to_string(repository(&format!("charts/examples/{name}.yaml")));
    namespace.try_apply(&manifest.unwrap()).await.unwrap();
}

/// Runs a pod behind a Service of the same name, with `files` in `/files`.
pub async fn serve(
    namespace: &Namespace,
    name: &str,
    port: u16,
    mut container: Value,
    mut files: Value,
) {
    files["passwd"] = json!("test:x:65532:65532::/tmp:/bin/sh\n");
    namespace.secret(name, files).await;
    container["name"] = json!(name);
    container["readinessProbe"] = json!({"tcpSocket": {"port": port}, "periodSeconds": 1});
    container["securityContext"] =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    container["volumeMounts"] = json!([
        {"name": "files", "mountPath": "/files"},
        {"name": "files", "mountPath": "/etc/passwd", "subPath": "passwd"},
    ]);
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app.kubernetes.io/name": name}},
        "spec": {
            "containers": [container],
            "volumes": [{"name": "files", "secret": {"secretName": name, "defaultMode": 0o640}}],
            "terminationGracePeriodSeconds": 1,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": 65532,
                "fsGroup": 65532,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        },
    });
    namespace.apply(pod).await;
    namespace
        .kubectl(&format!("expose pod {name} --port {port}"))
        .await;
    let ready = json!({"status": {"containerStatuses": [{"ready": true}]}});
    namespace.becomes(&format!("pod/{name}"), ready).await;
}

/// Each pod's value of a metric without labels.
pub async fn gauges(namespace: &Namespace, pods: &[String], metric: &str) -> Vec<f64> {
    let mut values = Vec::new();
    for pod in pods {
        let text = namespace.fetch(pod, 9464, "/metrics").await.unwrap();
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix(metric)?.strip_prefix(' '));
        values.push(value.expect(metric).parse().unwrap());
    }
    values
}
