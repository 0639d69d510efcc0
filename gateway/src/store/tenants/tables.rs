//! Every table with a column `tenant`, and what an erasure and a move do with its rows.
//! A test fails if the schema has such a table that is not listed here.

#[derive(Clone, Copy)]
pub enum OnErase {
    /// Its rows are deleted, this many at a time.
    Delete(u64),
    /// The same, except for the rows that meet the condition.
    DeleteExcept(&'static str),
    /// Its rows go when their session is deleted.
    WithSession,
}

#[derive(Clone, Copy)]
pub enum OnMove {
    Stay,
    /// Its rows are of no use in another tenant, and are deleted when the whole tenant moves.
    Delete,
    /// `moving.rs` moves its rows with their session or their file.
    WithContent,
    /// Its rows get the new tenant, and keep their other columns.
    WithSessionId,
    /// Its rows get the new tenant, unless that has a row with the same values in `unique`.
    /// `user` holds a user's id. Without one, rows move only with the whole tenant.
    Follow {
        user: Option<&'static str>,
        unique: &'static [&'static str],
    },
}

const ROWS: OnErase = OnErase::Delete(500);

/// In the order of erasure: a row goes before the one that it refers to, and before the counts that its removal changes.
pub const TENANT_TABLES: &[(&str, OnErase, OnMove)] = &[
    ("sessions", OnErase::WithSession, OnMove::WithContent),
    ("runs", OnErase::WithSession, OnMove::WithSessionId),
    ("approvals", ROWS, OnMove::WithSessionId),
    ("attachments", OnErase::Delete(4), OnMove::WithSessionId),
    ("search_terms", ROWS, OnMove::WithContent),
    ("changes", ROWS, OnMove::WithContent),
    ("files", ROWS, OnMove::WithContent),
    ("uploads", ROWS, OnMove::Stay),
    ("workspace_files", OnErase::Delete(50), OnMove::WithContent),
    ("blobs", OnErase::Delete(4), OnMove::WithContent),
    (
        "standing_approvals",
        ROWS,
        OnMove::Follow {
            user: Some("person"),
            unique: &["fingerprint"],
        },
    ),
    (
        "slack_links",
        ROWS,
        OnMove::Follow {
            user: Some("user_id"),
            unique: &["account"],
        },
    ),
    (
        "slack_conversations",
        ROWS,
        OnMove::Follow {
            user: Some("user_id"),
            unique: &["key"],
        },
    ),
    (
        "jobs",
        ROWS,
        OnMove::Follow {
            user: Some("user_id"),
            unique: &["id"],
        },
    ),
    (
        "job_runs",
        ROWS,
        OnMove::Follow {
            user: Some("user_id"),
            unique: &["id"],
        },
    ),
    // Their tokens are encrypted for the tenant's name.
    ("connected_accounts", ROWS, OnMove::Delete),
    ("account_authorizations", ROWS, OnMove::Delete),
    ("slack_replies", ROWS, OnMove::Stay),
    ("exec_rules", ROWS, OnMove::Stay),
    ("http_conversations", ROWS, OnMove::Delete),
    ("mcp_listings", ROWS, OnMove::Delete),
    ("token_usage", ROWS, OnMove::Stay),
    // They follow their user at the next log-in, and must never get another.
    ("sign_ins", ROWS, OnMove::Stay),
    ("personal_tokens", ROWS, OnMove::Stay),
    ("monthly_spend", ROWS, OnMove::Stay),
    ("users", ROWS, OnMove::Stay),
    ("audit", OnErase::DeleteExcept(ADMINS_RECORDS), OnMove::Stay),
    ("tenant_locks", ROWS, OnMove::Stay),
    ("session_counts", ROWS, OnMove::WithContent),
    ("storage_use", ROWS, OnMove::WithContent),
];

/// The records of what was done to users and tenants, the erasure's own among them.
const ADMINS_RECORDS: &str =
    r#"record LIKE '{"action":"users.%' OR record LIKE '{"action":"tenants.%'"#;
