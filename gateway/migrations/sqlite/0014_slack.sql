-- The Postgres migration of the same name explains the tables.

CREATE TABLE slack_lease (
    pod TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
INSERT INTO slack_lease VALUES ('', 0);

CREATE TABLE slack_events (
    channel TEXT NOT NULL,
    ts TEXT NOT NULL,
    conversation TEXT NOT NULL,
    sender TEXT NOT NULL,
    at BIGINT NOT NULL,
    message TEXT,
    PRIMARY KEY (channel, ts)
);
CREATE INDEX slack_events_waiting ON slack_events (conversation, ts) WHERE message IS NOT NULL;
CREATE INDEX slack_events_by_time ON slack_events (at);

CREATE TABLE slack_conversations (
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    conversation TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread TEXT,
    user_id TEXT,
    at BIGINT NOT NULL,
    PRIMARY KEY (tenant, key)
);
CREATE INDEX slack_conversations_by_name ON slack_conversations (conversation);

CREATE TABLE slack_replies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    key TEXT NOT NULL,
    run_id TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread TEXT,
    user_id TEXT,
    at BIGINT NOT NULL,
    progress TEXT,
    UNIQUE (tenant, key, run_id)
);
CREATE INDEX slack_replies_owed ON slack_replies (id) WHERE progress IS NOT NULL;
CREATE INDEX slack_replies_by_time ON slack_replies (at);

CREATE TABLE slack_links (
    account TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX slack_links_by_user ON slack_links (user_id);

CREATE TABLE slack_link_codes (
    hash TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    name TEXT NOT NULL,
    at BIGINT NOT NULL
);
