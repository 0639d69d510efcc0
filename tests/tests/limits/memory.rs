//! A tenant's share of the memory for transfers and prompts.

use std::cell::Cell;
use std::io::Write;

use claw_tests::*;
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::backlog::flood;
use super::files::photo;
use super::support::*;
use crate::uploads::{about, begin_upload, carrying, response, status, upload};

/// One pod with the least memory that can be set.
async fn small_pod() -> Deployment {
    let plan = Plan::new(Shape::Single).variable("CLAW_CONTEXT_WINDOW", "1000000");
    start(
        plan,
        json!({"gateway": {"limits": {"memoryBytes": 64 << 20}}}),
    )
    .await
}

#[tokio::test]
async fn downloads_that_nobody_reads_hold_only_their_tenants_share() {
    let (gateway, content) = (small_pod().await, text_file(1, 12 << 20));
    let anns = upload(&gateway, "ann", "text/plain", &content).await;
    let mut unread = Vec::new();
    for _ in 0..12 {
        unread.push(
            about(&gateway, Method::GET, "ann", &anns)
                .send()
                .await
                .unwrap(),
        );
    }
    something_waits_for(&gateway, "downloadBytes").await;
    assert!(used(&gateway, "downloadBytes", "pod").await <= 0.5);
    let bobs = upload(&gateway, "bob", "text/plain", &content[..1 << 20]).await;
    let fetched = about(&gateway, Method::GET, "bob", &bobs)
        .send()
        .await
        .unwrap();
    assert!(fetched.bytes().await.unwrap() == content[..1 << 20]);

    let last = unread.pop().unwrap();
    drop(unread);
    assert!(last.bytes().await.unwrap() == content);
    eventually("the memory to come back", async || {
        used(&gateway, "downloadBytes", "pod").await == 0.0
    })
    .await;
}

#[tokio::test]
async fn api_requests_that_stall_hold_only_their_tenants_share() {
    let api = json!({"endpoints": {"chatCompletions": {"enabled": true}}});
    let config = json!({"gateway": {"limits": {"memoryBytes": 64 << 20}, "http": api}});
    let gateway = start(Plan::new(Shape::Single), config).await;
    let address = gateway.any_pod().address();
    let mut stalled = Vec::new();
    for _ in 0..8 {
        let head = "POST /v1/chat/completions HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer ann\r\ncontent-length: 20000000\r\n\r\n";
        let connection = stalled.push_mut(tokio::net::TcpStream::connect(&address).await.unwrap());
        connection
            .write_all((head.to_owned() + &" ".repeat(20_000)).as_bytes())
            .await
            .unwrap();
    }
    eventually("all but one to wait", async || {
        waiting(&gateway, "incomingBytes").await == 7.0
    })
    .await;
    assert!(used(&gateway, "incomingBytes", "pod").await <= 0.25);

    let body =
        json!({"messages": [{"role": "user", "content": "hi"}], "metadata": "x".repeat(10 << 20)});
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let bobs = http
        .post(format!("http://{address}/v1/chat/completions"))
        .bearer_auth("bob")
        .json(&body);
    assert_eq!(bobs.send().await.unwrap().status(), 200);
    drop(stalled);
    eventually("the memory to come back", async || {
        used(&gateway, "incomingBytes", "pod").await == 0.0
    })
    .await;
}

#[tokio::test]
async fn a_download_whose_file_is_deleted_breaks_off() {
    let gateway = small_pod().await;
    let file = upload(&gateway, "ann", "text/plain", &text_file(1, 18 << 20)).await;
    let begun = about(&gateway, Method::GET, "ann", &file)
        .send()
        .await
        .unwrap();
    about(&gateway, Method::DELETE, "ann", &file)
        .send()
        .await
        .unwrap();
    assert!(begun.bytes().await.is_err());
}

#[tokio::test]
async fn slow_uploads_wait_for_each_other_and_not_a_neighbours() {
    let (gateway, mut slow) = (small_pod().await, Vec::new());
    for _ in 0..8 {
        slow.push(begin_upload(gateway.any_pod(), 10).await);
    }
    eventually("five to wait", async || {
        waiting(&gateway, "uploadBytes").await == 5.0
    })
    .await;
    upload(&gateway, "bob", "text/plain", b"notes").await;
    for stream in &mut slow {
        stream.write_all(b" done").await.unwrap();
    }
    for stream in slow {
        assert!(response(stream).await.starts_with("HTTP/1.1 201"));
    }
}

/// Its own last bytes make it a new file, which has to be scaled.
async fn upload_anew(gateway: &Deployment, token: &str, photo: &[u8]) {
    let content = [photo, unique("end").as_bytes()].concat();
    upload(gateway, token, "image/jpeg", &content).await;
}

#[tokio::test]
async fn a_tenants_photos_are_scaled_in_turn_and_leave_room_for_a_neighbours() {
    let (gateway, large, small) = (small_pod().await, photo(3000, 2000), photo(16, 8));
    let heavy = async || upload_anew(&gateway, "ann", &large).await;
    flood(4, &Cell::new(0), heavy, async {
        something_waits_for(&gateway, "fileProcessing").await;
        assert!(used(&gateway, "fileProcessing", "pod").await <= 0.5);
        upload_anew(&gateway, "bob", &small).await;
        something_waits_for(&gateway, "fileProcessing").await;
    })
    .await;
    eventually("the room to come back", async || {
        used(&gateway, "fileProcessing", "pod").await == 0.0
    })
    .await;
}

#[tokio::test]
async fn a_small_pod_scales_one_large_photo_at_a_time() {
    let (gateway, large) = (small_pod().await, photo(3000, 2000));
    let both = async || {
        join_all(["ann", "bob"].map(|name| upload_anew(&gateway, name, &large))).await;
    };
    flood(1, &Cell::new(0), both, async {
        something_waits_for(&gateway, "fileProcessingBytes").await;
        assert!(used(&gateway, "fileProcessingBytes", "pod").await <= 0.5);
    })
    .await;
    eventually("the memory to come back", async || {
        used(&gateway, "fileProcessingBytes", "pod").await == 0.0
    })
    .await;
}

/// Ann starts two turns of which only one fits in `limit`.
async fn second_prompt_waits(gateway: &Deployment, limit: &str, large: impl Fn(&str, Run) -> Run) {
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    let first = ann.start(large("ann", Run::hanging("first"))).await;
    first.request(0).await;
    let [aborted, second] =
        ["aborted", "second"].map(|key| large("ann", Run::answering(key, "later")));
    let (aborted, second) = (ann.start(aborted).await, ann.start(second).await);
    eventually("both to wait", async || {
        waiting(gateway, limit).await == 2.0
    })
    .await;
    ann.turn("small", "at once").await;
    bob.ends(
        &bob.start(large("bob", Run::answering("own", "served")))
            .await,
        "final",
        "served",
    )
    .await;
    ann.abort(&aborted).await;
    ann.ends(&aborted, "aborted", "").await;
    assert!(second.requests().is_empty());

    first.release();
    ann.ends(&second, "final", "later").await;
    assert!(aborted.requests().is_empty());
    assert_eq!(used(gateway, limit, "pod").await, 0.0);
}

#[tokio::test]
async fn long_transcripts_take_turns_within_a_tenant() {
    second_prompt_waits(&small_pod().await, "contextBytes", |_, run| {
        let text = format!("{} {}", "word ".repeat(160_000), run.cue);
        run.with("message", text)
    })
    .await;
}

#[tokio::test]
async fn prompts_with_files_take_turns_within_a_tenant() {
    let (gateway, content) = (small_pod().await, text_file(1, 600_000));
    let mut files = Vec::new();
    for user in ["ann", "bob"] {
        let [client] = gateway.clients_with([user]).await;
        let file = upload(&gateway, user, "text/plain", &content).await;
        client
            .start(carrying(Run::answering("source", "read"), &[&file]))
            .await;
        files.push(client.idle("source").await["messages"][0]["__openclaw"]["media"][0].take());
    }
    let large = |user: &str, run| carrying(run, &[&files[usize::from(user == "bob")]]);
    second_prompt_waits(&gateway, "promptFileBytes", large).await;
}

#[tokio::test]
async fn a_transfer_counts_as_a_connection_until_it_ends() {
    let gateway = start(
        Plan::new(Shape::Single),
        json!({"tenants": {"defaults": {"maxConnections": 1}}}),
    )
    .await;
    let file = upload(&gateway, "ann", "text/plain", &text_file(1, 12 << 20)).await;
    let unread = about(&gateway, Method::GET, "ann", &file)
        .send()
        .await
        .unwrap();
    let refusal = about(&gateway, Method::GET, "ann", &file)
        .send()
        .await
        .unwrap();
    assert_eq!(refusal.status(), 429);
    assert!(refusal.headers().contains_key("retry-after"));
    assert_has!(refusal.json::<Value>().await.unwrap(), {"error": {"retryable": true, "details": {"limit": "maxConnections"}}});
    drop(unread);
    eventually("the connection to come back", async || {
        status(&gateway, Method::GET, "ann", &file).await == 200
    })
    .await;
}

#[tokio::test]
async fn the_budgets_follow_the_cgroups_limit() {
    let cgroup = match Cgroup::with_memory_limit(320 << 20) {
        Ok(cgroup) => cgroup,
        // Unlike `eprintln!`, this is shown for a test that passes.
        Err(error) => {
            return writeln!(
                std::io::stderr(),
                "Skipped the test of a cgroup's limit: {error}"
            )
            .unwrap();
        }
    };
    let config = json!({"gateway": {"auth": {"tokens": [{"name": "ann", "token": "ann"}]}}});
    let mut gateway = Plan::new(Shape::Single).config(config).prepare().await;
    let mut serve = cgroup.wrap(&gateway.serve("limited"));
    gateway.pods.push(Pod::spawn("limited", &mut serve));
    gateway.settled().await;
    let _slow = begin_upload(gateway.any_pod(), 10).await;
    // One upload counts 320 KiB of a thirty-second of the memory.
    eventually("the upload to count", async || {
        used(&gateway, "uploadBytes", "pod").await == 1.0 / 32.0
    })
    .await;
}
