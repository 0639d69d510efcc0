//! MCP servers' tools.

use super::mcp_server::{Mock, everything};
use super::*;

pub fn with_servers<'a>(servers: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let mut config = config();
    config["tools"] = json!({"allow": ["group:plugins"]});
    config["mcp"] = json!({"servers": Value::from_iter(servers)});
    config
}

async fn start_with(shape: Shape, mocks: &[(&str, Mock)]) -> Deployment {
    let servers = mocks.iter().map(|(name, mock)| (*name, mock.settings()));
    Plan::new(shape).config(with_servers(servers)).start().await
}

async fn call(client: &Client, session: &str, name: &str) -> Result<String, String> {
    let [result] = results(client, session, [(name, json!({"word": "hi"}))]).await;
    result
}

#[tokio::test]
async fn an_abort_from_another_pod_cancels_a_call_on_each_transport_and_generation() {
    let mocks = Mock::of_each_kind().await;
    let gateway = start_with(Shape::Cluster, &mocks).await;
    let ([client], key) = (gateway.clients().await, new_session());
    for (name, mock) in &mocks {
        let run = start_calls(&client, &key, &[(&format!("{name}__hang"), json!({}))]).await;
        mock.notes("call hang").await;
        elsewhere(&gateway, &run).await.abort(&run).await;
        assert_has!(client.ending(&run.id).await, {"state": "aborted"});
        mock.notes("cancelled").await;
        call(&client, &key, &format!("{name}__echo")).await.unwrap();
        assert_eq!(mock.noted("handshake").len(), 1, "{name}");
    }
}

#[tokio::test]
async fn a_restarted_server_is_used_again_and_no_call_is_repeated() {
    let mut mocks = Mock::of_each_kind().await;
    let gateway = start_with(Shape::Single, &mocks).await;
    let ([client], key) = (gateway.clients().await, new_session());
    for (name, mock) in &mut mocks {
        let echo = &format!("{name}__echo");
        call(&client, &key, echo).await.unwrap();
        mock.restart().await;
        let before = call(&client, &key, echo).await.unwrap();
        let died = call(&client, &key, &format!("{name}__die")).await;
        assert_fails(&died, "may or may not");
        mock.restart().await;
        assert_ne!(call(&client, &key, echo).await.unwrap(), before);
        assert_eq!(
            mock.noted("call"),
            ["echo", "echo", "die", "echo"],
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_result_over_the_limit_fails_its_call_and_no_other() {
    let mocks = Mock::of_each_kind().await;
    let servers = mocks.iter().map(|(name, mock)| {
        let mut settings = mock.settings();
        settings["maxResponseBytes"] = 100_000.into();
        (*name, settings)
    });
    let gateway = Plan::new(Shape::Single)
        .config(with_servers(servers))
        .start()
        .await;
    let [client] = gateway.clients().await;
    for (name, _) in &mocks {
        let (echo, key) = (&*format!("{name}__echo"), new_session());
        let [large] = results(&client, &key, [(echo, json!({"bytes": 110_000}))]).await;
        assert_fails(&large, "The call failed");
        let [fitting] = results(&client, &key, [(echo, json!({"bytes": 90_000}))]).await;
        assert!(fitting.unwrap().starts_with("xxx"), "{name}");
    }
}

#[tokio::test]
async fn paged_tools_get_safe_names_and_obey_filters_and_limits() {
    let mock = Mock::stdio("old");
    let mut server = mock.settings();
    server["toolFilter"] = json!({"exclude": ["d*"]});
    server["requestTimeoutMs"] = 3000.into();
    let broken = json!({"command": "sh", "args": ["-c", "echo bad key $KEY >&2"], "env": {"KEY": "a-long-secret"}});
    let config = with_servers([("My docs", server), ("broken", broken)]);
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let ([client], key) = (gateway.clients().await, new_session());
    let request = client.turn(&key, "hi").await.request(0).await;
    let names = offered(&request);
    assert_eq!(names.len(), 7, "{names:?}");
    let schema = json!({"anyOf": null, "properties": {"word": {"type": "string"}}});
    assert_has(&request.body["tools"][0]["function"]["parameters"], schema);

    let calls = [
        names[0],
        names[1],
        names[6],
        "My-docs__fail",
        "My-docs__die",
        "My-docs__hang",
        "My-docs__grow",
    ];
    let calls = calls.map(|name| (name, json!({})));
    let [plain, dotted, long, failed, filtered, slow, _] = results(&client, &key, calls).await;
    assert_eq!([plain.unwrap(), dotted.unwrap()], ["a-b", "a.b"]);
    assert_eq!(long.unwrap(), "long".repeat(30));
    assert_fails(&failed, "it broke");
    assert_fails(&filtered, "no tool named");
    assert_fails(&slow, "timed out");
    mock.notes("cancelled").await;
    call(&client, &key, "My-docs__grown").await.unwrap();
    gateway.pods[0].prints("bad key [redacted]").await;
}

#[tokio::test]
async fn effective_starts_nothing_and_is_the_same_on_every_pod() {
    let mock = Mock::stdio("new");
    let mut server = mock.settings();
    server["env"] = json!({"EDITION": "${EDITION}"});
    let plan = Plan::new(Shape::Cluster).config(with_servers([("docs", server)]));
    let gateway = plan.variable("EDITION", "1").start().await;
    let (clients, key) = (gateway.clients::<3>().await, new_session());
    clients[0].seed(&key, &["a note"]).await;
    for client in &clients {
        let notice = json!({"id": "mcp-not-yet-connected", "servers": ["docs"]});
        assert_has!(effective(client, &key).await, {"groups": [], "notices": [notice]});
        client.call("tools.catalog", json!({})).await;
    }
    assert_eq!(mock.noted("").len(), 0);

    let request = clients[0].turn(&key, "hi").await.request(0).await;
    for client in &clients {
        let answer = effective(client, &key).await;
        assert_has!(answer, {"groups": [{"id": "mcp"}], "notices": null});
        assert_eq!(listed(&answer), offered(&request));
        let catalog = client.call("tools.catalog", json!({})).await;
        assert!(listed(&catalog).contains(&"docs__echo"));
    }
    let changed = Pod::spawn("changed", gateway.serve("changed").env("EDITION", "2"));
    changed.ready().await;
    let answer = effective(&changed.connect().await, &key).await;
    assert_has!(answer, {"groups": [], "notices": [{"id": "mcp-stale-catalog"}]});
    assert_eq!(mock.noted("child").len(), 1);
}

#[tokio::test]
async fn each_tenant_has_one_process_which_ends_with_the_gateway() {
    let mock = Mock::stdio("old");
    let mut server = mock.settings();
    server["tenants"] = json!(["default", "ann"]);
    let mut config = with_servers([("docs", server)]);
    config["gateway"] = tenants(&["ann", "bob"]);
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    let session = async |_| {
        let key = new_session();
        let answer = call(&client, &key, "docs__echo").await.unwrap();
        client.call("sessions.delete", json!({"key": key})).await;
        answer
    };
    let answers = futures_util::future::join_all((0..10).map(session)).await;
    for index in 10..50 {
        assert_eq!(session(index).await, answers[index % 10]);
    }
    let (ann, bob) = (
        connect_as(&gateway, "ann").await,
        connect_as(&gateway, "bob").await,
    );
    assert_ne!(call(&ann, "main", "docs__echo").await.unwrap(), answers[0]);
    assert_fails(&call(&bob, "main", "docs__echo").await, "no tool named");
    let catalog = bob.call("tools.catalog", json!({})).await;
    assert!(!catalog.to_string().contains("docs"));

    let children = mock.noted("child");
    assert_eq!(children.iter().filter(|pid| is_alive(pid)).count(), 2);
    gateway.pods[0].kill().await;
    let are_gone = async || !children.iter().any(|pid| is_alive(pid));
    eventually("the servers' children to end", are_gone).await;
}

#[tokio::test]
async fn the_protocols_example_server_works_on_both_transports() {
    let (script, port) = (everything(), Port::reserve());
    // It would listen on every interface.
    let on_loopback = "data:text/javascript,import {Server} from 'node:net'; const {listen} = Server.prototype; \
        Server.prototype.listen = function (port, done) { return listen.call(this, port, '127.0.0.1', done) }";
    let serve = async || {
        let mut node = Command::new("node");
        node.args(["--import", on_loopback]).arg(&script);
        let process = Process::spawn(node.arg("streamableHttp").env("PORT", port.number()));
        process.prints("listening").await;
        process
    };
    let server = serve().await;
    let config = with_servers([
        (
            "local",
            json!({"command": "node", "args": [script, "stdio"]}),
        ),
        (
            "web",
            json!({"url": format!("http://{}/mcp", port.address())}),
        ),
    ]);
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let ([client], key) = (gateway.clients().await, new_session());
    let sum = |name| (name, json!({"a": 19, "b": 23}));
    let calls = [
        sum("local__get-sum"),
        sum("web__get-sum"),
        ("local__get-env", json!({})),
        ("web__get-tiny-image", json!({})),
    ];
    let [local, web, env, image] = results(&client, &key, calls).await;
    assert!(local.unwrap().contains("42") && web.unwrap().contains("42"));
    assert!(!env.unwrap().contains(TOKEN));
    assert!(image.unwrap().contains("[An image"));

    drop(server);
    let _server = serve().await;
    let [web] = results(&client, &key, [sum("web__get-sum")]).await;
    assert!(web.unwrap().contains("42"));
}

#[tokio::test]
async fn a_server_on_this_machine_is_not_reached_through_a_proxy() {
    let (mock, nobody) = (Mock::http("old").await, Port::reserve());
    let plan = Plan::new(Shape::Single).config(with_servers([("a", mock.settings())]));
    let proxy = format!("http://{}", nobody.address());
    let gateway = plan.variable("HTTP_PROXY", &proxy).start().await;
    let [client] = gateway.clients().await;
    call(&client, &new_session(), "a__echo").await.unwrap();
    assert_eq!(mock.noted("call"), ["echo"]);
}

on_both!(own: a_server_is_the_default_tenants_until_it_names_others);

async fn a_server_is_the_default_tenants_until_it_names_others(plan: Plan) {
    let (private, public) = (Mock::stdio("old"), Mock::stdio("old"));
    let mut everybodys = public.settings();
    everybodys["tenants"] = json!(["*"]);
    let mut config = with_servers([("private", private.settings()), ("public", everybodys)]);
    config["gateway"] = tenants(&["ann"]);
    let gateway = plan.config(config).start().await;
    let ann = connect_as(&gateway, "ann").await;
    assert_fails(&call(&ann, "main", "private__echo").await, "no tool named");
    call(&ann, "main", "public__echo").await.unwrap();
    let catalog = ann.call("tools.catalog", json!({})).await.to_string();
    assert!(catalog.contains("public") && !catalog.contains("private"));
    assert_eq!(private.noted("").len(), 0);

    let [owner] = gateway.clients().await;
    for tool in ["private__echo", "public__echo"] {
        call(&owner, "main", tool).await.unwrap();
    }
}

#[tokio::test]
async fn a_new_servers_changes_arrive_by_subscription_also_after_it_has_ended() {
    let mocks = [
        ("stdio", Mock::stdio("new")),
        ("http", Mock::http("new").await),
    ];
    let gateway = start_with(Shape::Single, &mocks).await;
    let ([client], key) = (gateway.clients().await, new_session());
    for (name, mock) in &mocks {
        for (word, subscriptions) in [("grown", 1), ("unseen", 2)] {
            let [grew] = results(
                &client,
                &key,
                [(&format!("{name}__grow"), json!({"word": word}))],
            )
            .await;
            grew.unwrap();
            let is_offered = async || {
                let request = client.turn(&new_session(), "hi").await.request(0).await;
                offered(&request).contains(&&*format!("{name}__{word}"))
            };
            eventually("the new tool to be offered", is_offered).await;
            assert_eq!(mock.noted("listening").len(), subscriptions, "{name}");
        }
    }
}

/// The stand-in fails the test over a thinking block that was written with other tools.
#[tokio::test]
async fn claudes_bound_thinking_survives_a_changed_list_of_tools() {
    let mock = Mock::stdio("old");
    let mut config = with_servers([("docs", mock.settings())]);
    config["agents"]["defaults"]["model"] = "claude/claude-sonnet-5-6".into();
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    let call = |name| {
        Answer::stream()
            .signature(model::BOUND_SIGNATURE)
            .call("c", name, "{}")
            .finish()
    };
    let answers = [
        call("docs__echo"),
        call("docs__grow"),
        call("docs__echo"),
        Answer::text("done"),
    ];
    let run = client.start(Run::new("main", answers)).await;
    client.ends(&run, "final", "done").await;
    let last = run.request(3).await;
    assert!(offered(&last).contains(&"docs__grown"));
    assert!(
        run.request(1)
            .await
            .body
            .to_string()
            .contains(model::BOUND_SIGNATURE)
    );
}
