//! `claw-gateway chat` shows a request, and answers it.

use super::*;

on_both!(own: a_chat_shows_what_waits_and_only_a_line_with_its_id_answers);

async fn a_chat_shows_what_waits_and_only_a_line_with_its_id_answers(plan: Plan) {
    let (gateway, home) = start(plan, json!({})).await;
    let [a] = gateway.clients_with(["solo"]).await;
    let answers = [
        calling(&[exec("echo one\necho two")]),
        calling(&[exec("echo three")]),
        Answer::text("done"),
    ];
    let run = a.start(Run::new("main", answers)).await;
    let first = requested(&a, &run, "c0").await;
    let mut command = claw_gateway(home.path());
    let chat = Process::spawn(command.args([
        "chat",
        "--lines",
        "--token",
        "solo",
        "--url",
        &gateway.any_pod().url(),
    ]));
    chat.prints("approval needed: to run this\n  | echo one\n  | echo two\n")
        .await;
    let id = first["id"].as_str().unwrap();
    chat.write_stdin(&format!("/approve {id} allow-once\n/allow\n"));
    chat.prints("  | echo three\n").await;
    let second = pending(&a).await.remove(0);
    decide(&a, &second, "deny").await;
    a.ends(&run, "final", "done").await;
    assert_eq!(
        results_in(&run.request(2).await),
        ["one\ntwo\n".to_owned(), denial(&second, "user-denied")]
    );
    chat.prints("assistant: done\nyou: /allow\n").await;
    assert!(
        chat.stderr()
            .contains(&format!("[answer with /approve {id} "))
            && chat.stderr().contains("[approval: user-denied]")
    );
}
