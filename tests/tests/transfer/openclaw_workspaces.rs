//! The workspaces, skills and documents in OpenClaw's state folder.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Place, after_memory_search, files, fixture};

fn write(place: &Place, path: &str, content: impl AsRef<[u8]>) {
    let path = place.path(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

fn skill(description: &str) -> String {
    format!("---\nname: {description}\ndescription: Does {description}.\n---\nSteps.")
}

#[tokio::test]
async fn the_agent_has_its_memory_skills_and_documents() {
    const SAVED_AS: &str = "report---0b9d0c1e-6f0a-4c55-9d43-0d0f6a3b7c11.pdf";
    for place in Place::both().await {
        for (path, content) in [
            ("workspace/USER.md", "Call her Annie."),
            ("workspace/memory.md", "\u{feff}Ann is vegetarian.\r\n"),
            (
                "workspace/memory/2026-01-02.md",
                "The boiler was serviced by Quentin.",
            ),
            ("workspace/skills/one/SKILL.md", &skill("baking")),
            ("workspace/.agents/skills/two/SKILL.md", &skill("sailing")),
            ("skills/one/SKILL.md", &skill("overridden")),
            ("skills/three/SKILL.md", &skill("knitting")),
        ] {
            write(&place, &format!("state/{path}"), content);
        }
        let pdf = std::fs::read(fixture("documents/report.pdf")).unwrap();
        write(&place, &format!("state/media/inbound/{SAVED_AS}"), &pdf);
        let sent = format!("/home/ann/.openclaw/media/inbound/{SAVED_AS}");
        let message = json!({"role": "user", "content": "Read it.", "MediaPaths": [sent]});
        write(
            &place,
            "state/agents/main/sessions/main.jsonl",
            json!({"message": message}).to_string(),
        );

        for words in [
            "files imported: 7. Already there: 0.",
            "files imported: 0. Already there: 7.",
        ] {
            place
                .run(&["import", "state", "--tenant", "ann"])
                .await
                .assert(true, words);
        }
        let export = place.succeeds(&["export", "--tenant", "ann"]).await.stdout;
        assert_eq!(files(&export)[&format!("main/uploads/{SAVED_AS}")], pdf);
        let (_gateway, ann) = place.serve_ann().await;
        let prompt = after_memory_search(&ann, "main", "boiler").await;
        for words in [
            "Annie",
            "vegetarian",
            "Quentin",
            "baking",
            "sailing",
            "knitting",
            r#"<attached_file name=\"report.pdf\""#,
        ] {
            assert!(prompt.contains(words), "{words} in {prompt}");
        }
        assert!(
            !prompt.contains("overridden") && !prompt.contains("too long to show"),
            "{prompt}"
        );
    }
}

#[tokio::test]
async fn each_workspace_is_found_where_the_config_of_a_copied_folder_puts_it() {
    let place = Place::sqlite();
    let config = "\u{feff}// JSON5\r\n{agents: {$include: 'agents.json5'}, gateway: {auth: {token: '${UNSET}'}}}";
    let agents = json!({"defaults": {"workspace": "~/clawd"}, "list": [
        {"id": "nested"},
        {"id": "Home", "default": true},
        {"id": "moved", "workspace": "C:\\Users\\ann\\.openclaw\\own"},
        {"id": "gone", "workspace": "~/gone"},
    ]});
    write(&place, "ann/.openclaw/openclaw.json", config);
    write(&place, "ann/.openclaw/agents.json5", agents.to_string());
    write(
        &place,
        "ann/.openclaw/agents/old/agent/auth-profiles.json",
        "{}",
    );
    for folder in [
        "clawd",
        "clawd/nested",
        ".openclaw/own",
        ".openclaw/workspace-old",
        ".openclaw/workspace",
    ] {
        write(&place, &format!("ann/{folder}/USER.md"), folder);
    }
    let outcome = place.run(&["import", "ann/.openclaw"]).await;
    outcome.assert(true, "the workspace of gone is left out");
    outcome.assert(true, "use --from");
    let expected = [
        ("home", "clawd"),
        ("moved", ".openclaw/own"),
        ("nested", "clawd/nested"),
        ("old", ".openclaw/workspace-old"),
    ];
    assert_eq!(
        files(&place.export().await),
        expected
            .map(|(agent, text)| (format!("{agent}/USER.md"), text.into()))
            .into()
    );

    write(&place, "ann/.openclaw/openclaw.json", "{agents:");
    place
        .run(&["import", "ann/.openclaw"])
        .await
        .assert(false, "the workspaces were not imported");
}

#[tokio::test]
async fn what_is_left_out_is_named() {
    let place = Place::sqlite();
    write(
        &place,
        "home/.openclaw/openclaw.json",
        "{agent: {workspace: '~'}}",
    );
    write(&place, "private.txt", "private");
    for path in [
        "docs/a.md",
        ".env.example",
        ".git/HEAD",
        "app/node_modules/x.js",
        ".env",
        "app/.ENV.local",
    ] {
        write(&place, &format!("home/{path}"), "text");
    }
    write(
        &place,
        "home/deploy",
        "-----BEGIN OPENSSH PRIVATE KEY-----\n",
    );
    let at = |name: &str| place.path("home").join(name);
    std::fs::File::create(at("film"))
        .unwrap()
        .set_len(20 << 20)
        .unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(at("socket")).unwrap();
    for (link, target) in [
        ("same", "docs"),
        ("out", "../private.txt"),
        ("settings", ".env"),
        ("config", ".openclaw/openclaw.json"),
        ("dangling", "nothing"),
        ("circle", "."),
    ] {
        symlink(target, at(link)).unwrap();
    }
    let outcome = place.run(&["import", "home/.openclaw"]).await;
    for (name, why) in [
        (".git", "it holds a tool's own data"),
        ("node_modules", "it holds a tool's own data"),
        (".env", "it may hold secrets"),
        (".ENV.local", "it may hold secrets"),
        ("deploy", "it may hold secrets"),
        ("settings", "it may hold secrets"),
        (".openclaw", "it belongs to the state folder"),
        ("config", "it belongs to the state folder"),
        ("film", "it is over the limit"),
        ("socket", "it is no regular file"),
        ("out", "it is a link that leaves the folder"),
        ("dangling", "it is a link that leads nowhere"),
        ("circle", "it is a link that leads nowhere"),
    ] {
        outcome.assert(true, &format!("/{name} is left out: {why}"));
    }
    assert_eq!(
        Vec::from_iter(files(&place.export().await).into_keys()),
        ["main/.env.example", "main/docs/a.md", "main/same/a.md"]
    );
}
