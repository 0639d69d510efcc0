//! What comes with a message: files, and the message that it replies to.

use base64::prelude::{BASE64_STANDARD, Engine};
use claw_tests::*;
use serde_json::{Value, json};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n and its pixels";

on_both!(shared:
    a_reply_quotes_its_target_as_untrusted_and_without_ids,
    an_image_reaches_the_model_and_is_fetched_apart_from_history,
    a_text_file_is_inlined_however_it_was_saved,
    a_text_file_in_an_older_encoding_is_read_as_it_was_meant,
    a_file_that_cannot_be_used_is_refused_and_nothing_is_stored,
);
on_both!(own: the_advertised_limits_hold, a_deleted_session_leaves_no_text_or_file);

pub fn file(mime_type: &str, content: &[u8]) -> Value {
    json!([{"type": "file", "mimeType": mime_type, "fileName": "upload", "content": BASE64_STANDARD.encode(content)}])
}

pub fn image() -> Value {
    file("image/png", PNG)
}

async fn download(pod: &Pod, media: &Value, token: &str) -> reqwest::Response {
    let url = format!("http://{}{}", pod.address(), media["url"].as_str().unwrap());
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    http.get(url).bearer_auth(token).send().await.unwrap()
}

async fn first_media(client: &Client, key: &str) -> Value {
    client.idle(key).await["messages"][0]["__openclaw"]["media"][0].clone()
}

async fn a_reply_quotes_its_target_as_untrusted_and_without_ids(gateway: &Deployment) {
    let ([a, b], key, other) = (gateway.clients().await, new_session(), new_session());
    let target = a.seed(&key, &["The \"target\"\nline"]).await.remove(0);
    let run = b
        .start(Run::answering(&key, "ok").with("replyToId", &*target))
        .await;
    let request = run.request(0).await.body;
    let asked = texts(&request).pop().unwrap();
    let lines: Vec<_> = asked.lines().collect();
    assert!(
        lines[0].contains("untrusted") && asked.ends_with(&run.cue),
        "{asked}"
    );
    let quote = json!({"has_reply_context": true, "sender_label": "assistant", "body": "The \"target\"\nline"});
    assert_eq!(lines[1].parse::<Value>().unwrap(), quote);
    assert!(!request.to_string().contains(&target));
    assert_has!(a.idle(&key).await["messages"][1], {"content": run.cue, "__openclaw": {"replyToId": target}});

    for unknown in ["nothing", &target] {
        let run = b
            .start(Run::answering(&other, "ok").with("replyToId", unknown))
            .await;
        b.ends(&run, "final", "ok").await;
        assert_eq!(texts(&run.request(0).await.body).last(), Some(&run.cue));
    }
}

async fn an_image_reaches_the_model_and_is_fetched_apart_from_history(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let run = a
        .start(Run::answering(&key, "seen").with("attachments", file("image/jpeg", PNG)))
        .await;
    let encoded = BASE64_STANDARD.encode(PNG);
    let url = format!("data:image/png;base64,{encoded}");
    assert_has!(run.request(0).await.body["messages"][1]["content"], [{"text": run.cue}, {"image_url": {"url": url}}]);

    let media = first_media(&b, &key).await;
    assert_has!(media, {"kind": "image", "contentType": "image/png", "sizeBytes": PNG.len()});
    assert!(!b.history(&key).await.to_string().contains(&encoded));
    let fetched = b
        .call("chat.attachment.get", json!({"attachmentId": media["id"]}))
        .await;
    assert_has!(fetched, {"ok": true, "mimeType": "image/png", "content": encoded});
    let response = download(gateway.any_pod(), &media, TOKEN).await;
    assert_eq!(response.headers()["content-type"], "image/png");
    assert_eq!(response.headers()["content-disposition"], "attachment");
    assert_eq!(response.bytes().await.unwrap(), PNG);
    assert_eq!(
        download(gateway.any_pod(), &media, "wrong").await.status(),
        401
    );
    assert_eq!(
        gateway
            .any_pod()
            .probe(media["url"].as_str().unwrap())
            .await,
        401
    );
}

async fn a_text_file_is_inlined_however_it_was_saved(gateway: &Deployment) {
    let [client] = gateway.clients().await;
    let utf16: Vec<_> = "\u{feff}naïve\r\nnotes"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (mime_type, content) in [
        ("text/markdown", "naïve\nnotes".as_bytes()),
        ("", "\u{feff}naïve\r\nnotes".as_bytes()),
        ("Text/Plain; charset=utf-16", &utf16),
    ] {
        let key = new_session();
        let run = client
            .start(Run::answering(&key, "read").with("attachments", file(mime_type, content)))
            .await;
        assert!(
            texts(&run.request(0).await.body)[1].contains(">\nnaïve\nnotes\n<"),
            "{mime_type}"
        );
        assert_eq!(texts(&client.idle(&key).await), [&run.cue, "read"]);
    }
}

async fn a_text_file_in_an_older_encoding_is_read_as_it_was_meant(gateway: &Deployment) {
    let [client] = gateway.clients().await;
    let cases: [(_, &[u8], _); 5] = [
        ("text/csv", b"Caf\xe9;3 \x80", "Café;3 €"),
        ("application/vnd.ms-excel", b"Caf\xe9;3 \x80", "Café;3 €"),
        (
            "",
            b"Name;Stra\xdfe\r\nM\xfcller;K\xf6ln",
            "Name;Straße\nMüller;Köln",
        ),
        (
            "text/plain",
            b"\xcf\xf0\xe8\xe2\xe5\xf2, \xea\xe0\xea \xe4\xe5\xeb\xe0?",
            "Привет, как дела?",
        ),
        (
            "text/csv",
            b"\x96\xbc\x91\x4f,\x82\xb1\x82\xf1\x82\xc9\x82\xbf\x82\xcd",
            "名前,こんにちは",
        ),
    ];
    for (mime_type, content, text) in cases {
        let run =
            Run::answering(&new_session(), "read").with("attachments", file(mime_type, content));
        let prompt = texts(&client.start(run).await.request(0).await.body).remove(1);
        assert!(prompt.contains(&format!(">\n{text}\n<")), "{prompt}");
    }
}

async fn a_file_that_cannot_be_used_is_refused_and_nothing_is_stored(gateway: &Deployment) {
    let ([client], key) = (gateway.clients().await, new_session());
    for (attachments, reason) in [
        (file("text/plain", b""), "invalid-attachment"),
        (
            json!([{"mimeType": "text/plain", "content": "not base64!"}]),
            "invalid-attachment",
        ),
    ] {
        let run = Run::answering(&key, "never").with("attachments", attachments);
        assert_has!(client.refused("chat.send", run.params.clone()).await, {"details": {"reason": reason}});
    }
    assert_has!(client.history(&key).await, {"sessionId": null});
}

async fn the_advertised_limits_hold(plan: Plan) {
    let gateway = plan.start().await;
    let [client] = gateway.clients().await;
    for (limit, mime_type, start) in [
        ("maxImageBytes", "image/png", PNG),
        ("maxBytes", "text/plain", b"a"),
    ] {
        let limit = client.hello()["policy"]["attachments"][limit]
            .as_u64()
            .unwrap() as usize;
        let content = [start, &vec![b'a'; limit + 1 - start.len()]].concat();
        let send = |content| {
            Run::answering(&new_session(), "taken").with("attachments", file(mime_type, content))
        };
        let refusal = client
            .refused("chat.send", send(&content).params.clone())
            .await;
        assert_has!(refusal, {"details": {"reason": "too-large-attachment"}});
        let run = client.start(send(&content[..limit])).await;
        client.ends(&run, "final", "taken").await;
    }
}

async fn a_deleted_session_leaves_no_text_or_file(plan: Plan) {
    let (gateway, key, secret) = (plan.start().await, new_session(), unique("secret"));
    let [a, b] = gateway.clients().await;
    let notes = file("text/plain", secret.repeat(1000).as_bytes());
    a.start(Run::answering(&key, &secret).with("attachments", notes))
        .await
        .request(0)
        .await;
    let media = first_media(&a, &key).await;
    a.call("sessions.patch", json!({"key": key, "label": secret}))
        .await;
    let running = a.hang(&key).await;
    a.start(Run::answering(&key, "").with("message", &*secret))
        .await;
    assert!(gateway.stores(&secret).await);

    assert_has!(b.call("sessions.delete", json!({"key": key})).await, {"deleted": true});
    assert!(!gateway.stores(&secret).await);
    assert_has!(a.ending(&running.id).await, {"state": "aborted"});
    running.disconnected(0).await;
    assert_has!(a.history(&key).await, {"messages": [], "sessionId": null});
    assert_has!(a.call("sessions.list", json!({})).await, {"totalCount": 0});
    assert_has!(a.call("chat.attachment.get", json!({"attachmentId": media["id"]})).await, {"ok": false});
    assert_eq!(
        download(gateway.any_pod(), &media, TOKEN).await.status(),
        404
    );
    assert_has!(b.call("sessions.delete", json!({"key": key})).await, {"deleted": false});
}
