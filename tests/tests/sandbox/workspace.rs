//! A command's copy of its workspace.

use std::os::unix::fs::symlink;

use super::*;

on_both!(own: what_a_command_writes_is_there_for_the_next_on_any_pod, a_conflict_keeps_both_versions);

async fn what_a_command_writes_is_there_for_the_next_on_any_pod(plan: Plan) {
    let mut gateway = plan.config(config()).start().await;
    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    set(&ann, "in/data.csv", "1,2\n").await;
    set(&ann, "old", "old").await;
    let first = r"mkdir out; cp in/data.csv out/; rm old; printf '#!/bin/sh\necho ran' >tool; : >empty; echo 0 >count";
    assert_eq!(run(&ann, first).await.unwrap(), "(no output)");
    assert_eq!(names(&ann, "").await.join(" "), "in out count empty tool");
    assert_eq!(get(&ann, "out/data.csv").await.unwrap(), "1,2\n");
    // Each new session may be on another pod. The file's size never changes.
    for count in 1..=9 {
        run(&ann, "echo $(($(cat count) + 1)) >count")
            .await
            .unwrap();
        assert_eq!(get(&ann, "count").await.unwrap().trim(), count.to_string());
    }
    let write = ("write", json!({"path": "count", "content": "x"}));
    let [_, seen] = results(&ann, "main", [write, exec("cat count")]).await;
    assert_eq!(seen.unwrap(), "x");
    let swap = "rm -r out empty; echo file >out; mkdir empty; echo inner >empty/a";
    assert_eq!(run(&ann, swap).await.unwrap(), "(no output)");
    for _ in 0..4 {
        assert_eq!(
            run(&ann, "cat out empty/a").await.unwrap().trim(),
            "file\ninner"
        );
    }
    assert_eq!(run(&bob, "ls -A").await.unwrap(), "(no output)");

    gateway.restart().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    assert_eq!(
        run(&ann, "./tool; cat out").await.unwrap().trim(),
        "ran\nfile"
    );
}

async fn a_conflict_keeps_both_versions(plan: Plan) {
    let gateway = plan.config(config()).start().await;
    let ([ann], folder) = (gateway.clients_with(["ann"]).await, open_dir());
    for path in ["plan", "doomed", "untouched"] {
        set(&ann, path, "first").await;
    }
    let flags = folder.path().display();
    let command = format!(
        "printf command >plan; rm doomed; touch untouched {flags}/started; until [ -e {flags}/go ]; do sleep 0.05; done"
    );
    let meanwhile = async {
        eventually("the command to start", async || {
            folder.path().join("started").exists()
        })
        .await;
        for path in ["plan", "doomed", "untouched"] {
            set(&ann, path, "user").await;
        }
        fs::write(folder.path().join("go"), "").unwrap();
    };
    let (told, ()) = tokio::join!(run(&ann, &command), meanwhile);
    assert_holds(
        &told.unwrap(),
        &[
            "plan (theirs is replaced/plan-",
            "Not deleted, because somebody else",
        ],
    );
    let seen = run(
        &ann,
        "for f in plan replaced/* doomed untouched; do cat $f; echo; done",
    )
    .await;
    assert_eq!(seen.unwrap().trim(), "command\nuser\nuser\nuser");
}

#[tokio::test]
async fn only_changed_files_move_and_an_aborted_command_keeps_its_work() {
    let (_gateway, ann) = start(config()).await;
    set(&ann, "still", "a").await;
    let stamp = async || run(&ann, "stat -c '%i %z' still").await.unwrap();
    let before = stamp().await;
    set(&ann, "other", "b").await;
    assert_eq!(stamp().await, before);

    let work = Stubborn::new();
    let turn = start_calls(
        &ann,
        "main",
        &[exec(&format!("printf half >log; {}", work.command()))],
    )
    .await;
    work.started().await;
    ann.abort(&turn).await;
    eventually("the file to be saved", async || {
        get(&ann, "log").await.is_some_and(|it| it == "half")
    })
    .await;
}

#[tokio::test]
async fn links_and_special_files_lead_the_gateway_nowhere() {
    let ((_gateway, ann), outside) = (start(config()).await, scratch_dir());
    fs::write(outside.path().join("secret"), "secret").unwrap();
    set(&ann, "known", "mine").await;
    let place = outside.path().display();
    let command = format!(
        r#"ln -s {place}/secret file; ln -s {place} folder; ln -sf {place}/secret known; mkfifo pipe
        touch "$(printf 'a\377')" 'b\c' memory.md; echo fine >plain"#
    );
    let told = run(&ann, &command).await.unwrap();
    assert_holds(&told, &["no links", "pipe", "backslash", "letter case"]);
    assert_eq!(names(&ann, "").await, ["known", "plain"]);
    for path in ["file", "folder/secret", "pipe"] {
        set(&ann, path, "new").await;
    }
    assert_eq!(
        run(&ann, "cat known file folder/secret pipe")
            .await
            .unwrap(),
        "minenewnewnew"
    );
    assert_eq!(
        fs::read_to_string(outside.path().join("secret")).unwrap(),
        "secret"
    );
}

#[tokio::test]
async fn a_tenant_gets_only_the_shared_files_and_cannot_change_them() {
    let (folder, mut config) = (scratch_dir(), config());
    let place = |name: &str| folder.path().join(name);
    fs::create_dir(place("skills")).unwrap();
    fs::write(place("AGENTS.md"), "rules").unwrap();
    fs::write(place("private"), "private").unwrap();
    symlink("../private", place("skills/link")).unwrap();
    config["agents"]["defaults"]["workspace"] = json!(folder.path());
    let (gateway, ann) = start(config).await;
    assert_eq!(
        run(&ann, "find . ! -type d").await.unwrap().trim(),
        "./AGENTS.md"
    );
    for command in ["echo mine >AGENTS.md", "rm AGENTS.md"] {
        assert_holds(
            &run(&ann, command).await.unwrap(),
            &["read-only: AGENTS.md"],
        );
        assert_eq!(run(&ann, "cat AGENTS.md").await.unwrap(), "rules");
    }
    fs::write(place("AGENTS.md"), "newer").unwrap();
    assert_eq!(run(&ann, "cat AGENTS.md").await.unwrap(), "newer");

    let [owner] = gateway.clients().await;
    run(&owner, "printf ' too' >>private").await.unwrap();
    assert_eq!(get(&owner, "private").await.unwrap(), "private too");
    assert_eq!(fs::read_to_string(place("private")).unwrap(), "private");
}

#[tokio::test]
async fn a_file_past_a_limit_is_not_saved_and_the_model_is_told() {
    let mut config = config();
    config["tenants"] = json!({"defaults": {"maxStorageBytes": MIB}});
    let (_gateway, ann) = start(config).await;
    let command = "head -c 20M /dev/zero >huge; head -c 2M /dev/urandom >large; echo fits >small";
    let told = run(&ann, command).await.unwrap();
    assert_holds(&told, &["19464192 bytes: huge", "1048576", ": large"]);
    assert_eq!(run(&ann, "ls").await.unwrap().trim(), "small");
    let told = run(&ann, r"mv small 'no\name'").await.unwrap();
    assert_holds(&told, &["Not deleted"]);
    assert_eq!(run(&ann, "cat small").await.unwrap().trim(), "fits");
}

#[tokio::test]
async fn a_file_and_a_folder_of_one_name_stop_no_command() {
    let (gateway, ann) = start(config()).await;
    set(&ann, "a", "file").await;
    set(&ann, "b", "inner").await;
    let clash = sqlx::query("UPDATE workspace_files SET path = 'a/b' WHERE path = 'b'");
    clash.execute(&mut gateway.database().await).await.unwrap();
    assert_holds(
        &run(&ann, "cat a; rm a").await.unwrap(),
        &["file\n", "Left out", "a/b"],
    );
    assert_eq!(run(&ann, "cat a/b").await.unwrap(), "inner");
}

#[tokio::test]
async fn emptying_the_temporary_folder_loses_no_file() {
    let (_gateway, ann) = start(config()).await;
    let copy = run(&ann, "printf kept >file; pwd").await.unwrap();
    fs::remove_dir_all(std::path::Path::new(copy.trim()).parent().unwrap()).unwrap();
    assert_eq!(run(&ann, "cat file").await.unwrap(), "kept");
}

#[tokio::test]
async fn nothing_is_deleted_unless_every_written_file_is_saved() {
    let mut config = config();
    config["tenants"] = json!({"defaults": {"maxStorageBytes": MIB}});
    let (_gateway, ann) = start(config).await;
    set(&ann, "data/a", "one").await;
    set(&ann, "n.txt", "two").await;
    for command in [
        "head -c 20M /dev/zero >all.tar; rm -r data n.txt",
        "head -c 2M /dev/urandom >all.tar; rm -r data n.txt",
        r#"mv n.txt "$(printf 'n\377')""#,
        "rm -r data; head -c 20M /dev/zero >data",
        "rm -r data; head -c 2M /dev/urandom >data",
        "rm n.txt; mkdir n.txt; head -c 2M /dev/urandom >n.txt/a",
        "rm -r data; echo fits >data; head -c 2M /dev/urandom >all.tar",
    ] {
        let told = run(&ann, command).await.unwrap();
        assert_holds(&told, &["Not saved", "Not deleted, because a file that"]);
        assert_eq!(names(&ann, "").await, ["data", "n.txt"], "{command}");
        assert_eq!(run(&ann, "cat data/a n.txt").await.unwrap(), "onetwo");
    }
    let swap = "mv data/a a; rmdir data; mv a data; rm n.txt";
    assert_eq!(run(&ann, swap).await.unwrap(), "(no output)");
    assert_eq!(names(&ann, "").await, ["data"]);
    assert_eq!(get(&ann, "data").await.unwrap(), "one");
}

#[tokio::test]
async fn a_replaced_version_is_kept_if_another_file_is_not_saved() {
    let (_gateway, ann) = start(config()).await;
    set(&ann, "a", "one").await;
    set(&ann, "b", "two").await;
    let told = run(&ann, r"mv a 'no\name'; mv b a").await.unwrap();
    assert_holds(&told, &["Not saved", "a (the old one is replaced/a-"]);
    assert_eq!(run(&ann, "cat replaced/* a b").await.unwrap(), "onetwotwo");
}

#[tokio::test]
async fn paths_that_are_too_long_alone_or_together_are_not_kept() {
    let (_gateway, ann) = start(config()).await;
    for (depth, files) in [(98, 1), (7, 5000)] {
        let program = format!(
            "import os\nfor _ in range({depth}): os.mkdir('d' * 250); os.chdir('d' * 250)\n\
            for i in range({files}): open(str(i), 'w').close()"
        );
        let told = run(&ann, &python(&program)).await.unwrap();
        assert_holds(&told, &["No change", "2048 bytes", "8 MiB of paths"]);
        assert_eq!(run(&ann, "ls").await.unwrap(), "(no output)");
    }
}

#[tokio::test]
async fn a_new_git_repository_works_in_a_fresh_copy() {
    let (mut gateway, ann) = start(config()).await;
    let init = "git init -q -b main --template= repo && echo $GIT_CONFIG_NOSYSTEM";
    assert_eq!(run(&ann, init).await.unwrap().trim(), "1");
    gateway.restart().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let branch = run(&ann, "git -C repo symbolic-ref HEAD").await;
    assert_eq!(branch.unwrap().trim(), "refs/heads/main");
}
