//! Who said what, and whose runs they are.

use super::owners::start_team;
use super::*;

on_both!(own: a_teams_messages_name_their_authors, only_ones_own_runs_are_stoppable);

fn by(name: &str) -> Value {
    json!({"role": "user", "senderLabel": name, "__openclaw": {"senderId": format!("token:{name}"), "senderName": name}})
}

async fn a_teams_messages_name_their_authors(plan: Plan) {
    let gateway = start_team(plan).await;
    let [ann, bob, solo] = gateway.clients_with(["ann", "bob", "solo"]).await;
    let nobody = json!({"senderLabel": null, "__openclaw": {"senderId": null, "senderName": null}});
    ann.call("sessions.subscribe", json!({})).await;
    let first = ann.hang("plan").await;
    let waiting = bob.start(Run::answering("plan", "second")).await;
    assert_has!(ann.history("plan").await["pendingInputs"]["items"], [{"message": by("bob")}]);
    first.release();
    bob.ends(&waiting, "final", "second").await;
    ann.event("session.message", json!({"message": by("bob")}))
        .await;
    bob.command("plan", "/help").await;
    assert_has!(
        ann.idle("plan").await["messages"],
        [by("ann"), nobody, by("bob"), nobody, by("bob"), nobody]
    );

    ann.command("plan", "/new and a first message").await;
    assert!(
        items(&bob.idle("plan").await["messages"])
            .iter()
            .any(|it| has(it, &by("ann")))
    );
    solo.turn("plan", "alone").await;
    assert_has!(solo.idle("plan").await["messages"], [nobody, nobody]);
}

async fn only_ones_own_runs_are_stoppable(plan: Plan) {
    let gateway = start_team(plan).await;
    let [ann, bob, lead] = gateway.clients_with(["ann", "bob", "lead"]).await;
    let stoppable = async |client: &Client| {
        client.history("plan").await["sessionInfo"]["stoppableRunIds"].take()
    };
    let running = ann.hang("plan").await;
    assert_has!(stoppable(&bob).await, []);
    let waiting = bob.start(Run::hanging("plan")).await;
    assert_has!(stoppable(&ann).await, [running.id]);
    assert_has!(stoppable(&bob).await, [waiting.id]);
    assert_has!(stoppable(&lead).await, [running.id, waiting.id]);
    assert_has!(bob.abort(&waiting).await, {"aborted": true});
    assert_has!(stoppable(&bob).await, []);
}
