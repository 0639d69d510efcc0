//! `check-config`, on files as OpenClaw's users have them.

use claw_tests::*;

/// Whether it passed, and what it wrote to stdout and stderr.
async fn check(text: &str) -> (bool, String, String) {
    let home = scratch_dir();
    std::fs::write(home.path().join("openclaw.json"), text).unwrap();
    let process = Process::spawn(claw_gateway(home.path()).args(["check-config", "openclaw.json"]));
    (
        process.exit_status().await.success(),
        process.stdout(),
        process.stderr(),
    )
}

#[tokio::test]
async fn what_is_supported_is_used_and_the_rest_is_named() {
    let (passed, stdout, stderr) = check(
        "\u{feff}// Mine\r\n{
          gateway: {mode: 'local', webchat: {chatHistoryMaxChars: 1}},
          channels: {webchat: {}}, cron: {webhookToken: 'x'},
          models: {providers: {local: {baseUrl: 'http://127.0.0.1:1/v1', models: [{id: 'm'}]}}},
          agents: {defaults: {model: {primary: 'local/m'}, heartbeat: {every: '0m'}}},
        }",
    )
    .await;
    assert!(
        passed && stdout.contains("agent main: local/m"),
        "{stdout}{stderr}"
    );
    for named in [
        "gateway.webchat: is retired",
        "channels.webchat: is retired",
        "cron",
        "agents.defaults.heartbeat",
    ] {
        assert!(stderr.contains(named), "{named} in {stderr}");
    }
}

#[tokio::test]
async fn an_error_has_its_file_line_and_key() {
    for (setting, key) in [
        ("gateway: {port: 'high'}", "gateway.port"),
        (
            "agents: {defaults: {model: 'nowhere/m'}}",
            "agents.defaults.model",
        ),
    ] {
        let (passed, _, stderr) = check(&format!("{{\n\n{setting}\n}}")).await;
        assert!(
            !passed && stderr.contains("openclaw.json:3") && stderr.contains(key),
            "{stderr}"
        );
    }
}

#[tokio::test]
async fn it_warns_of_an_unused_way_in_and_takes_a_large_budget() {
    let (passed, _, stderr) = check(
        "{
          gateway: {auth: {tokens: [{name: 'ann', token: 'anns-token'}], trustedProxy: {userHeader: 'x-user'}}},
          tenants: {entries: {ann: {dailyTokenBudget: 5000000000}}},
        }",
    )
    .await;
    assert!(passed, "{stderr}");
    assert!(stderr.contains("trustedProxy: is ignored"), "{stderr}");
}

#[tokio::test]
async fn a_slack_section_that_cannot_be_used_turns_slack_off() {
    let tokens = "apiUrl: 'http://127.0.0.1:1/api', botToken: 'b', appToken: 'a'";
    for (section, warning) in [
        ("botToken: '${UNSET}'".to_owned(), "UNSET"),
        ("mode: 'http', botToken: 'b'".to_owned(), "signingSecret"),
        (
            format!("{tokens}, channels: {{C1: {{tools: {{deny: ['exec']}}}}}}"),
            "could widen access",
        ),
        (
            format!("{tokens}, accounts: {{a: {{}}, b: {{}}}}"),
            "accounts",
        ),
        (
            format!("{tokens}, streaming: false, dm: {{policy: 'allowlist', allowFrom: ['U1']}}"),
            "",
        ),
    ] {
        let (passed, _, stderr) = check(&format!(
            "{{channels: {{telegram: {{botToken: 't'}}, slack: {{{section}}}}}}}"
        ))
        .await;
        assert!(
            passed && stderr.contains(warning) && stderr.contains("channels.telegram"),
            "{stderr}"
        );
        assert_eq!(
            stderr.contains("so Slack is off"),
            !warning.is_empty(),
            "{stderr}"
        );
    }
}
