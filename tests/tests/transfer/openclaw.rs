//! OpenClaw's history. The files in `fixtures/` are as real releases wrote them.

use claw_tests::*;
use serde_json::{Value, json};

use super::{Place, bad_files::spellings, fixture};
use crate::attachments::image;

/// The texts, without the word that told the scripted model what to answer.
fn said(page: &Value) -> Vec<String> {
    let plain = |text: String| text.split(" cue-").next().unwrap().trim().to_owned();
    texts(page).into_iter().map(plain).collect()
}

async fn moves_in(release: &str, place: Place) -> (Place, Deployment, Client) {
    let folder = fixture(release);
    let import = ["import", folder.to_str().unwrap()];
    let first = place.succeeds(&import).await;
    first.assert(true, "Sessions imported: 4");
    assert_eq!(first.stderr, "");
    for path in [
        "agents",
        "agents/main",
        "agents/main/sessions",
        "agents/main/sessions/sessions.json",
    ] {
        place
            .run(&["import", folder.join(path).to_str().unwrap()])
            .await
            .assert(true, "Sessions imported: 0 (0 entries). Already there: 4.");
    }

    // Named one by one, and twice, transcripts still find their keys.
    let files = std::fs::read_dir(folder.join("agents/main/sessions")).unwrap();
    let files: Vec<_> = files
        .map(|file| file.unwrap().path().display().to_string())
        .collect();
    let named = files
        .iter()
        .chain(&files)
        .map(String::as_str)
        .filter(|file| file.ends_with(".jsonl"));
    let import: Vec<_> = ["import"].into_iter().chain(named).collect();
    let again = format!(
        "Sessions imported: 0 (0 entries). Already there: {}.",
        import.len() - 1
    );
    place.run(&import).await.assert(true, &again);

    let gateway = place.plan().start().await;
    let [client] = gateway.clients().await;
    let main = client.page("main", json!({"maxChars": 20_000})).await;
    let mut shown = said(&main);
    assert!(
        shown
            .remove(4)
            .contains(&release.replace("openclaw-", "OpenClaw "))
    );
    assert_eq!(
        shown,
        [
            "What is the capital of France?",
            "Paris.",
            "Check the status.",
            "Checking.",
            "All is well.",
            "What is in this picture?",
            "One pixel.",
            "Tell a long story.",
            "Once upon a time",
            "A note from the operator.",
            "Stay silent.",
            "Long one.",
            &("word ".repeat(2000) + "end"),
        ]
    );
    let messages = &main["messages"];
    assert_has!(messages[3], {"content": [{"type": "text"}, {"name": "session_status"}], "usage": {"totalTokens": 18}});
    assert_has!(messages[9], {"openclawAbort": {"aborted": true}});
    let file = json!({"attachmentId": messages[6]["__openclaw"]["media"][0]["id"]});
    assert_has!(client.call("chat.attachment.get", file).await, {"ok": true, "mimeType": "image/png"});
    // The scripted model refuses a prompt that a provider would.
    client.turn("main", "It goes on.").await;

    assert_has!(client.history("trip").await["sessionInfo"], {"label": "Holiday"});
    assert_eq!(said(&client.history("fresh").await)[0], "After the reset.");
    let archived = client
        .call("sessions.list", json!({"archived": true}))
        .await;
    let before_reset = client
        .history(archived["sessions"][0]["key"].as_str().unwrap())
        .await;
    assert_eq!(said(&before_reset), ["Before the reset.", "Old answer."]);
    (place, gateway, client)
}

#[tokio::test]
async fn the_files_of_march_2026() {
    let (_place, _gateway, client) = moves_in("openclaw-2026.3.24", Place::sqlite()).await;
    assert_has!(client.history("fresh").await["messages"][3], {"errorMessage": "400 bad thing"});
}

#[tokio::test]
async fn the_files_of_june_2026() {
    let (_place, _gateway, client) = moves_in("openclaw-2026.6.11", Place::postgres().await).await;
    let prompt = said(&client.turn("trip", "ok").await.request(0).await.body);
    assert!(prompt[1].contains("Go to Lyon."), "{prompt:?}");
    assert_eq!(prompt[2..5], ["Then Nice.", "And last?", "Home."]);
}

fn line(id: &str, parent: Option<&str>, text: &str) -> String {
    let message = json!({"role": "user", "content": text, "timestamp": 5});
    json!({"type": "message", "id": id, "parentId": parent, "message": message}).to_string() + "\n"
}

const HEADER: &str = "{\"type\":\"session\",\"version\":3,\"id\":\"s\"}\n";

#[tokio::test]
async fn a_transcript_keeps_its_branches_however_it_was_saved() {
    let transcript = [
        HEADER,
        &line("a", None, "cut in an emoji: #").replace('#', "\\ud83d"),
        &line("b", Some("a"), "current"),
        &line("c", Some("a"), "abandoned"),
        "{\"type\":\"leaf\",\"id\":\"l\",\"parentId\":\"c\",\"targetId\":\"b\",\"appendParentId\":\"c\"}\n",
        "{\"type\":\"novelty\",\"id\":\"n\",\"parentId\":\"c\"}\n",
        &line("d", Some("n"), "last"),
    ]
    .concat();
    let place = Place::sqlite();
    place
        .import(&transcript)
        .await
        .assert(true, "left out the lines of kind \"novelty\"");
    for spelling in spellings(&transcript) {
        place
            .import(spelling)
            .await
            .assert(true, "Already there: 1");
    }
    place
        .import(format!("{transcript}{{\"type\":\"mess"))
        .await
        .assert(true, "in.jsonl:8: the last line is torn");
    let gateway = place.plan().start().await;
    let [client] = gateway.clients().await;
    assert_eq!(
        texts(&client.history("in").await),
        ["cut in an emoji: \u{fffd}", "current", "last"]
    );
    assert_has!(client.call("sessions.branches.list", json!({"sessionKey": "in"})).await["branches"], [{"active": true}, {"headline": "abandoned"}]);
}

#[tokio::test]
async fn a_bad_line_is_named_and_nothing_of_its_transcript_is_kept() {
    let (place, first) = (Place::sqlite(), line("a", None, "one"));
    for bad in [
        "{oops\n",
        "{\"type\":\"message\"}\n",
        "{\"message\":{\"role\":\"user\",\"content\":5}}\n",
        &first,
    ] {
        place
            .import([HEADER, "\n", &first, bad, &line("z", Some("a"), "two")].concat())
            .await
            .assert(false, "in.jsonl:4: ");
        assert_eq!(place.keys().await, [""; 0]);
    }
}

#[tokio::test]
async fn nothing_is_left_out_in_silence() {
    let place = Place::sqlite();
    let oldest = json!({"message": {"role": "user", "content": [{"type": "text", "text": "hi"}, {"type": "audio"}]}});
    place
        .import(format!("{oldest}\n{oldest}{oldest}"))
        .await
        .assert(false, "in.jsonl:2: not JSON");
    place
        .import(oldest.to_string())
        .await
        .assert(true, "left out 1 of its files");

    std::fs::write(
        place.path("sessions.json"),
        r#"{"bad": null, "good": {"sessionId": "in"}}"#,
    )
    .unwrap();
    place
        .run(&["import", "."])
        .await
        .assert(false, "bad was not imported: its entry in");
    assert_eq!(place.keys().await, ["agent:main:good", "agent:main:in"]);
}

#[tokio::test]
async fn paths_in_the_files_lead_nowhere_else() {
    let place = Place::sqlite();
    let sessions = place.path("state/agents/ops/sessions");
    std::fs::create_dir_all(&sessions).unwrap();
    std::fs::create_dir_all(place.path("state/media/inbound")).unwrap();
    std::fs::write(place.path("private.txt"), "private").unwrap();
    std::fs::write(place.path("private.jsonl"), line("a", None, "private")).unwrap();
    let index =
        json!({"Work": {"sessionId": "w"}, "far": {"sessionFile": place.path("private.jsonl")}});
    std::fs::write(sessions.join("Sessions.JSON"), format!("\u{feff}{index:#}")).unwrap();
    let message = json!({"role": "user", "content": "hi", "MediaPaths": [place.path("private.txt"), "../../../private.txt"]});
    std::fs::write(
        sessions.join("w.jsonl"),
        json!({"message": message}).to_string(),
    )
    .unwrap();

    let outcome = place.succeeds(&["import", "state"]).await;
    outcome.assert(true, "left out 2 of its files");
    outcome.assert(true, "far has no transcript");
    assert_eq!(place.keys().await, ["agent:ops:far", "agent:ops:work"]);
    let export = place.export().await;
    assert!(
        !export.contains("private") && !export.contains("attachment"),
        "{export}"
    );
}

#[tokio::test]
async fn a_running_gateway_is_read_page_by_page_and_whole() {
    let [source, target] = Place::both().await;
    let old = source.plan().start().await;
    let [client] = old.clients().await;
    client
        .start(Run::answering("main", "seen").with("attachments", image()))
        .await;
    client.idle("main").await;
    let mut notes = Vec::from_iter((0..205).map(|number| format!("note {number}")));
    notes[100] = "long ".repeat(40_000) + "end";
    let ids = client.seed("main", &notes).await;
    for number in 0..201 {
        client
            .call(
                "sessions.patch",
                json!({"key": format!("s{number}"), "archived": true}),
            )
            .await;
    }

    let url = old.any_pod().url();
    target
        .run(&["import", "--from", &url, "--token", "wrong"])
        .await
        .assert(false, "refused the connection");
    let import = ["import", "--from", &url, "--token", TOKEN];
    let outcome = target.succeeds(&import).await;
    for words in [
        "Sessions imported: 202 (207 entries)",
        "agent:main:main: left out 1 of its files",
        "no other branches",
    ] {
        outcome.assert(true, words);
    }
    target.run(&import).await.assert(true, "Already there: 202");

    let new = target.plan().start().await;
    let [moved] = new.clients().await;
    let all = json!({"limit": 1000});
    assert_eq!(
        texts(&moved.page("main", all.clone()).await),
        texts(&client.page("main", all).await)
    );
    let whole = moved
        .call(
            "chat.message.get",
            json!({"sessionKey": "main", "messageId": ids[100]}),
        )
        .await;
    assert_eq!(text_of(&whole["message"]), notes[100]);
}
