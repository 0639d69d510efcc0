//! Mistakes: those refused at apply, and those that show in a condition.

use claw_tests::assert_has;
use serde_json::{Value, json};

use super::fixture::Fixture;
use crate::support::attempt;

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn what_the_schema_can_catch_is_refused_at_apply() {
    let fixture = Fixture::start().await;
    let key = json!({"name": "s", "key": "k"});
    let cases = [
        (json!({"replicas": -1}), "greater than or equal to 0"),
        (
            json!({"ingress": {"host": "https://chat.test"}}),
            "no scheme",
        ),
        (json!({"ingress": {}}), "spec.ingress.host: Required"),
        (
            json!({"httpRoute": {"host": "a.test", "parentRefs": []}}),
            "at least 1",
        ),
        (
            json!({"database": {"urlFrom": key, "image": "p"}}),
            "for the managed Postgres",
        ),
        (json!({"database": {"caFrom": key}}), "caFrom needs urlFrom"),
        (
            json!({"database": {"storage": {"size": "10GB"}}}),
            "such as 20Gi",
        ),
        (
            json!({"database": {"storage": {"size": "10"}}}),
            "such as 20Gi",
        ),
        (
            json!({"nats": {"urlFrom": key, "image": "n"}}),
            "for the managed NATS",
        ),
        (json!({"nats": {"credentialsFrom": key}}), "need urlFrom"),
        (
            json!({"env": [{"name": "CLAW_TOKEN", "value": "t"}]}),
            "tokenFrom",
        ),
        (
            json!({"env": [{"name": "CLAW_PORT", "value": "1"}]}),
            "config.gateway.port",
        ),
        (
            json!({"env": [{"name": "A"}, {"name": "A"}]}),
            "Duplicate value",
        ),
        (json!({"volumes": [{"name": "claw-tmp"}]}), "the operator's"),
        (
            json!({"sidecars": [{"name": "gateway"}]}),
            "cannot be named",
        ),
        (
            json!({"podLabels": {"app.kubernetes.io/name": "x"}}),
            "the operator sets",
        ),
        (json!({"monitoring": {"interval": "often"}}), "such as 30s"),
        (
            json!({"config": {"gateway": {"auth": {"tokn": "t"}}}}),
            "spec.config.gateway.auth: Invalid value",
        ),
        (
            json!({"config": {"gateway": {"port": "high"}}}),
            "must be of type integer",
        ),
    ];
    for (spec, expected) in cases {
        let refusal = fixture.try_gateway("demo", spec).await.unwrap_err();
        assert!(
            refusal.contains(expected),
            "{expected:?} is not in {refusal}"
        );
    }
    for name in ["1st", "a.b", &"a".repeat(44)] {
        let refusal = fixture.try_gateway(name, json!({})).await.unwrap_err();
        assert!(refusal.contains("at most 43"), "{refusal}");
    }

    let longest = "a".repeat(43);
    fixture.applied(&longest, json!({})).await;
    fixture
        .becomes(&format!("pod/{longest}-postgres-0"), json!({}))
        .await;
    let refusal = fixture.try_gateway(&longest, json!({})).await.unwrap_err();
    assert!(refusal.contains("storage cannot be changed"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_patch_with_a_misspelt_key_is_refused() {
    let fixture = Fixture::start().await;
    fixture.applied("demo", json!({})).await;
    let patch = async |spec: Value| {
        let mut command =
            fixture.command("patch clawgateway/demo --type merge --patch-file /dev/stdin");
        attempt(&mut command, &json!({"spec": spec}).to_string()).await
    };
    for spec in [
        json!({"config": {"tools": {"denny": ["read"]}}}),
        json!({"config": {"tool": {"deny": ["read"]}}}),
        json!({"config": {"agents": {"entries": {"a": {"tools": {"byProvider": {"b": {"alow": []}}}}}}}}),
        json!({"config": {"gateway": {"auth": {"tokens": [{"name": "a", "token": "t", "scope": []}]}}}}),
        json!({"config": {"mcp": {"servers": {"a": {"url": "http://a.test", "toolfilter": {}}}}}}),
        json!({"config": {"tenants": {"defaults": {"dailyTokenBudgt": 1}}}}),
        json!({"networkPolicy": {"form": []}}),
    ] {
        let refusal = patch(spec).await.unwrap_err();
        assert!(refusal.contains("has an unknown key"), "{refusal}");
    }
    patch(json!({"config": {"tools": {"deny": ["read"]}}}))
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_problem_shows_in_a_condition_changes_nothing_and_clears_when_mended() {
    let fixture = Fixture::start().await;
    fixture.applied("demo", json!({})).await;
    let state = async || {
        let (deployment, config) = (
            fixture.get("deployment/demo").await,
            fixture.get("secret/demo-config").await,
        );
        [deployment["spec"].clone(), config["data"].clone()]
    };
    let before = state().await;
    fixture
        .kubectl("create ingress demo --rule theirs.test/*=theirs:80")
        .await;
    let main_key = |key: &str| json!({"session": {"mainKey": key}});
    let beyond_32_bits =
        json!({"name": "s", "livenessProbe": {"tcpSocket": {"port": 1_u64 << 40}}});
    let cases = [
        (
            json!({"sidecars": [beyond_32_bits]}),
            "InvalidSpec",
            "spec.sidecars[0]",
        ),
        (
            json!({"config": main_key("${UNSET}")}),
            "InvalidConfig",
            "UNSET",
        ),
        (
            json!({"config": {"agents": {"defaults": {"model": "nowhere/x"}}}}),
            "InvalidConfig",
            "nowhere",
        ),
        (
            json!({"config": {"agents": {"defaults": {"model": [1]}}}}),
            "InvalidConfig",
            "agents.defaults.model",
        ),
        (
            json!({"workspace": {"configMap": "../files"}}),
            "MissingConfigMap",
            "spec.workspace",
        ),
        (
            json!({"workspace": {"files": {"../a.md": ""}}}),
            "InvalidWorkspace",
            "../a.md",
        ),
        (
            json!({
                "workspace": {"volume": {"name": "docs"}},
                "volumes": [{"name": "docs", "persistentVolumeClaim": {"claimName": "absent"}}],
            }),
            "MissingVolumeClaim",
            "PersistentVolumeClaim absent",
        ),
        (
            json!({"config": main_key("a"), "podLabels": {"a": "b c"}}),
            "Rejected",
            "b c",
        ),
        (
            json!({"sidecars": [{"name": "s", "ports": [{"containerPort": 0}]}]}),
            "Rejected",
            "containerPort",
        ),
        (
            json!({"config": main_key("a"), "ingress": {"host": "a.test"}}),
            "NameConflict",
            "Ingress demo",
        ),
    ];
    for (spec, reason, mention) in cases {
        let status = fixture.pending("demo", spec, reason).await;
        let degraded = &status["conditions"][2];
        assert_has(
            degraded,
            json!({"type": "Degraded", "status": "True", "reason": reason}),
        );
        assert!(
            degraded["message"].as_str().unwrap().contains(mention),
            "{degraded}"
        );
        assert_eq!(state().await, before);
        fixture.has_event(reason).await;
    }
    assert_eq!(
        fixture.get("ingress/demo").await["spec"]["rules"][0]["host"],
        "theirs.test"
    );
    fixture.applied("other", json!({})).await;

    fixture.kubectl("delete ingress demo").await;
    fixture.reports("demo", "RollingOut").await;

    let database = json!({"urlFrom": {"name": "backing", "key": "db"}});
    fixture
        .pending("late", json!({"database": database}), "MissingSecret")
        .await;
    assert_eq!(fixture.get("deployment/late").await, Value::Null);
    fixture
        .secret("backing", json!({"db": "postgres://db.test/claw"}))
        .await;
    fixture.reports("late", "RollingOut").await;
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn gateways_whose_names_overlap_do_not_take_each_others_objects() {
    let fixture = Fixture::start().await;
    fixture.applied("demo", json!({})).await;
    let before = fixture.get("deployment/demo-nats").await;
    fixture
        .pending("demo-nats", json!({}), "NameConflict")
        .await;
    assert_eq!(
        fixture.get("deployment/demo-nats").await["spec"],
        before["spec"]
    );
}
