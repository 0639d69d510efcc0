//! The agent's `automations` tool.

use super::*;
use crate::tools::{assert_fails, calling, offered, results, results_in};

on_both!(own: the_agent_schedules_in_the_users_zone_and_a_job_makes_no_jobs);

async fn the_agent_schedules_in_the_users_zone_and_a_job_makes_no_jobs(plan: Plan) {
    let gateway = plan.config(config(json!({}))).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    ann.call(
        "agents.workspace.set",
        json!({"path": "USER.md", "content": "Timezone: Asia/Tokyo"}),
    )
    .await;
    let add = |job: Value| ("automations", json!({"action": "add", "job": job}));
    let scheduled = Script::new([
        calling(&[add(job("more", yearly()))]),
        Answer::text("Call Bob"),
    ]);
    // The tool repeats only the start of a message, so the cue does not take over these turns.
    let message = "Remind me to call Bob. ".repeat(6) + &scheduled.cue;
    let [weekdays, local, flat, late] = results(
        &ann,
        "plans",
        [
            add(job(
                "Summarise",
                json!({"kind": "cron", "expr": "0 8 * * 1-5", "at": "", "everyMs": 0, "tz": ""}),
            )),
            add(job(
                "Local",
                json!({"kind": "at", "at": "2099-01-01 09:00"}),
            )),
            (
                "automations",
                json!({"action": "add", "schedule": {"at": "in 20 minutes"}, "message": message}),
            ),
            add(job("Late", json!({"kind": "at", "at": "2020-01-01T09:00"}))),
        ],
    )
    .await;
    assert!(weekdays.unwrap().contains("08:00 (Asia/Tokyo)"));
    assert!(local.is_ok() && flat.is_ok(), "{local:?} {flat:?}");
    assert_fails(&late, "it is now");
    let jobs = ann.call("cron.list", json!({"scheduleKind": "at"})).await["jobs"].take();
    assert_has!(jobs, [{"sessionKey": "agent:main:plans"}, {"schedule": {"at": "2099-01-01T00:00:00Z"}}]);
    let reminder = &jobs[0];
    assert_eq!(
        reminder["state"]["nextRunAtMs"].as_i64().unwrap()
            - reminder["createdAtMs"].as_i64().unwrap(),
        1_200_000
    );

    let [changed, removed, listed] = results(
        &ann,
        "other",
        [
            (
                "automations",
                json!({"action": "update", "jobId": reminder["id"], "job": {"schedule": soon()}}),
            ),
            (
                "automations",
                json!({"action": "remove", "jobId": jobs[1]["id"]}),
            ),
            ("automations", json!({"action": "list"})),
        ],
    )
    .await;
    assert!(changed.is_ok() && removed.is_ok() && listed.unwrap().contains("Summarise"));
    assert_has!(runs_of(&ann, reminder, 1).await[0], {"status": "ok", "sessionKey": "agent:main:plans"});
    let request = scheduled.request(1).await;
    assert!(offered(&request).contains(&"read") && !offered(&request).contains(&"automations"));
    assert!(
        results_in(&request)
            .pop()
            .unwrap()
            .contains("no tool named")
    );
    assert_has!(ann.call("cron.status", json!({})).await, {"jobs": 1});
    assert_has!(row_of(&ann, &reminder["sessionKey"]).await, {"unread": true});
}
