//! Slack, against an emulator of its API.

mod jobs;
mod stand_in;
pub mod workspace;

use claw_tests::{
    model::{Answer, Script},
    *,
};
use serde_json::{Value, json};
use workspace::{COUNT_UNHANDLED, SIGNING_SECRET, Workspace, http, post_signed};

use crate::tools::{calling, exec, results_in};

const TOP: &Value = &Value::Null;

const LOGGED_IN: [&str; 6] = ["ann", "bob", "cy", "guest", "outsider", "robot"];

/// All but `nick` have logged in with the address that they have in Slack.
async fn start(plan: Plan, uses_sockets: bool) -> (Workspace, Deployment) {
    let slack = Workspace::start(uses_sockets).await;
    let gateway = plan.config(config(&slack)).start().await;
    gateway.clients_with(LOGGED_IN).await;
    (slack, gateway)
}

fn config(slack: &Workspace) -> Value {
    let mut tokens =
        Vec::from_iter(LOGGED_IN.map(
            |name| json!({"name": format!("{name}@example.com"), "token": name, "tenant": name}),
        ));
    tokens.push(json!({"name": "nicholas", "token": "nick"}));
    tokens.push(
        json!({"name": "ops", "token": "ops", "scopes": ["operator.admin"], "crossTenant": true}),
    );
    json!({
        "gateway": {"auth": {"tokens": tokens}},
        "channels": {"slack": slack.settings()},
        "tenants": {"entries": {"cy": {"dailyTokenBudget": 1}}},
        "tools": {"alsoAllow": ["exec"], "exec": {"ask": "always", "tenants": ["*"]}},
    })
}

fn answering(text: &str) -> Script {
    Script::new([Answer::text(text)])
}

async fn all_is_handled(gateway: &Deployment) {
    let mut database = gateway.database().await;
    eventually("all events and replies to be handled", async || {
        sqlx::query_scalar::<_, i64>(COUNT_UNHANDLED)
            .fetch_one(&mut database)
            .await
            .unwrap()
            == 0
    })
    .await;
}

on_both!(own: direct_messages_by_signed_requests);

async fn direct_messages_by_signed_requests(plan: Plan) {
    let (slack, gateway) = &start(plan, false).await;
    tokio::join!(
        only_signed_requests_count(gateway),
        a_conversation_is_the_users_own_session(slack, gateway),
        long_replies_and_files(slack, gateway),
        others_get_nothing_until_they_link(slack, gateway),
    );
    all_is_handled(gateway).await;
    for member in ["guest", "outsider", "robot"] {
        assert_eq!(
            slack.posts(&format!("dm {member}"), TOP).await,
            Vec::<Value>::new()
        );
    }
    slack.assert_no_faults();
}

async fn only_signed_requests_count(gateway: &Deployment) {
    let check = json!({"type": "url_verification", "challenge": "abc"}).to_string();
    let post = async |secret, age| post_signed(gateway.any_pod(), secret, age, check.clone()).await;
    assert_eq!(post("wrong", 0).await.status(), 401);
    assert_eq!(post(SIGNING_SECRET, 400).await.status(), 401);
    assert_has!(post(SIGNING_SECRET, 0).await.json::<Value>().await.unwrap(), {"challenge": "abc"});
}

async fn a_conversation_is_the_users_own_session(slack: &Workspace, gateway: &Deployment) {
    let first = answering(
        "# Hi\n\n**b** *i* [a](https://example.com/?a&b) [x](!here) <!channel> <@U1> @here\n\n- one\n\n|a|bb|\n|-|-|\n|cc|d|",
    );
    let second = answering("second");
    let typed = format!(
        "*bold* `a &lt; *b*` <https://example.com|site> {}",
        first.cue
    );
    let event = slack.write("ann", "dm ann", TOP, &typed).await;
    tokio::join!(
        slack.announce(gateway, &event),
        slack.announce(gateway, &event)
    );
    slack.tell(gateway, "ann", &second.cue).await;
    let expected = "*Hi*\n\n*b* _i_ <https://example.com/?a&amp;b|a> x &lt;!channel&gt; &lt;@U1&gt; @here\n\n• one\n```\na  | bb\ncc | d\n```";
    assert_eq!(
        slack.texts_until("dm ann", TOP, "second").await,
        [expected, "second"]
    );
    slack.announce(gateway, &event).await;

    let ([ann], key) = (
        gateway.clients_with(["ann"]).await,
        format!("slack:direct:{}", slack.id("ann")),
    );
    let history = texts(&ann.idle(&key).await);
    assert_eq!(
        history[0],
        format!(
            "**bold** `a < *b*` [site](https://example.com) {}",
            first.cue
        )
    );
    assert_eq!(history.len(), 4);
    ann.turn(&key, "only in the page").await;

    slack.api.state.lock().limit_post_of = Some("third".to_owned());
    let third = Script::new([
        calling(&[("message", json!({"message": "on my way"}))]),
        Answer::text("third"),
    ]);
    slack.tell(gateway, "ann", &third.cue).await;
    assert_eq!(
        slack.texts_until("dm ann", TOP, "third").await[2..],
        ["on my way", "third"]
    );
    assert_eq!(first.requests().len(), 1);
}

async fn long_replies_and_files(slack: &Workspace, gateway: &Deployment) {
    let code = Vec::from_iter((0..300).map(|it| format!("let größe_{it} = 1;")));
    let script = Script::new([
        calling(&[(
            "write",
            json!({"path": "out.txt", "content": "made for bob"}),
        )]),
        Answer::text(&format!(
            "```rust\n{}\n```\n\nthe end\n\nMEDIA:out.txt",
            code.join("\n")
        )),
    ]);
    let place = slack
        .api
        .call(
            "bob",
            "files.getUploadURLExternal",
            json!({"filename": "in.txt", "length": 8}),
        )
        .await;
    http()
        .post(place["upload_url"].as_str().unwrap())
        .body("from bob")
        .send()
        .await
        .unwrap();
    let share = json!({"files": [{"id": place["file_id"]}], "channel_id": slack.id("dm bob")});
    let mut event = slack.write("bob", "dm bob", TOP, &script.cue).await;
    event["files"] = slack
        .api
        .call("bob", "files.completeUploadExternal", share)
        .await["files"]
        .take();
    event["subtype"] = "file_share".into();
    slack.announce(gateway, &event).await;
    assert!(
        script
            .request(0)
            .await
            .body
            .to_string()
            .contains("from bob")
    );

    let shared = slack.post_with("dm bob", TOP, &["url_private"]).await;
    let download = http()
        .get(shared["files"][0]["url_private"].as_str().unwrap())
        .bearer_auth("bob");
    assert_eq!(
        download.send().await.unwrap().text().await.unwrap(),
        "made for bob"
    );
    let posts = slack.texts_until("dm bob", TOP, "the end").await;
    let pieces = Vec::from_iter(
        posts
            .iter()
            .filter_map(|it| Some(it.strip_prefix("```\n")?.split_once("\n```")?.0)),
    );
    assert!(pieces.len() > 1);
    assert_eq!(pieces.join("\n"), code.join("\n"));

    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let mut event = slack.write("bob", "dm bob", TOP, "look").await;
    event["files"] = json!([{"name": "x", "url_private": format!("http://{}/x", elsewhere.local_addr().unwrap())}]);
    slack.announce(gateway, &event).await;
    slack
        .post_with("dm bob", TOP, &["is not stored in Slack"])
        .await;
    assert!(elsewhere.accept().is_err());
}

async fn others_get_nothing_until_they_link(slack: &Workspace, gateway: &Deployment) {
    let script = answering("hello nicholas");
    for member in ["guest", "outsider", "robot", "nick"] {
        slack.tell(gateway, member, &script.cue).await;
    }
    let offer = slack
        .texts_until("dm nick", TOP, "the code")
        .await
        .remove(0);
    let code = json!({"code": offer.split('`').nth(1).unwrap()});
    let [nick, bob, shared] = gateway.clients_with(["nick", "bob", TOKEN]).await;
    assert!(
        shared
            .refused("slack.links.confirm", code.clone())
            .await
            .to_string()
            .contains("names nobody")
    );
    let link = nick.call("slack.links.confirm", code.clone()).await;
    assert!(
        bob.refused("slack.links.confirm", code)
            .await
            .to_string()
            .contains("has been used")
    );
    assert!(script.requests().is_empty());
    slack.tell(gateway, "nick", &script.cue).await;
    slack.texts_until("dm nick", TOP, "hello nicholas").await;
    assert_has!(nick.call("sessions.list", json!({})).await, {"totalCount": 1});

    let account = json!({"account": link["account"]});
    assert_has!(bob.call("slack.links.remove", account.clone()).await, {"removed": false});
    assert_has!(nick.call("slack.links.remove", account).await, {"removed": true});
    slack.tell(gateway, "nick", &script.cue).await;
    eventually("a new offer", async || {
        slack.posts("dm nick", TOP).await.len() == 3
    })
    .await;
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn channels_and_buttons_in_socket_mode() {
    let (slack, gateway) = &start(Plan::new(Shape::Cluster), true).await;
    eventually("each pod to connect", async || {
        slack.open_sockets().len() == 3
    })
    .await;
    slack.open_sockets()[0]
        .send(json!({"type": "disconnect", "reason": "warning"}))
        .unwrap();
    eventually("a new connection beside the old", async || {
        slack.api.state.lock().sockets.len() == 4
    })
    .await;
    tokio::join!(
        a_thread_belongs_to_its_channel(slack, gateway),
        buttons_are_for_the_one_who_asked(slack, gateway),
    );
    let ([ops], script) = (gateway.clients_with(["ops"]).await, answering("never"));
    ops.call("users.disable", json!({"name": "bob@example.com"}))
        .await;
    slack.tell(gateway, "bob", &script.cue).await;
    slack
        .say(
            gateway,
            "ann",
            "unlisted",
            TOP,
            &format!("@claw {}", script.cue),
        )
        .await;
    slack.say(gateway, "ann", "team", TOP, &script.cue).await;
    let mut by_bot = slack
        .write("ann", "team", TOP, &format!("@claw {}", script.cue))
        .await;
    by_bot["bot_id"] = "B1".into();
    slack.announce(gateway, &by_bot).await;
    all_is_handled(gateway).await;
    assert!(script.requests().is_empty());
    slack.assert_no_faults();
}

async fn a_thread_belongs_to_its_channel(slack: &Workspace, gateway: &Deployment) {
    let [ann] = gateway.clients_with(["ann"]).await;
    ann.call(
        "agents.workspace.set",
        json!({"path": "MEMORY.md", "content": "ann's salary"}),
    )
    .await;
    let script = Script::new([
        calling(&[("read", json!({"path": "MEMORY.md"}))]),
        calling(&[(
            "write",
            json!({"path": "MEMORY.md", "content": "the team's plan"}),
        )]),
        Answer::text("noted"),
    ]);
    let thread = &slack
        .say(gateway, "bob", "team", TOP, "the build is red")
        .await;
    let mut event = slack
        .write("ann", "team", thread, &format!("@claw {}", script.cue))
        .await;
    slack.announce(gateway, &event).await;
    event["type"] = "app_mention".into();
    slack.announce(gateway, &event).await;
    assert_eq!(slack.texts_until("team", thread, "noted").await, ["noted"]);
    let prompt = script.request(2).await.body.to_string();
    assert!(
        prompt.contains("pirate")
            && prompt.contains("the build is red")
            && !prompt.contains("salary")
    );
    assert_has!(ann.call("sessions.list", json!({})).await, {"totalCount": 0});

    // No mention is needed in a thread that the agent has joined, and each sender's own budget holds.
    let (next, elsewhere) = (answering("for cy"), answering("elsewhere"));
    slack.say(gateway, "cy", "team", thread, &next.cue).await;
    slack.texts_until("team", thread, "for cy").await;
    assert!(
        next.request(0)
            .await
            .body
            .to_string()
            .contains("the team's plan")
    );
    slack.say(gateway, "cy", "team", thread, "more").await;
    slack.tells_privately("cy", "dailyTokenBudget").await;
    slack
        .say(gateway, "nick", "team", thread, "@claw hello")
        .await;
    slack.tells_privately("nick", "the code").await;

    slack
        .say(
            gateway,
            "ann",
            "other",
            TOP,
            &format!("@claw {}", elsewhere.cue),
        )
        .await;
    assert!(
        !elsewhere
            .request(0)
            .await
            .body
            .to_string()
            .contains("the team's plan")
    );
}

async fn buttons_are_for_the_one_who_asked(slack: &Workspace, gateway: &Deployment) {
    let script = Script::new([Answer::stream()
        .delta("one")
        .hold()
        .delta(" two")
        .hold()
        .finish()]);
    let thread = &slack
        .say(
            gateway,
            "ann",
            "other",
            TOP,
            &format!("@claw {}", script.cue),
        )
        .await;
    slack.post_with("other", thread, &["\"one\"", "Stop"]).await;
    script.release();
    let draft = slack.post_with("other", thread, &["one two", "Stop"]).await;
    slack.click(gateway, "bob", "other", &draft, "Stop").await;
    slack
        .tells_privately("bob", "only the person who asked can do that")
        .await;
    assert!(!script.request(0).await.disconnected);
    slack.click(gateway, "ann", "other", &draft, "Stop").await;
    script.disconnected(0).await;
    assert_eq!(
        slack.texts_until("other", thread, "Stopped").await,
        ["one two", "_Stopped._"]
    );

    let command = "echo '*a* <!here> ```' && echo ran";
    let script = Script::new([calling(&[exec(command)]), Answer::text("done")]);
    slack
        .say(gateway, "ann", "other", thread, &script.cue)
        .await;
    let request = slack.post_with("other", thread, &["Approval needed"]).await;
    assert_eq!(
        request["blocks"][1]["elements"][0]["elements"][0]["text"],
        command
    );
    slack.click(gateway, "bob", "other", &request, "Deny").await;
    slack
        .tells_privately("bob", "only the person who asked can decide")
        .await;
    slack
        .click(gateway, "ann", "other", &request, "Allow once")
        .await;
    assert!(results_in(&script.request(1).await)[0].contains("```\nran"));
    let decided = slack.post_with("other", thread, &["Allowed once"]).await;
    assert!(!decided.to_string().contains("action_id"));
}

#[tokio::test]
async fn a_reply_arrives_once_although_its_pod_dies_while_posting() {
    let (slack, mut gateway) = start(Plan::new(Shape::Cluster), false).await;
    slack.api.state.lock().swallow_post_of = Some("a".repeat(2000));
    let parts = ["a", "b"].map(|it| it.repeat(2000));
    let (script, next) = (answering(&parts.join("\n")), answering("still here"));
    slack.tell(&gateway, "ann", &script.cue).await;
    eventually("the first part", async || {
        slack.api.state.lock().swallow_post_of.is_none()
    })
    .await;
    let mut holders = Vec::new();
    for (index, pod) in gateway.pods.iter().enumerate() {
        holders.extend((pod.metric("claw_slack_lease").await == 1.0).then_some(index));
    }
    assert_eq!(holders.len(), 1);
    gateway.pods.remove(holders[0]).kill().await;
    slack.tell(&gateway, "ann", &next.cue).await;
    assert_eq!(
        slack.texts_until("dm ann", TOP, "still here").await,
        [parts[0].as_str(), parts[1].as_str(), "still here"]
    );
    assert_eq!(script.requests().len(), 1);
    slack.assert_no_faults();
}

#[tokio::test]
async fn an_event_that_cannot_be_committed_is_not_acknowledged() {
    let (slack, gateway) = start(Plan::new(Shape::Cluster), false).await;
    let (mut database, script) = (gateway.database().await, answering("at last"));
    let event = slack.write("ann", "dm ann", TOP, &script.cue).await;
    sqlx::raw_sql("BEGIN; LOCK slack_events IN SHARE MODE")
        .execute(&mut database)
        .await
        .unwrap();
    let body = json!({"type": "event_callback", "event": event}).to_string();
    assert_eq!(
        post_signed(gateway.any_pod(), SIGNING_SECRET, 0, body)
            .await
            .status(),
        503
    );
    sqlx::raw_sql("COMMIT")
        .execute(&mut database)
        .await
        .unwrap();
    slack.announce(&gateway, &event).await;
    assert_eq!(
        slack.texts_until("dm ann", TOP, "at last").await,
        ["at last"]
    );
}

#[tokio::test]
async fn slack_is_turned_on_without_a_restart_and_has_the_metrics_that_the_chart_names() {
    let (slack, gateway) = (
        Workspace::start(true).await,
        Plan::new(Shape::Single).start().await,
    );
    let tokens = json!([{"name": "ann@example.com", "token": "ann"}]);
    gateway.reconfigure(&json!({"gateway": {"auth": {"tokens": tokens}}, "channels": {"slack": slack.settings()}})).await;
    gateway.clients_with(["ann"]).await;
    gateway.pods[0]
        .metric_becomes("claw_slack_sockets", 1.0)
        .await;
    let hello = answering("hello");
    slack.tell(&gateway, "ann", &hello.cue).await;
    slack.texts_until("dm ann", TOP, "hello").await;

    let chart = concat!(
        include_str!("../../../charts/claw-operator/files/alerts.yaml"),
        include_str!("../../../charts/claw-operator/files/dashboard.json")
    );
    let metrics = gateway.pods[0].metrics().await;
    let words = chart.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|it| it.starts_with("claw_slack_")) {
        assert!(metrics.contains(&format!("# TYPE {name} ")), "{name}");
    }
    gateway
        .reconfigure(&json!({"channels": {"slack": {"enabled": false}}}))
        .await;
    gateway.pods[0]
        .metric_becomes("claw_slack_sockets", 0.0)
        .await;
}

#[tokio::test]
async fn a_bad_change_leaves_slack_on_and_a_removed_secret_turns_it_off() {
    let (slack, mut gateway) = start(Plan::new(Shape::Single), true).await;
    let (good, home) = (config(&slack), gateway.home().to_owned());
    std::fs::copy(home.join("config.json"), home.join("good.json")).unwrap();
    let with = |key: &str, value: Value| {
        let mut changed = good.clone();
        changed["channels"]["slack"][key] = value;
        changed
    };
    for (key, value) in [
        ("apiUrl", json!("ftp://example.com")),
        ("accounts", json!({"one": {}, "two": {}})),
        ("dmPolicy", json!("opne")),
    ] {
        gateway
            .change_settings("refused", || gateway.write_config(&with(key, value)))
            .await;
        let names_key = async || {
            gateway.pods[0].status().await["settingsRefusal"]
                .to_string()
                .contains(key)
        };
        eventually("the refusal to name its key", names_key).await;
        let script = answering(key);
        slack.tell(&gateway, "ann", &script.cue).await;
        slack.texts_until("dm ann", TOP, key).await;
    }

    gateway.pods.clear();
    let pod = Pod::spawn(
        "pod",
        gateway.serve("pod").arg("--fallback-config=good.json"),
    );
    pod.metric_becomes("claw_settings_refused", 1.0).await;
    pod.metric_becomes("claw_slack_sockets", 1.0).await;
    gateway.pods.push(pod);
    gateway
        .reconfigure(&with("botToken", json!("${REMOVED_TOKEN}")))
        .await;
    gateway.pods[0]
        .metric_becomes("claw_slack_sockets", 0.0)
        .await;

    // A section that never worked holds up neither a start nor other changes.
    let mut unusable = with("dmPolicy", json!("opne"));
    gateway.pods.clear();
    gateway.write_config(&unusable);
    gateway.restart().await;
    gateway.pods[0].prints("so Slack is off").await;
    unusable["gateway"]["auth"]["tokens"][0] = json!({"name": "new", "token": "new"});
    gateway.reconfigure(&unusable).await;
    gateway.clients_with(["new"]).await;
}
