//! A user's own access to their files, over the socket and over HTTP.

use futures_util::{StreamExt, stream};

use super::*;

on_both!(own: a_user_browses_and_changes_their_files, the_routes_keep_to_scope_tenant_and_version, a_large_folder_is_listed_whole);

async fn a_user_browses_and_changes_their_files(plan: Plan) {
    let files = [
        ("AGENTS.md", "house rules"),
        ("USER.md", "private"),
        ("skills/a/SKILL.md", "steps"),
    ];
    let (gateway, folder) = start_with(plan, config(), &files).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let named = |name| json!({"agentId": "main", "name": name});
    let listed = ann
        .call("agents.files.list", json!({"agentId": "main"}))
        .await;
    assert_has!(listed["files"][0], {"name": "AGENTS.md", "missing": false, "size": 11});
    assert!(
        items(&listed["files"])[1..]
            .iter()
            .all(|it| it["missing"] == true)
    );
    assert!(!listed.to_string().contains(folder.path().to_str().unwrap()));
    assert_has!(ann.call("agents.files.get", named("USER.md")).await["file"], {"missing": true, "content": null});

    let save = |name, content, hash: &Value| json!({"agentId": "main", "name": name, "content": content, "expectedHash": hash});
    let saved = ann
        .call("agents.files.set", save("USER.md", "Annie", &Value::Null))
        .await;
    assert_has!(saved, {"ok": true, "file": {"name": "USER.md", "missing": false, "content": "Annie"}});
    ann.call(
        "agents.files.set",
        save("user.md", "Ann", &saved["file"]["hash"]),
    )
    .await;
    assert_has!(ann.refused("agents.files.set", save("USER.md", "x", &saved["file"]["hash"])).await, {"details": {"reason": "file-changed"}});
    assert_has!(ann.refused("agents.files.set", save("AGENTS.md", "x", &Value::Null)).await, {"details": {"reason": "file-read-only"}});
    ann.refused("agents.files.get", named("../USER.md")).await;
    ann.refused("agents.files.list", json!({"agentId": "nobody"}))
        .await;

    put(&gateway, "ann", "skills/b/logo.bin", &[0, 1, 2]).await;
    assert_has!(ann.call("agents.workspace.list", json!({"details": true})).await, {"path": "", "totalEntries": 3, "entries": [
        {"path": "skills", "kind": "directory"},
        {"path": "AGENTS.md", "kind": "file", "readOnly": true, "shared": true},
        {"path": "USER.md", "size": 3, "readOnly": false, "shared": false},
    ]});
    assert_has!(ann.call("agents.workspace.get", json!({"path": "skills/b/logo.bin"})).await["file"], {"encoding": "base64", "content": "AAEC"});
    assert_eq!(bytes(&gateway, "ann", "skills/a/SKILL.md").await, b"steps");
    assert_has!(ann.call("agents.workspace.delete", json!({"path": "skills", "recursive": true})).await, {"deleted": 1});
    assert_eq!(names(&ann, "skills").await, ["a"]);
    assert_has!(ann.refused("agents.workspace.list", json!({"path": "skills/b"})).await, {"details": {"reason": "path-not-found"}});
}

async fn the_routes_keep_to_scope_tenant_and_version(plan: Plan) {
    let gateway = start(plan).await;
    let page = b"<script>alert(1)</script>";
    let saved = put(&gateway, "cat", "site/Gr%C3%B6%C3%9Fe%20%231.html", page).await;
    assert_has!(saved, {"path": "site/Größe #1.html", "size": page.len()});
    let on_file =
        |method, token| request(&gateway, method, token, "site/Gr%C3%B6%C3%9Fe%20%231.html");
    let response = on_file(Method::GET, "reader").send().await.unwrap();
    let tag = response.headers()["etag"].clone();
    for (name, value) in [
        ("content-disposition", "attachment"),
        ("content-security-policy", "sandbox; default-src 'none'"),
        ("x-content-type-options", "nosniff"),
    ] {
        assert_eq!(response.headers()[name], value);
    }
    assert_eq!(response.bytes().await.unwrap(), page[..]);

    let replacing = |token| on_file(Method::PUT, token).body("new");
    for (request, status) in [
        (on_file(Method::GET, "ann"), 404),
        (on_file(Method::GET, TOKEN), 404),
        (on_file(Method::GET, "nobody"), 401),
        (replacing("reader"), 403),
        (replacing("dan").header("origin", "https://other.test"), 403),
        (replacing("dan").header("if-none-match", "*"), 412),
        (replacing("ann").header("if-match", &tag), 412),
        (replacing("ann"), 200),
        (
            request(&gateway, Method::GET, "ann", "..%2F..%2Fteam%2Fmain%2Fsite"),
            422,
        ),
        (request(&gateway, Method::PUT, "dan", "site").body("x"), 422),
        (replacing("dan").header("if-match", &tag), 200),
        (replacing("cat").header("if-match", &tag), 412),
    ] {
        answer(request, status).await;
    }
}

async fn a_large_folder_is_listed_whole(plan: Plan) {
    let gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let paths = (0..510)
        .map(|number| format!("a/{number:03}"))
        .chain(["a.txt", "a b", "a0", "b/c/d"].map(str::to_owned));
    stream::iter(paths)
        .for_each_concurrent(4, async |path| drop(set(&ann, &path, "").await))
        .await;
    assert_eq!(names(&ann, "").await, ["a", "b", "a b", "a.txt", "a0"]);
    let page = ann
        .call("agents.workspace.list", json!({"path": "a", "offset": 508}))
        .await;
    assert_has!(page, {"totalEntries": 510, "parentPath": "", "entries": [{"name": "508"}, {"name": "509"}]});
    assert_eq!(
        result(&ann, ("find_files", json!({"pattern": "c/*"})))
            .await
            .unwrap(),
        "b/c/d (0 bytes)\n"
    );
    assert_has!(ann.call("agents.workspace.delete", json!({"path": "a", "recursive": true})).await, {"deleted": 510});
    assert_eq!(names(&ann, "").await, ["b", "a b", "a.txt", "a0"]);
}
