//! The `read` tool.

use std::os::unix::fs::symlink;

use super::*;

#[tokio::test]
async fn read_pages_through_the_workspace_and_cannot_leave_it() {
    let (folder, mut config) = (scratch_dir(), config());
    let (workspace, outside) = (folder.path().join("w"), folder.path().join("w-outside"));
    fs::create_dir_all(workspace.join("sub")).unwrap();
    fs::write(&outside, "private").unwrap();
    fs::write(workspace.join("sub/a.txt"), "\u{feff}one\r\ntwo\r\nthree").unwrap();
    fs::write(workspace.join("sub/long"), "123456789\n".repeat(1000)).unwrap();
    fs::write(workspace.join("binary"), "\0\0").unwrap();
    symlink("sub/a.txt", workspace.join("inner")).unwrap();
    symlink(&outside, workspace.join("outer")).unwrap();
    symlink("..", workspace.join("up")).unwrap();
    config["agents"]["defaults"]["workspace"] = json!(workspace);
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    let read = |path: &str| ("read", json!({"path": path}));

    let second = (
        "read",
        json!({"path": "sub/a.txt", "offset": 2, "limit": 1}),
    );
    let calls = [
        read("inner"),
        second,
        read("sub"),
        read("sub/long"),
        read("binary"),
    ];
    let [whole, second, listing, long, binary] = results(&client, &new_session(), calls).await;
    assert_eq!(whole.unwrap(), "one\ntwo\nthree");
    assert_eq!(
        second.unwrap(),
        "two\n[It has 3 lines. Read on with offset 3.]"
    );
    assert_eq!(listing.unwrap().trim(), "a.txt\nlong");
    assert!(long.unwrap().ends_with("offset 402.]"));
    assert_fails(&binary, "not text");

    let paths = [
        "../w-outside",
        outside.to_str().unwrap(),
        "outer",
        "up/w-outside",
        "..",
        "absent",
    ];
    for result in results(&client, &new_session(), paths.map(read)).await {
        assert_fails(&result, "no such file or folder inside the workspace");
    }
}
