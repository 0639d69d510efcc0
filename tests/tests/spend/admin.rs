//! What the gateway's admins see of all tenants.

use sqlx::AssertSqlSafe;

use super::*;

on_both!(own: an_admin_sees_and_stops_all_tenants_and_reads_no_text_unrecorded, pages_are_whole_and_read_few_of_10_000_tenants);

const LISTS: [&str; 5] = [
    "tenants.list",
    "usage.report",
    "usage.export",
    "runs.list",
    "audit.search",
];

async fn an_admin_sees_and_stops_all_tenants_and_reads_no_text_unrecorded(plan: Plan) {
    let gateway = plan.config(config()).start().await;
    let [ann, tia, tom, ops, plain_admin] = gateway
        .clients_with(["ann", "tia", "tom", "ops", TOKEN])
        .await;
    for client in [&ann, &tia, &tom] {
        client.turn("private", "private").await;
    }
    let run = ann
        .start(Run::hanging("private").keyed("private-key"))
        .await;
    ann.sees(&run, "partial").await;
    for method in LISTS {
        for client in [&ann, &plain_admin] {
            assert_has!(client.refused(method, json!({})).await, {"code": "FORBIDDEN"});
        }
        assert!(
            !ops.call(method, json!({}))
                .await
                .to_string()
                .contains("private"),
            "{method}"
        );
    }
    assert_has!(ops.call("tenants.list", json!({"search": " TEA "})).await, {
        "tenants": [{"tenant": "team", "users": 2, "sessions": 1, "storedBytes": 4096, "cost": 0.4}], "hasMore": false,
    });
    assert_has!(ops.call("tenants.list", json!({"search": "%"})).await, {"tenants": []});
    assert_has!(ops.call("usage.report", json!({"limit": 1})).await, {
        "cost": 0.6, "days": [{"model": "lab/main", "calls": 3, "totalTokens": 42}], "tenants": [{"tenant": "team", "cost": 0.4}], "hasMoreTenants": true,
    });
    assert_has!(ops.call("usage.report", json!({"month": "2020-02"})).await, {"month": "2020-02", "days": [], "tenants": []});
    assert_has!(ops.refused("usage.report", json!({"month": "2020-13"})).await, {"code": "INVALID_REQUEST"});
    assert_has!(ops.call("usage.export", json!({})).await["rows"], [
        {"tenant": "ann"}, {"tenant": "team", "user": "token:tia", "cost": 0.2}, {"user": "token:tom", "cost": 0.2},
    ]);

    assert_has!(ops.call("runs.list", json!({"ofTenant": "team"})).await, {"runs": []});
    let runs = ops.call("runs.list", json!({})).await["runs"].take();
    assert_has!(runs, [{"tenant": "ann", "user": "ann", "kind": "turn", "state": "running"}]);
    let by_id = json!({"id": runs[0]["id"]});
    assert_has!(plain_admin.refused("runs.abort", by_id.clone()).await, {"code": "FORBIDDEN"});
    assert_has!(ops.call("runs.abort", by_id.clone()).await, {"aborted": true});
    ann.ends(&run, "aborted", "partial").await;
    assert_has!(ops.call("runs.abort", by_id).await, {"aborted": false});
    // A record that both tenants have is listed once.
    assert_has!(ops.call("audit.search", json!({"actor": "OPS"})).await["records"], [
        {"action": "audit.search"},
        {"action": "abort", "tenant": "ann"},
        {"action": "cross-tenant", "details": {"method": "runs.abort"}},
        {"action": "audit.search", "details": {"tenant": "*"}},
    ]);
    assert_has!(ops.call("audit.search", json!({"ofTenant": "ann", "action": "abort"})).await["records"], [{"actor": "ops"}]);
}

async fn pages_are_whole_and_read_few_of_10_000_tenants(plan: Plan) {
    let mut gateway = plan.config(config()).start().await;
    let mut database = gateway.database().await;
    let is_postgres = gateway.pods.len() > 1;
    gateway.pods.clear();
    let seed = many_tenants(10_000, 2) + "ANALYZE";
    sqlx::raw_sql(AssertSqlSafe(seed))
        .execute(&mut database)
        .await
        .unwrap();
    drop(database);
    gateway.add_pod().ready().await;
    let [ops] = gateway.clients_with(["ops"]).await;

    let page = ops
        .call("tenants.list", json!({"after": "t105000", "limit": 2}))
        .await;
    let first = json!({"tenant": "t105001", "users": 1, "sessions": 1, "storedBytes": 4096, "cost": 0.010_002, "lastActiveAt": 2});
    assert_has!(page, {"tenants": [first, {"tenant": "t105002"}], "nextAfter": "t105002"});
    assert_has!(ops.call("tenants.list", json!({"after": "t109999"})).await, {"tenants": [{"tenant": "t110000"}], "hasMore": false});
    let page = ops.call("usage.export", json!({"limit": 2})).await;
    let next = ops
        .call(
            "usage.export",
            json!({"limit": 1, "after": page["nextAfter"]}),
        )
        .await;
    assert_has!(next, {"rows": [{"tenant": "t100003", "cost": 0.000_003}], "hasMore": true});
    let page = ops
        .call("audit.search", json!({"action": "reset", "limit": 2}))
        .await;
    let next = ops
        .call(
            "audit.search",
            json!({"limit": 1, "before": page["nextBefore"]}),
        )
        .await;
    assert_has!(next, {"records": [{"tenant": "t109998"}], "hasMore": true});

    if is_postgres {
        // A backend reports what it has read when it ends.
        gateway.pods.clear();
        let mut database = gateway.database().await;
        let mut number = async |sql: String| {
            sqlx::query_scalar::<_, i64>(AssertSqlSafe(sql))
                .fetch_one(&mut database)
                .await
                .unwrap()
        };
        let backends = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database()";
        eventually("the pod's backends to end", async || {
            number(backends.to_owned()).await == 1
        })
        .await;
        for table in ["users", "session_counts", "monthly_spend", "audit"] {
            let rows = number(format!(
                "SELECT seq_tup_read + CAST((SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = '{table}') AS BIGINT)
                FROM pg_stat_user_tables WHERE relname = '{table}'"
            ));
            let rows = rows.await;
            assert!((1..2000).contains(&rows), "{rows} rows of {table}");
        }
        gateway.add_pod().ready().await;
    }

    let [ops] = gateway.clients_with(["ops"]).await;
    assert_has!(ops.call("tenants.list", json!({"search": "09999"})).await, {"tenants": [{"tenant": "t109999"}]});
    assert_has!(ops.call("usage.report", json!({"limit": 1})).await, {"cost": 100.01, "tenants": [{"tenant": "t110000", "cost": 0.02}]});
    // A search that has read its 10,000 records says where to go on.
    let page = ops.call("audit.search", json!({"actor": "t100001"})).await;
    assert_has!(page, {"records": [], "hasMore": true});
    let rest = ops
        .call(
            "audit.search",
            json!({"actor": "t100001", "before": page["nextBefore"]}),
        )
        .await;
    assert_has!(rest, {"records": [{"tenant": "t100001"}], "hasMore": false});
}
