//! `sessions.search`, for users with write scope and a tenant of their own.

use claw_tests::{model::Answer, *};
use serde_json::{Value, json};

on_both!(own:
    it_finds_what_was_said_and_nothing_hidden,
    words_are_found_in_any_script_and_syntax_is_text,
    results_are_the_newest_of_the_callers_tenant,
    it_follows_rewinds_resets_forks_and_deletion,
    a_long_session_is_indexed_to_its_end,
    old_matches_are_found_however_common_their_words_are,
);

async fn start(plan: Plan) -> Deployment {
    let tokens = ["ann", "bob"].map(|name| json!({"name": name, "token": name}));
    let agents = json!({"entries": {"main": {}, "other": {}}});
    plan.config(json!({"gateway": {"auth": {"tokens": tokens}}, "agents": agents}))
        .start()
        .await
}

/// The first answer for which nothing was left to index.
pub async fn search(client: &Client, params: Value) -> Value {
    patiently("the index to catch up", async {
        loop {
            let answer = client.call("sessions.search", params.clone()).await;
            if answer["indexing"] == false {
                return answer;
            }
        }
    })
    .await
}

pub async fn snippets(client: &Client, query: &str) -> Vec<String> {
    let answer = search(client, json!({"query": query})).await;
    let results = items(&answer["results"]).iter();
    results
        .map(|it| it["snippet"].as_str().unwrap().to_owned())
        .collect()
}

/// A whole turn. The reply is unscripted.
async fn say(client: &Client, key: &str, text: &str) {
    let run = client
        .start(Run::answering(key, "").with("message", text))
        .await;
    client.ending(&run.id).await;
}

async fn it_finds_what_was_said_and_nothing_hidden(plan: Plan) {
    let gateway = start(plan).await;
    let [ann, elsewhere] = gateway.clients_with(["ann", "ann"]).await;
    let key = "agent:main:0badcafe-1111-4222-8333-444455556666";
    let prefixed = "agent:main:tui-0badcafe-1111-4222-8333-444455556666";
    say(&ann, key, "🦀 When is the Zeppelin due?").await;
    let reply = format!(
        "<think>ponder</think>{}The airship lands at noon.",
        "Well. ".repeat(2000)
    );
    let call = Answer::stream().call("c1", "telescope", "{}").finish();
    let run = ann
        .start(Run::new(prefixed, [call, Answer::text(&reply)]))
        .await;
    ann.ending(&run.id).await;

    let history = ann.history(key).await;
    let asked = &history["messages"][0];
    assert_has!(search(&elsewhere, json!({"query": "zeppelin"})).await, {
        "results": [{
            "sessionKey": key, "sessionId": history["sessionId"], "messageId": id_of(asked), "role": "user",
            "timestamp": asked["timestamp"], "snippet": "🦀 When is the Zeppelin due?", "matches": [[15, 23]], "score": 1,
        }],
        "sessions": [{"key": key}],
        "truncated": false,
    });
    let found = snippets(&elsewhere, "airship").await;
    assert!(
        found[0].starts_with("…Well.") && found[0].ends_with("airship lands at noon."),
        "{found:?}"
    );
    for query in [
        "0badcafe",
        "agent",
        "main",
        "ponder",
        "telescope",
        "zeppelin airship",
    ] {
        assert_has!(search(&elsewhere, json!({"query": query})).await, {"results": [], "sessions": []});
    }

    for (label, sessions) in [
        ("Travel plans", json!([{"key": key}])),
        ("Other", json!([])),
    ] {
        ann.call("sessions.patch", json!({"key": key, "label": label}))
            .await;
        assert_has!(search(&elsewhere, json!({"query": "travel"})).await, {"results": [], "sessions": sessions});
    }
}

async fn words_are_found_in_any_script_and_syntax_is_text(plan: Plan) {
    let gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let german = "Nr. 7, Müller, Hauptstraße: Kündigungsfrist";
    let chinese = "我们的数据库很大，用Postgres存储";
    let syntax = "cats AND dogs: it's 100% near_by";
    let long_word = "Donaudampfschifffahrtsgesellschaftskapitän";
    for text in [german, chinese, syntax, long_word] {
        say(&ann, "main", text).await;
    }
    let cases: [(&[&str], &[&str]); 5] = [
        (
            &[german],
            &[
                "müller",
                "MÜLLER",
                "muller",
                "Mu\u{308}ller",
                "hauptstrasse",
                "HAUPTSTRAẞE",
                "Kündigung",
                "kündigung müller",
                "nr 7",
            ],
        ),
        (
            &[chinese],
            &[
                "数据库",
                "数据",
                "库",
                "postgres",
                "用postgres",
                "数据库 存储",
                "Ｐｏｓｔｇｒｅｓ",
            ],
        ),
        (
            &[syntax],
            &[
                "cats AND dogs",
                "\"cats",
                "cats*",
                "dogs:*",
                "(cats) & !dogs",
                "-cats",
                "it's",
                "100%",
                "NEAR(cats dogs)",
                "cats\\",
            ],
        ),
        (&[long_word], &[long_word, "donaudampf"]),
        (
            &[],
            &[
                "frist",
                "据数",
                "数据大",
                "cats OR birds",
                "cats | birds",
                "%",
                "_",
                "*",
                "'",
                "\"\"",
                "c_ts",
                "'; DROP TABLE sessions; --",
            ],
        ),
    ];
    for (expected, queries) in cases {
        for query in queries {
            assert_eq!(snippets(&ann, query).await, expected, "{query}");
        }
    }
    assert_has!(search(&ann, json!({"query": "数据库"})).await["results"], [{"matches": [[3, 6]]}]);
    assert_eq!(snippets(&ann, &"cats ".repeat(800)).await, [syntax]);
    for params in [
        json!({"query": ""}),
        json!({"query": "a\0"}),
        json!({"query": "a", "limit": 101}),
    ] {
        assert_has!(ann.refused("sessions.search", params).await, {"code": "INVALID_REQUEST"});
    }
}

async fn results_are_the_newest_of_the_callers_tenant(plan: Plan) {
    let gateway = start(plan).await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    say(&ann, "main", "budget one").await;
    say(&ann, "agent:other:main", "budget two").await;
    say(&ann, "main", "budget three").await;
    say(&bob, "main", "budget of bob").await;
    assert_eq!(snippets(&bob, "budget").await, ["budget of bob"]);
    assert_eq!(
        snippets(&ann, "budget").await,
        ["budget three", "budget two", "budget one"]
    );
    assert_has!(search(&ann, json!({"query": "budget", "limit": 2})).await, {
        "results": [{"snippet": "budget three"}, {"snippet": "budget two"}], "sessions": [{}, {}], "truncated": true,
    });
    assert_has!(search(&ann, json!({"query": "budget", "agentId": "other", "limit": 1})).await, {
        "results": [{"snippet": "budget two"}], "truncated": false,
    });
    let [admin] = gateway.clients().await;
    assert_has!(search(&admin, json!({"query": "budget"})).await, {"results": [], "sessions": []});
}

async fn it_follows_rewinds_resets_forks_and_deletion(plan: Plan) {
    let gateway = start(plan).await;
    let [ann, elsewhere] = gateway.clients_with(["ann", "ann"]).await;
    say(&ann, "work", "quokka first").await;
    say(&ann, "work", "quokka second").await;
    assert_eq!(snippets(&elsewhere, "quokka").await.len(), 2);
    let messages = ann.idle("work").await["messages"].take();
    let at_second = json!({"sessionKey": "work", "entryId": id_of(&messages[2])});

    let fork = ann.call("sessions.fork", at_second.clone()).await;
    assert_eq!(snippets(&elsewhere, "quokka first").await.len(), 2);
    ann.call("sessions.delete", json!({"key": fork["sessionKey"]}))
        .await;

    ann.call("sessions.rewind", at_second).await;
    say(&ann, "work", "quokka instead").await;
    assert_eq!(
        snippets(&elsewhere, "quokka").await,
        ["quokka instead", "quokka first"]
    );
    let back = json!({"sessionKey": "work", "leafEntryId": id_of(&messages[3])});
    ann.call("sessions.branches.switch", back).await;
    assert_eq!(
        snippets(&elsewhere, "quokka").await,
        ["quokka second", "quokka first"]
    );

    ann.call("sessions.reset", json!({"key": "work"})).await;
    say(&ann, "work", "quokka afresh").await;
    let found = search(&elsewhere, json!({"query": "quokka"})).await;
    assert_has!(found["results"], [{"snippet": "quokka afresh"}, {}, {"snippet": "quokka first"}]);
    let around =
        json!({"messageId": found["results"][2]["messageId"], "acrossResets": true, "limit": 2});
    assert_eq!(texts(&ann.page("work", around).await)[0], "quokka first");

    ann.call("sessions.delete", json!({"key": "work"})).await;
    assert!(!gateway.stores("quokka").await);
    say(&ann, "work", "a new one").await;
    assert_has!(search(&elsewhere, json!({"query": "quokka"})).await, {"results": [], "sessions": []});
}

/// It has more entries than a batch, and several pods index it at once.
async fn a_long_session_is_indexed_to_its_end(plan: Plan) {
    let gateway = plan.start().await;
    let [a, b, c] = gateway.clients().await;
    let notes = Vec::from_iter((0..300).map(|number| format!("note n{number}x")));
    a.seed("main", &notes).await;
    let found = tokio::join!(
        snippets(&a, "n0x"),
        snippets(&b, "n256x"),
        snippets(&c, "n299x")
    );
    assert_eq!(
        [found.0, found.1, found.2],
        [["note n0x"], ["note n256x"], ["note n299x"]]
    );
    let common = search(&a, json!({"query": "note", "limit": 100})).await;
    let times = items(&common["results"])
        .iter()
        .map(|it| it["timestamp"].as_i64());
    assert!(times.rev().is_sorted() && common["truncated"] == true);
    let newest = a.history("main").await["messages"][199]["timestamp"].take();
    assert_eq!(
        (
            items(&common["results"]).len(),
            &common["results"][0]["timestamp"]
        ),
        (100, &newest)
    );
}

/// The matches are older than the rows that a search checks first.
async fn old_matches_are_found_however_common_their_words_are(plan: Plan) {
    let gateway = start(plan).await;
    let [admin, bob] = gateway.clients_with([TOKEN, "bob"]).await;
    let all_words = "commonplace ox 数据 rarity";
    say(&bob, "main", all_words).await;
    assert_eq!(snippets(&bob, "common rarity").await, [all_words]);
    let (alone, longer) = ("rarity alone", "uncommon oxen 据数 rarity");
    admin
        .seed("old", &[all_words, alone, longer, "left right"])
        .await;
    let old_notes = Vec::from_iter((0..20).map(|number| format!("occasional {number}")));
    admin.seed("old", &old_notes).await;
    say(&admin, "old", "later messages have later times").await;

    // Ten forks make 1,100 newer messages, of which 11 have the occasional word.
    let sides = ["left", "right"].iter().cycle().take(99);
    let mut notes = Vec::from_iter(sides.map(|side| format!("commonplace ox 数据 {side}")));
    notes.push("occasional commonplace".into());
    admin.seed("new", &notes).await;
    say(&admin, "new", "fork here").await;
    let asked = admin.idle("new").await["messages"][100].take();
    for _ in 0..10 {
        let params = json!({"sessionKey": "new", "entryId": id_of(&asked)});
        admin.call("sessions.fork", params).await;
    }

    let cases: [(&str, &[&str]); 9] = [
        ("common rarity", &[all_words]),
        ("rarity common", &[all_words]),
        ("ox rari", &[all_words]),
        ("数据 rarity", &[all_words]),
        ("rarity alone", &[alone]),
        ("left right", &["left right"]),
        ("common rarity alone", &[]),
        ("common absent", &[]),
        ("rarity", &[all_words, alone, longer]),
    ];
    for (query, expected) in cases {
        let mut found = snippets(&admin, query).await;
        found.sort();
        assert_eq!(found, expected, "{query}");
    }

    let times = async |query: &str, limit: usize, is_truncated: bool| {
        let answer = search(&admin, json!({"query": query, "limit": limit})).await;
        assert_eq!(answer["truncated"], is_truncated, "{query} {limit}");
        Vec::from_iter(
            items(&answer["results"])
                .iter()
                .map(|it| it["timestamp"].as_i64()),
        )
    };
    let all = times("occasional", 100, false).await;
    assert!(all.len() == 31 && all.iter().rev().is_sorted(), "{all:?}");
    for limit in [5, 25, 30, 31] {
        assert_eq!(times("occasional", limit, limit < 31).await, all[..limit]);
    }
    assert_eq!(times("common occasional", 25, false).await, all[..11]);
}
