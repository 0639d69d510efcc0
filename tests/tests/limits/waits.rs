//! The refusals that come after a long wait. They share one test, so that the waits overlap.

use std::time::Duration;

use claw_tests::*;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpSocket;

use super::support::*;
use crate::uploads::{begin_upload, carrying, post, response, upload};

const UPLOAD_WAIT: Duration = Duration::from_secs(120);
const BLOCKED_FORKS: &str = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE '%INTO files%'";
const SLOW_READERS: [&str; 3] = ["eve", "fay", "gus"];

#[tokio::test]
async fn work_that_waits_too_long_is_refused_by_the_limits_name() {
    let names = [["ann", "bob", "cat", "dan"].as_slice(), &SLOW_READERS].concat();
    let config = json!({"gateway": {"limits": {"memoryBytes": 64 << 20}}});
    let mut gateway = start_for(&names, Plan::new(Shape::Cluster), config).await;
    // These limits are each pod's own.
    let _other_pods = gateway.pods.split_off(1);
    let gateway = &gateway;
    tokio::join!(uploads(gateway), async {
        // One after another, because each needs room in the others' budgets.
        downloads(gateway).await;
        forks_and_bulk_work(gateway).await;
        large_reads(gateway).await;
    });
}

async fn refused_once(gateway: &Deployment, limit: &str, refusal: &Value) {
    assert_has(refusal, refusal_by(limit));
    assert!(refusal["retryAfterMs"].is_u64(), "{refusal}");
    assert_eq!(refusals(gateway, limit).await, 1.0, "{limit}");
}

/// Three of Ann's uploads fill her share, and send a byte now and then.
async fn uploads(gateway: &Deployment) {
    const BYTES: usize = 1000;
    let mut slow = join_all((0..3).map(|_| begin_upload(gateway.any_pod(), BYTES))).await;
    eventually("three uploads to count", async || {
        used(gateway, "uploadBytes", "tenant").await == 3.0 * 320.0 / 1024.0
    })
    .await;
    let mut left = BYTES - "begun".len();
    let trickling = async {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            for stream in &mut slow {
                stream.write_all(b".").await.unwrap();
            }
            left -= 1;
        }
    };
    let late = post(gateway, "ann", "text/plain", b"late").timeout(UPLOAD_WAIT + PATIENCE);
    let meanwhile = async {
        something_waits_for(gateway, "uploadBytes").await;
        upload(gateway, "bob", "text/plain", b"served").await;
        assert!(waiting(gateway, "uploadBytes").await >= 1.0);
    };
    let refusal = tokio::select! {
        (refusal, ()) = async { tokio::join!(late.send(), meanwhile) } => refusal.unwrap(),
        never = trickling => never,
    };
    assert_eq!(refusal.status(), 429);
    assert!(refusal.headers().contains_key("retry-after"));
    let body: Value = refusal.json().await.unwrap();
    refused_once(gateway, "uploadBytes", &body["error"]).await;

    for mut stream in slow {
        stream.write_all(&vec![b'.'; left]).await.unwrap();
        assert!(response(stream).await.starts_with("HTTP/1.1 201"));
    }
    upload(gateway, "ann", "text/plain", b"late").await;
}

/// The params of `chat.attachment.get` for a new file.
async fn stored(gateway: &Deployment, token: &str, bytes: usize) -> Value {
    let file = upload(gateway, token, "text/plain", &vec![b'x'; bytes]).await;
    json!({"attachmentId": file["id"]})
}

async fn gets(client: &Client, file: &Value) {
    let answer = client.call("chat.attachment.get", file.clone()).await;
    assert!(answer["content"].as_str().unwrap().starts_with("eHh4"));
}

/// Eight unread downloads fill Cat's share. They are closed after 30 s, so more wait behind them.
async fn downloads(gateway: &Deployment) {
    let [cat, bob] = gateway.clients_with(["cat", "bob"]).await;
    let cats = stored(gateway, "cat", 256 << 10).await;
    let bobs = stored(gateway, "bob", 256 << 10).await;
    let id = cats["attachmentId"].as_str().unwrap();
    let request =
        format!("GET /attachments/{id} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer cat\r\n\r\n");
    let address = gateway.any_pod().address().to_string().parse().unwrap();
    let mut unread = Vec::new();
    for _ in 0..24 {
        let socket = TcpSocket::new_v4().unwrap();
        // Otherwise the kernel could take the whole file.
        socket.set_recv_buffer_size(4096).unwrap();
        let mut stream = socket.connect(address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        unread.push(stream);
    }
    let wait = async |count| {
        let is_so = async || waiting(gateway, "downloadBytes").await == count;
        eventually(&format!("{count} downloads to wait"), is_so).await;
    };
    wait(16.0).await;
    let (refusal, ()) = tokio::join!(cat.refused("chat.attachment.get", cats.clone()), async {
        wait(17.0).await;
        gets(&bob, &bobs).await;
        assert_eq!(used(gateway, "downloadBytes", "tenant").await, 1.0);
    });
    refused_once(gateway, "downloadBytes", &refusal).await;
    drop(unread);
    gets(&cat, &cats).await;
}

/// Dan's fork waits for a lock on its file, and holds his one fork and his one connection for bulk work.
async fn forks_and_bulk_work(gateway: &Deployment) {
    let [dan, bob] = gateway.clients_with(["dan", "bob"]).await;
    let second = gateway.any_pod().connect_with("dan").await;
    let file = upload(gateway, "dan", "text/plain", b"notes").await;
    let run = carrying(Run::answering("chat", "word"), &[&file]);
    dan.ends(&dan.start(run).await, "final", "word").await;
    bob.turn("chat", "word").await;
    let (params, search) = (fork_params(&dan, "chat").await, json!({"query": "word"}));
    let finds = async |client: &Client| {
        let found = client.call("sessions.search", search.clone()).await;
        assert!(found.to_string().contains("agent:main:chat"), "{found}");
    };
    let mut database = gateway.database().await;
    let lock = sqlx::raw_sql("BEGIN; SELECT id FROM blobs WHERE tenant = 'dan' FOR UPDATE");
    lock.execute(&mut database).await.unwrap();

    tokio::join!(dan.call("sessions.fork", params.clone()), async {
        number_becomes(gateway, BLOCKED_FORKS, 1).await;
        let (second_fork, searched, ()) = tokio::join!(
            second.refused("sessions.fork", params.clone()),
            dan.refused("sessions.search", search.clone()),
            async {
                something_waits_for(gateway, "forks").await;
                something_waits_for(gateway, "databaseBulkWork").await;
                fork(&bob, "chat").await;
                finds(&bob).await;
            }
        );
        refused_once(gateway, "forks", &second_fork).await;
        refused_once(gateway, "databaseBulkWork", &searched).await;
        let unlock = sqlx::raw_sql("ROLLBACK");
        unlock.execute(&mut database).await.unwrap();
    });
    dan.call("sessions.fork", params).await;
    finds(&dan).await;
    assert_has!(dan.call("sessions.list", json!({})).await, {"totalCount": 3});
}

/// Three tenants each leave less than a share unread, which together is more than the pod's budget.
async fn large_reads(gateway: &Deployment) {
    let [eve, bob] = gateway.clients_with([SLOW_READERS[0], "bob"]).await;
    let eves = stored(gateway, SLOW_READERS[0], 32 << 10).await;
    let bobs = stored(gateway, "bob", 32 << 10).await;
    let mut unread = Vec::new();
    for name in SLOW_READERS {
        let file = stored(gateway, name, 2200 << 10).await;
        unread.push((socket(gateway.any_pod(), name).await, file));
    }
    for (socket, file) in &mut unread {
        socket.post("chat.attachment.get", file.clone()).await;
    }
    eventually("the pod's budget to be full", async || {
        used(gateway, "outgoingBytes", "pod").await > 1.0
    })
    .await;
    let (refusal, ()) = tokio::join!(eve.refused("chat.attachment.get", eves.clone()), async {
        something_waits_for(gateway, "outgoingBytes").await;
        gets(&bob, &bobs).await;
    });
    refused_once(gateway, "outgoingBytes", &refusal).await;
    drop(unread);
    gets(&eve, &eves).await;
}
