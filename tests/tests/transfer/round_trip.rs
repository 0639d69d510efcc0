//! Out of one gateway and into another.

use claw_tests::{model::Answer, *};
use serde_json::{Value, json};

use super::{Place, fixture, lines};
use crate::attachments::image;

/// Makes `main`, with all that a session can hold, and returns its first run.
async fn fill(client: &Client) -> Run {
    let key = "agent:main:main";
    let calling = Answer::stream()
        .reasoning("hm")
        .call("1", "missing", "{}")
        .finish();
    let first =
        Run::new(key, [calling, Answer::text("NUL \0 and 🦀")]).with("attachments", image());
    let first = client.start(first).await;
    client.ending(&first.id).await;
    for round in ["left behind", "also left behind"] {
        client.turn(key, round).await;
        let second_question = client.history(key).await["messages"][4].take();
        client
            .call(
                "sessions.rewind",
                json!({"sessionKey": key, "entryId": id_of(&second_question)}),
            )
            .await;
    }
    let aborted = client.hang(key).await;
    client.abort(&aborted).await;
    aborted.release();
    client
        .seed(key, &["x".repeat(200_000), "old ".repeat(9000)])
        .await;
    client.turn(key, "recent").await;
    assert_has!(client.call("sessions.compact", json!({"key": key})).await, {"compacted": true});
    client
        .call(
            "sessions.patch",
            json!({"key": key, "label": "Mine", "pinned": true}),
        )
        .await;
    client.turn("other", "before the reset").await;
    client.call("sessions.reset", json!({"key": "other"})).await;
    client
        .call("sessions.patch", json!({"key": "empty", "archived": true}))
        .await;
    first
}

/// All that a client can read.
async fn view(client: &Client) -> Vec<Value> {
    let mut seen = vec![
        client
            .call("sessions.list", json!({"archived": "all"}))
            .await["sessions"]
            .take(),
    ];
    for key in ["main", "other", "empty"] {
        seen.push(client.history(key).await);
        seen.push(
            client
                .call("sessions.branches.list", json!({"sessionKey": key}))
                .await,
        );
        seen.push(
            client
                .call("sessions.compaction.list", json!({"key": key}))
                .await,
        );
    }
    let file = seen[1]["messages"][0]["__openclaw"]["media"][0]["id"].clone();
    seen.push(
        client
            .call("chat.attachment.get", json!({"attachmentId": file}))
            .await,
    );
    seen
}

#[tokio::test]
async fn sqlite_to_postgres_and_back_changes_nothing() {
    let ([sqlite, postgres], again) = (Place::both().await, Place::sqlite());
    let (old, new) = (sqlite.plan().start().await, postgres.plan().start().await);
    let ([before], [after]) = (old.clients().await, new.clients().await);
    let first = fill(&before).await;

    // Both gateways are running.
    let export = sqlite.export().await;
    after.call("sessions.subscribe", json!({})).await;
    postgres
        .import(&export)
        .await
        .assert(true, "Sessions imported: 3");
    after
        .event("sessions.changed", json!({"sessionKey": "agent:main:main"}))
        .await;
    assert_eq!(postgres.export().await, export);
    again
        .import(postgres.export().await)
        .await
        .assert(true, "Sessions imported: 3");
    assert_eq!(again.export().await, export);

    let seen = view(&before).await;
    assert_eq!(
        (
            items(&seen[2]["branches"]).len(),
            items(&seen[3]["checkpoints"]).len()
        ),
        (3, 1)
    );
    assert_has!(seen[10], {"ok": true});
    assert_eq!(view(&after).await, seen);
    assert_has!(after.send(&first).await, {"status": "ok"});
    let mut prompts = Vec::new();
    for client in [&before, &after] {
        let mut prompt = texts(&client.turn("main", "next").await.request(0).await.body);
        prompt.pop();
        prompts.push(prompt);
    }
    assert_eq!(prompts[0], prompts[1]);

    let gone_on = postgres.export().await;
    postgres
        .import(&export)
        .await
        .assert(true, "Sessions imported: 0 (0 entries). Already there: 3.");
    assert_eq!(postgres.export().await, gone_on);
}

#[tokio::test]
async fn another_session_of_the_same_key_or_label_is_never_overwritten() {
    let [source, target] = Place::both().await;
    for (place, labelled) in [(&source, "a"), (&target, "b")] {
        let gateway = place.plan().start().await;
        let [client] = gateway.clients().await;
        client.seed("main", &[labelled]).await;
        client
            .call("sessions.patch", json!({"key": labelled, "label": "Work"}))
            .await;
    }
    let (export, before) = (source.export().await, target.export().await);
    let refused = target.import(&export).await;
    refused.assert(false, "agent:main:main was not imported: a session of that key exists, with other content: --prefix");
    refused.assert(
        false,
        "another session has the label \"Work\", so agent:main:a has it only as its title",
    );
    let after = lines(&target.export().await);
    assert_has!(after[1], {"key": "agent:main:a", "label": null, "details": {"title": "Work"}});
    assert_eq!(after[2..], lines(&before)[1..]);

    target
        .succeeds(&["import", "in.jsonl", "--prefix", "Old-"])
        .await;
    assert_eq!(
        target.keys().await,
        ["a", "b", "main", "old-a", "old-main"].map(|name| format!("agent:main:{name}"))
    );
    target
        .succeeds(&["import", "in.jsonl", "--tenant", "ann"])
        .await;
    assert_eq!(
        target.succeeds(&["export", "--tenant", "ann"]).await.stdout,
        export
    );
}

#[tokio::test]
async fn a_session_with_no_entries_is_filled_and_keeps_its_settings() {
    let place = Place::postgres().await;
    let gateway = place.plan().start().await;
    let [client] = gateway.clients().await;
    client
        .call(
            "sessions.patch",
            json!({"key": "work", "sendPolicy": "deny", "pinned": true, "label": "Mine"}),
        )
        .await;
    place
        .succeeds(&["import", fixture("0.1.0/export.jsonl").to_str().unwrap()])
        .await;
    assert_has!(client.history("work").await, {"totalMessages": 3, "sessionInfo": {"sendPolicy": "deny", "pinned": true, "label": "Mine"}});
}

#[tokio::test]
async fn one_session_goes_to_a_private_file_and_a_failed_export_keeps_the_old_one() {
    use std::os::unix::fs::PermissionsExt;

    let place = Place::sqlite();
    place
        .run(&["export"])
        .await
        .assert(false, "there is no database in");
    let gateway = place.plan().start().await;
    let [client] = gateway.clients().await;
    client.seed("other", &["not wanted"]).await;
    let _running = client.hang("agent:main:work").await;
    std::fs::write(place.path("out.jsonl"), "stale").unwrap();
    std::os::unix::fs::symlink("out.jsonl", place.path("link")).unwrap();
    place
        .run(&["export", "--session", "Work", "-o", "link"])
        .await
        .assert(true, "agent:main:work is busy");
    place
        .run(&["export", "--session", "nope", "-o", "out.jsonl"])
        .await
        .assert(false, "has no session agent:main:nope");
    let written = json!(lines(
        &std::fs::read_to_string(place.path("out.jsonl")).unwrap()
    ));
    assert_has!(written, [{"type": "export", "version": 2}, {"key": "agent:main:work", "records": 1}, {"type": "entry"}, {"type": "end"}]);
    assert_eq!(
        place
            .path("out.jsonl")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o077,
        0
    );
    place
        .run(&["import", "out.jsonl"])
        .await
        .assert(false, "another claw-gateway is using the SQLite database");
}

#[tokio::test]
async fn an_import_that_is_killed_leaves_no_part_of_its_session() {
    let session = |key: &str| json!({"type": "session", "key": key, "sessionId": "s", "updatedAt": 1, "records": 1});
    let entry = json!({"type": "entry", "id": "1", "active": true, "body": {"timestamp": 1, "content": {"type": "note", "text": "a"}}});
    for place in Place::both().await {
        place
            .import("{\"type\":\"export\",\"version\":1}\n")
            .await
            .assert(false, "has no end line");
        let import = Process::spawn(&mut place.command(&["import", "-"]));
        let start = json!({"type": "export", "version": 1});
        import.write_stdin(&format!(
            "{start}\n{}\n{entry}\n{}\n{entry}\n",
            session("whole"),
            session("part")
        ));
        eventually("the first session", async || !place.keys().await.is_empty()).await;
        import.kill().await;
        assert_eq!(place.keys().await, ["agent:main:whole"]);
    }
}

/// If readers had to turn the log on, that would fail a writer that starts at the same moment.
#[tokio::test]
async fn a_new_sqlite_database_has_a_write_ahead_log_before_anything_is_stored() {
    let place = Place::sqlite();
    place.import("{\"type\":\"export\",\"version\":1}\n").await;
    let header = std::fs::read(place.path("data/gateway.sqlite")).unwrap();
    assert_eq!(header[18..20], [2, 2], "SQLite's versions for such a file");
}

#[tokio::test]
async fn memory_does_not_follow_the_size_of_a_session() {
    const ENTRIES: usize = 1500;
    let text = "x".repeat(100_000);
    let mut file = format!("{}\n", json!({"type": "export", "version": 1}));
    file += &format!(
        "{}\n",
        json!({"type": "session", "key": "big", "sessionId": "s", "updatedAt": 1, "records": ENTRIES})
    );
    for id in 0..ENTRIES {
        let parent = json!(id.checked_sub(1).map(|id| id.to_string()));
        file += &format!(
            r#"{{"type":"entry","id":"{id}","parentId":{parent},"active":true,"body":{{"timestamp":1,"content":{{"type":"system","text":"{text}"}}}}}}"#
        );
        file += "\n";
    }
    file += r#"{"type":"end"}"#;
    let place = Place::postgres().await;
    std::fs::write(place.path("big.jsonl"), &file).unwrap();
    for arguments in [&["import", "big.jsonl"][..], &["export", "-o", "out.jsonl"]] {
        let (process, mut peak) = (Process::spawn(&mut place.command(arguments)), None);
        while process.is_running() {
            peak = peak.max(process.peak_memory());
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        assert!(process.exit_status().await.success());
        match peak {
            Some(peak) => assert!(
                peak < file.len() as u64 / 2,
                "{arguments:?} took {peak} bytes"
            ),
            None => eprintln!("skipped: only Linux tells a process's memory"),
        }
    }
    assert!(place.path("out.jsonl").metadata().unwrap().len() >= file.len() as u64);
}
