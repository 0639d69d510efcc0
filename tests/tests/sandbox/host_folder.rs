//! With `mode: off`, the configured folder is the workspace of the tenant `default`.

use std::os::unix::fs::{PermissionsExt, symlink};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write", json!({"path": path, "content": content}))
}

#[tokio::test]
async fn the_file_tools_the_page_and_the_hosts_shell_have_the_same_files() {
    let (folder, outside, mut config) = (scratch_dir(), scratch_dir(), config());
    let place = |name: &str| folder.path().join(name);
    let on_disk = |name: &str| fs::read_to_string(place(name)).unwrap();
    config["agents"]["defaults"]["workspace"] = json!(folder.path());
    config["agents"]["defaults"]["sandbox"]["mode"] = "off".into();
    let (gateway, ann) = start(config).await;
    let [owner] = gateway.clients().await;

    let calls = [
        write("a/b/new.txt", "one"),
        write("a/b/new.txt", "two"),
        exec("cat a/b/new.txt"),
    ];
    let [_, second, seen] = results(&owner, &new_session(), calls).await;
    assert_eq!(second.unwrap(), "Wrote 3 bytes to a/b/new.txt.");
    assert_eq!(seen.unwrap(), "two");

    run(&owner, "echo 'echo old' >tool; chmod 750 tool")
        .await
        .unwrap();
    let edit = json!({"path": "tool", "edits": [{"oldText": "old", "newText": "new"}]});
    result(&owner, ("edit", edit)).await.unwrap();
    assert_eq!(run(&owner, "./tool").await.unwrap().trim(), "new");
    assert_eq!(
        place("tool").metadata().unwrap().permissions().mode() & 0o777,
        0o750
    );
    assert_holds(
        &result(&owner, write("tool", "unread")).await.unwrap(),
        &["replaced/tool-"],
    );
    assert_eq!(
        run(&owner, "cat tool replaced/*").await.unwrap().trim(),
        "unreadecho new"
    );

    let saved = set(&owner, "memory/pets.md", "A tortoise").await;
    let found = result(&owner, ("memory_search", json!({"query": "tortoise"}))).await;
    assert_holds(&found.unwrap(), &["memory/pets.md"]);
    let again =
        json!({"path": "memory/pets.md", "content": "A hare", "expectedHash": saved["hash"]});
    owner.call("agents.workspace.set", again.clone()).await;
    owner.refused("agents.workspace.set", again).await;
    assert_eq!(on_disk("memory/pets.md"), "A hare");

    for text in ["1,2", "1,2", "3,4"] {
        let file = json!([{"fileName": "d.csv", "mimeType": "text/csv", "content": BASE64_STANDARD.encode(text)}]);
        let turn = Run::answering(&new_session(), "seen").with("attachments", file);
        owner.ends(&owner.start(turn).await, "final", "seen").await;
    }
    assert_eq!(on_disk("uploads/d.csv"), "1,2");
    assert_eq!(names(&owner, "uploads").await.len(), 2);

    fs::write(outside.path().join("file"), "outside").unwrap();
    symlink(outside.path(), place("out")).unwrap();
    symlink(outside.path().join("file"), place("SOUL.md")).unwrap();
    for path in ["out/file", "out/new/file", "SOUL.md"] {
        assert_fails(&result(&owner, write(path, "x")).await, "leads out of it");
    }
    for (path, is_deleted) in [
        ("out/file", false),
        ("SOUL.md", true),
        ("tool", true),
        ("a", true),
    ] {
        let delete = ("delete_file", json!({"path": path, "recursive": true}));
        assert_eq!(result(&owner, delete).await.is_ok(), is_deleted, "{path}");
        assert_eq!(place(path).exists(), !is_deleted, "{path}");
    }
    assert_eq!(outside.path().read_dir().unwrap().count(), 1);
    assert_eq!(
        fs::read_to_string(outside.path().join("file")).unwrap(),
        "outside"
    );

    set(&ann, "anns", "hers").await;
    assert_eq!(run(&ann, "ls").await.unwrap().trim(), "anns");
    assert!(!place("anns").exists());
}
