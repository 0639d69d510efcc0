//! Jobs that come due all through a chaos run. They have a tenant and a model script of their own.

use std::collections::HashMap;
use std::time::Duration;

use claw_tests::model::{Answer, Script};
use claw_tests::{Client, eventually, items};
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use super::cluster::{Cluster, PLANNER, token_of};

const REMINDERS: u32 = 60;
const REPEATING: usize = 3;
const EVERY_MS: i64 = 2000;

pub struct Jobs {
    _script: Script,
    reminders: Vec<Value>,
    repeating: Vec<Value>,
}

async fn connect(cluster: &Cluster) -> Client {
    cluster.members()[0].connect_with(&token_of(PLANNER)).await
}

impl Jobs {
    pub async fn add(cluster: &Cluster, length: Duration) -> Self {
        let script = Script::improvised(|_, _| Answer::stream().delta("Done").pause(300).finish());
        let client = connect(cluster).await;
        let add = async |schedule: Value| {
            let job = json!({"schedule": schedule, "payload": {"message": script.cue}});
            client.call("cron.add", job).await["id"].take()
        };
        let (mut reminders, mut repeating) = (Vec::new(), Vec::new());
        for index in 0..REMINDERS {
            let delay = (length * index / REMINDERS).as_millis();
            reminders.push(add(json!({"kind": "at", "at": format!("{delay}ms")})).await);
        }
        for _ in 0..REPEATING {
            repeating.push(add(json!({"kind": "every", "everyMs": EVERY_MS})).await);
        }
        Self {
            _script: script,
            reminders,
            repeating,
        }
    }

    /// Once the faults are over: every reminder was answered once, and every repeating job still runs and has never overlapped itself.
    pub async fn check(self, cluster: &Cluster, database_url: &str) {
        let client = connect(cluster).await;
        for id in &self.repeating {
            let latest = async || {
                client
                    .call("cron.runs", json!({"id": id, "limit": 1}))
                    .await["entries"][0]["runId"]
                    .take()
            };
            let before = latest().await;
            eventually("a repeating job to run again", async || {
                latest().await != before
            })
            .await;
            client
                .call(
                    "cron.update",
                    json!({"id": id, "patch": {"enabled": false}}),
                )
                .await;
        }
        eventually("every reminder to be done", async || {
            let jobs = client
                .call("cron.list", json!({"includeDisabled": true}))
                .await["jobs"]
                .take();
            items(&jobs).iter().all(|it| {
                self.repeating.contains(&it["id"]) && it["state"]["runningAtMs"].is_null()
            })
        })
        .await;

        let mut database = PgConnection::connect(database_url).await.unwrap();
        let select = "SELECT split_part(run_id, ':', 2), accepted_at, ended_at, ending LIKE '%\"final\"%' FROM runs
                      WHERE tenant = $1 AND kind = 'turn' ORDER BY id";
        let rows: Vec<(String, i64, i64, bool)> = sqlx::query_as(select)
            .bind(PLANNER)
            .fetch_all(&mut database)
            .await
            .unwrap();
        let mut runs = HashMap::<_, Vec<_>>::new();
        for (job, from, to, is_final) in &rows {
            runs.entry(job.as_str())
                .or_default()
                .push((*from, *to, *is_final));
        }
        for id in self.reminders.iter().chain(&self.repeating) {
            let runs = runs
                .get(id.as_str().unwrap())
                .unwrap_or_else(|| panic!("job {id} was lost"));
            assert!(
                runs.windows(2).all(|it| it[0].1 <= it[1].0),
                "job {id} overlapped itself: {runs:?}"
            );
            // Only a failed reminder is tried again.
            let answered =
                Vec::from_iter(runs.iter().map(|it| it.2).skip_while(|is_final| !is_final));
            assert!(
                self.repeating.contains(id) || answered == [true],
                "job {id} was lost or doubled: {runs:?}"
            );
        }
        let recorded =
            "SELECT COUNT(*), COUNT(DISTINCT CAST(record AS json) ->> 'runId') FROM job_runs";
        let (all, distinct): (i64, i64) = sqlx::query_as(recorded)
            .fetch_one(&mut database)
            .await
            .unwrap();
        assert_eq!(all, distinct, "a run was recorded twice");
        println!(
            "{} runs of {} jobs, none lost or doubled",
            rows.len(),
            runs.len()
        );
    }
}
