//! Disabling a user, and downloading, moving and erasing what a tenant has.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use reqwest::Method;
use sqlx::AssertSqlSafe;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::*;
use crate::tools::{exec, results, start_calls};
use crate::uploads::http;

on_both!(own:
    a_disabled_user_loses_their_sockets_their_runs_and_their_credentials,
    an_erasure_leaves_only_its_record,
    history_is_noticed_and_moved_when_a_user_gets_another_tenant,
);

const SECRET: &str = "zanzibar";

/// Ann has a tenant of her own, and Cat and Dan share one. A name is also its token.
fn config() -> Value {
    let tokens = json!([
        {"name": "ops", "token": "ops", "scopes": ["operator.admin"], "crossTenant": true},
        {"name": "ann", "token": "ann"},
        {"name": "cat", "token": "cat", "tenant": "team"},
        {"name": "dan", "token": "dan", "tenant": "team"},
    ]);
    json!({
        "gateway": {"trustedProxies": ["127.0.0.1"], "auth": {
            "mode": "trusted-proxy",
            "trustedProxy": {"userHeader": "x-user", "allowLoopback": true},
            "tokens": tokens,
        }},
        "tools": {"alsoAllow": ["exec"], "exec": {"tenants": ["*"]}},
    })
}

/// A session with a file, a memory and a search index.
async fn fill(client: &Client, key: &str, word: &str) {
    client
        .call("sessions.patch", json!({"key": key, "label": word}))
        .await;
    let run = client
        .start(Run::answering(key, word).with("attachments", image()))
        .await;
    client.ends(&run, "final", word).await;
    client
        .call(
            "agents.workspace.set",
            json!({"path": "MEMORY.md", "content": word}),
        )
        .await;
    assert_eq!(hits(client, word).await, 1);
}

async fn hits(client: &Client, word: &str) -> usize {
    items(&client.call("sessions.search", json!({"query": word})).await["sessions"]).len()
}

async fn download(gateway: &Deployment, token: &str) -> BTreeMap<String, Vec<u8>> {
    let request = http(Method::GET, &gateway.any_pod().url(), "/my-data.zip").bearer_auth(token);
    let bytes = request
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap()
        .bytes()
        .await
        .unwrap();
    let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let names = Vec::from_iter(zip.file_names().map(|it| it.unwrap().to_string()));
    let files = names.into_iter().map(|name| {
        let mut content = Vec::new();
        zip.by_name(&name)
            .unwrap()
            .read_to_end(&mut content)
            .unwrap();
        (name, content)
    });
    files.collect()
}

async fn count(gateway: &Deployment, rows: &str) -> i64 {
    let select = sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {rows}")));
    select
        .fetch_one(&mut gateway.database().await)
        .await
        .unwrap()
}

async fn a_disabled_user_loses_their_sockets_their_runs_and_their_credentials(plan: Plan) {
    let mut config = config();
    config["tools"]["exec"]["ask"] = "always".into();
    let mut gateway = plan.config(config).start().await;
    let [cat, also_cat, ops, dan] = gateway.clients_with(["cat", "cat", "ops", "dan"]).await;
    let (running, dans) = (cat.hang("one").await, dan.hang("two").await);
    let queued = Run::answering("two", "never");
    cat.send(&queued).await;
    let waiting = start_calls(&cat, "three", &[exec("true")]).await;
    cat.event("exec.approval.requested", json!({})).await;
    let mut upload = TcpStream::connect(gateway.any_pod().address())
        .await
        .unwrap();
    let head = "PUT /workspace/main/slow.txt HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer cat\r\nexpect: 100-continue\r\ncontent-length: 99\r\n\r\n";
    upload.write_all(head.as_bytes()).await.unwrap();
    let mut answer = BufReader::new(upload).lines();
    assert!(answer.next_line().await.unwrap().unwrap().contains("100"));
    let is_cluster = gateway.pods.len() > 1;
    if is_cluster {
        gateway.nats().stop();
    }
    assert_has!(dan.refused("users.disable", json!({"name": "cat"})).await, {"code": "FORBIDDEN"});
    ops.refused("users.disable", json!({"name": "token:OPS"}))
        .await;
    assert_has!(ops.call("users.disable", json!({"name": " Cat "})).await, {"known": true});
    assert_has!(ops.call("users.disable", json!({"name": "New@example.test"})).await, {"known": false});
    for client in [&cat, &also_cat] {
        assert!(
            client
                .closed()
                .await
                .to_string()
                .contains("1008: access changed")
        );
    }
    answer.next_line().await.unwrap();
    assert!(
        patiently("the upload's end", answer.next_line())
            .await
            .unwrap()
            .unwrap()
            .contains("403")
    );
    running.disconnected(0).await;
    for run in [&running, &queued, &waiting] {
        assert_has!(dan.ending(&run.id).await, {"state": "aborted"});
    }
    dans.release();
    dan.ends(&dans, "final", "partial rest").await;

    if is_cluster {
        gateway.nats().start().await;
    }
    gateway.restart().await;
    for url in gateway.pods.iter().map(Pod::url) {
        refusal(&url, &[], Some("cat"), "disabled").await;
        refusal(&url, &[("x-user", "new@example.test")], None, "disabled").await;
        assert_eq!(status(&url, "/my-data.zip", &[], Some("cat")).await, 403);
    }
    let [ops] = gateway.clients_with(["ops"]).await;
    assert_has!(ops.call("users.list", json!({"disabled": true})).await, {"users": [{"name": "new@example.test"}, {"id": "token:cat", "tenant": "team"}]});
    ops.call("users.enable", json!({"name": "cat"})).await;
    assert_has!(ops.call("audit.list", json!({"limit": 2})).await["records"], [{"action": "users.enable", "actor": "ops", "details": {"name": "cat"}}, {"action": "users.disable"}]);
    let url = gateway.any_pod().url();
    eventually("she is let in", async || {
        status(&url, "/my-data.zip", &[], Some("cat")).await == 200
    })
    .await;

    let seen = "SELECT last_seen_at FROM users WHERE id = 'token:cat'";
    let last_seen = async || -> i64 {
        sqlx::query_scalar(seen)
            .fetch_one(&mut gateway.database().await)
            .await
            .unwrap()
    };
    let before = last_seen().await;
    status(&url, "/my-data.zip", &[], Some("cat")).await;
    assert_eq!(last_seen().await, before, "a request wrote to the database");

    let many = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 10000)
        INSERT INTO users (id, name, folded_name, tenant, identity, first_seen_at, last_seen_at)
        SELECT 'proxy:u_' || n, 'u_' || n, 'u_' || n, 'proxy:u_' || n, '{\"source\":\"proxy\",\"name\":\"u\"}', 0, 0 FROM numbers";
    sqlx::query(many)
        .execute(&mut gateway.database().await)
        .await
        .unwrap();
    let page = ops
        .call("users.list", json!({"search": "U_999", "limit": 10}))
        .await;
    assert_has!(page, {"hasMore": true, "nextAfter": "proxy:u_9998"});
    assert_has!(ops.call("users.list", json!({"search": "U_999", "after": page["nextAfter"]})).await, {"hasMore": false, "users": [{"name": "u_9999"}]});
    assert_has!(ops.call("users.list", json!({"search": "%"})).await, {"users": []});
}

#[tokio::test]
async fn without_postgres_a_user_logs_in_and_stops_a_run_unless_they_are_disabled() {
    let mut postgres = postgres::Postgres::running().await;
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", &postgres.url());
    let gateway = plan.config(config()).start().await;
    let (ann, ops) = (
        gateway.pods[0].connect_with("ann").await,
        gateway.pods[1].connect_with("ops").await,
    );
    let run = ann.hang("main").await;
    ops.call("users.disable", json!({"name": "cat"})).await;
    postgres.stop();
    refusal(&gateway.pods[1].url(), &[], Some("cat"), "disabled").await;
    let ann = gateway.pods[1].connect_with("ann").await;
    ann.refused("chat.abort", json!({"sessionKey": "main"}))
        .await;
    run.disconnected(0).await;
}

async fn an_erasure_leaves_only_its_record(plan: Plan) {
    let temporary = scratch_dir();
    let plan = plan.variable("TMPDIR", temporary.path().to_str().unwrap());
    let mut gateway = plan.config(config()).start().await;
    let [ann, cat, dan, ops] = gateway.clients_with(["ann", "cat", "dan", "ops"]).await;
    fill(&ann, SECRET, SECRET).await;
    let [made] = results(
        &ann,
        "commands",
        [exec(&format!("head -c 600000 /dev/urandom > {SECRET}.bin"))],
    )
    .await;
    made.unwrap();
    fill(&cat, "cats", "kept").await;
    dan.turn("dans", "private").await;

    let files = download(&gateway, "ann").await;
    assert_eq!(files["workspace/main/MEMORY.md"], SECRET.as_bytes());
    assert_eq!(files["workspace/main/zanzibar.bin"].len(), 600_000);
    for name in ["conversation.md", "entries.jsonl"] {
        assert!(
            String::from_utf8_lossy(&files[&format!("sessions/2 zanzibar/{name}")])
                .contains(SECRET)
        );
    }
    assert!(
        files.iter().any(
            |(name, content)| name.contains("/attachments/") && content.starts_with(b"\x89PNG")
        )
    );
    let cats = Vec::from_iter(download(&gateway, "cat").await.into_keys());
    assert!(
        cats.iter()
            .all(|it| ["README.txt", "account.json"].contains(&it.as_str())
                || it.starts_with("sessions/1 kept/"))
            && cats.len() == 5,
        "{cats:?}"
    );

    let has_copy = || {
        let found = std::process::Command::new("find")
            .arg(temporary.path())
            .args(["-name", "zanzibar.bin"])
            .output();
        !found.unwrap().stdout.is_empty()
    };
    assert!(has_copy());
    let running = ann.hang("main").await;
    for params in [json!({}), json!({"tenant": "ops"})] {
        assert_has!(ops.refused("tenants.erase", params).await, {"code": "INVALID_REQUEST"});
    }
    assert_has!(ops.call("tenants.erase", json!({"tenant": "nna"})).await, {"known": false});
    let erased = ops.call("tenants.erase", json!({"tenant": "ann"})).await;
    assert_has!(erased, {"tenant": "ann"});
    ann.closed().await;
    running.disconnected(0).await;
    eventually("the erasure ends", async || {
        count(&gateway, "erasures").await == 0
    })
    .await;
    eventually("the copy is gone", async || !has_copy()).await;
    assert!(!gateway.stores(SECRET).await);
    assert_has!(ops.call("audit.list", json!({"tenant": "ann"})).await["records"], [{"action": "cross-tenant"}, {"action": "tenants.erase", "actor": "ops"}]);
    assert_eq!(hits(&cat, "kept").await, 1);

    // Every pod dies in the middle of this one.
    ops.call("users.disable", json!({"name": "cat"})).await;
    tokio::select! {
        _ = ops.request("tenants.erase", json!({"tenant": "team"})) => {}
        () = eventually("it begins", async || count(&gateway, "erasures").await == 1) => {}
    }
    gateway.restart().await;
    eventually("the erasure ends", async || {
        count(&gateway, "erasures").await == 0
    })
    .await;
    refusal(&gateway.any_pod().url(), &[], Some("cat"), "disabled").await;

    let select = match gateway.pods.len() {
        1 => {
            "SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns WHERE tables.type = 'table' AND columns.name = 'tenant'"
        }
        _ => {
            "SELECT CAST(table_name AS TEXT) FROM information_schema.columns WHERE table_schema = 'public' AND column_name = 'tenant'"
        }
    };
    let tables: Vec<String> = sqlx::query_scalar(select)
        .fetch_all(&mut gateway.database().await)
        .await
        .unwrap();
    let listed = include_str!("../../../gateway/src/store/tenants/tables.rs");
    assert!(tables.len() > 15);
    for table in tables {
        assert!(
            listed.contains(&format!("\"{table}\",")),
            "{table} needs a line in store/tenants/tables.rs"
        );
        let left = count(
            &gateway,
            &format!("{table} WHERE tenant IN ('ann', 'team')"),
        )
        .await;
        assert_eq!(left, if table == "audit" { 3 } else { 0 }, "{table}");
    }
    assert_eq!(
        count(&gateway, "entries").await + count(&gateway, "blob_chunks").await,
        0
    );
}

async fn history_is_noticed_and_moved_when_a_user_gets_another_tenant(plan: Plan) {
    let mut config = config();
    config["gateway"]["auth"]["identityTenants"] = json!({"eve": "team"});
    let gateway = plan.config(config).start().await;
    let [ann, cat, dan, ops] = gateway.clients_with(["ann", "cat", "dan", "ops"]).await;
    fill(&ann, "main", SECRET).await;
    // This stands for what Eve stored before she had her entry.
    let moved = ops
        .call("tenants.move", json!({"from": "ann", "to": "proxy:eve"}))
        .await;
    assert_has!(moved, {"sessions": 1, "files": 2, "renamed": 0});
    assert_has!(ann.call("sessions.list", json!({})).await, {"totalCount": 0, "sessions": []});

    fill(&cat, "main", "teams").await;
    let url = &gateway.any_pod().url();
    let mut eve = enter(url, &[("x-user", "eve")], None, "operator.write").await;
    assert_has!(ops.call("users.list", json!({"moved": true})).await, {"users": [{"id": "proxy:eve", "tenant": "team", "formerTenant": "proxy:eve"}]});
    assert_eq!(gateway.metric("claw_tenant_changes_total").await, 1.0);
    assert_has!(ops.call("tenants.move", json!({"from": "proxy:eve", "to": "team"})).await, {"sessions": 1, "files": 2, "skipped": 0});
    assert_has!(ops.call("users.list", json!({"moved": true})).await, {"users": []});
    assert_eq!(session_count(&mut eve).await, 2);
    let page = dan.history("main-moved").await;
    assert_has!(page["sessionInfo"], {"createdBy": "proxy:eve", "label": SECRET});
    let file = page["messages"][0]["__openclaw"]["media"][0]["url"]
        .as_str()
        .unwrap();
    assert_eq!(status(url, file, &[("x-user", "eve")], None).await, 200);
    assert_eq!(
        status(
            url,
            "/workspace/main/moved/MEMORY.md",
            &[("x-user", "eve")],
            None
        )
        .await,
        200
    );
    assert_eq!(hits(&dan, SECRET).await, 1);
    dan.turn("main-moved", "it goes on").await;

    // Out of a shared tenant, only one user's idle sessions leave.
    let busy = cat.hang("busy").await;
    let leaving =
        json!({"from": "team", "to": "ann", "createdBy": "token:cat", "owner": "token:ann"});
    assert_has!(ops.call("tenants.move", leaving).await, {"sessions": 1, "files": 0, "skipped": 1});
    busy.release();
    assert_eq!(
        (hits(&ann, "teams").await, hits(&dan, "teams").await),
        (1, 0)
    );
    let emptied = "(SELECT SUM(bytes) AS total FROM storage_use WHERE tenant = 'proxy:eve') AS used WHERE total = 0";
    eventually("the old tenant stores nothing", async || {
        count(&gateway, emptied).await == 1
    })
    .await;
}
