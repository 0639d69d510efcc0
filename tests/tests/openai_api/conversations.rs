//! Sessions, histories and idempotency keys.

use futures_util::future::join_all;

use super::*;

on_both!(own: one_off_sessions_are_unlisted_and_pruned);

async fn one_off_sessions_are_unlisted_and_pruned(plan: Plan) {
    let mut config = config();
    config["session"]["deleteOneOffAfterSeconds"] = 1.into();
    let (gateway, script) = (
        plan.config(config).start().await,
        Script::new([Answer::hanging()]),
    );
    let [ann] = gateway.clients_with(["ann"]).await;
    ann.call("sessions.subscribe", json!({})).await;
    let ask = Ask::new([user(&format!("zebra {}", script.cue))]).header(KEY, "once");
    let mut events = ask.stream(gateway.any_pod()).await;
    events.shows("partial").await;
    let key = events.response.headers()[SESSION]
        .to_str()
        .unwrap()
        .to_owned();
    assert!(key.starts_with("agent:main:openai:"), "{key}");
    Ask::new([user("zebra")])
        .with("user", "Kept")
        .answer(&gateway)
        .await;

    let kept = "agent:main:openai-user:kept";
    let lists_only_kept = async || {
        assert_has!(ann.call("sessions.list", json!({})).await, {"totalCount": 1, "sessions": [{"key": kept}]});
    };
    lists_only_kept().await;
    let found = ann
        .call("sessions.search", json!({"query": "zebra"}))
        .await
        .to_string();
    assert!(found.contains(kept) && !found.contains(&key), "{found}");
    assert_eq!(texts(&ann.history(&key).await).len(), 1);
    ann.event("sessions.changed", json!({"sessionKey": kept}))
        .await;
    assert!(
        ann.events("sessions.changed", json!({"sessionKey": key}))
            .is_empty()
    );

    script.release();
    assert_eq!(events.end().await.0, "partial rest");
    eventually("the session to be pruned", async || {
        !gateway.stores(&script.cue).await
    })
    .await;
    lists_only_kept().await;
}

#[tokio::test]
async fn a_client_without_history_is_remembered_by_its_user_or_its_session() {
    let gateway = cluster().await;
    let base = || Ask::new([]);
    for (ask, remembers) in [
        (base().with("user", unique("u")), true),
        (base().header(SESSION, &unique("s")), true),
        (base(), false),
    ] {
        let script = counting();
        let cue = script.cue.as_str();
        ask.saying([user(cue)]).answer(gateway).await;
        ask.saying([user(cue)]).answer(gateway).await;
        assert_eq!(
            last_prompt(&script),
            if remembers {
                vec![cue, "a0", cue]
            } else {
                vec![cue]
            }
        );
        ask.saying([user(cue)]).by("bob").answer(gateway).await;
        assert_eq!(last_prompt(&script), [cue]);
    }
}

#[tokio::test]
async fn the_model_sees_exactly_the_history_that_the_client_has() {
    let (gateway, name) = (cluster().await, unique("chat"));
    let [ann] = gateway.clients_with(["ann"]).await;
    for (ask, key) in [
        (Ask::new([]), None),
        (
            Ask::new([]).with("user", &*name),
            Some(format!("openai-user:{name}")),
        ),
        (Ask::new([]).header(SESSION, &name), Some(name.clone())),
    ] {
        let script = counting();
        let cue = script.cue.as_str();
        let says = async |texts: &[&str]| {
            let messages = texts
                .iter()
                .enumerate()
                .map(|(at, it)| if at % 2 == 0 { user(it) } else { assistant(it) });
            let response = ask.saying(messages).send(gateway.any_pod()).await;
            let session = response.headers()[SESSION].clone();
            assert_eq!(read(response).await.0, 200);
            assert_eq!(
                last_prompt(&script),
                Vec::from_iter(texts.iter().map(|it| it.trim()))
            );
            session
        };
        let first = says(&[cue]).await;
        says(&[cue, "a0\n", "two"]).await;
        let three = [cue, "a0", "two", "a1", "three"];
        assert_eq!(says(&three).await, first);
        if let Some(key) = &key {
            assert_eq!(
                texts(&ann.history(key).await),
                [cue, "a0", "two", "a1", "three", "a2"]
            );
        }
        // It regenerates, edits a message, goes on from there, edits a reply, and begins anew.
        says(&three).await;
        let edited = says(&[cue, "a0", "deux"]).await;
        assert_eq!(says(&[cue, "a0", "deux", "a4", "trois"]).await, edited);
        says(&[cue, "a0", "deux", "changed", "trois"]).await;
        says(&[&format!("other {cue}")]).await;
    }
}

#[tokio::test]
async fn a_long_history_with_images_arrives_whole() {
    let (gateway, script) = (cluster().await, counting());
    let pictured = json!({"role": "user", "content": [{"type": "text", "text": "look"}, {"type": "image_url", "image_url": {"url": PNG_URL}}]});
    let turns = (0..150).flat_map(|it| [assistant(&format!("r{it}.")), user(&format!("q{it}."))]);
    let last = [
        assistant("so"),
        pictured.clone(),
        assistant("seen"),
        user(&script.cue),
    ];
    Ask::new([pictured].into_iter().chain(turns).chain(last))
        .answer(gateway)
        .await;
    let sent = script.requests()[0].body.to_string();
    assert!((0..150).all(|it| sent.matches(&format!("q{it}.")).count() == 1));
    assert_eq!(sent.matches(PNG_URL).count(), 2);
}

#[tokio::test]
async fn concurrent_conversations_of_one_user_stay_apart() {
    let (gateway, name) = (cluster().await, unique("u"));
    let scripts = ["x", "y", "z"].map(|it| {
        (
            it,
            Script::new([Answer::stream().hold().delta(it).finish()]),
        )
    });
    let converse = async |(reply, script): &(&str, Script)| {
        let ask = Ask::of(script).with("user", &*name);
        assert_eq!(ask.answer(gateway).await, *reply);
        assert_eq!(last_prompt(script), [&*script.cue]);
        ask.saying([user(&script.cue), assistant(reply), user("more")])
            .answer(gateway)
            .await;
        assert_eq!(last_prompt(script), [&*script.cue, reply, "more"]);
    };
    let release = async {
        join_all(scripts.iter().map(|(_, script)| script.request(0))).await;
        scripts.iter().for_each(|(_, script)| script.release());
    };
    tokio::join!(join_all(scripts.iter().map(converse)), release);
}

#[tokio::test]
async fn an_idempotency_key_starts_one_run_on_any_pods() {
    let gateway = cluster().await;
    let base = || Ask::new([]);
    for ask in [
        base(),
        base().by(TOKEN),
        base().with("user", unique("u")),
        base().header(SESSION, &unique("s")),
    ] {
        let script = counting();
        let first = vec![user(&script.cue)];
        let second = vec![user(&script.cue), assistant("a0"), user("two")];
        let unknown = vec![user(&script.cue), assistant("never said"), user("two")];
        let mut asked = Vec::new();
        for (index, messages) in [first, second, unknown].into_iter().enumerate() {
            let ask = ask.saying(messages).header(KEY, &unique("key"));
            let answers = join_all(gateway.pods.iter().map(|_| ask.completion(gateway))).await;
            assert!(answers.iter().all(|it| *it == answers[0]), "{answers:?}");
            assert_eq!(script.requests().len(), index + 1);
            asked.push((ask, answers[0].clone()));
        }
        for (ask, answer) in &asked {
            assert_eq!(ask.completion(gateway).await, *answer);
        }
        assert_eq!(
            asked[0].0.stream(gateway.any_pod()).await.end().await.0,
            "a0"
        );
        asked[0]
            .0
            .saying([user("other")])
            .is_refused(gateway, 409, "Idempotency-Key")
            .await;
        assert_eq!(script.requests().len(), 3);
        assert_eq!(asked[0].0.clone().by("bob").answer(gateway).await, "a3");
    }
}
