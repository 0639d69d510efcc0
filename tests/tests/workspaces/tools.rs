//! The tools that read, write, edit, find and delete files.

use super::*;

on_both!(own:
    a_file_is_written_edited_found_and_deleted_by_its_tenant_alone,
    no_path_leaves_the_workspace_and_shared_files_stay_as_they_are,
    files_count_towards_the_storage_limit_until_they_are_deleted,
    a_written_file_outlives_its_pod,
);

async fn a_file_is_written_edited_found_and_deleted_by_its_tenant_alone(plan: Plan) {
    let gateway = start(plan).await;
    let [ann, elsewhere, bob] = gateway.clients_with(["ann", "ann", "bob"]).await;
    let tools = ann.turn("main", "ok").await.request(0).await;
    assert_eq!(
        offered(&tools).join(" "),
        "automations delete_file edit find_files memory_get memory_search message read session_status write"
    );

    let path = "Pläne/2027 plan.md";
    let calls = [
        write(path, "one\ntwo\ntwo\n"),
        edit(path, "one", "Größe"),
        read(path),
        write("empty", ""),
        read("."),
    ];
    let [_, _, text, _, listing] = results(&ann, "main", calls).await.map(Result::unwrap);
    assert_eq!([text, listing], ["Größe\ntwo\ntwo\n", "Pläne/\nempty\n"]);

    let partly = json!({"path": path, "edits": [{"oldText": "Größe", "newText": "x"}, {"oldText": "absent", "newText": "y"}]});
    let calls = [
        edit(path, "two", "2"),
        ("edit", partly),
        edit("absent", "a", "b"),
        write("Pläne", "x"),
        write("empty/a", "x"),
    ];
    let [twice, partly, absent, on_folder, in_file] = results(&elsewhere, "other", calls).await;
    assert_fails(&twice, "more than once");
    assert_fails(&partly, "is not in the file");
    assert_fails(&absent, "no such file");
    assert_fails(&on_folder, "is a folder");
    assert_fails(&in_file, "is a file");

    let find = |arguments| ("find_files", arguments);
    let searches = || {
        [
            find(json!({"pattern": "*.MD"})),
            find(json!({"pattern": "pläne"})),
            find(json!({"text": "GRÖß"})),
        ]
    };
    let found = results(&elsewhere, "other", searches())
        .await
        .map(Result::unwrap);
    let listed = format!("{path} (16 bytes)\n");
    assert_eq!(
        found,
        [listed.clone(), listed, format!("{path}:1: Größe\n")]
    );

    let delete = |path, recursive| ("delete_file", json!({"path": path, "recursive": recursive}));
    for (client, session) in [(&bob, "main"), (&ann, "agent:small:main")] {
        assert_eq!(
            results(client, session, searches())
                .await
                .map(Result::unwrap),
            ["Nothing was found."; 3]
        );
        for result in results(
            client,
            session,
            [read(path), edit(path, "Größe", "x"), delete("Pläne", true)],
        )
        .await
        {
            assert_fails(&result, "no such file");
        }
    }

    let calls = [
        delete("Pläne", false),
        delete(".", true),
        delete("Pläne", true),
        delete("empty", false),
    ];
    let [careless, all, folder, file] = results(&ann, "main", calls).await;
    assert_fails(&careless, "set recursive");
    assert_fails(&all, "cannot be deleted");
    assert!(folder.is_ok() && file.is_ok() && names(&ann, "").await.is_empty());
}

async fn no_path_leaves_the_workspace_and_shared_files_stay_as_they_are(plan: Plan) {
    let files = [
        ("AGENTS.md", "house rules"),
        ("skills/a/SKILL.md", "steps"),
        ("private.md", "private"),
    ];
    let (gateway, folder) = start_with(plan, config(), &files).await;
    let [ann, owner] = gateway.clients_with(["ann", TOKEN]).await;
    let outside = folder.path().with_extension("outside");
    for path in [
        "../a",
        "a/../../a",
        outside.to_str().unwrap(),
        "..\\a",
        "~/a",
        "C:\\a",
        "a\0b",
        &"a".repeat(300),
        "./~/a",
        "x/../C:/a",
    ] {
        for result in results(
            &ann,
            "main",
            [
                write(path, "x"),
                read(path),
                ("delete_file", json!({"path": path})),
            ],
        )
        .await
        {
            assert_fails(&result, "the path");
        }
    }
    for path in ["AGENTS.md", "./agents.MD", "x/../skills/a/skill.md"] {
        let calls = [
            write(path, "mine"),
            append(path, "mine"),
            edit(path, "s", "z"),
            ("delete_file", json!({"path": path})),
        ];
        for result in results(&ann, "main", calls).await {
            assert!(result.is_err(), "{path}: {result:?}");
        }
    }
    // A name that is not shared is free, and tells nothing of the folder's file.
    let calls = [
        ("find_files", json!({"text": "private"})),
        write("private.md", "mine"),
        read("private.md"),
    ];
    let [found, _, own] = results(&ann, "main", calls).await.map(Result::unwrap);
    assert_eq!([found, own], ["Nothing was found.", "mine"]);

    result(&owner, edit("AGENTS.md", "house", "my"))
        .await
        .unwrap();
    assert_holds(&system_prompt(&owner).await, &["my rules"]);
    assert_holds(&system_prompt(&ann).await, &["house rules"]);
    for (name, text) in files {
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), text);
    }
    assert!(!outside.exists());
}

async fn files_count_towards_the_storage_limit_until_they_are_deleted(plan: Plan) {
    let mut config = config();
    config["tenants"] = json!({"defaults": {"maxStorageBytes": 1_000_000}});
    let gateway = plan.config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let large = |letter: &str| json!({"path": letter, "content": letter.repeat(600_000)});
    ann.call("agents.workspace.set", large("a")).await;
    assert_has!(ann.refused("agents.workspace.set", large("b")).await, {"details": {"limit": "maxStorageBytes"}});
    assert_fails(
        &result(&ann, append("a", &"b".repeat(250_000))).await,
        "maxStorageBytes",
    );
    assert_eq!(get(&ann, "a").await.unwrap().len(), 600_000);
    put(&gateway, "bob", "b", &[b'b'; 600_000]).await;
    ann.call("agents.workspace.delete", json!({"path": "a"}))
        .await;
    ann.call("agents.workspace.set", large("b")).await;
    // A document's text is larger than the room that is left, and is read without being kept.
    put(&gateway, "bob", "c", &[b'c'; 300_000]).await;
    put(&gateway, "bob", "long.docx", &fixture("long.docx")).await;
    let [bob] = gateway.clients_with(["bob"]).await;
    assert_holds(
        &result(&bob, ("read", json!({"path": "long.docx", "offset": 4000})))
            .await
            .unwrap(),
        &["marmalade"],
    );
    set(&bob, "small", "There is still room.").await;
    // An edit needs no room for the version that it replaces.
    result(&ann, append("b", "one more line")).await.unwrap();
}

async fn a_written_file_outlives_its_pod(plan: Plan) {
    let mut gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let calls = [
        write("notes/a.md", "kept"),
        append("MEMORY.md", "Is vegetarian."),
    ];
    let run = ann
        .start(Run::new(
            "main",
            [
                calling(&calls),
                Answer::hanging(),
                calling(&[read("notes/a.md")]),
                Answer::text("done"),
            ],
        ))
        .await;
    run.request(1).await;
    gateway.take_holder(&run).signal(Signal::SIGKILL);
    if gateway.pods.is_empty() {
        gateway.add_pod().ready().await;
    }
    let resumed = run.request(3).await;
    assert_eq!(results_in(&resumed).last().unwrap(), "kept");
    assert_holds(&text_of(&resumed.body["messages"][0]), &["Is vegetarian."]);
    let [ann] = gateway.clients_with(["ann"]).await;
    assert_eq!(get(&ann, "MEMORY.md").await.unwrap(), "Is vegetarian.");
}

#[tokio::test]
async fn an_edit_keeps_a_file_as_windows_saved_it_and_a_long_line_is_read_in_parts() {
    let gateway = start(Plan::new(Shape::Single)).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    put(
        &gateway,
        "ann",
        "a.csv",
        b"Name;Gr\xf6\xdfe\r\nM\xfcller;1\r\n",
    )
    .await;
    result(&ann, edit("a.csv", "Größe\nMüller", "Größe\nJürgen"))
        .await
        .unwrap();
    assert_eq!(
        bytes(&gateway, "ann", "a.csv").await,
        "\u{feff}Name;Größe\r\nJürgen;1\r\n".as_bytes()
    );
    put(&gateway, "ann", "a.pdf", &fixture("report.pdf")).await;
    assert_fails(
        &result(&ann, edit("a.pdf", "PDF", "x")).await,
        "Only a text file",
    );

    for call in [
        write("a.pdf", "text"),
        write("new.XLSX", "a,b"),
        append("new.docx", "text"),
    ] {
        assert_fails(&result(&ann, call).await, "only text files");
    }
    put(&gateway, "ann", "sheet", &fixture("budget.xlsx")).await;
    assert_fails(
        &result(&ann, write("sheet", "a,b")).await,
        "Only a text file",
    );
    result(&ann, write("a.csv", "Größe\n1\n")).await.unwrap();
    assert_eq!(
        bytes(&gateway, "ann", "a.csv").await,
        "\u{feff}Größe\r\n1\r\n".as_bytes()
    );

    let line = String::from_iter((0..9000).map(|number| format!("ä{number},")));
    set(&ann, "long.json", &line).await;
    let given = async |call| {
        let run = start_calls(&ann, &new_session(), &[call]).await;
        results_in(&run.request(1).await).remove(0)
    };
    let first = given(read("long.json")).await;
    let (start, notice) = first.split_once('\n').unwrap();
    let column = notice.trim_end_matches(".]").rsplit(' ').next().unwrap();
    let rest = given(("read", json!({"path": "long.json", "column": column}))).await;
    assert_eq!(start.to_owned() + &rest, line);
}

#[tokio::test]
async fn rules_and_a_very_small_window_take_tools_away() {
    let mut config = config();
    config["agents"]["entries"] = json!({
        "main": {"tools": {"deny": ["write", "edit", "group:memory"]}},
        "blind": {"tools": {"deny": ["read", "group:openclaw"]}},
        "tiny": {"model": "gpt/tiny"},
        "chat": {"tools": {"profile": "messaging"}},
    });
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    for (agent, tools) in [
        ("main", "automations find_files message read session_status"),
        ("blind", "delete_file edit write"),
        ("tiny", "message read session_status"),
        ("chat", "message session_status"),
    ] {
        let request = ann
            .turn(&format!("agent:{agent}:main"), "ok")
            .await
            .request(0)
            .await;
        assert_eq!(offered(&request).join(" "), tools);
        assert_eq!(
            text_of(&request.body["messages"][0]).contains("MEMORY.md"),
            tools.contains("write")
        );
    }
}
