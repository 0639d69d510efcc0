//! Interleavings that are too narrow to leave to chance, forced one at a time.

use claw_tests::{
    model::Answer,
    postgres::{Postgres, fresh_database},
    *,
};
use serde_json::json;
use sqlx::{Connection, PgConnection};

/// Holds every session's lock, so that writers line up behind it in a known order.
struct Gate {
    holder: PgConnection,
    observer: PgConnection,
}

impl Gate {
    async fn close(url: &str) -> Self {
        let mut holder = PgConnection::connect(url).await.unwrap();
        let lock = sqlx::raw_sql("BEGIN; SELECT 1 FROM sessions FOR UPDATE");
        lock.execute(&mut holder).await.unwrap();
        let observer = PgConnection::connect(url).await.unwrap();
        Self { holder, observer }
    }

    async fn holds_back(&mut self, writers: i64) {
        self.waiting_becomes(|waiting| waiting >= writers).await;
    }

    async fn waiting_becomes(&mut self, is_enough: impl Fn(i64) -> bool) {
        let count = "SELECT COUNT(*) FROM pg_stat_activity
                     WHERE datname = current_database() AND wait_event_type = 'Lock'";
        eventually("writers to wait for the lock", async || {
            let waiting = sqlx::query_scalar::<_, i64>(count).fetch_one(&mut self.observer);
            is_enough(waiting.await.unwrap())
        })
        .await;
    }

    async fn open(self) {
        self.holder.close().await.unwrap();
    }
}

/// Repeats a send, as a client would, until it is acknowledged.
async fn send_until_taken(client: &Client, run: &Run) {
    let send = async || {
        client
            .request("chat.send", run.params.clone())
            .await
            .is_ok()
    };
    eventually("the send to be taken", send).await;
}

#[tokio::test]
async fn a_send_that_races_the_end_of_a_run_is_never_stranded() {
    let database = fresh_database().await;
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", database.url());
    let gateway = plan.start().await;
    let [a, b] = gateway.clients().await;
    for sends_ahead in [0, 1] {
        let key = new_session();
        let (first, second) = (a.hang(&key).await, Run::answering(&key, "second"));
        let mut gate = Gate::close(database.url()).await;
        if sends_ahead == 0 {
            first.release();
            gate.holds_back(1).await;
        }
        tokio::join!(send_until_taken(&b, &second), async {
            gate.holds_back(sends_ahead).await;
            first.release();
            gate.holds_back(2).await;
            gate.open().await;
        });
        a.ends(&second, "final", "second").await;
        let expected = [&first.cue, "partial rest", &second.cue, "second"];
        assert_eq!(texts(&a.idle(&key).await), expected);
    }
}

#[tokio::test]
async fn a_pod_frozen_while_its_commit_waits_loses_both_commit_and_run() {
    let (database, key) = (fresh_database().await, new_session());
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", database.url());
    let mut gateway = plan.start().await;
    let [first] = gateway.clients().await;
    let answers = [Answer::hanging(), Answer::text("resumed")];
    let run = first.start(Run::new(&key, answers)).await;
    first.sees(&run, "partial").await;
    let frozen = gateway.take_holder(&run);
    let ([client], behind_frozen) = (gateway.clients().await, frozen.connect().await);

    let mut gate = Gate::close(database.url()).await;
    run.release();
    gate.holds_back(1).await;
    frozen.signal(Signal::SIGSTOP);
    gate.waiting_becomes(|writers| writers == 0).await;
    gate.open().await;
    client.ends(&run, "final", "resumed").await;

    frozen.signal(Signal::SIGCONT);
    behind_frozen.ends(&run, "final", "resumed").await;
    frozen.metric_becomes("claw_runs_active", 0.0).await;
    assert_eq!(texts(&client.idle(&key).await), [&run.cue, "resumed"]);
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_takes_effect_once() {
    let (postgres, key) = (Postgres::running().await, new_session());
    let relay = Relay::to(&postgres.address()).await;
    let url = format!("postgres://claw@{}/postgres", relay.address());
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", &url);
    let gateway = plan.start().await;
    let [a, b] = gateway.clients().await;
    let calling = Answer::stream().call("1", "missing", "{}").finish();
    let run = Run::new(&key, [calling, Answer::text("done")]);

    // The send and the tool call are committed, and the pod is told of neither.
    relay.leave_commits_unanswered(true);
    let refusal = a.refused("chat.send", run.params.clone()).await;
    assert_has!(refusal, {"code": "UNAVAILABLE", "retryable": true});
    let mut database = PgConnection::connect(&postgres.url()).await.unwrap();
    eventually("the tool call to be stored", async || {
        let count = sqlx::query_scalar::<_, i64>("SELECT COUNT(*) FROM entries");
        count.fetch_one(&mut database).await.unwrap() >= 2
    })
    .await;
    relay.leave_commits_unanswered(false);
    b.ends(&run, "final", "done").await;
    assert_has!(b.send(&run).await, {"status": "ok"});
    let roles = json!([{"role": "user"}, {"role": "assistant"}, {"role": "toolResult"}, {"role": "assistant"}]);
    assert_has(&b.idle(&key).await["messages"], roles);
    assert_eq!(run.requests().len(), 2);

    let last = a.hang(&key).await;
    relay.leave_commits_unanswered(true);
    last.release();
    for client in [&a, &b] {
        client.ends(&last, "final", "partial rest").await;
    }
    relay.leave_commits_unanswered(false);
    assert_has!(b.idle(&key).await, {"totalMessages": 6});
    assert_eq!(last.requests().len(), 1);

    // This send starts from the session as its pod last saw it, without a load.
    let again = Run::answering(&key, "once");
    relay.leave_commits_unanswered(true);
    let refusal = a.refused("chat.send", again.params.clone()).await;
    assert_has!(refusal, {"code": "UNAVAILABLE", "retryable": true});
    relay.leave_commits_unanswered(false);
    b.ends(&again, "final", "once").await;
    assert_has!(b.send(&again).await, {"status": "ok"});
    assert_has!(b.idle(&key).await, {"totalMessages": 8});
}

#[tokio::test]
async fn parallel_tool_results_whose_answers_are_lost_are_each_stored_once() {
    let (postgres, key) = (Postgres::running().await, new_session());
    let relay = Relay::to(&postgres.address()).await;
    let url = format!("postgres://claw@{}/postgres", relay.address());
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", &url);
    let gateway = plan.start().await;
    let [client] = gateway.clients().await;
    let calls = (0..4).fold(Answer::stream().hold(), |answer, id| {
        answer.call(&id.to_string(), "missing", json!({"id": id}))
    });
    let run = client
        .start(Run::new(&key, [calls.finish(), Answer::text("done")]))
        .await;
    run.request(0).await;

    relay.leave_commits_unanswered(true);
    run.release();
    client.ends(&run, "final", "done").await;
    relay.leave_commits_unanswered(false);
    assert_has!(client.idle(&key).await, {"totalMessages": 7});
    let usage = client.call("usage.list", json!({})).await;
    assert_has!(usage["days"][0]["models"], [{"calls": 2}]);
}

#[tokio::test]
async fn an_ending_that_the_bus_silently_loses_still_arrives() {
    let (mut gateway, key) = (Plan::new(Shape::Cluster).start().await, new_session());
    let [sender] = gateway.clients().await;
    let run = sender.hang(&key).await;
    // It joins after the run began, so it is not the holder.
    let relay = Relay::to(&gateway.nats().url().replace("nats://", "")).await;
    let mut serve = gateway.serve("viewer");
    let viewer = Pod::spawn(
        "viewer",
        serve.env("CLAW_NATS_URL", format!("nats://{}", relay.address())),
    );
    viewer.ready().await;
    let client = viewer.connect().await;

    relay.lose(Direction::ToClient);
    run.release();
    client.ends(&run, "final", "partial rest").await;
}

#[tokio::test]
async fn a_crash_between_two_tool_results_keeps_one_and_repeats_neither() {
    let config = json!({"agents": {"defaults": {"sandbox": {"writePaths": [open_root()]}}}, "tools": {"profile": "minimal", "alsoAllow": ["exec"]}});
    let mut gateway = Plan::new(Shape::Cluster).config(config).start().await;
    let (folder, key) = (open_dir(), new_session());
    let log = folder.path().join("log");
    let command = |rest| json!({"command": format!("echo ran >> '{}'; {rest}", log.display())});
    let calls = Answer::stream()
        .call("quick", "exec", command("echo the real result"))
        .call("slow", "exec", command("sleep 600"));
    let [first] = gateway.clients().await;
    let run = first
        .start(Run::new(&key, [calls.finish(), Answer::text("done")]))
        .await;
    let starts = || {
        std::fs::read_to_string(&log)
            .unwrap_or_default()
            .lines()
            .count()
    };
    eventually("one result, and both calls to have begun", async || {
        starts() == 2 && first.history(&key).await["totalMessages"] == 3
    })
    .await;

    let holder = gateway.take_holder(&run);
    let [client] = gateway.clients().await;
    holder.kill().await;
    client.ends(&run, "final", "done").await;
    let prompt = texts(&run.request(1).await.body);
    let [.., kept, lost] = &prompt[..] else {
        panic!("{prompt:?}")
    };
    assert!(
        kept.contains("the real result") && lost.contains("unknown"),
        "{prompt:?}"
    );
    assert_eq!(starts(), 2);
}

#[tokio::test]
async fn an_abort_stops_the_model_before_its_commit_and_still_drops_the_queue() {
    let database = fresh_database().await;
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", database.url());
    let (gateway, key) = (plan.start().await, new_session());
    let [a, b] = gateway.clients().await;
    let running = a.hang(&key).await;
    let queued = a.start(Run::answering(&key, "never")).await;

    let gate = Gate::close(database.url()).await;
    let (answer, ()) = tokio::join!(b.call("chat.abort", json!({"sessionKey": key})), async {
        running.disconnected(0).await;
        gate.open().await;
    });
    assert_has!(answer, {"runIds": [running.id, queued.id]});
    a.ends(&running, "aborted", "partial").await;
    assert_eq!(texts(&a.idle(&key).await), [&running.cue, "partial"]);
}
