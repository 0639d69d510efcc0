//! Users' own accounts at an MCP server, with a real OAuth provider.

use std::os::unix::fs::PermissionsExt;

use reqwest::Url;

use super::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/browser/tracker.js");
/// Nothing connects to it: the tests hand the callback to a pod.
const ORIGIN: &str = "https://chat.example.com";
const KEY: &str = "the-first-encryption-key-of-the-tests";
const OTHER_KEY: &str = "the-second-encryption-key-of-the-tests";

struct Tracker {
    _process: Process,
    url: String,
}

impl Tracker {
    async fn start() -> Self {
        let process = Process::spawn(Command::new("node").args([SCRIPT, ORIGIN]));
        process.prints(" ready").await;
        let output = process.stdout();
        let url = output.split_whitespace().rfind(|it| it.ends_with("/mcp"));
        Self {
            url: url.unwrap().to_owned(),
            _process: process,
        }
    }

    async fn control(&self, order: Value) -> Value {
        let request = http()
            .post(self.url.replace("/mcp", "/control"))
            .json(&order);
        request.send().await.unwrap().json().await.unwrap()
    }

    async fn set(&self, state: Value) -> Value {
        self.control(json!({"set": state})).await
    }

    async fn state(&self) -> Value {
        self.control(json!({})).await
    }

    async fn becomes(&self, shape: Value) {
        eventually(&format!("the provider to have {shape}"), async || {
            has(&self.state().await, &shape)
        })
        .await;
    }

    /// Starts to connect, and allows it as `name`. Returns the params that complete it.
    async fn allow(&self, client: &Client, server: &str, name: &str) -> Value {
        let begun = client
            .call("mcp.accounts.connect", json!({"server": server}))
            .await;
        let callback = self
            .control(json!({"authorize": begun["url"], "name": name}))
            .await["callback"]
            .take();
        let callback = callback.as_str().unwrap();
        assert!(
            callback.starts_with(&format!("{ORIGIN}/mcp/callback?code=")),
            "{callback}"
        );
        let callback = Url::parse(callback).unwrap();
        let mut params = Value::from_iter(
            callback
                .query_pairs()
                .map(|(name, value)| (name.into_owned(), value.into_owned())),
        );
        params["proof"] = begun["proof"].clone();
        params
    }

    async fn connect(&self, client: &Client, name: &str) {
        let params = self.allow(client, "tracker", name).await;
        client.call("mcp.accounts.complete", params).await;
    }

    /// Everybody shares the tenant `team`, where `lead` is an admin.
    fn plan(&self, plan: Plan, more_servers: Value) -> Plan {
        let member = |name: &str, scope: &str| json!({"name": name, "token": name, "tenant": "team", "scopes": [format!("operator.{scope}")]});
        let mut config = config();
        let tokens = [
            member("ann", "write"),
            member("bob", "write"),
            member("lead", "admin"),
        ];
        config["gateway"] = json!({"publicOrigin": ORIGIN, "auth": {"tokens": tokens}});
        config["tools"]["exec"]["tenants"] = json!(["*"]);
        config["mcp"]["servers"] = more_servers;
        config["mcp"]["servers"]["tracker"] =
            json!({"url": "${TRACKER}", "auth": "oauth", "tenants": ["*"]});
        plan.config(config)
            .variable("TRACKER", &self.url)
            .variable("CLAW_ENCRYPTION_KEY", KEY)
    }
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

async fn call(client: &Client, session: &str, tool: &str) -> Result<String, String> {
    let [result] = results(client, session, [(&format!("tracker__{tool}"), json!({}))]).await;
    result
}

async fn whoami(client: &Client) -> String {
    call(client, &new_session(), "whoami").await.unwrap()
}

async fn state_of_account(client: &Client) -> Value {
    let listed = client.call("mcp.accounts.list", json!({})).await;
    let mut accounts = items(&listed["accounts"]).iter();
    accounts.find(|it| it["server"] == "tracker").unwrap()["state"].clone()
}

async fn prompt(client: &Client) -> String {
    client
        .turn(&new_session(), "hi")
        .await
        .request(0)
        .await
        .body
        .to_string()
}

async fn last_result(run: &Run, request: usize) -> String {
    results_in(&run.request(request).await).pop().unwrap()
}

fn asking_who() -> Answer {
    calling(&[("tracker__whoami", json!({}))])
}

async fn logs(gateway: &Deployment, text: &str) {
    eventually(text, async || {
        gateway.pods.iter().any(|pod| pod.stderr().contains(text))
    })
    .await;
}

on_both!(own: each_user_connects_their_own_account_and_no_token_gets_out);

async fn each_user_connects_their_own_account_and_no_token_gets_out(plan: Plan) {
    let tracker = Tracker::start().await;
    let gateway = tracker
        .plan(plan, json!({}))
        .variable("CLAW_LOG", "debug")
        .start()
        .await;
    let [ann, ann_elsewhere, bob, lead, nobody] = gateway
        .clients_with(["ann", "ann", "bob", "lead", TOKEN])
        .await;
    let advice = "until the user connects their own account";
    let before = prompt(&ann).await;
    assert!(before.contains(advice) && !before.contains("tracker__"));
    assert!(!prompt(&nobody).await.contains("tracker"));
    assert_eq!(
        nobody.call("mcp.accounts.list", json!({})).await,
        json!({"accounts": []})
    );
    let refusal = nobody
        .refused("mcp.accounts.connect", json!({"server": "tracker"}))
        .await;
    assert!(refusal.to_string().contains("names nobody"));

    // In a colleague's hands, even with the proof, a callback connects nothing and is used up.
    let params = tracker.allow(&ann, "tracker", "ann").await;
    for client in [&bob, &ann] {
        client
            .refused("mcp.accounts.complete", params.clone())
            .await;
    }
    for (name, value) in [
        ("proof", json!("other")),
        ("iss", json!("https://other.example.com")),
        ("iss", Value::Null),
    ] {
        let mut params = tracker.allow(&ann, "tracker", "ann").await;
        params[name] = value;
        params
            .as_object_mut()
            .unwrap()
            .retain(|_, it| !it.is_null());
        ann.refused("mcp.accounts.complete", params).await;
    }
    assert_has!(tracker.state().await, {"tokens": [], "refusals": 0});

    let params = tracker.allow(&ann, "tracker", "ann").await;
    ann_elsewhere
        .call("mcp.accounts.complete", params.clone())
        .await;
    ann.refused("mcp.accounts.complete", params).await;
    let shared = new_session();
    assert_eq!(
        call(&ann, &shared, "whoami").await.unwrap(),
        "whoami as ann"
    );
    assert_fails(&call(&bob, &shared, "whoami").await, "no tool named");
    assert_has!(effective(&bob, &shared).await, {"notices": [{"id": "mcp-account-needed"}]});
    tracker.connect(&bob, "bob").await;
    assert_eq!(
        call(&bob, &shared, "whoami").await.unwrap(),
        "whoami as bob"
    );
    for (client, own, other) in [
        (&ann_elsewhere, "only-ann", "only-bob"),
        (&bob, "only-bob", "only-ann"),
    ] {
        for shown in [
            effective(client, &shared).await.to_string(),
            prompt(client).await,
        ] {
            assert!(shown.contains(own) && !shown.contains(other) && !shown.contains(advice));
        }
    }

    let (leaked, failed) = (
        call(&ann, &shared, "leak").await,
        call(&ann, &shared, "fail").await,
    );
    assert_eq!(leaked.unwrap(), "you sent [redacted]");
    assert_fails(&failed, "bad [redacted]");
    assert_eq!(call(&ann, &shared, "stale").await.unwrap(), "stale as ann");

    assert_fails(&call(&ann, &shared, "edit").await, "needs more access");
    assert_eq!(state_of_account(&ann_elsewhere).await, "needs-scope");
    tracker.connect(&ann, "ann").await;
    assert_eq!(call(&ann, &shared, "edit").await.unwrap(), "edit as ann");

    let seen = prompt(&ann).await + &String::from_iter(gateway.pods.iter().map(|pod| pod.stderr()));
    for token in items(&tracker.state().await["tokens"]) {
        let token = token.as_str().unwrap();
        assert!(!seen.contains(token) && !gateway.stores(token).await);
    }

    let gone = ann_elsewhere
        .call("mcp.accounts.disconnect", json!({"server": "tracker"}))
        .await;
    assert_has!(gone, {"disconnected": true});
    assert_fails(&call(&ann, &shared, "whoami").await, "no tool named");
    assert_eq!(whoami(&bob).await, "whoami as bob");
    let records = lead.call("audit.list", json!({"limit": 2})).await;
    assert_has!(records["records"], [
        {"action": "account-disconnect", "actor": "ann", "details": {"server": "tracker"}},
        {"action": "account-connect", "actor": "ann"},
    ]);
}

#[tokio::test]
async fn a_call_carries_its_starters_token_whoever_queues_steers_approves_or_takes_over() {
    let tracker = Tracker::start().await;
    let mut gateway = tracker
        .plan(Plan::new(Shape::Cluster), json!({}))
        .start()
        .await;
    let [ann, bob, lead] = gateway.clients_with(["ann", "bob", "lead"]).await;
    for (client, name) in [(&ann, "ann"), (&bob, "bob"), (&lead, "lead")] {
        tracker.connect(client, name).await;
    }
    let held_call = || {
        Answer::stream()
            .delta("partial")
            .hold()
            .call("c0", "tracker__whoami", json!({}))
            .finish()
    };
    let shared = new_session();
    let first = ann
        .start(Run::new(&shared, [held_call(), Answer::text("done")]))
        .await;
    first.request(0).await;
    let queued =
        Run::new(&shared, [asking_who(), Answer::text("done")]).with("queueMode", "collect");
    bob.send(&queued).await;
    first.release();
    assert_eq!(last_result(&first, 1).await, "whoami as ann");
    assert_eq!(last_result(&queued, 1).await, "whoami as bob");
    bob.ending(&queued.id).await;

    let steered = ann.start(Run::new(&shared, [held_call()])).await;
    steered.request(0).await;
    let steering =
        Run::new(&shared, [asking_who(), Answer::text("done")]).with("queueMode", "steer");
    lead.send(&steering).await;
    steered.release();
    assert_eq!(last_result(&steering, 1).await, "whoami as ann");
    ann.ending(&steered.id).await;

    let asking = start_calls(&bob, &shared, &[("tracker__purge", json!({}))]).await;
    let request = bob
        .event(
            "exec.approval.requested",
            json!({"request": {"runId": asking.id}}),
        )
        .await;
    lead.call(
        "exec.approval.resolve",
        json!({"id": request["id"], "decision": "allow-once"}),
    )
    .await;
    assert_eq!(last_result(&asking, 1).await, "purge as bob");
    bob.ending(&asking.id).await;

    let resumed = ann
        .start(Run::new(
            &shared,
            [Answer::hanging(), asking_who(), Answer::text("done")],
        ))
        .await;
    resumed.request(0).await;
    gateway.take_holder(&resumed).kill().await;
    assert_eq!(last_result(&resumed, 2).await, "whoami as ann");
}

#[tokio::test]
async fn tokens_are_refreshed_once_through_an_abort_an_outage_and_a_pods_death() {
    let tracker = Tracker::start().await;
    let mut gateway = tracker
        .plan(Plan::new(Shape::Cluster), json!({}))
        .start()
        .await;
    let [ann] = gateway.clients_with(["ann"]).await;
    tracker.set(json!({"ttl": 1})).await;
    tracker.connect(&ann, "ann").await;
    tracker.becomes(json!({"isLive": false})).await;

    // The run that began the refresh is aborted after the provider has rotated the tokens.
    tracker.set(json!({"ttl": 3600, "hold": "after"})).await;
    let aborted = Run::answering(&new_session(), "never");
    ann.send(&aborted).await;
    tracker.becomes(json!({"held": 1})).await;
    ann.abort(&aborted).await;
    let mut runs = Vec::new();
    let mut busy_pods = 0;
    while busy_pods < 3 && runs.len() < 12 {
        runs.push(Run::new(
            &new_session(),
            [asking_who(), Answer::text("done")],
        ));
        ann.send(runs.last().unwrap()).await;
        busy_pods = 0;
        for pod in &gateway.pods {
            busy_pods += usize::from(pod.metric("claw_runs_active").await > 0.0);
        }
    }
    tracker.control(json!({"release": true})).await;
    for run in &runs {
        assert_eq!(last_result(run, 1).await, "whoami as ann");
        ann.ending(&run.id).await;
    }
    assert_has!(tracker.state().await, {"refreshes": 1, "refusals": 0});

    // A provider that is down ends no account.
    let session = new_session();
    call(&ann, &session, "whoami").await.unwrap();
    tracker
        .control(json!({"revoke": ["AccessToken"], "set": {"isDown": true}}))
        .await;
    assert_fails(&call(&ann, &session, "whoami").await, "cannot be reached");
    assert_eq!(state_of_account(&ann).await, "connected");

    // The pod dies before its request reaches the provider.
    tracker
        .set(json!({"isDown": false, "hold": "before"}))
        .await;
    let run = ann
        .start(Run::new(&session, [asking_who(), Answer::text("done")]))
        .await;
    tracker.becomes(json!({"held": 1})).await;
    gateway.take_holder(&run).kill().await;
    tracker.control(json!({"release": true})).await;
    gateway.settled().await;
    let [ann, lead] = gateway.clients_with(["ann", "lead"]).await;
    assert_eq!(whoami(&ann).await, "whoami as ann");
    assert_has!(tracker.state().await, {"refreshes": 2, "refusals": 0});

    tracker
        .control(json!({"revoke": ["AccessToken", "RefreshToken"]}))
        .await;
    call(&ann, &new_session(), "whoami").await.unwrap_err();
    assert_eq!(state_of_account(&ann).await, "expired");
    assert!(prompt(&ann).await.contains("tell them to connect"));
    let records = lead.call("audit.list", json!({"limit": 1})).await;
    assert_has!(records["records"], [{"action": "account-expired"}]);
    tracker.connect(&ann, "ann").await;
    assert_eq!(whoami(&ann).await, "whoami as ann");
}

#[tokio::test]
async fn a_key_is_rotated_and_a_wrong_key_or_a_new_url_destroys_nothing() {
    let tracker = Tracker::start().await;
    let plan = tracker.plan(Plan::new(Shape::Cluster), json!({}));
    let mut gateway = plan.variable("CLAW_ENCRYPTION_KEY", "").prepare().await;
    for (key, cause) in [
        ("", "give every pod the same CLAW_ENCRYPTION_KEY"),
        ("short", "at least 32 characters"),
    ] {
        gateway.set_variable("CLAW_ENCRYPTION_KEY", key);
        let output = gateway.serve("keyless").output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    async fn with(gateway: &mut Deployment, variable: &str, value: &str) -> Client {
        if let Some(pod) = gateway.pods.pop() {
            pod.signal(Signal::SIGTERM);
            pod.exit_status().await;
        }
        gateway.set_variable(variable, value);
        gateway.add_pod().ready().await;
        gateway.pods[0].connect_with("ann").await
    }
    let ann = with(&mut gateway, "CLAW_ENCRYPTION_KEY", KEY).await;
    tracker.connect(&ann, "ann").await;

    let ann = with(&mut gateway, "CLAW_ENCRYPTION_KEY", OTHER_KEY).await;
    logs(
        &gateway,
        "1 connected accounts are encrypted with a key that this pod lacks",
    )
    .await;
    assert_eq!(state_of_account(&ann).await, "unreadable");
    assert!(!prompt(&ann).await.contains("tracker__"));

    with(
        &mut gateway,
        "CLAW_ENCRYPTION_KEY",
        &format!("\u{feff}{OTHER_KEY}, {KEY}\r\n"),
    )
    .await;
    logs(
        &gateway,
        "every connected account is now encrypted with the first key",
    )
    .await;
    gateway.set_variable("CLAW_ENCRYPTION_KEY", OTHER_KEY);
    let ann = with(&mut gateway, "TRACKER", &format!("{}/moved", tracker.url)).await;
    assert_eq!(state_of_account(&ann).await, "disconnected");
    assert_fails(&call(&ann, "main", "whoami").await, "no tool named");
    let ann = with(&mut gateway, "TRACKER", &tracker.url).await;
    assert_eq!(whoami(&ann).await, "whoami as ann");
    assert_has!(tracker.state().await, {"calls": ["whoami ann"]});

    // A row that is given to a colleague does not open for them.
    let moving =
        sqlx::query("UPDATE connected_accounts SET user_id = replace(user_id, 'ann', 'bob')");
    moving.execute(&mut gateway.database().await).await.unwrap();
    assert_eq!(
        state_of_account(&gateway.pods[0].connect_with("bob").await).await,
        "unreadable"
    );
}

#[tokio::test]
async fn the_bare_binary_keeps_its_key_from_commands_and_uses_each_kind_of_client() {
    let tracker = Tracker::start().await;
    let issuer = tracker.state().await["issuer"].take();
    let server = |oauth: Value| json!({"url": tracker.url, "auth": "oauth", "tenants": ["*"], "oauth": oauth});
    let servers = json!({
        "known": server(json!({"clientId": "registered", "clientSecret": "the-registered-secret", "issuer": issuer})),
        "pinned": server(json!({"issuer": "https://other.example.com"})),
    });
    let data = scratch_dir();
    let plan = tracker
        .plan(Plan::new(Shape::Single), servers)
        .variable("CLAW_ENCRYPTION_KEY", "");
    let mut gateway = plan
        .variable("CLAW_DATA_DIR", data.path().to_str().unwrap())
        .start()
        .await;
    let [ann] = gateway.clients_with(["ann"]).await;
    ann.call(
        "mcp.accounts.complete",
        tracker.allow(&ann, "known", "ann").await,
    )
    .await;
    tracker
        .set(json!({"pod": gateway.pods[0].address(), "metadata": {"registration_endpoint": null}}))
        .await;
    tracker.connect(&ann, "ann").await;
    assert_has!(tracker.state().await, {"registrations": 0});

    let file = data.path().join("encryption-key");
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let [read] = results(&ann, "main", [exec(&format!("cat {}", file.display()))]).await;
    assert!(
        format!("{read:?}").contains("Permission denied"),
        "{read:?}"
    );

    ann.refused("mcp.accounts.connect", json!({"server": "pinned"}))
        .await;
    for metadata in [
        json!({"code_challenge_methods_supported": null}),
        json!({"authorization_endpoint": "javascript:void(0)"}),
        json!({"issuer": "https://other.example.com"}),
    ] {
        tracker.set(json!({"metadata": metadata})).await;
        ann.refused("mcp.accounts.connect", json!({"server": "tracker"}))
            .await;
    }
    logs(&gateway, "must start with https://").await;

    tracker
        .control(json!({"set": {"metadata": {}}, "revoke": ["AccessToken"]}))
        .await;
    gateway.restart().await;
    tracker.set(json!({"pod": gateway.pods[0].address()})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let calls = [("known__whoami", json!({})), ("tracker__whoami", json!({}))];
    assert_eq!(
        results(&ann, "main", calls).await.map(Result::unwrap),
        ["whoami as ann"; 2]
    );
    assert_has!(tracker.state().await, {"refreshes": 2});
}

#[tokio::test]
async fn a_private_address_that_a_server_names_is_reached_only_if_the_settings_allow_it() {
    if !is_in_own_network(
        &["10.0.0.5"],
        "127.0.0.1 localhost\n10.0.0.5 internal.test\n",
    )
    .await
    {
        return;
    }
    let internal = tokio::net::TcpListener::bind("10.0.0.5:0").await.unwrap();
    let port = internal.local_addr().unwrap().port();
    let tracker = Tracker::start().await;
    let providers = ["10.0.0.5", "internal.test"].map(|host| format!("https://{host}:{port}"));
    tracker.set(json!({"providers": providers})).await;
    let trusted = json!({"url": tracker.url, "auth": "oauth", "tenants": ["*"], "oauth": {"allowPrivateAddresses": true}});
    let gateway = tracker
        .plan(Plan::new(Shape::Single), json!({"trusted": trusted}))
        .start()
        .await;
    let [ann] = gateway.clients_with(["ann"]).await;
    for (server, is_reached) in [("tracker", false), ("trusted", true)] {
        let reached = tokio::select! {
            biased;
            _ = internal.accept() => true,
            _ = ann.refused("mcp.accounts.connect", json!({"server": server})) => false,
        };
        assert_eq!(reached, is_reached, "{server}");
    }
    logs(&gateway, "set oauth.allowPrivateAddresses").await;
}
