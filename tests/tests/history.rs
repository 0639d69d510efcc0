//! `chat.history`, `chat.startup` and `chat.message.get`.

use claw_tests::*;
use serde_json::{Value, json};

const CUT: &str = "\n...(truncated)...";

on_both!(shared:
    an_unknown_session_reads_as_empty,
    limit_offset_and_message_id_choose_the_page,
    max_bytes_is_a_ceiling_and_paging_by_it_misses_nothing,
    a_newest_message_that_is_too_big_is_cut_to_fit,
    a_bare_request_gets_8_kib_unless_the_client_cannot_page,
    a_long_reply_is_marked_as_cut_and_can_be_fetched_whole,
    max_chars_counts_utf16_units_and_splits_no_character,
    an_oversize_message_becomes_a_placeholder,
    a_cursor_returns_what_is_new_or_asks_for_a_reset,
    a_message_of_another_session_is_not_found,
);
on_both!(own: the_bare_page_size_is_a_setting, a_page_of_a_huge_session_reads_only_the_page);

fn notes(count: usize, padding: &str) -> Vec<String> {
    (0..count)
        .map(|index| format!("note {index}{padding}"))
        .collect()
}

fn size(page: &Value) -> usize {
    page["messages"].to_string().len()
}

/// Writes through one pod, and returns a reader on another, the session and the notes' ids.
async fn seeded(gateway: &Deployment, notes: &[String]) -> (Client, String, Vec<String>) {
    let ([writer, reader], key) = (gateway.clients().await, new_session());
    let ids = writer.seed(&key, notes).await;
    (reader, key, ids)
}

async fn get(client: &Client, key: &str, id: &str) -> Value {
    let params = json!({"sessionKey": key, "messageId": id});
    client.call("chat.message.get", params).await
}

async fn an_unknown_session_reads_as_empty(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    let page = client.page(&key, json!({})).await;
    assert_has!(page, {"sessionId": null, "messages": [], "totalMessages": 0, "hasMore": false});
    assert_has!(client.call("sessions.list", json!({"search": key})).await, {"count": 0});
}

async fn limit_offset_and_message_id_choose_the_page(gateway: &Deployment) {
    let all = notes(7, "");
    let (reader, key, ids) = seeded(gateway, &all).await;
    for (params, range, paging) in [
        (
            json!({"limit": 3}),
            4..7,
            json!({"hasMore": true, "nextOffset": 3}),
        ),
        (
            json!({"limit": 3, "offset": 3}),
            1..4,
            json!({"hasMore": true, "nextOffset": 6}),
        ),
        (
            json!({"limit": 3, "offset": 6}),
            0..1,
            json!({"hasMore": false, "nextOffset": null}),
        ),
        (json!({"limit": 7}), 0..7, json!({"hasMore": false})),
        (json!({"offset": 50}), 0..0, json!({"hasMore": false})),
        (json!({"limit": 3, "messageId": ids[3]}), 2..5, json!({})),
        (json!({"limit": 1, "messageId": ids[0]}), 0..1, json!({})),
    ] {
        let page = reader.page(&key, params.clone()).await;
        assert_eq!(texts(&page), all[range], "{params}");
        assert_has(&page, paging);
        assert_has!(page, {"totalMessages": 7});
    }
    let startup = reader
        .call("chat.startup", json!({"sessionKey": key, "limit": 3}))
        .await;
    assert_eq!(texts(&startup), all[4..]);
}

async fn max_bytes_is_a_ceiling_and_paging_by_it_misses_nothing(gateway: &Deployment) {
    let all = notes(12, &" 字\"\n.".repeat(40));
    let (reader, key, _) = seeded(gateway, &all).await;
    let exact = size(&reader.page(&key, json!({"limit": 3})).await);
    for (max_bytes, count) in [(exact, 3), (exact - 1, 2)] {
        let page = reader.page(&key, json!({"maxBytes": max_bytes})).await;
        assert_eq!(texts(&page), all[12 - count..]);
    }
    for max_bytes in [1024, 2000, 5000] {
        let (mut collected, mut offset) = (Vec::new(), json!(0));
        while !offset.is_null() {
            let mut page = reader
                .page(&key, json!({"maxBytes": max_bytes, "offset": offset}))
                .await;
            assert!(size(&page) <= max_bytes && !texts(&page).is_empty());
            assert_eq!(page["hasMore"], page["nextOffset"].is_number());
            collected.splice(..0, texts(&page));
            offset = page["nextOffset"].take();
        }
        assert_eq!(collected, all);
    }
}

async fn a_newest_message_that_is_too_big_is_cut_to_fit(gateway: &Deployment) {
    for unit in ["a", "🦀", "\"\u{1}"] {
        let (reader, key, ids) = seeded(gateway, &["older".into(), unit.repeat(3000)]).await;
        let page = reader.page(&key, json!({"maxBytes": 1024})).await;
        assert!(size(&page) <= 1024, "{page}");
        assert_has!(page, {"hasMore": true, "messages": [{"__openclaw": {"id": ids[1], "truncated": true}}]});
        assert!(texts(&page)[0].starts_with(unit));
    }
}

async fn a_bare_request_gets_8_kib_unless_the_client_cannot_page(gateway: &Deployment) {
    let all = notes(20, &".".repeat(1000));
    let (reader, key, _) = seeded(gateway, &all).await;
    let page = reader.page(&key, json!({})).await;
    assert!((6500..=8192).contains(&size(&page)), "{}", size(&page));
    assert!(all.ends_with(&texts(&page)) && page["hasMore"] == true);
    assert_eq!(texts(&reader.history(&key).await), all);

    let (mut app, mut params) = (
        Socket::open(&gateway.any_pod().url()).await,
        connect_params(),
    );
    params["client"]["id"] = json!("openclaw-macos");
    app.request("connect", params).await;
    let response = app
        .request("chat.history", json!({"sessionKey": key}))
        .await;
    assert_eq!(texts(&response["payload"]), all);
}

async fn the_bare_page_size_is_a_setting(plan: Plan) {
    let config = json!({"gateway": {"history": {"defaultMaxBytes": 2000}}});
    let gateway = plan.config(config).start().await;
    let (reader, key, _) = seeded(&gateway, &notes(3, &".".repeat(1000))).await;
    assert_eq!(texts(&reader.page(&key, json!({})).await).len(), 1);
}

async fn a_long_reply_is_marked_as_cut_and_can_be_fetched_whole(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let long = "0123456789".repeat(3000);
    a.turn(&key, &long).await;
    let page = b.history(&key).await;
    let reply = &page["messages"][1];
    assert_eq!(text_of(reply), format!("{}{CUT}", &long[..8000]));
    assert_has!(reply["__openclaw"], {"truncated": true, "reason": "display-cap"});
    assert_eq!(
        texts(&b.page(&key, json!({"maxChars": 30_000})).await)[1],
        long
    );
    assert_eq!(text_of(&get(&b, &key, id_of(reply)).await["message"]), long);
    assert_eq!(
        id_of(&b.page(&key, json!({})).await["messages"][0]),
        id_of(reply)
    );
}

async fn max_chars_counts_utf16_units_and_splits_no_character(gateway: &Deployment) {
    let (reader, key, _) = seeded(gateway, &["字字🦀🦀".into()]).await;
    for (max_chars, kept, mark) in [(3, "字字", CUT), (4, "字字🦀", CUT), (6, "字字🦀🦀", "")]
    {
        let page = reader.page(&key, json!({"maxChars": max_chars})).await;
        assert_eq!(texts(&page), [format!("{kept}{mark}")]);
    }
}

async fn an_oversize_message_becomes_a_placeholder(gateway: &Deployment) {
    let huge = "0123456789".repeat(14_000);
    let (reader, key, ids) = seeded(gateway, &["small".into(), huge.clone()]).await;
    let page = reader.page(&key, json!({"maxChars": 500_000})).await;
    assert_eq!(
        texts(&page),
        ["small", "[chat.history omitted: message too large]"]
    );
    assert_has!(page["messages"][1]["__openclaw"], {"id": ids[1], "reason": "oversized"});
    assert!(text_of(&get(&reader, &key, &ids[1]).await["message"]) == huge);
}

async fn a_cursor_returns_what_is_new_or_asks_for_a_reset(gateway: &Deployment) {
    let (reader, key, _) = seeded(gateway, &notes(2, "")).await;
    let (_, other, _) = seeded(gateway, &notes(3, "")).await;
    let after = async |key: &str, page: &Value| {
        reader
            .page(key, json!({"cursor": page["deltaCursor"]}))
            .await
    };
    let start = reader.history(&key).await;
    let ids = reader.seed(&key, &["newer", "newest"]).await;
    let delta = after(&key, &start).await;
    assert_has!(delta, {"kind": "delta", "messages": [
        {"messageId": ids[0], "messageSeq": 3, "message": {"content": [{"text": "newer"}]}},
        {"messageId": ids[1], "messageSeq": 4},
    ]});
    assert_has!(after(&key, &delta).await, {"kind": "delta", "messages": []});
    assert_has!(after(&other, &start).await, {"kind": "reset"});
    assert_has!(after(&key, &json!({"deltaCursor": "nonsense"})).await, {"kind": "reset"});

    reader.seed(&key, &notes(201, "")).await;
    assert_has!(after(&key, &delta).await, {"kind": "reset"});
}

async fn a_message_of_another_session_is_not_found(gateway: &Deployment) {
    let (reader, key, ids) = seeded(gateway, &notes(1, "")).await;
    let (_, other, _) = seeded(gateway, &notes(1, "")).await;
    assert_has!(get(&reader, &key, &ids[0]).await, {"ok": true});
    for (key, id) in [
        (&other, ids[0].as_str()),
        (&new_session(), &ids[0]),
        (&key, "unknown"),
    ] {
        assert_has!(get(&reader, key, id).await, {"ok": false, "unavailableReason": "not_found"});
    }
}

/// Memory stands in for what was read: a fresh pod that loaded the session would hold it.
async fn a_page_of_a_huge_session_reads_only_the_page(plan: Plan) {
    let (mut gateway, key) = (plan.start().await, new_session());
    let url = gateway.any_pod().url();
    let scoped = vec![claw_protocol::capability::SESSION_SCOPED_EVENTS];
    let writer = Client::connect(&url, |options| options.caps = scoped)
        .await
        .unwrap();
    writer.seed(&key, &notes(200, &".".repeat(500_000))).await;

    gateway.restart().await;
    let pod = gateway.any_pod();
    let reader = pod.connect().await;
    let before = pod.peak_memory();
    for params in [
        json!({}),
        json!({"limit": 2, "offset": 150}),
        json!({"maxBytes": 20_000}),
    ] {
        let page = reader.page(&key, params).await;
        assert_has!(page, {"totalMessages": 200, "hasMore": true});
    }
    match before.zip(pod.peak_memory()) {
        Some((before, after)) => assert!(after - before < 50_000_000, "{before} to {after} bytes"),
        None => eprintln!("skipped the memory check: this system has no /proc"),
    }
}

on_both!(shared: pages_go_on_past_a_reset_on_request);

async fn pages_go_on_past_a_reset_on_request(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let old = a.seed(&key, &["one", "two"]).await.remove(0);
    a.call("sessions.reset", json!({"key": key})).await;
    a.seed(&key, &["three"]).await;
    let recent = b.history(&key).await;
    assert!(recent["hasMore"] == false && !texts(&recent).contains(&"two".to_owned()));

    let mut page = b
        .page(&key, json!({"acrossResets": true, "limit": 1}))
        .await;
    let mut messages = items(&page["messages"]).to_vec();
    while page["hasMore"] == true {
        let before = &messages[0]["__openclaw"]["seq"];
        page = b
            .page(
                &key,
                json!({"acrossResets": true, "limit": 1, "beforeSeq": before}),
            )
            .await;
        messages.splice(..0, items(&page["messages"]).to_vec());
    }
    assert_has!(json!(messages), [{}, {}, {"__openclaw": {"kind": "reset"}}, {}]);
    assert_eq!(
        [0, 1, 3].map(|index| text_of(&messages[index])),
        ["one", "two", "three"]
    );
    let whole = b
        .call(
            "chat.message.get",
            json!({"sessionKey": key, "messageId": old}),
        )
        .await;
    assert_eq!(text_of(&whole["message"]), "one", "{whole}");
}
