-- How far a session's text is in the search index: up to this change, and on the branch with this
-- `session_id` down to this depth. Any pod's commit raises `position`, which makes the session due.
ALTER TABLE sessions
    ADD COLUMN indexed_position BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN indexed_branch TEXT NOT NULL DEFAULT '',
    ADD COLUMN indexed_depth BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_to_index ON sessions (tenant, id) WHERE indexed_position < position;

-- Each term starts with its tenant's hash, so that a search reads no other tenant's part of the
-- index. The row with an empty `entry_id` is the session's name.
CREATE TABLE search_terms (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant TEXT NOT NULL,
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    entry_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    terms TSVECTOR NOT NULL,
    UNIQUE (session, entry_id)
);
CREATE INDEX search_terms_by_time ON search_terms (tenant, at);
CREATE INDEX search_terms_by_term ON search_terms USING gin (terms) WITH (gin_pending_list_limit = 256);

-- Files that no message has yet. Sending one moves it to `attachments`.
CREATE TABLE uploads (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    uploader TEXT NOT NULL,
    at BIGINT NOT NULL,
    mime_type TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX uploads_by_time ON uploads (at);
