-- Times are milliseconds since 1970 on the database's clock. Flags are 0 or 1. JSON is kept as
-- text, because jsonb refuses the NUL that models and tools do produce.

CREATE VIEW clock AS SELECT CAST(floor(date_part('epoch', clock_timestamp()) * 1000) AS BIGINT) AS now_ms;

-- One row. Its id keeps gateways that share a NATS server apart.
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
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    agent TEXT NOT NULL,
    -- Raised first by every writer, which takes the session's lock.
    rev BIGINT NOT NULL DEFAULT 0,
    -- The position of the newest row in `changes`.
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
-- Partial, so that only lists can use it. On a new table, a lookup by key otherwise may, and its
-- plan then reads all of the tenant's sessions.
CREATE INDEX sessions_by_recency ON sessions (tenant, updated_at, id) WHERE updated_at > 0;

-- Spares a list from counting. Sharded, so that new sessions do not queue for one row.
CREATE TABLE session_counts (
    tenant TEXT NOT NULL,
    agent TEXT NOT NULL,
    shard BIGINT NOT NULL,
    total BIGINT NOT NULL,
    archived BIGINT NOT NULL,
    PRIMARY KEY (tenant, agent, shard)
);

-- A tree. `active` marks the path from the root to the session's leaf, `tip` the other leaves.
CREATE TABLE entries (
    session BIGINT NOT NULL,
    id TEXT NOT NULL,
    parent_id TEXT,
    depth BIGINT NOT NULL,
    active BIGINT NOT NULL DEFAULT 1,
    tip BIGINT NOT NULL DEFAULT 0,
    divider TEXT,
    bytes BIGINT NOT NULL,
    -- For a large body, as much of its display form as a history page can hold.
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
    content BYTEA NOT NULL,
    PRIMARY KEY (tenant, id, session)
);
CREATE INDEX attachments_by_entry ON attachments (session, entry_id);

-- `id` is never used again: with `attempt` it is the fence that a holder's writes must pass.
CREATE TABLE runs (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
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
    -- Input waits here, and moves to the transcript when its turn starts.
    input_preview TEXT,
    input TEXT,
    -- The end of what a background run printed.
    output TEXT
) WITH (autovacuum_vacuum_scale_factor = 0.01);
CREATE UNIQUE INDEX runs_idempotency ON runs (session, run_id);
CREATE UNIQUE INDEX runs_one_turn ON runs (session) WHERE state = 'running' AND kind <> 'background';
CREATE INDEX runs_background ON runs (session, id) WHERE kind = 'background';
CREATE INDEX runs_open ON runs (session) WHERE state <> 'ended';
CREATE INDEX runs_open_by_run_id ON runs (tenant, run_id) WHERE state <> 'ended';

-- Pieces of replies that are still streaming, for when their pod dies.
CREATE TABLE drafts (
    run BIGINT NOT NULL,
    draft BIGINT NOT NULL,
    start BIGINT NOT NULL,
    entry_id TEXT NOT NULL,
    piece BYTEA NOT NULL,
    PRIMARY KEY (run, draft, start)
);

-- What each recent commit did, without its text, for pods that missed the announcement.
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
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant TEXT NOT NULL,
    at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX audit_by_tenant ON audit (tenant, id);

-- `day` counts from 1970, in UTC.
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

-- Taken after a session's lock, to count a tenant's runs against its limit.
CREATE TABLE tenant_locks (
    tenant TEXT PRIMARY KEY,
    rev BIGINT NOT NULL
);
