//! How long records are kept.

use claw_tests::*;
use serde_json::json;

use super::support::*;

on_both!(own: old_records_go_and_idempotency_keys_stay);

async fn old_records_go_and_idempotency_keys_stay(plan: Plan) {
    let gateway = start(plan, json!({"gateway": {"retention": {"usageDays": 30}}})).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let run = ann.turn("chat", "once").await;
    execute(
        &gateway,
        "UPDATE runs SET accepted_at = 1, started_at = 1, ended_at = 1;
        INSERT INTO audit (tenant, at, record) SELECT 'kept', now_ms - 399 * CAST(86400000 AS BIGINT), '{}' FROM clock;
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 4500)
            INSERT INTO audit (tenant, at, record) SELECT 'old', now_ms - 400 * CAST(86400000 AS BIGINT) - n, '{}' FROM numbers, clock;
        INSERT INTO token_usage (tenant, day, model, shard, calls, input, output, cache_read, cache_write, estimated)
            SELECT 'kept', now_ms / 86400000 - 29, 'm', 0, 1, 1, 1, 1, 1, 1 FROM clock;
        INSERT INTO token_usage (tenant, day, model, shard, calls, input, output, cache_read, cache_write, estimated)
            SELECT 'old', now_ms / 86400000 - 31, 'm', 0, 1, 1, 1, 1, 1, 1 FROM clock",
    )
    .await;
    let old = "SELECT (SELECT COUNT(*) FROM audit WHERE tenant = 'old') + (SELECT COUNT(*) FROM token_usage WHERE tenant = 'old')";
    number_becomes(&gateway, old, 0).await;
    let kept = "SELECT (SELECT COUNT(*) FROM audit WHERE tenant = 'kept') + (SELECT COUNT(*) FROM token_usage WHERE tenant = 'kept')";
    assert_eq!(number(&gateway, kept).await, 2);
    assert_has!(ann.send(&run).await, {"status": "ok"});
    assert_eq!(run.requests().len(), 1);

    ann.call("sessions.delete", json!({"key": "chat"})).await;
    assert_eq!(number(&gateway, "SELECT COUNT(*) FROM runs").await, 0);
}
