//! A database with many tenants, written directly because their turns would take hours.

use jiff::{Timestamp, tz::TimeZone};

/// SQL for both databases. The tenants are `t100001` and up. Each has a user, a session and an audit
/// record, and on each of this month's first `days` days has spent a millionth for each of its number.
pub fn many_tenants(count: usize, days: usize) -> String {
    let now = Timestamp::now();
    let month =
        now.as_second() / 86_400 + 1 - i64::from(now.to_zoned_datetime(TimeZone::UTC).day());
    let with = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}),
        days (day) AS (SELECT {month} UNION ALL SELECT day + 1 FROM days WHERE day < {month} + {days} - 1),
        named AS (SELECT n, 't' || (100000 + n) AS name FROM numbers)"
    );
    let inserts = [
        r#"users (id, name, folded_name, tenant, identity, first_seen_at, last_seen_at)
            SELECT 'token:' || name, name, name, name, '{"source":"token","name":"' || name || '"}', 1, 1 FROM named"#.to_owned(),
        "sessions (tenant, key, agent, session_id, position, indexed_position, updated_at, stored_bytes)
            SELECT name, 'agent:main:main', 'main', name, 1, 1, 2, 4096 FROM named".to_owned(),
        "session_counts SELECT name, 'main', 0, 1, 0 FROM named".to_owned(),
        r#"audit (tenant, at, record) SELECT name, now_ms,
            '{"action":"reset","actor":"' || name || '","actorTenant":"' || name || '","tenant":"' || name || '"}' FROM named, clock ORDER BY n"#.to_owned(),
        "token_usage (tenant, user_id, day, model, shard, calls, priced_calls, input, output, cache_read, cache_write, estimated, input_cost)
            SELECT name, 'token:' || name, day, 'lab/model-' || (n % 3), 0, 1, 1, n, 0, 0, 0, 0, 1000 * n FROM days, named".to_owned(),
        format!("monthly_spend SELECT name, {month}, 'token:' || name, 0, 1000 * n * {days} FROM named"),
        "gateway_usage SELECT day, 'lab/model-' || (n % 3), n % 64, COUNT(*), COUNT(*), SUM(n), SUM(1000 * n)
            FROM days, named GROUP BY day, n % 3, n % 64".to_owned(),
        format!("gateway_spend SELECT {month}, 64 + n % 64, SUM(1000 * n * {days}) FROM named GROUP BY n % 64"),
    ];
    String::from_iter(inserts.map(|insert| format!("{with} INSERT INTO {insert};\n")))
}
