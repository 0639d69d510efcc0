-- A one-off session is in no list and no search, and is deleted soon after its last change.
ALTER TABLE sessions ADD COLUMN one_off BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_one_off ON sessions (updated_at) WHERE one_off = 1;

-- Every commit counts its session. This takes a one-off session out again, whichever release deletes it.
CREATE TRIGGER one_off_added AFTER INSERT ON sessions WHEN new.one_off = 1 BEGIN
    INSERT INTO session_counts (tenant, agent, shard, total, archived) VALUES (new.tenant, new.agent, new.id % 16, -1, -new.archived)
    ON CONFLICT (tenant, agent, shard)
    DO UPDATE SET total = session_counts.total + excluded.total, archived = session_counts.archived + excluded.archived;
END;
CREATE TRIGGER one_off_archived AFTER UPDATE OF archived ON sessions WHEN new.one_off = 1 AND new.archived <> old.archived BEGIN
    INSERT INTO session_counts (tenant, agent, shard, total, archived) VALUES (new.tenant, new.agent, new.id % 16, 0, old.archived - new.archived)
    ON CONFLICT (tenant, agent, shard)
    DO UPDATE SET total = session_counts.total + excluded.total, archived = session_counts.archived + excluded.archived;
END;
CREATE TRIGGER one_off_removed AFTER DELETE ON sessions WHEN old.one_off = 1 BEGIN
    INSERT INTO session_counts (tenant, agent, shard, total, archived) VALUES (old.tenant, old.agent, old.id % 16, 1, old.archived)
    ON CONFLICT (tenant, agent, shard)
    DO UPDATE SET total = session_counts.total + excluded.total, archived = session_counts.archived + excluded.archived;
END;

-- Where a request to the OpenAI-compatible API belongs. `id` is a hash of an idempotency key, of a
-- conversation as its client has it, or of the name of a session whose client sends its history.
CREATE TABLE http_conversations (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    key TEXT NOT NULL,
    leaf_id TEXT,
    is_whole BIGINT NOT NULL,
    fingerprint TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX http_conversations_by_expiry ON http_conversations (expires_at);
