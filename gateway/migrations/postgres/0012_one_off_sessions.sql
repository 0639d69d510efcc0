-- A one-off session is in no list and no search, and is deleted soon after its last change.
ALTER TABLE sessions ADD COLUMN one_off BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_one_off ON sessions (updated_at) WHERE one_off = 1;

-- Every commit counts its session. This takes a one-off session out again, whichever release deletes it.
CREATE FUNCTION uncount_session() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO session_counts (tenant, agent, shard, total, archived) VALUES (
        COALESCE(NEW.tenant, OLD.tenant),
        COALESCE(NEW.agent, OLD.agent),
        COALESCE(NEW.id, OLD.id) % 16,
        COALESCE(OLD.one_off, 0) - COALESCE(NEW.one_off, 0),
        COALESCE(OLD.archived, 0) - COALESCE(NEW.archived, 0)
    ) ON CONFLICT (tenant, agent, shard)
    DO UPDATE SET total = session_counts.total + excluded.total, archived = session_counts.archived + excluded.archived;
    RETURN NULL;
END
$$;
CREATE TRIGGER one_off_added AFTER INSERT ON sessions FOR EACH ROW
    WHEN (NEW.one_off = 1) EXECUTE FUNCTION uncount_session();
CREATE TRIGGER one_off_archived AFTER UPDATE OF archived ON sessions FOR EACH ROW
    WHEN (NEW.one_off = 1 AND NEW.archived <> OLD.archived) EXECUTE FUNCTION uncount_session();
CREATE TRIGGER one_off_removed AFTER DELETE ON sessions FOR EACH ROW
    WHEN (OLD.one_off = 1) EXECUTE FUNCTION uncount_session();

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
