-- The same tables as in ../postgres, where they are explained.

CREATE VIEW clock AS SELECT CAST(round(unixepoch('subsec') * 1000) AS BIGINT) AS now_ms;

CREATE TABLE installation (
    singleton BIGINT PRIMARY KEY CHECK (singleton = 1),
    id TEXT NOT NULL
);

CREATE TABLE pods (
    id TEXT PRIMARY KEY,
    renewed_at BIGINT NOT NULL,
    draining BIGINT NOT NULL
);

-- The tools that each MCP server last listed, and a hash of its settings at the time.
CREATE TABLE mcp_listings (
    tenant TEXT NOT NULL,
    server TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    tools TEXT NOT NULL,
    PRIMARY KEY (tenant, server)
);

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    agent TEXT NOT NULL,
    rev BIGINT NOT NULL DEFAULT 0,
    position BIGINT NOT NULL DEFAULT 0,
    session_id TEXT NOT NULL,
    leaf_id TEXT,
    depth BIGINT NOT NULL DEFAULT 0,
    history_start BIGINT NOT NULL DEFAULT 1,
    context_start BIGINT NOT NULL DEFAULT 1,
    label TEXT,
    archived BIGINT NOT NULL DEFAULT 0,
    search_text TEXT NOT NULL DEFAULT '',
    details TEXT NOT NULL DEFAULT '{}',
    updated_at BIGINT NOT NULL DEFAULT 0,
    UNIQUE (tenant, key)
);
CREATE UNIQUE INDEX sessions_by_label ON sessions (tenant, label) WHERE label IS NOT NULL;
CREATE INDEX sessions_by_recency ON sessions (tenant, updated_at, id) WHERE updated_at > 0;

CREATE TABLE session_counts (
    tenant TEXT NOT NULL,
    agent TEXT NOT NULL,
    shard BIGINT NOT NULL,
    total BIGINT NOT NULL,
    archived BIGINT NOT NULL,
    PRIMARY KEY (tenant, agent, shard)
);

CREATE TABLE entries (
    session BIGINT NOT NULL,
    id TEXT NOT NULL,
    parent_id TEXT,
    depth BIGINT NOT NULL,
    active BIGINT NOT NULL DEFAULT 1,
    tip BIGINT NOT NULL DEFAULT 0,
    divider TEXT,
    bytes BIGINT NOT NULL,
    preview TEXT,
    body TEXT NOT NULL,
    PRIMARY KEY (session, id)
);
CREATE UNIQUE INDEX entries_active_path ON entries (session, depth) WHERE active = 1;
CREATE INDEX entries_dividers ON entries (session, divider, depth) WHERE divider IS NOT NULL;
CREATE INDEX entries_tips ON entries (session) WHERE tip = 1;

CREATE TABLE attachments (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    session BIGINT NOT NULL,
    entry_id TEXT NOT NULL,
    mime_type TEXT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (tenant, id, session)
);
CREATE INDEX attachments_by_entry ON attachments (session, entry_id);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    session BIGINT NOT NULL,
    run_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    pod TEXT,
    attempt BIGINT NOT NULL,
    resumes BIGINT NOT NULL DEFAULT 0,
    owner TEXT NOT NULL,
    request_hash TEXT NOT NULL,
    entry_id TEXT NOT NULL,
    options TEXT NOT NULL,
    abort_cause TEXT,
    ending TEXT,
    accepted_at BIGINT NOT NULL,
    started_at BIGINT,
    ended_at BIGINT,
    input_preview TEXT,
    input TEXT,
    output TEXT
);
CREATE UNIQUE INDEX runs_idempotency ON runs (session, run_id);
CREATE UNIQUE INDEX runs_one_turn ON runs (session) WHERE state = 'running' AND kind <> 'background';
CREATE INDEX runs_background ON runs (session, id) WHERE kind = 'background';
CREATE INDEX runs_open ON runs (session) WHERE state <> 'ended';
CREATE INDEX runs_open_by_run_id ON runs (tenant, run_id) WHERE state <> 'ended';

CREATE TABLE drafts (
    run BIGINT NOT NULL,
    draft BIGINT NOT NULL,
    start BIGINT NOT NULL,
    entry_id TEXT NOT NULL,
    piece BLOB NOT NULL,
    PRIMARY KEY (run, draft, start)
);

CREATE TABLE changes (
    session BIGINT NOT NULL,
    position BIGINT NOT NULL,
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    tenant_hash BIGINT NOT NULL,
    session_hash BIGINT NOT NULL,
    at BIGINT NOT NULL,
    facts TEXT NOT NULL,
    PRIMARY KEY (session, position)
);
CREATE INDEX changes_by_time ON changes (at);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (tenant, id);

CREATE TABLE token_usage (
    tenant TEXT NOT NULL,
    day BIGINT NOT NULL,
    model TEXT NOT NULL,
    shard BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    input BIGINT NOT NULL,
    output BIGINT NOT NULL,
    cache_read BIGINT NOT NULL,
    cache_write BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    PRIMARY KEY (tenant, day, model, shard)
);

CREATE TABLE tenant_locks (
    tenant TEXT PRIMARY KEY,
    rev BIGINT NOT NULL
);
