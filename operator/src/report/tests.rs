use serde_json::json;

use super::*;

const NAMES: Names = Names("demo");

fn workload(component: Component, wanted: i32, status: Value) -> Objects {
    let object = json!({
        "metadata": {"labels": NAMES.labels(component)},
        "spec": {"replicas": wanted},
        "status": status,
    });
    [(NAMES.workload(component), object)].into()
}

fn pods(all: i32, updated: i32, ready: i32) -> Value {
    json!({"replicas": all, "updatedReplicas": updated, "readyReplicas": ready})
}

fn after(previous: &Status, live: &Objects, problem: Option<Problem>) -> Status {
    let seen = Seen {
        live,
        pods: &[],
        settings_id: None,
    };
    status(
        NAMES,
        Some(1),
        previous,
        &seen,
        Outcome { url: None, problem },
    )
}

fn brief(status: &Status) -> ([bool; 3], &str) {
    let types = [
        ConditionType::Ready,
        ConditionType::Progressing,
        ConditionType::Degraded,
    ];
    let holds = types.map(|type_| status.true_condition(type_).is_some());
    (holds, status.summary.as_deref().unwrap())
}

#[test]
fn conditions_follow_the_pods() {
    let mut stalled = pods(3, 1, 2);
    stalled["conditions"] = json!([{"reason": "ProgressDeadlineExceeded"}]);
    let cases = [
        (2, pods(2, 2, 1), [false, true, false], "RollingOut"),
        (2, pods(2, 2, 2), [true, false, false], "Serving"),
        (2, pods(3, 1, 2), [true, true, false], "RollingOut"),
        (2, stalled, [true, false, true], "RolloutStalled"),
        (0, pods(0, 0, 0), [false, false, false], "ScaledToZero"),
    ];
    for (wanted, pods, holds, summary) in cases {
        let live = workload(Component::Gateway, wanted, pods);
        assert_eq!(
            brief(&after(&Status::default(), &live, None)),
            (holds, summary)
        );
    }
}

#[test]
fn sandbox_pods_show_in_the_status_and_leave_the_gateway_ready() {
    let cases = [
        (0, "ReplicaSetUpdated", [true, true, false], "RollingOut"),
        (
            0,
            "ProgressDeadlineExceeded",
            [true, false, true],
            "SandboxUnavailable",
        ),
        (2, "NewReplicaSetAvailable", [true, false, false], "Serving"),
        (
            0,
            "NewReplicaSetAvailable",
            [true, true, true],
            "SandboxUnavailable",
        ),
    ];
    for (ready, reason, holds, summary) in cases {
        let mut sandbox = pods(2, 2, ready);
        sandbox["conditions"] = json!([{"reason": reason}]);
        let mut live = workload(Component::Gateway, 2, pods(2, 2, 2));
        live.extend(workload(Component::Sandbox, 2, sandbox));
        assert_eq!(
            brief(&after(&Status::default(), &live, None)),
            (holds, summary)
        );
    }
}

#[test]
fn a_problem_leaves_serving_pods_ready_and_is_announced_once() {
    let live = workload(Component::Gateway, 2, pods(2, 2, 2));
    let problem = || Some(Problem::new("MissingSecret", "é".repeat(600)));
    let serving = after(&Status::default(), &live, None);
    let degraded = after(&serving, &live, problem());
    assert_eq!(brief(&degraded), ([true, false, true], "MissingSecret"));
    let notes: Vec<_> = events(&serving, &degraded)
        .into_iter()
        .map(|e| e.note)
        .collect();
    assert_eq!(notes, [Some("é".repeat(512))]);
    assert_eq!(after(&degraded, &live, problem()), degraded);
    assert!(events(&degraded, &degraded).is_empty());
}

#[test]
fn a_managed_database_that_is_down_degrades_a_gateway_that_has_served() {
    let mut down = workload(Component::Gateway, 2, pods(2, 2, 0));
    down.extend(workload(Component::Postgres, 1, pods(1, 1, 0)));
    let starting = after(&Status::default(), &down, None);
    assert_eq!(brief(&starting), ([false, true, false], "RollingOut"));
    let serving = after(
        &starting,
        &workload(Component::Gateway, 2, pods(2, 2, 2)),
        None,
    );
    let later = after(&after(&serving, &down, None), &down, None);
    assert_eq!(brief(&later), ([false, true, true], "BackingUnavailable"));
}

#[test]
fn the_pods_answers_decide_the_running_generation_and_the_faults() {
    use crate::pods::{GatewayPod, PodStatus};
    let live = workload(Component::Gateway, 1, pods(1, 1, 1));
    let answer = |id: &str, refusal: Option<&str>, faults: &[&str]| PodStatus {
        settings_id: Some(id.into()),
        settings_refusal: refusal.map(Into::into),
        unreachable_models: Some(faults.iter().map(ToString::to_string).collect()),
    };
    let mut previous = Status::default();
    for (generation, answer, summary, running) in [
        (1, Some(answer("new", None, &[])), "Serving", 1),
        (2, Some(answer("old", None, &[])), "Reloading", 1),
        (
            2,
            Some(answer("old", Some("no"), &[])),
            "SettingsRefused",
            1,
        ),
        (2, None, "SettingsRefused", 1),
        (
            3,
            Some(answer("new", None, &["gone"])),
            "ModelsUnreachable",
            3,
        ),
        (4, Some(answer("new", None, &[])), "Serving", 4),
        (5, None, "Serving", 4),
    ] {
        let pods = [GatewayPod {
            status: answer,
            ..GatewayPod::default()
        }];
        let seen = Seen {
            live: &live,
            pods: &pods,
            settings_id: Some("new"),
        };
        let outcome = Outcome {
            url: Some(String::new()),
            problem: None,
        };
        previous = status(NAMES, Some(generation), &previous, &seen, outcome);
        assert_eq!(
            (brief(&previous).1, previous.running_generation),
            (summary, Some(running))
        );
    }
}

#[test]
fn a_backup_has_failed_once_its_job_is_over_without_success() {
    let (monday, tuesday) = ("2026-01-05T03:00:09Z", "2026-01-06T03:00:00Z");
    for (job, summary) in [
        (json!({}), "Serving"),
        (
            json!({"lastScheduleTime": monday, "lastSuccessfulTime": tuesday}),
            "Serving",
        ),
        (
            json!({"lastScheduleTime": tuesday, "lastSuccessfulTime": monday, "active": [{}]}),
            "Serving",
        ),
        (
            json!({"lastScheduleTime": tuesday, "lastSuccessfulTime": monday}),
            "BackupFailed",
        ),
        (json!({"lastScheduleTime": tuesday}), "BackupFailed"),
    ] {
        let mut live = workload(Component::Gateway, 1, pods(1, 1, 1));
        live.extend(workload(Component::Backup, 0, job.clone()));
        let status = after(&Status::default(), &live, None);
        assert_eq!(brief(&status).1, summary, "{job}");
        assert_eq!(
            status.last_backup_time.as_deref(),
            job["lastSuccessfulTime"].as_str()
        );
    }
}
