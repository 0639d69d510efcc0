//! `claw-gateway doctor`.

use claw_tests::{postgres::Postgres, *};
use serde_json::{Value, json};

use crate::tools::mcp_server::Mock;

async fn examine(gateway: &Deployment) -> (bool, String) {
    let mut command = gateway.command("doctor");
    command.envs([
        ("CLAW_CONFIG", "config.json"),
        ("CLAW_TOKEN", TOKEN),
        ("MODEL_URL", &model::url_for("doctor")),
    ]);
    let doctor = Process::spawn(&mut command);
    (doctor.exit_status().await.success(), doctor.stdout())
}

fn config(model_url: &str, server: Value) -> Value {
    json!({
        "models": {"providers": {"test": {"baseUrl": model_url, "apiKey": "hush-hush", "models": [{"id": "scripted"}]}}},
        "agents": {"defaults": {"model": "test/scripted"}},
        "mcp": {"servers": {"tracker": server}},
        "tools": {"alsoAllow": ["exec"]},
    })
}

#[tokio::test]
async fn a_sound_setup_passes_and_its_empty_database_stays_empty() {
    let mock = Mock::stdio("old");
    let gateway = Plan::new(Shape::Cluster)
        .config(config("${MODEL_URL}", mock.settings()))
        .prepare()
        .await;
    let (passed, report) = examine(&gateway).await;
    for part in [
        "settings",
        "database",
        "grants",
        "NATS",
        "model test/scripted",
        "MCP server tracker",
        "sandbox",
    ] {
        assert!(report.contains(&format!("ok      {part}: ")), "{report}");
    }
    assert!(passed && !gateway.stores("_sqlx_migrations").await);
}

#[tokio::test]
async fn every_fault_is_named_with_its_fix_and_without_a_secret() {
    let (closed, postgres) = (Port::reserve(), Postgres::running().await);
    let at = |scheme: &str| format!("{scheme}://ann:hush-hush@{}", closed.address());
    let mut config = config(&at("http"), json!({"command": "no-such-program"}));
    config["gateway"]["auth"] = json!({"mode": "oidc", "oidc": {"issuer": format!("http://{}", closed.address()), "audience": "claw"}});
    let plan = Plan::new(Shape::Cluster)
        .config(config)
        .variable("CLAW_NATS_URL", &at("nats"));
    let plan = plan
        .variable("CLAW_DATABASE_URL", &at("postgres"))
        .variable("CLAW_TEST_LANDLOCK_ABI", "0");
    let mut gateway = plan.prepare().await;
    let (passed, report) = examine(&gateway).await;
    for part in [
        "database",
        "NATS",
        "model test/scripted",
        "MCP server tracker",
        "identity provider",
        "sandbox",
    ] {
        let mut lines = report
            .lines()
            .skip_while(|it| !it.starts_with(&format!("FAILED  {part}: ")));
        assert!(
            lines
                .nth(1)
                .is_some_and(|it| it.trim().starts_with("fix: ")),
            "{part}: {report}"
        );
    }
    assert!(!passed && !report.contains("hush"), "{report}");

    let mut owner = Plan::new(Shape::Single)
        .variable("CLAW_DATABASE_URL", &postgres.url())
        .start()
        .await;
    owner.pods.clear();
    let grants = "CREATE ROLE limited LOGIN; GRANT ALL ON SCHEMA public TO limited;
        GRANT ALL ON ALL TABLES IN SCHEMA public TO limited; REVOKE DELETE ON jobs FROM limited";
    postgres.execute(grants).await;
    gateway.set_variable(
        "CLAW_DATABASE_URL",
        &postgres.url().replace("claw@", "limited@"),
    );
    gateway.write_config(&json!({"gateway": {"port": "none"}}));
    let (_, report) = examine(&gateway).await;
    assert!(
        report.contains("run: GRANT DELETE ON jobs TO limited;")
            && report.contains("FAILED  settings: config.json:1: gateway.port"),
        "{report}"
    );
}
