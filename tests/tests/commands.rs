//! Slash commands, and the queue modes that join a message to another's turn.

use claw_protocol::Scope;
use claw_tests::{model::Answer, *};
use serde_json::json;

on_both!(shared:
    commands_are_shown_and_kept_but_the_model_does_not_see_them,
    new_starts_afresh_and_needs_admin,
    steering_joins_the_running_turn,
    collected_messages_share_the_next_turn,
);

async fn commands_are_shown_and_kept_but_the_model_does_not_see_them(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let help = a.command(&key, " /HELP ").await;
    let listed = a.call("commands.list", json!({})).await;
    let aliases: Vec<_> = items(&listed["commands"])
        .iter()
        .map(|command| command["textAliases"][0].as_str().unwrap())
        .collect();
    assert_eq!(
        aliases,
        [
            "/stop", "/new", "/reset", "/compact", "/approve", "/status", "/context", "/help"
        ]
    );
    assert!(aliases.iter().all(|alias| help.contains(alias)));
    let run = a.hang(&key).await;
    let status = b.command(&key, "/status").await;
    assert!(
        status.contains("custom/scripted") && status.contains("1 running"),
        "{status}"
    );
    run.release();
    assert_eq!(
        texts(&b.idle(&key).await),
        [
            " /HELP ",
            &help,
            &run.cue,
            "/status",
            &status,
            "partial rest"
        ]
    );

    let path = Run::answering(&key, "a path");
    let message = format!("/usr/bin {}", path.cue);
    let path = a.start(path.with("message", &*message)).await;
    assert_eq!(
        texts(&path.request(0).await.body)[1..],
        [&run.cue, "partial rest", &message]
    );
}

async fn new_starts_afresh_and_needs_admin(gateway: &Deployment) {
    let ([admin], key) = (gateway.clients().await, new_session());
    let writer = Client::connect(&gateway.any_pod().url(), |options| {
        options.scopes = vec![Scope::Write]
    })
    .await
    .unwrap();
    for command in ["/new", "/reset", "/compact"] {
        let params = json!({"sessionKey": key, "message": command, "idempotencyKey": "k"});
        assert_has!(writer.refused("chat.send", params).await, {"code": "FORBIDDEN"});
    }
    writer.command(&key, "/status").await;

    admin.turn(&key, "secret-A").await;
    let reply = admin.command(&key, "/reset").await;
    assert_eq!(texts(&admin.history(&key).await), ["Reset", &reply]);
    let running = admin.hang(&key).await;
    assert_eq!(
        texts(&running.request(0).await.body)[1..],
        [running.cue.as_str()]
    );

    let first = Run::answering(&key, "hello");
    let message = format!("/new {}", first.cue);
    let first = admin.start(first.with("message", message)).await;
    admin.ends(&first, "final", "hello").await;
    running.disconnected(0).await;
    assert_eq!(
        texts(&first.request(0).await.body)[1..],
        [first.cue.as_str()]
    );
    assert_has!(admin.send(&first).await, {"status": "ok"});
    assert_eq!(
        texts(&admin.history(&key).await),
        ["Reset", &first.cue, "hello"]
    );
}

async fn steering_joins_the_running_turn(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let run = a.hang(&key).await;
    let steer = b
        .start(
            Run::new(&key, [Answer::stream().delta("turned").hold().finish()])
                .with("queueMode", "steer"),
        )
        .await;
    run.release();
    b.sees(&run, "partial rest\n\nturned").await;
    steer.release();
    b.ends(&run, "final", "partial rest\n\nturned").await;
    b.ends(&steer, "final", "").await;
    assert_eq!(
        texts(&steer.request(0).await.body)[1..],
        [&run.cue, "partial rest", &steer.cue]
    );
    assert_eq!(
        texts(&a.idle(&key).await),
        [&run.cue, "partial rest", &steer.cue, "turned"]
    );

    let idle = a
        .start(Run::answering(&key, "its own").with("queueMode", "steer"))
        .await;
    a.ends(&idle, "final", "its own").await;
}

async fn collected_messages_share_the_next_turn(gateway: &Deployment) {
    let ([a, b], key) = (gateway.clients().await, new_session());
    let run = a.hang(&key).await;
    let first = a
        .start(Run::answering(&key, "never").with("queueMode", "collect"))
        .await;
    let second = b
        .start(Run::answering(&key, "both").with("queueMode", "collect"))
        .await;
    run.release();
    b.ends(&first, "final", "both").await;
    b.ends(&second, "final", "").await;
    assert!(first.requests().is_empty());
    assert_eq!(
        texts(&b.idle(&key).await),
        [&run.cue, "partial rest", &first.cue, &second.cue, "both"]
    );
}
