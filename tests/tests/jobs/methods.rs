//! What the `cron.*` methods take, refuse and keep private.

use jiff::Timestamp;

use super::*;

on_both!(own: jobs_are_checked_limited_private_and_audited);

async fn jobs_are_checked_limited_private_and_audited(plan: Plan) {
    let gateway = plan
        .config(config(json!({"cron": {"maxJobs": 3}})))
        .start()
        .await;
    let [bob, cat, admin] = gateway.clients_with(["bob", "cat", TOKEN]).await;
    for (schedule, cause) in [
        (
            json!({"kind": "at", "at": "2020-01-01T00:00:00Z"}),
            "has passed",
        ),
        (json!({"kind": "at", "at": "after lunch"}), "such as 20m"),
        (
            json!({"kind": "every", "everyMs": 59_000}),
            "minIntervalSeconds",
        ),
        (json!({"kind": "every", "everyMs": -1}), "above 0"),
        (
            json!({"kind": "cron", "expr": "*/5 * * * * *"}),
            "minIntervalSeconds",
        ),
        (
            json!({"kind": "cron", "expr": "61 * * * *"}),
            "no cron expression",
        ),
        (
            json!({"kind": "cron", "expr": "0 0 30 2 *"}),
            "no date fits",
        ),
        (
            json!({"kind": "cron", "expr": "0 8 * * *", "tz": "Mars/Base"}),
            "no time zone",
        ),
        (
            json!({"kind": "on-exit", "command": "true"}),
            "give the kind",
        ),
    ] {
        let error = bob
            .refused("cron.add", job("hi", schedule))
            .await
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
    let mut posting = job("hi", yearly());
    posting["delivery"] = json!({"mode": "webhook", "to": "https://example.com"});
    for params in [
        posting,
        job(" ", yearly()),
        job(&"a".repeat(16_001), yearly()),
    ] {
        assert_has!(bob.refused("cron.add", params).await, {"code": "INVALID_REQUEST"});
    }

    let weekdays = json!({"kind": "cron", "expr": " 0  8 * * mon-fri ", "tz": "europe/berlin"});
    let made = bob.call("cron.add", job("private", weekdays)).await;
    assert_has!(made, {"enabled": true, "sessionTarget": "isolated", "scheduleText": "At 08:00, on weekdays (Europe/Berlin)"});
    bob.event("cron", json!({"action": "added", "jobId": made["id"]}))
        .await;
    let id = json!({"jobId": made["id"]});
    let pause = json!({"id": made["id"], "patch": {"enabled": false}});
    for other in [&cat, &admin] {
        assert_has!(other.call("cron.list", json!({})).await, {"jobs": [], "total": 0});
        for (method, params) in [
            ("cron.get", &id),
            ("cron.run", &id),
            ("cron.remove", &id),
            ("cron.update", &pause),
        ] {
            assert_has!(other.refused(method, params.clone()).await, {"details": {"code": "CRON_JOB_NOT_FOUND"}});
        }
    }
    assert_eq!(
        bob.call("cron.update", pause).await["state"]["nextRunAtMs"],
        Value::Null
    );
    assert_has!(bob.call("cron.list", json!({})).await, {"total": 0});
    assert_has!(bob.call("cron.list", json!({"includeDisabled": true, "query": "TICK"})).await, {"total": 1});

    // 02:30 is missing on the last Sunday of March, and comes twice on that of October.
    for (month, utc) in [(3, "01:00"), (10, "00:30")] {
        let schedule =
            json!({"kind": "cron", "expr": format!("30 2 * {month} 0#L"), "tz": "Europe/Berlin"});
        let made = bob.call("cron.add", job("hi", schedule)).await;
        let times = items(&made["state"]["upcomingAtMs"]).iter();
        let times = Vec::from_iter(
            times.map(|it| Timestamp::from_millisecond(it.as_i64().unwrap()).unwrap()),
        );
        assert_eq!(times.len(), 3);
        assert!(
            times
                .iter()
                .all(|it| it.strftime("%a %H:%M").to_string() == format!("Sun {utc}")),
            "{times:?}"
        );
        assert!(
            times
                .windows(2)
                .all(|it| it[1].as_second() - it[0].as_second() > 300 * 86_400)
        );
    }
    assert_has!(bob.refused("cron.add", job("hi", yearly())).await, {"details": {"limit": "maxJobs"}});
    assert_has!(bob.call("cron.remove", id).await, {"ok": true, "removed": true});
    assert_has!(bob.call("cron.status", json!({})).await, {"enabled": true, "jobs": 2});

    let mut declared = job("hi", yearly());
    declared["declarationKey"] = "mine".into();
    let first = cat.call("cron.add", declared.clone()).await;
    assert_eq!(cat.call("cron.add", declared).await["id"], first["id"]);
    cat.event("cron", json!({"jobId": first["id"]})).await;
    assert_eq!(cat.events("cron", json!({})).len(), 1);

    let made = admin.call("cron.add", job("private", yearly())).await;
    admin.call("cron.remove", json!({"id": made["id"]})).await;
    let audit = admin.call("audit.list", json!({})).await;
    assert_has!(audit["records"], [{"action": "cron.remove"}, {"action": "cron.add", "details": {"jobId": made["id"]}}]);
    assert!(!audit.to_string().contains("private"));
}
