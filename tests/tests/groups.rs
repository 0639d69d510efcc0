//! Reads and commits of many sessions that share a Postgres statement. A slow link makes them overlap.

use std::time::Duration;

use claw_tests::{model::Answer, postgres::Postgres, *};
use futures_util::future::{OptionFuture, join_all};
use serde_json::{Value, json};
use sqlx::Executor;

use crate::contention::{limited_user, run_limits};
use crate::tools::{calling, results_in};

const PEOPLE: usize = 12;
/// It must pass through two layers of JSON and SQL unchanged.
const ODD_TEXT: &str = "\"run\":0, 'a' \\u0000 \\ $1 größe 🦀\u{1}";

struct Company {
    gateway: Deployment,
    /// Each has a tenant of their own, and a session `main`.
    people: Vec<Client>,
    relay: Relay,
    _postgres: Postgres,
}

fn name(index: usize) -> String {
    format!("person-{index}")
}

impl Company {
    /// A reply costs 0.2.
    async fn start(tenants: Value) -> Self {
        let postgres = Postgres::running().await;
        let relay = Relay::to(&postgres.address()).await;
        let url = format!("postgres://claw@{}/postgres", relay.address());
        let mut tokens =
            Vec::from_iter((0..PEOPLE).map(|it| json!({"name": name(it), "token": name(it)})));
        tokens.push(json!({"name": "ops", "token": "ops", "scopes": ["operator.admin"], "crossTenant": true}));
        let model = json!({"id": "main", "cost": {"input": 10_000, "output": 30_000}});
        let config = json!({
            "gateway": {"auth": {"tokens": tokens}},
            "models": {"providers": {"lab": {"baseUrl": "${MODEL_URL}", "models": [model]}}},
            "agents": {"defaults": {"model": "lab/main"}},
            "tenants": {"defaults": {"maxConcurrentRuns": 20, "monthlyBudget": 100}, "entries": tenants},
        });
        let plan = Plan::new(Shape::Single).config(config);
        let gateway = plan.variable("CLAW_DATABASE_URL", &url).start().await;
        let join = async |index| {
            let person = gateway.pods[0].connect_with(&name(index)).await;
            person.turn("main", "first").await;
            person
        };
        let people = join_all((0..PEOPLE).map(join)).await;
        relay.add_round_trip(Duration::from_millis(30));
        Self {
            gateway,
            people,
            relay,
            _postgres: postgres,
        }
    }

    async fn grouped(&self, kind: &str, outcome: &str) -> f64 {
        let series = format!(r#"claw_grouped_requests_total{{kind="{kind}",outcome="{outcome}"}}"#);
        self.gateway.pods[0].metric(&series).await
    }

    /// Checks the sums for the gateway, for its users and for budgets.
    async fn has_counted(&self, calls: usize) {
        let [ops] = self.gateway.clients_with(["ops"]).await;
        assert_has!(ops.call("usage.report", json!({})).await["days"], [{"calls": calls, "totalTokens": 14 * calls}]);
        let mut database = self.gateway.database().await;
        for sum in [
            "SELECT CAST(SUM(input_cost + output_cost) AS BIGINT) FROM token_usage",
            "SELECT CAST(SUM(cost) AS BIGINT) FROM monthly_spend",
            "SELECT CAST(SUM(cost) AS BIGINT) FROM gateway_spend",
        ] {
            let billionths: i64 = sqlx::query_scalar(sum)
                .fetch_one(&mut database)
                .await
                .unwrap();
            assert_eq!(billionths, calls as i64 * 200_000_000, "{sum}");
        }
    }
}

#[tokio::test]
async fn each_member_gets_its_own_files_entries_and_spend() {
    let company = Company::start(json!({})).await;
    let chat = async |(index, person): (usize, &Client)| {
        let own = |what: &str| format!("{what} of {} {ODD_TEXT}", name(index));
        for path in ["USER.md", "notes.md"] {
            person
                .call(
                    "agents.workspace.set",
                    json!({"path": path, "content": own(path)}),
                )
                .await;
        }
        person.turn("second", "first").await;
        join_all(["main", "second"].map(async |key| {
            let (reading, reply) = (calling(&[("read", json!({"path": "notes.md"}))]), own(key));
            let run = person
                .start(Run::new(key, [reading, Answer::text(&reply)]))
                .await;
            person.ends(&run, "final", &reply).await;
            let request = run.request(1).await;
            let prompt = request.body["messages"][0]["content"].as_str().unwrap();
            assert!(prompt.contains(&own("USER.md")), "{prompt}");
            assert_eq!(results_in(&request), [own("notes.md")]);
            let history = person.idle(key).await;
            assert_eq!(texts(&history).last(), Some(&reply));
            assert_eq!(items(&history["messages"]).len(), 6);
            assert_has!(person.send(&run).await, {"status": "ok"});
        }))
        .await;
        assert_has!(person.call("usage.list", json!({})).await["days"], [{"cost": 1.2}]);
    };
    join_all(company.people.iter().enumerate().map(chat)).await;
    company.has_counted(6 * PEOPLE).await;
    for kind in ["commit", "read"] {
        assert!(company.grouped(kind, "shared").await > 0.0, "{kind}");
    }

    // A pod that catches up reads the run of each ending from the log.
    let wrong = r#"SELECT COUNT(*) FROM changes, json_array_elements(CAST(facts AS JSON)) AS fact WHERE fact ->> 'run' IS NOT NULL
        AND NOT EXISTS (SELECT FROM runs WHERE id = CAST(fact ->> 'run' AS BIGINT) AND runs.session = changes.session
            AND at IN (started_at, ended_at))"#;
    let wrong = sqlx::query_scalar::<_, i64>(wrong);
    assert_eq!(
        wrong
            .fetch_one(&mut company.gateway.database().await)
            .await
            .unwrap(),
        0
    );
}

#[tokio::test]
async fn a_member_that_is_refused_outdated_or_locked_fails_no_other() {
    let company = Company::start(json!({name(PEOPLE - 1): {"monthlyBudget": 0.1}})).await;
    let (spent, others) = company.people.split_last().unwrap();
    let (mut database, mut calls) = (company.gateway.database().await, PEOPLE);
    let all_chat = || join_all(others.iter().map(|it| it.turn("main", "again")));
    let repeated = || company.grouped("commit", "repeated");

    // A tenant that has failed stays out of groups for a while, so each has a fault only in one round of many.
    let (before, mut rounds) = (repeated().await, (0..others.len()).cycle());
    eventually("a group with a send that is over its budget", async || {
        let is_due = rounds.next() == Some(0);
        // The pod then remembers the session, so this send needs no read and commits with the others.
        spent
            .call(
                "sessions.patch",
                json!({"key": "main", "label": unique("label")}),
            )
            .await;
        let send = || spent.refused("chat.send", Run::answering("main", "no").params);
        let chat = async |people: &[Client]| {
            join_all(people.iter().map(|it| it.turn("main", "again"))).await
        };
        let refused = OptionFuture::from(is_due.then(send));
        let (_, refusal, _) = tokio::join!(chat(&others[..4]), refused, chat(&others[4..]));
        refusal.inspect(|it| assert_has!(it, {"details": {"limit": "monthlyBudget"}}));
        calls += others.len();
        repeated().await > before
    })
    .await;

    let before = repeated().await;
    eventually(
        "a group with a session that the pod remembers wrongly",
        async || {
            let change = sqlx::query("UPDATE sessions SET rev = rev + 1 WHERE tenant = $1");
            database
                .execute(change.bind(name(rounds.next().unwrap())))
                .await
                .unwrap();
            calls += all_chat().await.len();
            repeated().await > before
        },
    )
    .await;

    let lock = "BEGIN; SELECT FROM sessions WHERE tenant = 'person-10' FOR UPDATE";
    database.execute(lock).await.unwrap();
    let (locked, free) = others.split_last().unwrap();
    tokio::join!(
        async {
            join_all(free.iter().map(|it| it.turn("main", "again"))).await;
            database.execute("COMMIT").await.unwrap();
        },
        locked.turn("main", "again"),
    );
    calls += others.len();

    company.has_counted(calls).await;
    for person in others {
        let turns = 1 + (calls - PEOPLE) / others.len();
        assert_eq!(texts(&person.idle("main").await).len(), 2 * turns);
    }
    assert_eq!(texts(&spent.idle("main").await).len(), 2);
}

#[tokio::test]
async fn a_group_whose_answer_is_lost_is_stored_once() {
    let company = Company::start(json!({})).await;
    let runs = join_all(company.people.iter().map(|it| it.hang("main"))).await;
    company.relay.leave_commits_unanswered(true);
    runs.iter().for_each(|run| run.release());
    for (person, run) in company.people.iter().zip(&runs) {
        person.ends(run, "final", "partial rest").await;
        assert_eq!(
            texts(&person.idle("main").await)[2..],
            [&run.cue, "partial rest"]
        );
    }
    company.relay.leave_commits_unanswered(false);
    company.has_counted(2 * PEOPLE).await;
}

#[tokio::test]
async fn a_poll_does_not_read_the_commits_of_tenants_that_its_pod_does_not_follow() {
    const COMMITS: i64 = 20_000;
    let company = Company::start(json!({})).await;
    let mut database = company.gateway.database().await;
    let insert = "INSERT INTO changes SELECT -number, 1, 'other', 'main', number % 500, number, now_ms + 60000, '[]'
        FROM generate_series(1, 20000) AS number, clock; ANALYZE changes";
    database.execute(insert).await.unwrap();
    let mut counts = async || {
        let select = "SELECT seq_scan + idx_scan, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'changes'";
        sqlx::query_as::<_, (i64, i64)>(select)
            .fetch_one(&mut database)
            .await
            .unwrap()
    };
    let mut last = counts().await;
    let first = last;
    for _ in 0..3 {
        let scans = last.0;
        eventually("a poll", async || {
            last = counts().await;
            last.0 > scans
        })
        .await;
    }
    assert!(last.1 - first.1 < COMMITS, "{first:?} {last:?}");
}

/// Slow commits make the groups of three pods overlap, each with too few runs to come near the limit by itself.
#[tokio::test]
async fn a_run_limit_is_exact_when_groups_race() {
    const LIMIT: usize = 36;
    let gateway = Plan::new(Shape::Cluster)
        .config(run_limits(&[LIMIT]))
        .start()
        .await;
    let user = limited_user(LIMIT);
    let senders = gateway.clients_with([user.as_str(); 3]).await;
    let keys = [(); 48].map(|()| new_session());
    for key in &keys {
        senders[0].call("sessions.patch", json!({"key": key})).await;
    }
    let slow = "CREATE FUNCTION pause() RETURNS TRIGGER LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON runs INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pause()";
    gateway.database().await.execute(slow).await.unwrap();
    let send = async |(key, sender): (&String, &Client)| {
        let run = Run::hanging(key);
        loop {
            match sender.request("chat.send", run.params.clone()).await {
                Ok(_) => return Some(run),
                Err(refusal) if refusal.message.contains("maxConcurrentRuns") => return None,
                Err(refusal) => assert_has!(json!(refusal), {"retryable": true}),
            }
        }
    };
    let started = join_all(keys.iter().zip(senders.iter().cycle()).map(send)).await;
    assert_eq!(started.iter().flatten().count(), LIMIT);
}

#[tokio::test]
async fn the_loads_of_commits_do_not_wait_behind_reads() {
    let company = Company::start(json!({})).await;
    let (readers, writers) = company.people.split_at(2);
    let mut database = company.gateway.database().await;
    database
        .execute("BEGIN; LOCK workspace_files")
        .await
        .unwrap();
    let lists = readers.iter().cycle().take(8);
    let lists = join_all(lists.map(|it| it.request("agents.workspace.list", json!({}))));
    let writes = async {
        let blocked = "SELECT COUNT(*) FROM pg_locks WHERE NOT granted";
        eventually("all of the pod's reads to be blocked", async || {
            sqlx::query_scalar::<_, i64>(blocked)
                .fetch_one(&mut database)
                .await
                .unwrap()
                >= 7
        })
        .await;
        let pin = json!({"key": "main", "pinned": true});
        join_all(
            writers
                .iter()
                .map(|it| it.call("sessions.patch", pin.clone())),
        )
        .await;
        database.execute("COMMIT").await.unwrap();
    };
    tokio::join!(lists, writes);
}
