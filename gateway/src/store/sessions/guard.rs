//! The first and the last write of a commit, which decide whether it happens at all.

use super::listing::search_text;
use crate::domain::{Changes, Session};
use crate::store::database::{Argument, Part, Write, to_json};
use crate::store::tenants::budgets::{self, BudgetCheck, spent, tokens_today, used_up};

/// All of the row is compared, and not only `rev`, because `before` may have come over NATS, which
/// must not be able to change what is stored.
macro_rules! if_unchanged {
    () => {
        " WHERE TRUE AND id = $1 AND (SELECT now_ms FROM clock) < $2 AND (
            tenant, key, rev, updated_at, position, session_id, leaf_id, depth, history_start, context_start, label, archived, details
        ) IS NOT DISTINCT FROM ($3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)"
    };
}

/// Inserts, updates or deletes the session's row, if that is still `before` and the database's clock
/// has not reached `deadline`. It returns `id` and `updated_at`, which becomes `fixed_time` or else now.
pub fn session_write(
    before: &Session,
    changes: &Changes,
    fixed_time: Option<i64>,
    deadline: i64,
    added_bytes: i64,
) -> Write {
    let (after, key) = (&changes.state.session, &before.key);
    if !before.is_stored() {
        let insert = Write::new(
            "INSERT INTO sessions (tenant, key, agent, search_text, updated_at, stored_bytes,
                position, session_id, leaf_id, depth, history_start, context_start, label, archived, details, one_off, indexed_position)
            SELECT $1, $2, $3, $4, now_ms, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17 FROM clock WHERE TRUE AND now_ms < $5
            ON CONFLICT (tenant, key) DO NOTHING RETURNING id, updated_at",
        );
        let insert = insert
            .bind(key.tenant.as_str())
            .bind(key.as_str())
            .bind(key.agent_id().unwrap_or_default())
            .bind(search_text(after))
            .bind(deadline)
            .bind(added_bytes);
        // A session that counts as indexed beyond every commit is never indexed.
        let one_off = after.details.one_off;
        return bind_values(insert, after)
            .bind(one_off)
            .bind(if one_off { i64::MAX } else { 0 });
    }
    let write = Write::new(match changes.deletes_session() {
        true => concat!("DELETE FROM sessions", if_unchanged!(), " RETURNING id, (SELECT now_ms FROM clock) AS updated_at"),
        false => concat!(
            "UPDATE sessions SET rev = rev + 1, search_text = $16, stored_bytes = stored_bytes + $27,
                updated_at = COALESCE($17, (SELECT CASE WHEN now_ms > $6 THEN now_ms ELSE $6 END FROM clock)),
                (position, session_id, leaf_id, depth, history_start, context_start, label, archived, details)
                    = ($18, $19, $20, $21, $22, $23, $24, $25, $26)",
            if_unchanged!(),
            " RETURNING id, updated_at"
        ),
    });
    let write = write
        .bind(before.row)
        .bind(deadline)
        .bind(key.tenant.as_str())
        .bind(key.as_str())
        .bind(before.rev)
        .bind(before.updated_at);
    match (bind_values(write, before), changes.deletes_session()) {
        (delete, true) => delete,
        (update, false) => bind_values(update.bind(search_text(after)).bind(fixed_time), after)
            .bind(added_bytes)
            .grouped_as(Part::Guard),
    }
}

fn bind_values(write: Write, session: &Session) -> Write {
    let details = &session.details;
    write
        .bind(session.position)
        .bind(session.session_id.as_str())
        .bind(session.leaf_id.clone())
        .bind(session.depth)
        .bind(session.history_start)
        .bind(session.context_start)
        .bind(session.label.clone())
        .bind(session.archived)
        .bind(
            details
                .stored
                .as_deref()
                .map_or_else(|| to_json(details), str::to_owned),
        )
}

/// Returns `values` as `session`, `at`, `run` and `updated_at`, and checks limits and budgets. Postgres fails the
/// statement if one is reached. SQLite names it in `limit_reached`, and the caller rolls back.
pub fn result_select(
    changes: &Changes,
    values: [&Argument; 4],
    added_bytes: i64,
    now: i64,
    is_postgres: bool,
) -> Write {
    macro_rules! select {
        ($($limit_reached:expr),+) => {
            concat!(
                "SELECT $1 AS session, $2 AS at, $3 AS run, $4 AS updated_at, ",
                $($limit_reached,)+
                " AS limit_reached WHERE TRUE"
            )
        };
    }
    let signed = |limit: u64| limit.try_into().unwrap_or(i64::MAX);
    let turns = changes.limits.max_concurrent_runs.map(i64::from);
    // Postgres counts this commit's bytes only after the statement.
    let uncounted = if is_postgres { added_bytes.max(0) } else { 0 };
    let bytes = (changes.limits.max_storage_bytes).map(|limit| signed(limit) - uncounted);
    let with_values = |sql| {
        values
            .into_iter()
            .fold(Write::new(sql), Write::bind)
            .grouped_as(Part::Result)
    };
    macro_rules! checks {
        ($budgets:expr) => {
            [
                select!("COALESCE(check_storage($5, $7), refuse_over_budget(", $budgets, "), check_tenant_limits($5, $1, $6))"),
                select!(
                    "COALESCE(CASE WHEN $7 < (SELECT TOTAL(bytes) FROM storage_use WHERE tenant = $5) THEN 'storage' END, ",
                    $budgets,
                    ", CASE WHEN $6 <= (SELECT COUNT(*) FROM runs WHERE tenant = $5 AND session <> $1
                        AND state <> 'ended' AND state = 'running' AND kind <> 'background') THEN 'runs' END)"
                ),
            ]
        };
    }
    const ARMS: [&str; 4] = used_up!("$8" "$9" "$10" "$11" "$12" "$13" "$14");
    static WITH_BUDGETS: [BudgetCheck; 2] = {
        let [postgres, sqlite] = checks!("USED_UP");
        [
            BudgetCheck::new(postgres, ARMS),
            BudgetCheck::new(sqlite, ARMS),
        ]
    };
    let dialect = usize::from(!is_postgres);
    let with_limits = |sql| {
        let select = with_values(sql).bind(changes.state.session.key.tenant.as_str());
        select.bind(turns).bind(bytes)
    };
    match &changes.budgets {
        Some(of_payer) => {
            let sql = WITH_BUDGETS[dialect].sql(of_payer);
            budgets::bind(with_limits(sql), of_payer, now)
        }
        None if [turns, bytes] == [None; 2] => with_values(select!("''")),
        None => with_limits(checks!("NULL")[dialect]),
    }
}
