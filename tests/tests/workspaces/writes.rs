//! Two writers of one file lose nothing silently.

use futures_util::future::join_all;

use super::*;

on_both!(own:
    runs_that_change_one_file_at_once_keep_every_change,
    a_write_is_refused_if_the_file_changed_after_the_model_saw_it,
    a_version_that_the_model_never_saw_is_kept,
    of_two_saves_from_one_version_one_is_refused,
);

async fn runs_that_change_one_file_at_once_keep_every_change(plan: Plan) {
    let gateway = start(plan).await;
    let clients = gateway.clients_with(["ann"; 8]).await;
    let lines = |form: &str| String::from_iter((0..8).map(|number| format!("{form} {number}\n")));
    set(&clients[0], "list.md", &lines("open")).await;
    join_all(clients.iter().enumerate().map(async |(number, client)| {
        let calls = [
            edit(
                "list.md",
                &format!("open {number}"),
                &format!("done {number}"),
            ),
            append("log.md", &format!("line {number}")),
        ];
        results(client, &new_session(), calls)
            .await
            .map(Result::unwrap)
    }))
    .await;
    assert_eq!(get(&clients[0], "list.md").await.unwrap(), lines("done"));
    let log = get(&clients[0], "log.md").await.unwrap();
    let mut logged = Vec::from_iter(log.lines());
    logged.sort_unstable();
    assert_eq!(logged, Vec::from_iter(lines("line").lines()));
}

async fn a_write_is_refused_if_the_file_changed_after_the_model_saw_it(plan: Plan) {
    let gateway = start(plan).await;
    let [ann, elsewhere] = gateway.clients_with(["ann", "ann"]).await;
    set(&ann, "plan.md", "first").await;
    // The prompt has shown that there is no MEMORY.md.
    // The model has not had the result of a read in the same reply.
    let late = Answer::stream().hold().call("a", "read", read("plan.md").1);
    let late = late.call("b", "write", write("plan.md", "stale").1).call(
        "c",
        "write",
        write("MEMORY.md", "stale").1,
    );
    let answers = [
        calling(&[read("plan.md")]),
        late.finish(),
        calling(&[write("plan.md", "merged")]),
        Answer::text("done"),
    ];
    let run = ann.start(Run::new("main", answers)).await;
    run.request(1).await;
    let calls = [
        edit("plan.md", "first", "second"),
        write("MEMORY.md", "newer"),
    ];
    assert!(
        results(&elsewhere, "other", calls)
            .await
            .iter()
            .all(Result::is_ok)
    );
    run.release();
    let told = results_in(&run.request(3).await);
    assert!(
        told[2..4]
            .iter()
            .all(|it| it.contains("has changed the file"))
            && told[1] == "second",
        "{told:?}"
    );
    assert_eq!(get(&ann, "plan.md").await.unwrap(), "merged");
    assert_eq!(get(&ann, "MEMORY.md").await.unwrap(), "newer");
}

async fn a_version_that_the_model_never_saw_is_kept(plan: Plan) {
    let gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    for text in ["first", "second"] {
        let [written] = results(&ann, "main", [write("a.md", text)]).await;
        written.unwrap();
    }
    assert_eq!(
        names(&ann, "").await,
        ["a.md"],
        "a chat knows what it wrote"
    );
    ann.call("sessions.reset", json!({"key": "main"})).await;
    let [told] = results(&ann, "main", [write("a.md", "third")])
        .await
        .map(Result::unwrap);
    let kept = format!("replaced/{}", names(&ann, "replaced").await[0]);
    assert_holds(&told, &[&kept]);
    assert_eq!(get(&ann, &kept).await.unwrap(), "second");
    assert_eq!(get(&ann, "a.md").await.unwrap(), "third");
}

async fn of_two_saves_from_one_version_one_is_refused(plan: Plan) {
    let gateway = start(plan).await;
    let clients = gateway.clients_with(["cat", "dan", "cat", "dan"]).await;
    let hash = set(&clients[0], "old.md", "first").await["hash"].take();
    for (path, condition, value) in [
        ("old.md", "expectedHash", hash),
        ("new.md", "expectedMissing", json!(true)),
    ] {
        let saves = clients.iter().enumerate().map(|(number, client)| {
            client.request(
                "agents.workspace.set",
                json!({"path": path, "content": number.to_string(), condition: value}),
            )
        });
        let (won, lost): (Vec<_>, Vec<_>) = join_all(saves)
            .await
            .into_iter()
            .enumerate()
            .partition(|it| it.1.is_ok());
        assert_eq!(won.len(), 1);
        assert_eq!(get(&clients[0], path).await.unwrap(), won[0].0.to_string());
        for (_, refusal) in lost {
            assert_has!(json!(refusal.unwrap_err()), {"details": {"reason": "file-changed"}});
        }
    }
}
