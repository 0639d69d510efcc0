//! The `read` tool, and which of the workspace's files reach which tenant.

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

/// Kubernetes keeps a projected volume's tree under `..data`, and links each name at its top there.
#[tokio::test]
async fn other_tenants_read_the_skills_of_a_tree_that_kubernetes_mounts() {
    let (folder, mut config) = (scratch_dir(), config());
    let place = |name: &str| folder.path().join(name);
    let mount = |version: &str| {
        for name in [
            "skills/pdf/SKILL.md",
            "skills/pdf/forms/tax.md",
            "memory/private.md",
        ] {
            let file = place(version).join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{name} of {version}")).unwrap();
        }
        symlink(version, place("..data_tmp")).unwrap();
        fs::rename(place("..data_tmp"), place("..data")).unwrap();
    };
    mount("..1");
    for name in ["skills", "memory"] {
        symlink(format!("..data/{name}"), place(name)).unwrap();
    }
    config["agents"]["defaults"]["workspace"] = json!(folder.path());
    config["gateway"] = tenants(&["ann"]);
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let ann = connect_as(&gateway, "ann").await;
    let read = |path: &str| ("read", json!({"path": path}));

    let shared = [
        "skills",
        "skills/pdf",
        "skills/pdf/SKILL.md",
        "skills/pdf/forms/tax.md",
    ];
    let found = results(&ann, "main", shared.map(read)).await;
    let expected = [
        "pdf/\n",
        "SKILL.md\nforms/\n",
        "skills/pdf/SKILL.md of ..1",
        "skills/pdf/forms/tax.md of ..1",
    ];
    assert_eq!(found.map(Result::unwrap), expected);
    let [top] = results(&ann, "main", [read(".")]).await;
    assert_eq!(top.unwrap(), "skills/\n");
    let private = [
        "memory/private.md",
        "..data/memory/private.md",
        "..1/memory/private.md",
    ];
    for result in results(&ann, "main", private.map(read)).await {
        assert_fails(&result, "no such file or folder");
    }

    mount("..2");
    fs::remove_dir_all(place("..1")).unwrap();
    let [changed] = results(&ann, "main", [read("skills/pdf/SKILL.md")]).await;
    assert_eq!(changed.unwrap(), "skills/pdf/SKILL.md of ..2");
}

on_both!(own: other_tenants_get_the_shared_files_only);

async fn other_tenants_get_the_shared_files_only(plan: Plan) {
    let (folder, mut config) = (scratch_dir(), config());
    let place = |name: &str| folder.path().join(name);
    for (name, text) in [
        ("agents.md", "house rules"),
        ("USER.md", "private user"),
        ("BOOTSTRAP.md", "private ritual"),
        ("memory/2026-01-02.md", "private memory"),
        ("skills/pdf/SKILL.md", "a skill"),
        ("docs/faq.md", "an answer"),
        ("docs/private.txt", "private draft"),
        ("..2026/SOUL.md", "a mounted soul"),
        ("..2026/MEMORY.md", "private mount"),
    ] {
        fs::create_dir_all(place(name).parent().unwrap()).unwrap();
        fs::write(place(name), text).unwrap();
    }
    for (link, target) in [
        ("..data", "..2026"),
        ("SOUL.md", "..data/SOUL.md"),
        ("TOOLS.md", "USER.md"),
        ("skills/up", ".."),
        ("skills/user", "../USER.md"),
    ] {
        symlink(target, place(link)).unwrap();
    }
    config["agents"]["defaults"]["workspace"] = json!(folder.path());
    config["agents"]["entries"] = json!({"main": {}, "help": {"sharedFiles": ["./docs/*.md"]}});
    config["gateway"] = tenants(&["ann"]);
    let gateway = plan.config(config).start().await;
    let ([owner], ann) = (gateway.clients().await, connect_as(&gateway, "ann").await);
    let read = |path: &str| ("read", json!({"path": path}));

    let prompt = async |client: &Client| {
        let request = client.turn("main", "ok").await.request(0).await;
        text_of(&request.body["messages"][0])
    };
    let anns = prompt(&ann).await;
    assert!(
        anns.contains("house rules") && anns.contains("a mounted soul"),
        "{anns}"
    );
    assert!(!anns.contains("private"), "{anns}");
    assert!(!ann.command("main", "/context").await.contains("USER.md"));
    assert!(prompt(&owner).await.contains("private user"));

    let absolute = place("USER.md");
    let private = [
        "USER.md",
        "memory",
        "memory/2026-01-02.md",
        "skills/../USER.md",
        "skills/up/USER.md",
        "skills/user",
        "TOOLS.md",
        "..data/MEMORY.md",
        absolute.to_str().unwrap(),
    ];
    for result in results(&ann, "main", private.map(read)).await {
        assert_fails(&result, "no such file or folder inside the workspace");
    }
    for result in results(&owner, "main", private.map(read)).await {
        result.unwrap();
    }
    let shared = [".", "skills/up", "./skills/pdf/SKILL.md", "SOUL.md"];
    let found = results(&ann, "main", shared.map(read))
        .await
        .map(Result::unwrap);
    assert_eq!(found[0], "AGENTS.md\nSOUL.md\nskills/\n");
    assert!(
        !found[1].contains("USER") && !found[1].contains("memory"),
        "{}",
        found[1]
    );
    assert_eq!(found[2..], ["a skill", "a mounted soul"]);

    let paths = ["docs", "docs/faq.md", "docs/private.txt", "agents.md"];
    let [listing, faq, draft, rules] = results(&ann, "agent:help:main", paths.map(read)).await;
    assert_eq!([listing.unwrap(), faq.unwrap()], ["faq.md\n", "an answer"]);
    assert!(draft.is_err() && rules.is_err());
}
