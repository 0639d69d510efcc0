//! The first and the last write of a commit, which decide whether it happens at all.

use super::listing::search_text;
use crate::domain::{Changes, Session, TreeChange};
use crate::store::database::{Argument, Write, to_json};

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
) -> Write {
    let (after, key) = (&changes.state.session, &before.key);
    if !before.is_stored() {
        let insert = Write::new(
            "INSERT INTO sessions (tenant, key, agent, search_text, updated_at,
                position, session_id, leaf_id, depth, history_start, context_start, label, archived, details)
            SELECT $1, $2, $3, $4, now_ms, $8, $9, $10, $11, $12, $13, $14, $15, $16 FROM clock WHERE TRUE AND now_ms < $5
                AND ($6 = 0 OR EXISTS (SELECT 1 FROM sessions WHERE id = $6 AND session_id = $7))
            ON CONFLICT (tenant, key) DO NOTHING RETURNING id, updated_at",
        );
        // The session that is copied must still exist, and be on the branch that was read.
        let (source, source_branch) = match &changes.tree {
            Some(TreeChange::Copy(source, branch)) => (*source, &*branch.session_id),
            _ => (0, ""),
        };
        let insert = insert
            .bind(key.tenant.as_str())
            .bind(key.as_str())
            .bind(key.agent_id().unwrap_or_default())
            .bind(search_text(after))
            .bind(deadline)
            .bind(source)
            .bind(source_branch);
        return bind_values(insert, after);
    }
    let write = Write::new(match changes.deletes_session() {
        true => concat!("DELETE FROM sessions", if_unchanged!(), " RETURNING id, (SELECT now_ms FROM clock) AS updated_at"),
        false => concat!(
            "UPDATE sessions SET rev = rev + 1, search_text = $16,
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
        (update, false) => bind_values(update.bind(search_text(after)).bind(fixed_time), after),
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

/// Returns `values` as `session`, `at`, `run` and `updated_at`, and checks the tenant's limits. Postgres fails the
/// statement if one is reached. SQLite names it in `limit_reached`, and the caller rolls back.
pub fn result_select(changes: &Changes, values: [&Argument; 4], is_postgres: bool) -> Write {
    let (turns, tokens) = (
        changes.limits.max_concurrent_runs,
        changes.limits.daily_token_budget,
    );
    let with_values = |sql| values.into_iter().fold(Write::new(sql), Write::bind);
    let select = match is_postgres {
        _ if turns.is_none() && tokens.is_none() => return with_values("SELECT $1 AS session, $2 AS at, $3 AS run, $4 AS updated_at, '' AS limit_reached WHERE TRUE"),
        true => "SELECT $1 AS session, $2 AS at, $3 AS run, $4 AS updated_at, check_tenant_limits($5, $1, $6, $7) AS limit_reached WHERE TRUE",
        false => "SELECT $1 AS session, $2 AS at, $3 AS run, $4 AS updated_at, CASE
            WHEN $7 <= (SELECT TOTAL(input + output + cache_read + cache_write + estimated) FROM token_usage
                WHERE tenant = $5 AND day = $2 / 86400000) THEN 'tokens'
            WHEN $6 <= (SELECT COUNT(*) FROM runs WHERE tenant = $5 AND session <> $1
                AND state <> 'ended' AND state = 'running' AND kind <> 'background') THEN 'runs'
            END AS limit_reached WHERE TRUE",
    };
    with_values(select)
        .bind(changes.state.session.key.tenant.as_str())
        .bind(turns.map(i64::from))
        .bind(tokens.map(|tokens| tokens.try_into().unwrap_or(i64::MAX)))
}
