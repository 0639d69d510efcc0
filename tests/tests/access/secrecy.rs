//! No configured secret shows anywhere.

use claw_tests::model::Answer;

use super::*;

on_both!(own: no_secret_reaches_a_log_a_metric_or_an_error);

async fn no_secret_reaches_a_log_a_metric_or_an_error(plan: Plan) {
    let [named, password, remote, key, header] =
        ["named", "password", "remote", "key", "header"].map(unique);
    let provider = json!({"api": "openai-completions", "baseUrl": "${MODEL_URL}", "apiKey": key, "headers": {"x-key": header}, "models": [{"id": "scripted"}]});
    let config = json!({
        "gateway": {
            "auth": {"mode": "token", "password": password, "tokens": [{"name": "ann", "token": named}]},
            "remote": {"token": remote},
        },
        "models": {"providers": {"local": provider}},
        "agents": {"defaults": {"model": {"primary": "local/scripted"}}},
    });
    let gateway = plan
        .config(config)
        .variable("CLAW_LOG", "trace")
        .start()
        .await;
    let (url, secrets) = (
        &gateway.any_pod().url(),
        [TOKEN, &named, &password, &remote, &key, &header],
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
