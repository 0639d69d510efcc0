//! Settings that would not do what they say are refused.

use super::*;

/// What `check-config` prints as the error, if there is one.
async fn error_of(config: Value) -> Option<String> {
    let home = scratch_dir();
    std::fs::write(home.path().join("c.json"), config.to_string()).unwrap();
    let check = Process::spawn(claw_gateway(home.path()).args(["check-config", "c.json"]));
    (!check.exit_status().await.success()).then(|| check.stderr())
}

fn behind_proxy() -> Value {
    let tokens = json!([{"name": "ci", "token": "t", "tenant": "platform"}]);
    let auth = json!({
        "mode": "trusted-proxy", "trustedProxy": {"userHeader": "x-user"},
        "tokens": tokens, "identityTenants": {"lead@example.com": "leads"},
    });
    json!({"trustedProxies": ["10.0.0.1"], "auth": auth})
}

#[tokio::test]
async fn any_origin_is_refused_beside_a_login_that_the_browser_brings() {
    let tailscale = json!({"auth": {"allowTailscale": true}});
    for (mut gateway, is_refused) in [
        (behind_proxy(), true),
        (tailscale, true),
        (json!({}), false),
    ] {
        gateway["controlUi"] = json!({"allowedOrigins": ["https://a.test", "*"]});
        let error = error_of(json!({"gateway": gateway})).await;
        assert_eq!(
            error.is_some_and(|it| it.contains("allowedOrigins")),
            is_refused
        );
    }
}

#[tokio::test]
async fn a_name_that_matches_no_tenant_is_refused_with_the_right_one() {
    let with_name = |name: &str| {
        let host = json!({"address": "h", "user": "u", "identityFile": "k", "hostKey": "ssh-ed25519 AAAA", "tenants": [name]});
        let places = [
            json!({"tenants": {"entries": {name: {"dailyTokenBudget": 1}}}}),
            json!({"mcp": {"servers": {"a": {"command": "a", "tenants": [name]}}}}),
            json!({"tools": {"exec": {"tenants": [name]}}}),
            json!({"tools": {"exec": {"hosts": {"h": host}}}}),
        ];
        places.map(|mut config| {
            config["gateway"] = behind_proxy();
            config
        })
    };
    for (name, meant) in [
        ("a@example.com", "proxy:a@example.com"),
        ("proxy:A@Example.com", "proxy:a@example.com"),
        ("oidc:a@example.com", "proxy:a@example.com"),
        ("proxy:lead@example.com", "leads"),
        ("ci", "platform"),
        ("Platfrom", "platform"),
    ] {
        for config in with_name(name) {
            let error = error_of(config).await.expect(name);
            assert!(
                error.contains(&format!("did you mean {meant:?}")),
                "{error}"
            );
        }
    }
    for name in ["proxy:a@example.com", "leads", "platform", "default"] {
        for config in with_name(name) {
            assert_eq!(error_of(config).await, None);
        }
    }
    let [in_entries, lists @ ..] = with_name("*");
    assert!(
        error_of(in_entries)
            .await
            .unwrap()
            .contains("tenants.defaults")
    );
    for config in lists {
        assert_eq!(error_of(config).await, None);
    }
}

#[tokio::test]
async fn a_misspelt_limit_is_refused() {
    for (config, words) in [
        (
            json!({"tenants": {"defaults": {"dailyTokenBudgt": 1}}}),
            "did you mean dailyTokenBudget",
        ),
        (json!({"tenant": {"defaults": {}}}), "did you mean tenants"),
        (
            json!({"agents": {"defaults": {"sharedFile": []}}}),
            "did you mean sharedFiles",
        ),
        (
            json!({"agents": {"defaults": {"sharedFiles": ["../x"]}}}),
            "inside the workspace",
        ),
    ] {
        assert!(error_of(config).await.expect(words).contains(words));
    }
}
