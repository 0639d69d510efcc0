//! No configured secret shows anywhere.

use claw_tests::model::Answer;

use super::*;

#[tokio::test]
async fn no_secret_shows_on_sqlite() {
    no_secret_reaches_a_log_a_metric_or_an_error(Plan::new(Shape::Single), &unique("none")).await;
}

#[tokio::test]
async fn no_secret_shows_on_three_pods() {
    let (database, password) = (postgres::fresh_database().await, unique("backing"));
    let mut nats = Nats::stopped(&["--user", "claw", "--pass", &password]);
    nats.start().await;
    let plan = Plan::new(Shape::Cluster)
        .variable(
            "CLAW_DATABASE_URL",
            &database
                .url()
                .replace("claw@", &format!("claw:{password}@")),
        )
        .variable(
            "CLAW_NATS_URL",
            &nats.url().replace("//", &format!("//claw:{password}@")),
        );
    no_secret_reaches_a_log_a_metric_or_an_error(plan, &password).await;
}

/// `backing` is the password of Postgres and NATS.
async fn no_secret_reaches_a_log_a_metric_or_an_error(plan: Plan, backing: &str) {
    let (tool, nobody) = (unique("tool"), Port::reserve());
    let [named, password, remote, key, header] =
        ["named", "password", "remote", "key", "header"].map(unique);
    let provider = json!({"api": "openai-completions", "baseUrl": "${MODEL_URL}", "apiKey": key, "headers": {"x-key": header}, "models": [{"id": "scripted"}]});
    let config = json!({
        "gateway": {
            "auth": {"mode": "token", "password": password, "tokens": [{"name": "ann", "token": named}]},
            "remote": {"token": remote},
        },
        "models": {"providers": {"local": provider}},
        "tools": {"exec": {"env": {"KEY": tool}}},
        "mcp": {"servers": {
            "away": {"url": format!("http://{}/mcp?key={tool}", nobody.address()), "headers": {"authorization": tool}},
            "failing": {"command": "false", "env": {"KEY": tool}},
        }},
        "agents": {"defaults": {"model": {"primary": "local/scripted"}}},
    });
    let gateway = plan
        .config(config)
        .variable("CLAW_LOG", "trace")
        .start()
        .await;
    let (url, secrets) = (
        &gateway.any_pod().url(),
        [
            TOKEN, &named, &password, &remote, &key, &header, &tool, backing,
        ],
    );

    let mut shown = Vec::new();
    for secret in secrets {
        for auth in [
            json!({"token": secret}),
            json!({"password": format!("{secret}x")}),
            json!({"deviceToken": secret}),
            json!(secret),
        ] {
            let mut params = connect_params();
            params["auth"] = auth;
            shown.push(
                Socket::open(url)
                    .await
                    .request("connect", params)
                    .await
                    .to_string(),
            );
        }
        status(url, "/attachments/any", &[], Some(secret)).await;
    }
    let ann = gateway.any_pod().connect_with(&named).await;
    let echo = Answer::failure(401, &format!("wrong key {key}, or header {header}"));
    let run = ann.start(Run::new("main", [echo])).await;
    let ending = ann.ending(&run.id).await;
    assert_has!(ending, {"state": "error"});
    shown.extend(
        [
            ending,
            ann.history("main").await,
            ann.call("models.list", json!({})).await,
            ann.call("tools.catalog", json!({})).await,
            ann.call("tools.effective", json!({"sessionKey": "main"}))
                .await,
        ]
        .map(|it| it.to_string()),
    );
    for pod in &gateway.pods {
        shown.extend([pod.stdout(), pod.stderr(), pod.metrics().await]);
    }
    assert!(
        shown
            .iter()
            .any(|text| text.contains("refused a connection"))
    );
    for line in shown.iter().flat_map(|text| text.lines()) {
        assert!(
            !secrets.iter().any(|secret| line.contains(secret)),
            "{line:.600}"
        );
    }
}
