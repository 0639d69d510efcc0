//! A write that the database always refuses, and rows that cannot be read.

use claw_tests::{postgres::fresh_database, *};
use serde_json::json;
use sqlx::{AssertSqlSafe, Executor};

on_both!(own:
    a_run_whose_write_is_refused_ends_as_an_error_and_the_session_goes_on,
    a_waiting_message_that_cannot_be_used_ends_as_an_error_once,
    an_unreadable_session_harms_no_other_and_can_be_deleted,
    an_unreadable_entry_leaves_the_rest_of_its_session_usable,
    retention_passes_over_a_session_that_cannot_be_deleted,
);

async fn sql(gateway: &Deployment, statements: &str) {
    let mut database = gateway.database().await;
    let script = sqlx::raw_sql(AssertSqlSafe(statements.to_owned()));
    database.execute(script).await.unwrap();
}

/// Makes a trigger that refuses each `event`, such as `INSERT ON entries`, where `condition` holds.
async fn refuse(gateway: &Deployment, event: &str, condition: &str) {
    let name = unique("refuse");
    let head = format!("CREATE TRIGGER {name} BEFORE {event} FOR EACH ROW WHEN ({condition})");
    let trigger = match gateway.pods.len() {
        1 => format!("{head} BEGIN SELECT RAISE(ABORT, 'forbidden'); END"),
        _ => format!(
            "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''forbidden''; END';
             {head} EXECUTE FUNCTION {name}()"
        ),
    };
    sql(gateway, &trigger).await;
}

async fn logs(gateway: &Deployment, words: &str) {
    let is_logged = async || gateway.pods.iter().any(|pod| pod.stderr().contains(words));
    eventually(words, is_logged).await;
}

async fn a_run_whose_write_is_refused_ends_as_an_error_and_the_session_goes_on(plan: Plan) {
    let gateway = plan.start().await;
    let [client] = gateway.clients().await;
    refuse(&gateway, "INSERT ON entries", "NEW.body LIKE '%poison%'").await;
    let run = client.start(Run::answering("main", "poison")).await;
    assert_has!(client.ending(&run.id).await, {"state": "error"});
    assert_eq!(run.requests().len(), 1);
    logs(&gateway, "forbidden").await;
    client.turn("main", "fine").await;

    let refused = Run::answering("main", "").with("message", "poison");
    assert_has!(client.refused("chat.send", refused.params).await, {"code": "UNAVAILABLE", "retryable": null});

    // The reply is kept where only its usage is refused, and the run ends where no reply is taken.
    refuse(&gateway, "INSERT ON token_usage", "1 = 1").await;
    let run = client.start(Run::answering("main", "kept")).await;
    client.ends(&run, "error", "kept").await;
    refuse(&gateway, "INSERT ON entries", "NEW.body LIKE '%assistant%'").await;
    let run = client.hang("main").await;
    let next = client.start(Run::answering("main", "lost too")).await;
    run.release();
    for run in [run, next] {
        assert_has!(client.ending(&run.id).await, {"state": "error"});
        assert_eq!(run.requests().len(), 1);
    }
    client.idle("main").await;
}

async fn a_waiting_message_that_cannot_be_used_ends_as_an_error_once(plan: Plan) {
    let gateway = plan.start().await;
    let [client] = gateway.clients().await;
    refuse(&gateway, "INSERT ON entries", "NEW.body LIKE '%poison%'").await;
    for mode in ["followup", "steer", "collect"] {
        let key = new_session();
        let first = client.hang(&key).await;
        let waiting = |text| Run::answering(&key, text).with("queueMode", mode);
        let unreadable = client.start(waiting("never")).await;
        let refused = client
            .start(waiting("never").with("message", "poison"))
            .await;
        let last = client.start(Run::answering(&key, "last")).await;
        let damage = "input = '{', input_preview = '{'";
        sql(
            &gateway,
            &format!(
                "UPDATE runs SET {damage} WHERE run_id = '{}'",
                unreadable.id
            ),
        )
        .await;
        sql(
            &gateway,
            &format!("UPDATE runs SET options = '[' WHERE run_id = '{}'", last.id),
        )
        .await;
        assert_has!(client.history(&key).await["pendingInputs"], {"total": 3});
        first.release();
        client.ends(&first, "final", "partial rest").await;
        for run in [&unreadable, &refused] {
            assert_has!(client.ending(&run.id).await, {"state": "error"});
        }
        client.ends(&last, "final", "last").await;
        assert_eq!(
            [&first, &unreadable].map(|run| run.requests().len()),
            [1, 0]
        );
    }
}

async fn an_unreadable_session_harms_no_other_and_can_be_deleted(plan: Plan) {
    let gateway = plan.start().await;
    let [client] = gateway.clients().await;
    client.turn("sound", "ok").await;
    let run = client.hang("damaged").await;
    sql(
        &gateway,
        "UPDATE sessions SET details = '{\"title\": 7' WHERE key LIKE '%damaged'",
    )
    .await;
    run.release();
    client.ends(&run, "final", "partial rest").await;
    assert!(gateway.stores("\"title\": 7").await || gateway.stores("&quot;title&quot;: 7").await);

    let list = client.call("sessions.list", json!({})).await;
    assert_has!(list["sessions"], [{"key": "agent:main:damaged", "status": "failed"}, {"status": "done"}]);
    logs(&gateway, "a session's row is damaged").await;
    assert_eq!(texts(&client.history("damaged").await)[1], "partial rest");
    let refusal = client
        .refused("chat.send", Run::answering("damaged", "").params)
        .await;
    assert_has!(refusal, {"message": "the session's stored data cannot be read", "retryable": null});

    let export = Process::spawn(&mut gateway.command("export"));
    assert_eq!(export.exit_status().await.code(), Some(1));
    assert!(
        export.stdout().contains("agent:main:sound")
            && export.stderr().contains("agent:main:damaged")
    );

    assert_has!(client.call("sessions.delete", json!({"key": "damaged"})).await, {"deleted": true});
    client.turn("damaged", "afresh").await;
}

async fn an_unreadable_entry_leaves_the_rest_of_its_session_usable(plan: Plan) {
    let gateway = plan.start().await;
    let [client] = gateway.clients().await;
    client.seed("main", &["before", "broken"]).await;
    sql(
        &gateway,
        "UPDATE entries SET body = 'x' WHERE body LIKE '%broken%'",
    )
    .await;
    client.turn("main", "after").await;
    let shown = texts(&client.history("main").await);
    assert!(shown[0] == "before" && shown[1].contains("cannot be read") && shown[3] == "after");
}

async fn retention_passes_over_a_session_that_cannot_be_deleted(plan: Plan) {
    let config = json!({"session": {"deleteAfterIdleSeconds": 3600}});
    let gateway = plan.config(config).start().await;
    let [client] = gateway.clients().await;
    for key in ["stuck", "damaged", "sound"] {
        client.seed(key, &["a note"]).await;
    }
    refuse(&gateway, "DELETE ON sessions", "OLD.key LIKE '%stuck'").await;
    let age = "UPDATE sessions SET details = 'x' WHERE key LIKE '%damaged'; UPDATE sessions SET updated_at = id";
    sql(&gateway, age).await;
    let only_stuck = json!({"sessions": [{"key": "agent:main:stuck"}]});
    let is_done = async || has(&client.call("sessions.list", json!({})).await, &only_stuck);
    eventually("the other sessions to go", is_done).await;
    logs(&gateway, "forbidden").await;
}

#[tokio::test]
async fn missing_grants_are_named_at_the_start_and_those_named_are_enough() {
    let database = fresh_database().await;
    let plan = |url: &str| Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", url);
    let mut owner = plan(database.url()).start().await;
    owner.pods.clear();
    let role = unique("role");
    let create = format!(
        "CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA public TO {role}; GRANT SELECT ON _sqlx_migrations, sessions TO {role};
        REVOKE EXECUTE ON FUNCTION check_tenant_limits FROM PUBLIC"
    );
    sql(&owner, &create).await;

    let mut gateway = plan(&database.url().replace("claw@", &format!("{role}@")))
        .config(json!({"tenants": {"defaults": {"maxConcurrentRuns": 1}}}))
        .prepare()
        .await;
    let pod = Process::spawn(&mut gateway.serve("pod"));
    assert_eq!(pod.exit_status().await.code(), Some(1));
    let error = pod.stderr();
    assert!(
        error.contains(&format!(
            "GRANT INSERT, UPDATE, DELETE ON sessions TO {role};"
        )),
        "{error}"
    );
    sql(&owner, error.split_once("run: ").unwrap().1).await;

    gateway.restart().await;
    let [client] = gateway.clients().await;
    let attached = Run::answering("work", "seen").with("attachments", crate::attachments::image());
    let run = client.start(attached).await;
    client.ends(&run, "final", "seen").await;
    client.call("sessions.delete", json!({"key": "work"})).await;
    assert!(
        gateway
            .pods
            .iter()
            .all(|pod| !pod.stderr().contains("denied"))
    );
}
