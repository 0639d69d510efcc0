//! Requests to a pod of one release, about a session on a pod of the other.

use super::*;

/// The messages of a request to the model, without the line that may name their author.
fn last_lines(request: &Value) -> Vec<String> {
    let last_line = |text: &String| text.lines().last().unwrap_or_default().to_owned();
    texts(request).iter().map(last_line).collect()
}

/// A session, and two connections of one user to pods of different releases.
struct Pair {
    key: String,
    a: Client,
    b: Client,
}

impl Pair {
    async fn both_see_end(&self, run: &Run, state: &str, text: &str) {
        self.a.ends(run, state, text).await;
        self.b.ends(run, state, text).await;
    }

    /// Starts a run through `a`, and waits until both have its first text.
    async fn hang(&self) -> Run {
        let run = self.a.hang(&self.key).await;
        self.b.sees(&run, "partial").await;
        run
    }

    /// The texts after the session's first turn, which both must agree on.
    async fn later_texts(&self) -> Vec<String> {
        let mut said = texts(&self.a.idle(&self.key).await);
        assert_eq!(texts(&self.b.history(&self.key).await), said);
        said.split_off(2)
    }
}

/// Runs `check` in both directions, for a session that runs on each release, in both kinds of tenant.
async fn in_every_arrangement(check: impl AsyncFn(&Pair)) {
    // Unlike tenant `default`, a named tenant has a run limit.
    let users = [("ann", "default"), ("bob", "named")];
    let tokens = users.map(|(name, tenant)| {
        json!({"name": name, "token": name, "tenant": tenant, "scopes": ["operator.admin"]})
    });
    let plan = Plan::new(Shape::Cluster).config(json!({"gateway": {"auth": {"tokens": tokens}}}));
    let gateway = start(plan, &[Old, New]).await;
    for (user, tenant) in users {
        for holder in [Old, New] {
            for (a, b) in BOTH_WAYS {
                println!("In tenant {tenant}, the session runs on {holder:?}, with a on {a:?}");
                let key = holder.session(&gateway, user).await;
                let (a, b) = (
                    a.connect(&gateway, user).await,
                    b.connect(&gateway, user).await,
                );
                check(&Pair { key, a, b }).await;
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn sends_queue_in_order_and_a_repeated_key_runs_once() {
    in_every_arrangement(async |pair @ Pair { key, a, b }| {
        let first = pair.hang().await;
        let second = b.start(Run::answering(key, "two")).await;
        let third = a.start(Run::answering(key, "three")).await;
        assert_has!(b.send(&first).await, {"runId": first.id, "status": "in_flight"});
        assert_has!(a.send(&second).await, {"runId": second.id});
        assert_has!(b.history(key).await, {"inFlightRun": {"runId": first.id}, "pendingInputs": {"total": 2}});
        first.release();
        let mut expected = Vec::new();
        for (run, text) in [(&first, "partial rest"), (&second, "two"), (&third, "three")] {
            pair.both_see_end(run, "final", text).await;
            assert_has!(a.send(run).await, {"status": "ok"});
            assert_has!(b.send(run).await, {"status": "ok"});
            expected.extend([&run.cue, text]);
        }
        let raced = Run::answering(key, "once");
        tokio::join!(a.send(&raced), b.send(&raced));
        pair.both_see_end(&raced, "final", "once").await;
        expected.extend([&raced.cue, "once"]);
        assert_eq!(pair.later_texts().await, expected);
        assert_eq!([&first, &second, &third, &raced].map(|run| run.requests().len()), [1; 4]);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn a_run_is_steered_from_the_other_release() {
    in_every_arrangement(async |pair @ Pair { key, a, b }| {
        let run = pair.hang().await;
        let steering = Run::answering(key, "steered").with("queueMode", "steer");
        let steering = b.start(steering).await;
        run.release();
        for client in [a, b] {
            assert_has!(client.ending(&steering.id).await, {"state": "final", "message": null});
            let text = text_of(&client.ending(&run.id).await["message"]);
            assert!(
                text.starts_with("partial rest") && text.ends_with("steered"),
                "{text}"
            );
        }
        let expected = [&run.cue, "partial rest", &steering.cue, "steered"];
        assert_eq!(pair.later_texts().await, expected);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn an_admin_who_steers_another_users_run_is_answered_once() {
    let gateway = start(Plan::new(Shape::Cluster), &[Old, New]).await;
    for (holder, other) in BOTH_WAYS {
        let key = holder.session(&gateway, TOKEN).await;
        // Under the shared secret, each connection is a user of its own.
        let starter = holder.connect(&gateway, TOKEN).await;
        let admin = other.connect(&gateway, TOKEN).await;
        let run = starter.hang(&key).await;
        let steering = Run::answering(&key, "steered").with("queueMode", "steer");
        let steering = admin.start(steering).await;
        run.release();
        // An old pod does not record which run is steered, so a new one may answer in the next turn.
        assert_has!(admin.ending(&steering.id).await, {"state": "final"});
        let expected = [&run.cue, "partial rest", &steering.cue, "steered"];
        assert_eq!(texts(&admin.idle(&key).await)[2..], expected);
        assert_eq!(steering.requests().len(), 1);
    }
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn a_run_is_aborted_from_the_other_release() {
    in_every_arrangement(async |pair @ Pair { key, a, b }| {
        let run = pair.hang().await;
        let dropped = a.start(Run::answering(key, "never")).await;
        let next = a.start(Run::answering(key, "next")).await;
        b.abort(&dropped).await;
        b.abort(&run).await;
        run.disconnected(0).await;
        pair.both_see_end(&dropped, "aborted", "").await;
        pair.both_see_end(&run, "aborted", "partial").await;
        pair.both_see_end(&next, "final", "next").await;
        assert_eq!(
            pair.later_texts().await,
            [&run.cue, "partial", &next.cue, "next"]
        );
        assert!(dropped.requests().is_empty());
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn an_inject_is_stored_once_and_reaches_followers_and_the_model() {
    in_every_arrangement(async |pair @ Pair { key, a, b }| {
        for client in [a, b] {
            client
                .call("sessions.messages.subscribe", json!({"key": key}))
                .await;
        }
        let run = pair.hang().await;
        for (form, text) in [("message", "A note"), ("content", "Be brief")] {
            let params = json!({"sessionKey": key, form: text, "idempotencyKey": form});
            let id = json!({"messageId": b.call("chat.inject", params.clone()).await["messageId"]});
            assert_has(&a.call("chat.inject", params).await, id.clone());
            a.event("session.message", id.clone()).await;
            b.event("session.message", id).await;
        }
        let next = a.start(Run::answering(key, "brief")).await;
        run.release();
        pair.both_see_end(&next, "final", "brief").await;
        for said in [texts(&next.request(0).await.body), pair.later_texts().await] {
            for text in ["A note", "Be brief", "partial rest"] {
                assert_eq!(said.concat().matches(text).count(), 1, "{text} in {said:?}");
            }
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn a_reset_ends_the_runs_and_empties_the_context() {
    in_every_arrangement(async |pair @ Pair { key, a, b }| {
        let running = pair.hang().await;
        let queued = a.start(Run::answering(key, "never")).await;
        b.call("sessions.reset", json!({"key": key})).await;
        running.disconnected(0).await;
        for (client, run) in [(a, &running), (a, &queued), (b, &running), (b, &queued)] {
            assert_has!(client.ending(&run.id).await, {"state": "aborted"});
        }
        let next = a.turn(key, "fresh").await;
        assert_eq!(
            last_lines(&next.request(0).await.body)[1..],
            [next.cue.as_str()]
        );
        assert_eq!(texts(&b.idle(key).await), ["Reset", &next.cue, "fresh"]);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn a_file_of_the_old_release_survives_a_rewind_and_a_fork_by_either() {
    let gateway = start(Plan::new(Shape::Cluster), &[Old, New]).await;
    let old = Old.connect(&gateway, TOKEN).await;
    for (holder, forker) in [(Old, Old), (Old, New), (New, Old), (New, New)] {
        let key = &holder.session(&gateway, TOKEN).await;
        let client = forker.connect(&gateway, TOKEN).await;
        let shown = old
            .start(Run::answering(key, "seen").with("attachments", image()))
            .await;
        client.ends(&shown, "final", "seen").await;
        let undone = old.turn(key, "undone").await;
        let messages = client.idle(key).await["messages"].take();
        let at_undone = json!({"sessionKey": key, "entryId": id_of(&messages[4])});
        let fork = client.call("sessions.fork", at_undone.clone()).await;
        assert_has!(client.call("sessions.rewind", at_undone).await, {"editorText": undone.cue});

        for key in [key.as_str(), fork["sessionKey"].as_str().unwrap()] {
            let next = old.turn(key, "instead").await;
            let request = next.request(0).await.body;
            assert_eq!(last_lines(&request)[3..], [&shown.cue, "seen", &next.cue]);
            assert_has!(request["messages"][3]["content"][1], {"type": "image_url"});
            assert_eq!(
                texts(&client.idle(key).await)[2..],
                [&shown.cue, "seen", &next.cue, "instead"]
            );
        }
        let id = json!({"attachmentId": messages[2]["__openclaw"]["media"][0]["id"]});
        for client in [&old, &client] {
            assert_has!(client.call("chat.attachment.get", id.clone()).await, {"content": image()[0]["content"]});
        }
        let back = json!({"sessionKey": key, "leafEntryId": id_of(&messages[5])});
        old.call("sessions.branches.switch", back).await;
        assert_eq!(
            texts(&client.idle(key).await)[2..],
            [&shown.cue, "seen", &undone.cue, "undone"]
        );
    }
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn a_new_pod_keeps_its_files_runs_from_old_pods_and_removes_what_they_delete() {
    let gateway = start(Plan::new(Shape::Cluster), &[Old, New]).await;
    let (old, new) = (
        Old.connect(&gateway, TOKEN).await,
        New.connect(&gateway, TOKEN).await,
    );
    let (key, secret) = (Old.session(&gateway, TOKEN).await, unique("secret"));
    let notes = crate::attachments::file("text/plain", secret.as_bytes());
    let sent = new
        .start(Run::answering(&key, "read").with("attachments", notes))
        .await;
    old.ends(&sent, "final", "read").await;
    for run in [sent, new.turn(&key, "again").await] {
        let request = run.request(0).await;
        assert!(New.runs_on(&request.caller) && request.body.to_string().contains(&secret));
    }
    old.call("sessions.delete", json!({"key": key})).await;
    eventually("the file to go", async || !gateway.stores(&secret).await).await;
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn a_new_pod_keeps_api_runs_from_old_pods_and_counts_what_they_delete() {
    let config =
        json!({"gateway": {"http": {"endpoints": {"chatCompletions": {"enabled": true}}}}});
    let gateway = start(Plan::new(Shape::Cluster).config(config), &[Old, New]).await;
    let (old, new) = (
        Old.connect(&gateway, TOKEN).await,
        New.connect(&gateway, TOKEN).await,
    );
    let url = format!(
        "http://{}/v1/chat/completions",
        gateway.pods[New.pod_index(&gateway)].address()
    );
    let (http, script) = (
        reqwest::Client::builder().no_proxy().build().unwrap(),
        model::Script::new([Answer::text("ok")]),
    );
    new.turn(&new_session(), "listed").await;
    for _ in 0..10 {
        let body = json!({"messages": [{"role": "user", "content": script.cue}]});
        let response = http
            .post(&url)
            .bearer_auth(TOKEN)
            .json(&body)
            .send()
            .await
            .unwrap();
        let key = response.headers()["x-openclaw-session-key"]
            .to_str()
            .unwrap();
        assert_eq!(texts(&old.history(key).await), [&*script.cue, "ok"]);
        old.call("sessions.delete", json!({"key": key})).await;
    }
    assert!(script.requests().iter().all(|it| New.runs_on(&it.caller)));
    assert_has!(new.call("sessions.list", json!({})).await, {"totalCount": 1});
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn writers_on_both_releases_lose_nothing() {
    let gateway = start(Plan::new(Shape::Cluster), &[Old, New]).await;
    for holder in [Old, New] {
        contend_for_session(&gateway, &holder.session(&gateway, TOKEN).await, 60).await;
    }
}

#[tokio::test]
#[ignore = "needs the program in CLAW_TEST_RELEASED_BINARY; `tests/run releases` builds it"]
async fn a_run_limit_is_exact_across_both_releases() {
    let limits = [1, 5, 20];
    let plan = Plan::new(Shape::Cluster).config(run_limits(&limits));
    let gateway = start(plan, &[Old, New]).await;
    for limit in limits {
        race_for_runs(&gateway, limit, 60).await;
    }
}
