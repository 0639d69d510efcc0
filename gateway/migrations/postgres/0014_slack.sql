-- One row. The pod that it names answers Slack's events and writes the replies.
CREATE TABLE slack_lease (
    pod TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
INSERT INTO slack_lease VALUES ('', 0);

-- A message from Slack, before its sender is known. Once it is handled, `message` is NULL, and the row only stops repeats.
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

-- The place in Slack that a session stands for. `user_id` is set for direct messages.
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

-- A run whose reply is owed to Slack. `progress` says what has been posted, and is NULL once all has.
CREATE TABLE slack_replies (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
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

-- A Slack account that a user has confirmed as theirs.
CREATE TABLE slack_links (
    account TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    at BIGINT NOT NULL
);
CREATE INDEX slack_links_by_user ON slack_links (user_id);

-- The hash of a one-time link's code.
CREATE TABLE slack_link_codes (
    hash TEXT PRIMARY KEY,
    account TEXT NOT NULL,
    name TEXT NOT NULL,
    at BIGINT NOT NULL
);
