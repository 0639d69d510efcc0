//! Whether the Postgres role may do all that a pod does.

use sqlx::AnyConnection;

/// What each table's statements need.
const NEEDED: &[(&str, &str)] = &[
    ("account_authorizations", ALL),
    ("approvals", ALL),
    ("attachments", ALL),
    ("audit", "SELECT INSERT DELETE"),
    ("blob_chunks", "SELECT INSERT"),
    ("blobs", ALL),
    ("changes", "SELECT INSERT DELETE"),
    ("clock", "SELECT"),
    ("connected_accounts", ALL),
    ("disabled_users", "SELECT INSERT DELETE"),
    ("drafts", ALL),
    ("entries", ALL),
    ("erasures", "SELECT INSERT DELETE"),
    ("exec_rules", ALL),
    ("files", ALL),
    ("http_conversations", ALL),
    ("gateway_spend", ALL),
    ("gateway_usage", ALL),
    ("installation", "SELECT INSERT"),
    ("job_runs", ALL),
    ("jobs", ALL),
    ("mcp_listings", ALL),
    ("memory_passages", "SELECT INSERT"),
    ("personal_tokens", ALL),
    ("monthly_spend", ALL),
    ("pods", ALL),
    ("removals", ALL),
    ("runs", ALL),
    ("search_terms", "SELECT INSERT DELETE"),
    ("session_counts", ALL),
    ("sessions", ALL),
    ("sign_ins", ALL),
    ("slack_conversations", ALL),
    ("slack_events", ALL),
    ("slack_lease", "SELECT UPDATE"),
    ("slack_link_codes", ALL),
    ("slack_links", ALL),
    ("slack_replies", ALL),
    ("standing_approvals", ALL),
    ("storage_use", ALL),
    ("tenant_locks", ALL),
    ("token_usage", ALL),
    ("uploads", "SELECT INSERT DELETE"),
    ("user_change_count", "SELECT UPDATE"),
    ("user_changes", "SELECT INSERT DELETE"),
    ("users", ALL),
    ("workspace_files", ALL),
];
const ALL: &str = "SELECT INSERT UPDATE DELETE";

/// The `GRANT` statements that the role still needs.
pub async fn missing(connection: &mut AnyConnection) -> sqlx::Result<Vec<String>> {
    let rows = NEEDED
        .iter()
        .map(|(table, rights)| format!("('{table}', '{rights}')"));
    let select = format!(
        "SELECT 'GRANT ' || string_agg(privilege, ', ') || ' ON ' || name || ' TO ' || quote_ident(current_user) || ';'
         FROM (VALUES {}) AS needed (name, privileges), unnest(string_to_array(privileges, ' ')) AS privilege
         WHERE NOT has_table_privilege(name, privilege) GROUP BY name
        UNION SELECT 'GRANT EXECUTE ON FUNCTION ' || name || ' TO ' || quote_ident(current_user) || ';'
        FROM unnest(ARRAY['check_storage', 'check_tenant_limits', 'lock_tenant', 'refuse_group', 'refuse_over_budget']) AS name
        WHERE NOT has_function_privilege(CAST(name AS regproc), 'EXECUTE') ORDER BY 1",
        Vec::from_iter(rows).join(", ")
    );
    sqlx::query_scalar(sqlx::AssertSqlSafe(select))
        .fetch_all(connection)
        .await
}

/// Each start makes sure that the table of migrations exists, which takes this right.
pub async fn missing_to_migrate(connection: &mut AnyConnection) -> sqlx::Result<Vec<String>> {
    let select = "SELECT 'GRANT USAGE, CREATE ON SCHEMA ' || quote_ident(COALESCE(current_schema(), 'public')) || ' TO ' || quote_ident(current_user) || ';'
        WHERE NOT COALESCE(has_schema_privilege(current_schema(), 'CREATE'), FALSE)";
    sqlx::query_scalar(select).fetch_all(connection).await
}
