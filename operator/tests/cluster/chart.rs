//! The chart's values, upgrade and removal.

use claw_tests::scratch_dir;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Namespace, RELEASE, attempt, chart, command, install, succeed, until};

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn an_upgrade_brings_new_fields_and_uninstalling_keeps_the_gateways() {
    let folder = scratch_dir();
    let older = folder.path().join("chart");
    succeed(Command::new("cp").arg("-R").arg(chart()).arg(&older)).await;
    let file = older.join("files/clawgateways.yaml");
    let mut crd: Value = serde_saphyr::from_str(&std::fs::read_to_string(&file).unwrap()).unwrap();
    let fields =
        crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties");
    fields
        .unwrap()
        .as_object_mut()
        .unwrap()
        .remove("drainSeconds")
        .unwrap();
    std::fs::write(file, serde_saphyr::to_string(&crd).unwrap()).unwrap();

    install(older.to_str().unwrap(), "--set replicas=0").await;
    let namespace = Namespace::create().await;
    let use_the_field = async || {
        namespace
            .try_gateway("demo", json!({"drainSeconds": 7}))
            .await
    };
    until(async || match use_the_field().await {
        Err(refusal) if refusal.contains("unknown field \"spec.drainSeconds\"") => Ok(()),
        other => Err(format!("{other:?}")),
    })
    .await;

    install(&chart(), "--set replicas=0").await;
    until(use_the_field).await;
    succeed(&mut command(
        "helm",
        &format!("uninstall {RELEASE} -n {RELEASE} --wait"),
    ))
    .await;
    assert_eq!(
        namespace.get("clawgateway/demo").await["spec"]["drainSeconds"],
        7
    );
}

#[tokio::test]
#[ignore = "needs helm: tests/run cluster"]
async fn values_are_checked_and_reach_the_manifests() {
    succeed(command("helm", "lint --strict").arg(chart())).await;
    let render = async |options: &str| {
        attempt(
            command("helm", &format!("template {options}")).arg(chart()),
            "",
        )
        .await
    };
    let refusal = render("--set image.tga=1").await.unwrap_err();
    assert!(refusal.contains("tga"), "{refusal}");

    let usual = render("").await.unwrap();
    assert!(usual.contains("runAsUser") && usual.contains("image: \"docker.io/"));
    assert!(
        !render("-a security.openshift.io/v1")
            .await
            .unwrap()
            .contains("runAsUser: 6")
    );

    let options = "--set image.repository=mirror/claw,image.tag=20261225,postgresImage=p:1,natsImage=n:1 \
        --set monitoring.labels.release=prom -a monitoring.coreos.com/v1/PrometheusRule \
        -a monitoring.coreos.com/v1/ServiceMonitor";
    let objects: Vec<Value> = serde_saphyr::from_multiple(&render(options).await.unwrap()).unwrap();
    let find = |kind: &str| {
        objects
            .iter()
            .find(|object| object["kind"] == kind)
            .expect(kind)
    };
    let arguments =
        find("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].to_string();
    for image in [
        "--gateway-image=mirror/claw:20261225",
        "--postgres-image=p:1",
        "--nats-image=n:1",
    ] {
        assert!(arguments.contains(image), "{arguments}");
    }
    for kind in ["ConfigMap", "PrometheusRule", "ServiceMonitor"] {
        assert_eq!(find(kind)["metadata"]["labels"]["release"], "prom");
    }
    assert_eq!(
        find("PrometheusRule")["spec"]["groups"][0]["name"],
        "claw-gateway"
    );
    let dashboard = find("ConfigMap")["data"]["claw-gateway.json"]
        .as_str()
        .unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(dashboard).unwrap()["uid"],
        "claw-gateway"
    );
}
