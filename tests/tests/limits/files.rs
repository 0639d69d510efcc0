//! Files are stored once, and photos are scaled once.

use base64::prelude::{BASE64_STANDARD, Engine};
use claw_tests::*;
use futures_util::future::join_all;
use jpeg_encoder::{ColorType, Encoder};
use reqwest::Method;
use serde_json::{Value, json};

use super::support::*;
use crate::attachments::file;
use crate::uploads::{about, answer, carrying, post, status, upload};

const CHUNK: usize = 256 * 1024;
const BLOBS: &str = "SELECT COUNT(*) FROM blobs";
const CHUNKS: &str = "SELECT COUNT(*) FROM blob_chunks";

on_both!(own:
    a_file_is_stored_once_for_its_tenant_and_goes_with_its_last_reference,
    files_that_start_alike_stay_apart,
    equal_uploads_at_the_same_moment_are_all_kept,
    a_phones_photo_reaches_the_model_small_and_upright,
    an_image_with_too_many_pixels_is_refused,
    a_long_text_is_cut_in_its_own_encoding,
    a_message_that_is_refused_or_repeated_leaves_no_file,
    inline_files_do_not_count_as_unsent_uploads,
);

async fn download(gateway: &Deployment, token: &str, file: &Value) -> Vec<u8> {
    let response = about(gateway, Method::GET, token, file)
        .send()
        .await
        .unwrap();
    response.bytes().await.unwrap().into()
}

async fn first_file(client: &Client, key: &str) -> Value {
    client.idle(key).await["messages"][0]["__openclaw"]["media"][0].take()
}

async fn a_file_is_stored_once_for_its_tenant_and_goes_with_its_last_reference(plan: Plan) {
    let (gateway, content) = (start(plan, json!({})).await, text_file(1, 2 * CHUNK + 1));
    let [ann] = gateway.clients_with(["ann"]).await;
    let uploaded = upload(&gateway, "ann", "text/plain", &content).await;
    for run in [
        carrying(Run::answering("uploaded", "read"), &[&uploaded]),
        Run::answering("inline", "read").with("attachments", file("text/csv", &content)),
    ] {
        ann.ends(&ann.start(run).await, "final", "read").await;
    }
    let forks = [fork(&ann, "inline").await, fork(&ann, "inline").await];
    assert_eq!(number(&gateway, CHUNKS).await, 3);
    let bobs = upload(&gateway, "bob", "text/plain", &content).await;
    assert_eq!(number(&gateway, CHUNKS).await, 6);

    for key in ["uploaded", "inline", &forks[0]] {
        ann.call("sessions.delete", json!({"key": key})).await;
    }
    let kept = first_file(&ann, &forks[1]).await;
    assert!(download(&gateway, "ann", &kept).await == content);
    ann.call("sessions.delete", json!({"key": forks[1]})).await;
    assert_eq!(number(&gateway, CHUNKS).await, 3);
    assert_eq!(status(&gateway, Method::GET, "ann", &kept).await, 404);

    assert!(download(&gateway, "bob", &bobs).await == content);
    assert_eq!(status(&gateway, Method::DELETE, "bob", &bobs).await, 204);
    assert_eq!(number(&gateway, CHUNKS).await, 0);
    number_becomes(&gateway, BLOBS, 0).await;
    assert_eq!(number(&gateway, "SELECT COUNT(*) FROM (SELECT 1 FROM storage_use GROUP BY tenant HAVING SUM(bytes) <> 0) AS rest").await, 0);
}

async fn files_that_start_alike_stay_apart(plan: Plan) {
    let (gateway, whole) = (start(plan, json!({})).await, text_file(2, 3 * CHUNK));
    let changed = [&whole[..2 * CHUNK + 5], b"-", &whole[2 * CHUNK + 6..]].concat();
    let longer = [&whole, &b"more"[..]].concat();
    let contents = [
        &whole,
        &whole[..2 * CHUNK],
        &longer,
        &changed,
        &whole[..CHUNK + 1],
        &whole[..CHUNK],
    ];
    let mut files = Vec::new();
    for content in contents {
        files.push(upload(&gateway, "ann", "text/plain", content).await);
    }
    for (file, content) in files.iter().zip(contents) {
        assert!(
            download(&gateway, "ann", file).await == content,
            "{}",
            content.len()
        );
        assert_eq!(status(&gateway, Method::DELETE, "ann", file).await, 204);
    }
    assert_eq!(number(&gateway, CHUNKS).await, 0);
}

async fn equal_uploads_at_the_same_moment_are_all_kept(plan: Plan) {
    let (gateway, content) = (start(plan, json!({})).await, text_file(3, CHUNK + 1));
    let files = join_all((0..9).map(|_| upload(&gateway, "ann", "text/plain", &content))).await;
    number_becomes(&gateway, CHUNKS, 2).await;
    for file in &files {
        assert!(download(&gateway, "ann", file).await == content);
    }
}

/// A landscape JPEG that is to be shown as a portrait.
pub fn photo(width: u16, height: u16) -> Vec<u8> {
    let turned_right =
        b"Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut jpeg = Vec::new();
    let mut encoder = Encoder::new(&mut jpeg, 90);
    encoder.add_app_segment(1, turned_right.to_vec()).unwrap();
    let pixels = vec![128; usize::from(width) * usize::from(height)];
    encoder
        .encode(&pixels, width, height, ColorType::Luma)
        .unwrap();
    jpeg
}

async fn a_phones_photo_reaches_the_model_small_and_upright(plan: Plan) {
    let gateway = start(plan, json!({})).await;
    let [ann, elsewhere] = gateway.clients_with(["ann", "ann"]).await;
    // Phones put a short film after the picture.
    let mut photo = photo(4000, 400);
    photo.resize(12_000_000, 7);
    let uploaded = upload(&gateway, "ann", "image/jpeg", &photo).await;
    for run in [
        carrying(Run::answering("uploaded", "seen"), &[&uploaded]),
        Run::answering("inline", "seen").with("attachments", file("image/jpeg", &photo)),
    ] {
        let key = run.params["sessionKey"].as_str().unwrap().to_owned();
        let shown = ann.start(run).await;
        ann.ends(&shown, "final", "seen").await;
        for run in [shown, elsewhere.turn(&key, "welcome").await] {
            let request = run.request(0).await.body;
            let url = request["messages"][1]["content"][1]["image_url"]["url"]
                .as_str()
                .unwrap();
            let seen = BASE64_STANDARD
                .decode(url.strip_prefix("data:image/jpeg;base64,").unwrap())
                .unwrap();
            let size = imagesize::blob_size(&seen).unwrap();
            assert_eq!((size.width, size.height), (200, 2000));
            assert!(seen.len() < 100_000);
        }
        assert!(download(&gateway, "ann", &first_file(&ann, &key).await).await == photo);
    }
    assert_eq!(
        number(
            &gateway,
            "SELECT COUNT(*) FROM blobs WHERE scaled IS NOT NULL"
        )
        .await,
        1
    );
}

async fn an_image_with_too_many_pixels_is_refused(plan: Plan) {
    let (gateway, mut image) = (start(plan, json!({})).await, photo(0x123, 0x45));
    let size = image
        .windows(4)
        .position(|it| it == [0, 0x45, 1, 0x23])
        .unwrap();
    image[size..size + 4].fill(0xF0);
    let refusal = answer(post(&gateway, "ann", "image/jpeg", &image), 413).await["error"].take();
    assert_has!(refusal, {"details": {"reason": "too-large-attachment"}});
    assert!(
        refusal["message"]
            .as_str()
            .unwrap()
            .contains("61680 by 61680 pixels"),
        "{refusal}"
    );
    number_becomes(&gateway, BLOBS, 0).await;
}

async fn a_long_text_is_cut_in_its_own_encoding(plan: Plan) {
    let gateway = start(plan.variable("CLAW_CONTEXT_WINDOW", "8000"), json!({})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let text = format!("x{}", "Größe\r\n".repeat(CHUNK / 3) + &"ö".repeat(CHUNK));
    let utf16 = format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    // Its first chunk ends within a character, and by itself would not be UTF-8.
    let within_character = format!("xGröße\nGröße\nx{}", "x".repeat(8001) + &"ö".repeat(CHUNK));
    assert!(!within_character.is_char_boundary(CHUNK));
    for content in [text.into_bytes(), utf16, within_character.into_bytes()] {
        let file = upload(&gateway, "ann", "text/plain", &content).await;
        let run = ann
            .start(carrying(Run::answering(&new_session(), "read"), &[&file]))
            .await;
        let prompt = texts(&run.request(0).await.body).pop().unwrap();
        assert!(
            prompt.contains("\nxGröße\nGröße\n") && prompt.contains("too long to show"),
            "{prompt:.200}"
        );
    }
}

async fn a_message_that_is_refused_or_repeated_leaves_no_file(plan: Plan) {
    let gateway = start(plan, json!({})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let sent = ann
        .start(Run::answering("chat", "read").with("attachments", file("text/plain", b"kept")))
        .await;
    ann.ends(&sent, "final", "read").await;
    assert_has!(ann.send(&sent).await, {"status": "ok"});
    let notes = file("text/plain", b"unwanted");
    let with_empty = json!([notes[0], file("text/plain", b"")[0]]);
    for (attachments, reason) in [
        (notes, "chat-request-conflict"),
        (with_empty, "invalid-attachment"),
    ] {
        let mut params = sent.params.clone();
        params["attachments"] = attachments;
        assert_has!(ann.refused("chat.send", params).await, {"details": {"reason": reason}});
    }
    assert_eq!(number(&gateway, "SELECT COUNT(*) FROM uploads").await, 0);
    number_becomes(&gateway, BLOBS, 1).await;
    assert_eq!(
        number(&gateway, "SELECT COUNT(*) FROM workspace_files").await,
        1
    );
}

async fn inline_files_do_not_count_as_unsent_uploads(plan: Plan) {
    let gateway = start(plan, json!({})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let draft = upload(&gateway, "ann", "text/plain", b"draft").await;
    execute(
        &gateway,
        "UPDATE uploads SET at = at - 1000, bytes = 256 * 1024 * 1024",
    )
    .await;
    let run = ann
        .start(Run::answering("chat", "read").with("attachments", file("text/plain", b"notes")))
        .await;
    ann.ends(&run, "final", "read").await;
    assert_eq!(download(&gateway, "ann", &draft).await, b"draft");
}
