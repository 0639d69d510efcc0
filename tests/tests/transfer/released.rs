//! What each release stored opens whole. See `fixtures/README.md`.

use claw_tests::*;
use serde_json::{Value, json};

use super::{Place, fixture, lines};
use crate::search::snippets;

const RELEASE: &str = "0.1.0";

async fn has_it_all(place: &Place) {
    let released = std::fs::read_to_string(fixture(RELEASE).join("export.jsonl")).unwrap();
    // A later release may add fields, and raise the version.
    assert_has(
        &json!(lines(&place.export().await)[1..]),
        json!(lines(&released)[1..]),
    );

    let gateway = place.plan().start().await;
    let [client] = gateway.clients().await;
    let history = client.history("main").await;
    let shown = [
        "What is this?",
        "",
        "This session has no tool",
        "One pixel.",
        "Go on.",
        "Once upon",
        "A note.",
        "Compaction",
    ];
    assert_eq!(texts(&history).len(), shown.len());
    assert!(
        texts(&history)
            .iter()
            .zip(shown)
            .all(|(text, start)| text.starts_with(start)),
        "{:?}",
        texts(&history)
    );
    let file = json!({"attachmentId": history["messages"][0]["__openclaw"]["media"][0]["id"]});
    assert_has!(client.call("chat.attachment.get", file).await, {"mimeType": "image/png"});
    assert_has!(client.call("sessions.branches.list", json!({"sessionKey": "main"})).await["branches"], [{"active": true}, {"headline": "Left behind."}]);
    assert_has!(
        client
            .call("sessions.compaction.list", json!({"key": "main"}))
            .await["checkpoints"],
        [{}]
    );
    assert_has!(client.call("sessions.describe", json!({"key": "work"})).await["session"], {"label": "Work"});
    assert_eq!(snippets(&client, "pixel").await, ["One pixel."]);
    assert_eq!(snippets(&client, "behind").await, [""; 0]);
    client.turn("main", "It goes on.").await;
}

#[tokio::test]
async fn its_export() {
    for place in Place::both().await {
        place
            .succeeds(&[
                "import",
                fixture(RELEASE).join("export.jsonl").to_str().unwrap(),
            ])
            .await;
        has_it_all(&place).await;
    }
}

#[tokio::test]
async fn the_last_export_of_version_1() {
    let released = std::fs::read_to_string(fixture("export-version-1.jsonl")).unwrap();
    for place in Place::both().await {
        place
            .import(&released)
            .await
            .assert(true, "Sessions imported: 3");
        assert_eq!(lines(&place.export().await)[1..], lines(&released)[1..]);
    }
}

#[tokio::test]
async fn its_databases() {
    for place in Place::both().await {
        place.restore(RELEASE).await;
        has_it_all(&place).await;
    }
}

#[tokio::test]
async fn its_databases_are_indexed_without_a_search() {
    for place in Place::both().await {
        place.restore(RELEASE).await;
        let mut gateway = place.plan().prepare().await;
        let mut database = gateway.database().await;
        let age = sqlx::query("UPDATE sessions SET updated_at = 1");
        age.execute(&mut database).await.unwrap();
        gateway.restart().await;
        eventually("old sessions to be indexed", async || {
            let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM search_terms");
            count.fetch_one(&mut database).await.unwrap() > 0
        })
        .await;
    }
}

#[tokio::test]
async fn a_teams_sessions_go_to_those_who_started_them() {
    for place in Place::both().await {
        place.restore(RELEASE).await;
        let tokens =
            ["ann", "bob"].map(|name| json!({"name": name, "token": name, "tenant": "default"}));
        let plan = place
            .plan()
            .config(json!({"gateway": {"auth": {"tokens": tokens}}}));
        let mut gateway = plan.prepare().await;
        let owner = "UPDATE runs SET owner = 'token:ann' WHERE id = (SELECT MIN(id) FROM runs)";
        sqlx::query(owner)
            .execute(&mut gateway.database().await)
            .await
            .unwrap();
        gateway.restart().await;
        let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
        bob.refused("sessions.reset", json!({"key": "main"})).await;
        ann.call("sessions.reset", json!({"key": "main"})).await;
    }
}

#[tokio::test]
async fn its_files_are_counted_and_shared_with_forks_and_later_messages() {
    for place in Place::both().await {
        place.restore(RELEASE).await;
        let gateway = place.plan().start().await;
        let ([client], mut database) = (gateway.clients().await, gateway.database().await);
        let mut number = async |select| {
            sqlx::query_scalar::<_, i64>(select)
                .fetch_one(&mut database)
                .await
                .unwrap()
        };
        assert_eq!(
            number("SELECT CAST(SUM(bytes) AS BIGINT) FROM storage_use").await,
            2 * 4096
        );
        let messages = client.history("main").await["messages"].take();
        let id = &messages[0]["__openclaw"]["media"][0]["id"];
        let get = async |id: &Value| {
            client
                .call("chat.attachment.get", json!({"attachmentId": id}))
                .await["content"]
                .take()
        };
        let content = get(id).await;

        let in_main = "SELECT stored_bytes FROM sessions WHERE key = 'agent:main:main'";
        let counted = number(in_main).await;

        let again = Run::answering("again", "seen").with("attachments", json!([{"id": id}]));
        let again = client.start(again).await;
        assert!(
            again
                .request(0)
                .await
                .body
                .to_string()
                .contains(content.as_str().unwrap())
        );
        let at_second_question = json!({"sessionKey": "main", "entryId": id_of(&messages[4])});
        let fork = client
            .call("sessions.fork", at_second_question.clone())
            .await;
        client.call("sessions.fork", at_second_question).await;
        assert_eq!(number("SELECT COUNT(*) FROM blob_chunks").await, 1);
        assert_eq!(number(in_main).await, counted - 70);
        // The release's own pods read it there.
        assert_eq!(
            number("SELECT COUNT(*) FROM attachments WHERE LENGTH(content) > 0").await,
            1
        );

        let delete = sqlx::query("DELETE FROM sessions WHERE key = 'agent:main:main'");
        delete.execute(&mut gateway.database().await).await.unwrap();
        eventually("the original to go", async || {
            number("SELECT COUNT(*) FROM attachments").await == 0
        })
        .await;
        assert_eq!(get(id).await, content);
        let next = client
            .turn(fork["sessionKey"].as_str().unwrap(), "still seen")
            .await;
        assert!(
            next.request(0)
                .await
                .body
                .to_string()
                .contains(content.as_str().unwrap())
        );
    }
}
