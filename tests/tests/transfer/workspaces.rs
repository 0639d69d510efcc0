//! Workspace files in exports.

use base64::prelude::{BASE64_STANDARD, Engine};
use claw_tests::*;
use serde_json::{Value, json};

use super::{Place, after_memory_search, bad_files::spellings, files, fixture, lines};

const EXPORT: [&str; 3] = ["export", "--tenant", "ann"];
const IMPORT: [&str; 4] = ["import", "in.jsonl", "--tenant", "ann"];

fn file(path: &str, text: &str) -> Value {
    let content = BASE64_STANDARD.encode(text);
    json!({"type": "file", "agent": "main", "path": path, "mimeType": "text/plain", "updatedAt": 5, "content": content})
}

fn export_of(files: &[Value]) -> String {
    let files = String::from_iter(files.iter().map(|file| file.to_string() + "\n"));
    format!("{{\"type\":\"export\",\"version\":2}}\n{files}{{\"type\":\"end\"}}\n")
}

fn document(name: &str) -> Value {
    let content = BASE64_STANDARD.encode(std::fs::read(fixture("documents").join(name)).unwrap());
    json!({"type": "file", "mimeType": "application/pdf", "fileName": name, "content": content})
}

#[tokio::test]
async fn files_memory_and_documents_move_from_sqlite_to_postgres_and_back() {
    let ([sqlite, postgres], again) = (Place::both().await, Place::sqlite());
    let (_old, before) = sqlite.serve_ann().await;
    for (path, content) in [
        ("MEMORY.md", "Ann is vegetarian."),
        (
            "memory/2026-01-02.md",
            "The boiler was serviced by Quentin.",
        ),
        ("notes/caf\u{e9}.txt", ""),
        ("plan.txt", "Go north."),
    ] {
        before
            .call(
                "agents.workspace.set",
                json!({"path": path, "content": content}),
            )
            .await;
    }
    let attached = json!([document("report.pdf"), document("scanned.pdf")]);
    let first = Run::answering("main", "Here.\nMEDIA:plan.txt").with("attachments", attached);
    let first = before.start(first).await;
    before.ending(&first.id).await;
    before.idle("main").await;

    let export = sqlite.succeeds(&EXPORT).await;
    export.assert(true, "Workspace files exported: 6");
    assert!(
        files(&sqlite.export().await).is_empty(),
        "another tenant has them"
    );
    let one = sqlite
        .succeeds(&[&EXPORT[..], &["--session", "main"]].concat())
        .await;
    assert_eq!(
        Vec::from_iter(files(&one.stdout).into_keys()),
        ["main/uploads/report.pdf", "main/uploads/scanned.pdf"]
    );
    for place in [&postgres, &again] {
        std::fs::write(place.path("in.jsonl"), &export.stdout).unwrap();
        for words in [
            "files imported: 6. Already there: 0.",
            "files imported: 0. Already there: 6.",
        ] {
            place.run(&IMPORT).await.assert(true, words);
        }
        assert_eq!(place.succeeds(&EXPORT).await.stdout, export.stdout);
    }

    let (_new, after) = postgres.serve_ann().await;
    let mut prompts = Vec::new();
    for client in [&before, &after] {
        let prompt = texts(&client.turn("main", "next").await.request(0).await.body);
        assert!(prompt[0].contains("Ann is vegetarian."));
        prompts.push(prompt[1].clone());
    }
    assert!(
        prompts[0].contains("<attached_file name=\"report.pdf\"")
            && prompts[0].contains("\"scanned.pdf\" cannot be shown"),
        "{}",
        prompts[0]
    );
    assert_eq!(prompts[0], prompts[1]);
    assert!(
        after_memory_search(&after, "other", "boiler")
            .await
            .contains("Quentin")
    );
    let reply = lines(&export.stdout)
        .into_iter()
        .find(|it| it["body"]["content"]["files"].is_array());
    let handed = json!({"attachmentId": reply.unwrap()["body"]["content"]["files"][0]["id"]});
    assert_has!(after.call("chat.attachment.get", handed).await, {"content": BASE64_STANDARD.encode("Go north.")});
}

#[tokio::test]
async fn another_file_at_a_path_is_kept_and_a_prefix_brings_the_new_one_beside_it() {
    for place in Place::both().await {
        place
            .import(export_of(&[file("memory/a.md", "mine")]))
            .await;
        let outcome = place
            .import(export_of(&[
                file("Memory/a.md", "theirs"),
                file("b.md", "new"),
            ]))
            .await;
        outcome.assert(false, "in.jsonl:2: the file \"Memory/a.md\" was not imported: the workspace has a file of that path");
        for words in [
            "is imported as memory/old-a.md",
            "files imported: 0. Already there: 2.",
        ] {
            place
                .run(&["import", "in.jsonl", "--prefix", "old-"])
                .await
                .assert(true, words);
        }
        let expected = [
            ("main/b.md", "new"),
            ("main/memory/a.md", "mine"),
            ("main/memory/old-a.md", "theirs"),
        ];
        assert_eq!(
            files(&place.export().await),
            expected
                .map(|(path, text)| (path.into(), text.into()))
                .into()
        );
    }
}

#[tokio::test]
async fn a_bad_file_line_is_named_and_costs_only_itself() {
    let with = |field: &str, value: Value| {
        let mut line = file(field, field);
        line[field] = value;
        line
    };
    let cases = [
        (file("a/b", "good"), ""),
        (with("mimeType", json!("text/html\r\nx: y")), ""),
        (file("../up", ""), "leads outside"),
        (file(".", ""), "it has no name"),
        (file("a", ""), "\"a\" is a folder"),
        (file("a/b/c", ""), "\"a/b\" is a file, not a folder"),
        (
            with("agent", json!("a\0")),
            "its agent's id must be printable",
        ),
        (with("content", json!("?")), "in.jsonl:9: "),
        (
            with("attached", json!(true)),
            "the message that it came with is not here",
        ),
    ];
    for place in Place::both().await {
        let outcome = place.import(export_of(&cases.clone().map(|it| it.0))).await;
        for (_, words) in &cases {
            outcome.assert(false, words);
        }
        assert_has!(json!(lines(&place.export().await)), [
            {"type": "export"},
            {"path": "a/b", "updatedAt": 5},
            {"path": "mimeType", "mimeType": "text/plain"},
            {"type": "end"},
        ]);
    }
}

#[tokio::test]
async fn every_file_arrives_however_the_export_was_saved_and_a_cut_one_fails() {
    // More than the export reads at once.
    let many = Vec::from_iter((0..510).map(|it| file(&format!("notes/{it}"), "same")));
    let place = Place::postgres().await;
    place.import(export_of(&many)).await;
    assert_eq!(files(&place.export().await).len(), many.len());
    let few = export_of(&many[..2]);
    for spelling in spellings(&few) {
        place
            .import(spelling)
            .await
            .assert(true, "files imported: 0. Already there: 2.");
    }
    place
        .import(&few[..few.len() - 30])
        .await
        .assert(false, "sessions or files may be missing");
}
