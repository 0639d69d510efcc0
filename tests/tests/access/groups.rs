//! What a proxy's groups give their members.

use claw_tests::model::Answer;

use super::*;

on_both!(own: a_member_gets_only_the_agents_and_models_of_their_groups);

/// The agent `main` asks `paid/big` first. Everybody shares one tenant.
fn config() -> Value {
    let provider = |ids: &[&str]| json!({"api": "openai-completions", "baseUrl": "${MODEL_URL}", "models": Value::from_iter(ids.iter().map(|id| json!({"id": id})))});
    json!({
        "gateway": {"trustedProxies": ["127.0.0.1"], "auth": {
            "mode": "trusted-proxy",
            "trustedProxy": {"userHeader": "x-forwarded-user", "groupsHeader": "X-Forwarded-Groups", "allowLoopback": true},
            "identityTenants": {"*": "team"},
            "tokens": [{"name": "ci", "token": "ci", "tenant": "team"}],
            "groups": {
                "staff": {"agents": ["main"], "models": ["local/*"]},
                "research": {"agents": ["Lab"], "models": ["paid/big"]},
                "platform": {"scopes": ["operator.admin"], "crossTenant": true},
            },
        }},
        "models": {"providers": {"local": provider(&["small"]), "paid": provider(&["big", "spare"])}},
        "agents": {
            "defaults": {"model": {"primary": "paid/big", "fallbacks": ["local/small", "paid/spare"]}},
            "entries": {"main": {"default": true}, "lab": {"model": "paid/spare"}},
        },
    })
}

fn headers<'a>(user: &'a str, groups: &'a str) -> [(&'static str, &'a str); 2] {
    [("x-forwarded-user", user), ("x-forwarded-groups", groups)]
}

async fn call(socket: &mut Socket, method: &str, params: Value) -> Value {
    let mut response = socket.request(method, params).await;
    assert_has!(response, {"ok": true});
    response["payload"].take()
}

/// The models that were asked, once the run has ended.
async fn asked(socket: &mut Socket, run: &Run, state: &str) -> Vec<Value> {
    socket.post("chat.send", run.params.clone()).await;
    socket
        .frame(json!({"event": "chat", "payload": {"runId": run.id, "state": state}}))
        .await;
    let mut models = Vec::from_iter(run.requests().iter().map(|it| it.body["model"].clone()));
    models.dedup();
    models
}

async fn a_member_gets_only_the_agents_and_models_of_their_groups(plan: Plan) {
    let gateway = plan.config(config()).start().await;
    let member = async |user, groups| {
        enter(
            &gateway.any_pod().url(),
            &headers(user, groups),
            None,
            "operator.write",
        )
        .await
    };
    let (mut ann, mut bob) = (
        member("ann", "everyone,staff").await,
        member("bob", "research").await,
    );
    let url = &gateway.any_pod().url();
    assert_has!(refusal(url, &headers("eve", "everyone"), None, "in no group").await, {"details": {"code": "AUTH_USER_REFUSED"}});
    assert_eq!(
        status(url, "/my-data.zip", &headers("eve", ""), None).await,
        403
    );
    let mut admin = enter(
        url,
        &headers("ops", "staff, platform"),
        None,
        "operator.admin",
    )
    .await;
    call(&mut admin, "users.list", json!({})).await;

    assert_has!(call(&mut ann, "agents.list", json!({})).await, {"agents": [{"id": "main", "model": {"primary": "local/small", "fallbacks": []}}]});
    assert_has!(call(&mut ann, "models.list", json!({})).await, {"models": [{"id": "small"}]});
    assert_has!(call(&mut ann, "health", json!({})).await, {"agents": [{"agentId": "main"}]});
    assert_has!(call(&mut bob, "agents.list", json!({})).await, {"defaultId": "lab", "agents": [{"id": "lab", "model": {"primary": "paid/big"}}]});
    assert_has!(call(&mut bob, "sessions.patch", json!({"key": "main"})).await, {"key": "agent:lab:main"});
    assert_eq!(
        asked(&mut bob, &Run::answering("main", "hello"), "final").await,
        ["big"]
    );
    let page = call(
        &mut ann,
        "chat.history",
        json!({"sessionKey": "agent:lab:main"}),
    )
    .await;
    let lab = "agent:lab:main";
    for (method, params) in [
        ("chat.send", Run::answering(lab, "").params),
        (
            "chat.send",
            Run::answering(lab, "").with("message", "/context").params,
        ),
        ("sessions.create", json!({"agentId": "lab"})),
        ("sessions.create", json!({"model": "big"})),
        (
            "sessions.patch",
            json!({"key": "main", "model": "paid/big"}),
        ),
        ("sessions.compact", json!({"key": lab})),
        (
            "sessions.fork",
            json!({"sessionKey": lab, "entryId": id_of(&page["messages"][0])}),
        ),
        ("tools.effective", json!({"sessionKey": lab})),
        ("tools.catalog", json!({"agentId": "lab"})),
        ("models.list", json!({"agentId": "lab"})),
        ("skills.status", json!({"agentId": "lab"})),
        ("agents.files.list", json!({"agentId": "lab"})),
        (
            "agents.workspace.set",
            json!({"agentId": "lab", "path": "a.md", "content": "a"}),
        ),
    ] {
        let response = ann.request(method, params).await;
        assert_eq!(
            response["error"]["details"]["reason"], "not-allowed",
            "{method}: {response}"
        );
    }
    assert_eq!(
        status(url, "/workspace/lab/a.md", &headers("ann", "staff"), None).await,
        403
    );

    // Neither a fallback, a teammate's choice nor a summary takes her to another model.
    let failing = Run::new("failing", [Answer::failure(401, "no")]);
    assert_eq!(asked(&mut ann, &failing, "error").await, ["small"]);
    let [ci] = gateway.clients_with(["ci"]).await;
    call(&mut ann, "sessions.patch", json!({"key": "shared"})).await;
    ci.call(
        "sessions.patch",
        json!({"key": "shared", "model": "paid/spare"}),
    )
    .await;
    assert_eq!(
        ci.turn("shared", "one").await.request(0).await.body["model"],
        "spare"
    );
    assert_eq!(
        asked(&mut ann, &Run::answering("shared", "two"), "final").await,
        ["small"]
    );
    assert_has!(call(&mut ann, "chat.history", json!({"sessionKey": "shared"})).await, {"sessionInfo": {"model": "small"}, "defaults": {"model": "small"}});
    let old = Run::new(
        "long",
        [
            Answer::text(&"word ".repeat(30_000)),
            Answer::text("a summary"),
        ],
    );
    asked(&mut ann, &old, "final").await;
    asked(&mut ann, &Run::answering("long", "three"), "final").await;
    assert_has!(call(&mut ann, "sessions.compact", json!({"key": "long"})).await, {"compacted": true});
    assert_eq!(old.request(1).await.body["model"], "small");

    // Her message waits while she loses a group, and her open socket is closed.
    let mut cat = member("cat", "staff,research").await;
    let (ahead, queued) = (ci.hang("queue").await, Run::answering("queue", "late"));
    call(&mut cat, "chat.send", queued.params.clone()).await;
    member("cat", "staff").await;
    assert_eq!(cat.close_code().await, Some(1008));
    ahead.release();
    assert_eq!(queued.request(0).await.body["model"], "small");
}

#[tokio::test]
async fn a_group_that_cannot_work_is_a_config_error() {
    for (pointer, value, words) in [
        ("/groups/staff/agents", json!(["mian"]), "there is no agent"),
        (
            "/groups/staff/models",
            json!(["lcoal/*"]),
            "matches no model",
        ),
        (
            "/groups/platform/scopes",
            json!(["admin"]),
            "each must be one of",
        ),
        (
            "/groups",
            json!({"staff": {}, "/staff": {}}),
            "listed twice",
        ),
        ("/groups", json!({"a,b": {}}), "commas"),
        (
            "/trustedProxy",
            json!({"userHeader": "x-user"}),
            "can have no members",
        ),
        ("/mode", json!("token"), "none of them is set up"),
    ] {
        let (mut config, home) = (config(), scratch_dir());
        *config["gateway"]["auth"].pointer_mut(pointer).unwrap() = value;
        std::fs::write(home.path().join("config.json"), config.to_string()).unwrap();
        let mut command = claw_gateway(home.path());
        let process = Process::spawn(
            command
                .args(["check-config", "config.json"])
                .env("MODEL_URL", "http://127.0.0.1:1"),
        );
        assert!(!process.exit_status().await.success(), "{pointer}");
        assert!(process.stderr().contains(words), "{}", process.stderr());
    }
}
