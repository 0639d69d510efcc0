//! Files that a reply hands to the user.

use super::*;
use crate::uploads::about;

on_both!(own: a_reply_hands_over_files_as_they_were_then, a_reply_hands_over_nothing_that_its_tenant_cannot_read);

const PAGE: &str = "<script>alert(1)</script>";
const IMAGE: &[u8] = b"\x89PNG\r\n\x1a\n and its pixels";

fn attachments(message: &Value) -> Vec<Value> {
    let blocks = items(&message["content"])
        .iter()
        .filter(|it| it["type"] == "attachment");
    blocks.map(|it| it["attachment"].clone()).collect()
}

async fn a_reply_hands_over_files_as_they_were_then(plan: Plan) {
    let gateway = start(plan).await;
    let [ann, elsewhere, bob] = gateway.clients_with(["ann", "ann", "bob"]).await;
    put(&gateway, "ann", "chart.png", IMAGE).await;
    let text = "Media: here.\nMEDIA:out/my page.html\r\n  MEDIA: ./chart.png\nMEDIA:chart.png\n```\nMEDIA:a.txt\n```\nMEDIA: press and radio";
    let reply = text
        .chars()
        .fold(Answer::stream(), |answer, it| answer.delta(&it.to_string()))
        .finish();
    let run = ann
        .start(Run::new(
            "main",
            [calling(&[write("out/my page.html", PAGE)]), reply],
        ))
        .await;
    let shown = "Media: here.\n  ```\nMEDIA:a.txt\n```\nMEDIA: press and radio";
    let ending = ann.ends(&run, "final", shown).await;
    assert!(shown.starts_with(&ann.streamed(&run)));
    let files = attachments(&elsewhere.history("main").await["messages"][3]);
    assert_eq!(attachments(&ending["message"]), files);
    assert_has!(json!(files), [
        {"label": "my page.html", "kind": "document", "mimeType": "text/html", "sizeBytes": PAGE.len()},
        {"label": "chart.png", "kind": "image", "mimeType": "image/png"},
    ]);

    ann.call(
        "agents.workspace.delete",
        json!({"path": "out", "recursive": true}),
    )
    .await;
    let next = ann.turn("main", "ok").await;
    assert_holds(&texts(&next.request(0).await.body).concat(), &[text]);
    let entry = id_of(&ann.idle("main").await["messages"][4]).to_owned();
    let fork = ann
        .call(
            "sessions.fork",
            json!({"sessionKey": "main", "entryId": entry}),
        )
        .await["sessionKey"]
        .take();
    for key in [json!("main"), fork] {
        let listed = elsewhere
            .call("artifacts.list", json!({"sessionKey": key}))
            .await;
        assert_has!(listed["artifacts"], [{"id": files[0]["artifactId"], "type": "file", "title": "my page.html", "runId": run.id, "messageSeq": 4}, {"type": "image"}]);
        let params = json!({"sessionKey": key, "artifactId": files[0]["artifactId"]});
        assert_has!(elsewhere.call("artifacts.get", params.clone()).await, {"artifact": listed["artifacts"][0]});
        assert_has!(elsewhere.call("artifacts.download", params.clone()).await, {"encoding": "base64", "data": BASE64_STANDARD.encode(PAGE)});
        bob.refused("artifacts.download", params).await;
    }
    let download = async |token| {
        about(
            &gateway,
            Method::GET,
            token,
            &json!({"id": files[0]["artifactId"]}),
        )
        .send()
        .await
        .unwrap()
    };
    assert_eq!(download("bob").await.status(), 404);
    let response = download("ann").await;
    assert_eq!(response.headers()["content-disposition"], "attachment");
    assert_eq!(response.text().await.unwrap(), PAGE);
}

async fn a_reply_hands_over_nothing_that_its_tenant_cannot_read(plan: Plan) {
    let (gateway, folder) = start_with(
        plan,
        config(),
        &[("skills/a/form.txt", "the form"), ("USER.md", "private")],
    )
    .await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    set(&bob, "bobs.txt", "private").await;
    let absolute = folder.path().join("USER.md");
    for path in [
        "bobs.txt",
        "USER.md",
        "../USER.md",
        absolute.to_str().unwrap(),
        "skills/a",
    ] {
        let run = ann
            .start(Run::answering("main", &format!("Here.\nMEDIA:{path}")))
            .await;
        let told = format!(
            "Here.\n\n(`{path}` could not be attached: the workspace has no such file or folder.)"
        );
        assert!(attachments(&ann.ends(&run, "final", &told).await["message"]).is_empty());
    }
    let run = ann
        .start(Run::answering("main", "MEDIA:https://example.com/a.png"))
        .await;
    ann.ends(&run, "final", "MEDIA:https://example.com/a.png")
        .await;

    set(&ann, "a.csv", "old").await;
    let early = Answer::stream()
        .delta("MEDIA:a.csv")
        .call("a", "write", append("a.csv", "new").1)
        .finish();
    let run = ann
        .start(Run::new("main", [early, Answer::text("done")]))
        .await;
    assert_has!(json!(attachments(&ann.ends(&run, "final", "done").await["message"])), [{"sizeBytes": 7}]);

    let run = ann
        .start(Run::answering("main", "MEDIA:skills/a/form.txt"))
        .await;
    assert_has!(json!(attachments(&ann.ending(&run.id).await["message"])), [{"label": "form.txt", "sizeBytes": 8}]);
    assert_eq!(run.requests().len(), 1, "a file alone is an answer");
}
