//! The objects that the operator creates for a gateway, and how it keeps them up to date.

use claw_tests::{assert_has, items};
use serde_json::{Value, json};

use super::fixture::Fixture;
use crate::support::{attempt, command, repository, require, until};

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn drift_is_repaired_and_the_annotations_of_others_stay() {
    let fixture = Fixture::start().await;
    fixture.applied("demo", json!({})).await;
    let theirs = json!({"metadata": {"annotations": {"example.test/x": "y"}}});
    let in_template = json!({"spec": {"template": theirs}});
    fixture.patch("service/demo", theirs.clone()).await;
    fixture.patch("deployment/demo", in_template.clone()).await;

    let replace = |path, value: Value| json!([{"op": "replace", "path": path, "value": value}]);
    let edits = [
        (
            "deployment/demo",
            "spec",
            replace("/spec/replicas", json!(9)),
        ),
        (
            "deployment/demo",
            "spec",
            replace("/spec/template/spec/containers/0/image", json!("x")),
        ),
        (
            "service/demo",
            "spec",
            replace("/spec/ports/0/port", json!(81)),
        ),
        (
            "service/demo",
            "spec",
            json!({"spec": {"selector": {"more": "x"}}}),
        ),
        (
            "secret/demo-config",
            "data",
            json!({"stringData": {"settings.json": "{}"}}),
        ),
    ];
    for (object, part, edit) in edits {
        let before = fixture.get(object).await;
        fixture.patch(object, edit).await;
        until(async || {
            let after = fixture.get(object).await;
            require(after[part] == before[part], format!("a repair of {after}"))
        })
        .await;
    }
    fixture.kubectl("delete pdb/demo service/demo-nats").await;
    fixture
        .becomes("pdb/demo", json!({"spec": {"maxUnavailable": 1}}))
        .await;
    fixture.becomes("service/demo-nats", json!({})).await;

    fixture.applied("demo", json!({"drainSeconds": 5})).await;
    assert_has(&fixture.get("service/demo").await, theirs);
    assert_has(&fixture.get("deployment/demo").await, in_template);
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn an_ingress_has_only_the_annotations_of_its_class_and_goes_when_unwanted() {
    let fixture = Fixture::start().await;
    for (class, expected) in [(Some("nginx"), 3), (Some("traefik"), 0), (None, 0)] {
        let ingress =
            json!({"host": "class.test", "className": class, "annotations": {"a.test/b": "c"}});
        fixture.applied("demo", json!({"ingress": ingress})).await;
        let found = fixture.get("ingress/demo").await;
        let mut annotations = found["metadata"]["annotations"]
            .as_object()
            .unwrap()
            .clone();
        assert_eq!(annotations.remove("a.test/b").unwrap(), "c");
        assert_eq!(annotations.len(), expected, "{annotations:?}");
        assert!(annotations.keys().all(|key| key.starts_with("nginx.")));
        let path = json!({"backend": {"service": {"name": "demo", "port": {"name": "http"}}}});
        assert_has(
            &found["spec"],
            json!({"rules": [{"http": {"paths": [path]}}]}),
        );
    }
    let status = fixture.applied("demo", json!({})).await;
    assert_eq!(
        status["url"],
        format!("ws://demo.{}.svc:18789", fixture.name)
    );
    fixture.becomes("ingress/demo", Value::Null).await;
}

/// A definition that takes any object.
fn stand_in(group: &str, kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            "labels": {"clawgateway.dev/stand-in": "true"},
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
    });
    definition.to_string()
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn an_absent_definition_is_a_condition_and_a_custom_port_keeps_the_metrics() {
    let fixture = Fixture::start().await;
    fixture
        .kubectl("delete crd -l clawgateway.dev/stand-in")
        .await;
    let spec = json!({
        "config": {"gateway": {"port": 8000}},
        "monitoring": {"interval": "15s", "labels": {"release": "prom"}},
        "httpRoute": {"host": "route.test", "parentRefs": [{"name": "edge"}]},
    });
    let status = fixture.pending("demo", spec, "MissingCRD").await;
    assert!(status.to_string().contains("ServiceMonitor"), "{status}");
    assert_eq!(status["url"], "wss://route.test");
    let (service, deployment) = (
        fixture.get("service/demo").await,
        fixture.get("deployment/demo").await,
    );

    for (group, kind) in [
        ("monitoring.coreos.com", "ServiceMonitor"),
        ("gateway.networking.k8s.io", "HTTPRoute"),
    ] {
        attempt(
            &mut command("kubectl", "create -f -"),
            &stand_in(group, kind),
        )
        .await
        .unwrap();
    }
    fixture.reports("demo", "RollingOut").await;
    let named = |ports: &Value, name: &Value| {
        items(ports)
            .iter()
            .find(|port| port["name"] == *name)
            .unwrap()
            .clone()
    };
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let monitor = fixture.get("servicemonitor/demo").await;
    assert_has(
        &service["metadata"]["labels"],
        monitor["spec"]["selector"]["matchLabels"].clone(),
    );
    let port = named(
        &service["spec"]["ports"],
        &monitor["spec"]["endpoints"][0]["port"],
    );
    let number = &named(&container["ports"], &port["targetPort"])["containerPort"];
    assert!(items(&container["args"]).contains(&json!(format!("--metrics-port={number}"))));
    let route = json!({"spec": {"rules": [{"backendRefs": [{"name": "demo", "port": 8000}]}]}});
    assert_has(&fixture.get("httproute/demo").await, route.clone());
    assert_eq!(
        named(&service["spec"]["ports"], &json!("http"))["port"],
        8000
    );

    fixture.kubectl("delete httproute/demo").await;
    fixture.becomes("httproute/demo", route).await;
    fixture
        .kubectl("delete crd -l clawgateway.dev/stand-in")
        .await;
    fixture.reports("demo", "MissingCRD").await;
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn the_pod_options_reach_pods_that_pass_the_restricted_level() {
    let fixture = Fixture::start().await;
    fixture.kubectl("create serviceaccount mine").await;
    let mount = json!({"name": "cache", "mountPath": "/cache"});
    let preference = json!({"weight": 1, "podAffinityTerm": {"topologyKey": "zone"}});
    let affinity = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}});
    let spec = json!({
        "replicas": 1,
        "image": "mine:1",
        "imagePullPolicy": "Never",
        "imagePullSecrets": [{"name": "registry"}],
        "resources": {"limits": {"cpu": 1}},
        "volumes": [{"name": "cache", "emptyDir": {}}],
        "volumeMounts": [mount],
        "sidecars": [{"name": "proxy", "image": "proxy:1", "volumeMounts": [mount]}],
        "affinity": affinity,
        "tolerations": [{"operator": "Exists"}],
        "podLabels": {"team": "chat"},
        "podAnnotations": {"a.test/b": "c"},
        "serviceAccountName": "mine",
    });
    fixture.applied("demo", spec).await;
    let pod = json!({
        "metadata": {"labels": {"team": "chat"}, "annotations": {"a.test/b": "c"}},
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "serviceAccountName": "mine",
            "imagePullSecrets": [{"name": "registry"}],
            "affinity": affinity,
            "tolerations": [{"operator": "Exists"}],
            "topologySpreadConstraints": [{"topologyKey": "kubernetes.io/hostname"}],
            "initContainers": [{"name": "proxy", "restartPolicy": "Always"}],
            "containers": [{
                "image": "mine:1",
                "imagePullPolicy": "Never",
                "resources": {"limits": {"cpu": "1"}},
                "volumeMounts": [mount, {}, {}],
            }],
        },
    });
    // An autoscaler finds the pods in this way.
    let scale = fixture.get("clawgateway/demo --subresource scale").await;
    let pods = format!("pods -l {}", scale["status"]["selector"].as_str().unwrap());
    fixture.becomes(&pods, json!({"items": [pod]})).await;
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn deletion_needs_no_secret_and_no_operator_and_keeps_the_data() {
    let fixture = Fixture::start().await;
    fixture.secret("mine", json!({"token": "t"})).await;
    fixture
        .applied(
            "demo",
            json!({"tokenFrom": {"name": "mine", "key": "token"}}),
        )
        .await;
    fixture.becomes("pvc/data-demo-postgres-0", json!({})).await;
    let password = fixture.secret_value("demo-postgres", "password").await;
    fixture.kubectl("delete secret mine").await;
    fixture.reports("demo", "MissingSecret").await;
    fixture.process.kill().await;

    fixture
        .kubectl("delete clawgateway demo --wait=false")
        .await;
    assert_eq!(fixture.get("clawgateway/demo").await, Value::Null);
    let left =
        "secrets,services,deployments,statefulsets,pdb,pvc -l app.kubernetes.io/instance=demo";
    let kept = json!([{"metadata": {"name": "demo-encryption"}}, {"metadata": {"name": "demo-postgres"}}, {"metadata": {"name": "data-demo-postgres-0"}}, {"metadata": {"name": "demo-backup"}}]);
    fixture.becomes(left, json!({"items": kept})).await;
    assert_eq!(
        fixture.secret_value("demo-postgres", "password").await,
        password
    );
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn the_manual_and_the_definition_agree() {
    let fixture = Fixture::start().await;
    let manual = std::fs::read_to_string(repository("docs/kubernetes.md")).unwrap();
    let blocks = manual
        .split("```yaml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let documents = blocks.flat_map(|block| block.split("\n---\n"));
    let gateways: Vec<_> = documents
        .filter(|text| text.contains("\nkind: ClawGateway"))
        .collect();
    assert!(!gateways.is_empty());
    for gateway in gateways {
        attempt(&mut fixture.command("apply --dry-run=server -f -"), gateway)
            .await
            .unwrap();
    }
    let definition = fixture.get("crd/clawgateways.clawgateway.dev").await;
    let fields =
        definition.pointer("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
    for field in fields.unwrap().as_object().unwrap().keys() {
        assert!(
            manual.contains(&format!("`{field}")),
            "the manual lacks {field}"
        );
    }
    let explained = fixture
        .kubectl("explain clawgateway.spec.config.gateway.auth.token")
        .await;
    assert!(explained.contains("The shared token"), "{explained}");
}
