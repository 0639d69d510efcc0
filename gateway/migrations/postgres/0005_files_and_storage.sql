-- The bytes of files, once for each tenant. `hash` is their SHA-256, and NULL while they arrive.
-- From `check_at` on, a blob is removed if nothing refers to it.
CREATE TABLE blobs (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant TEXT NOT NULL,
    hash TEXT,
    -- The hash of the first chunk, by which a file that is sent again is noticed while it arrives.
    head TEXT NOT NULL,
    bytes BIGINT NOT NULL DEFAULT 0,
    check_at BIGINT,
    -- A text's encoding, so that its start can be decoded by itself.
    encoding TEXT,
    -- A large image as models get it.
    scaled_type TEXT,
    scaled BYTEA,
    UNIQUE (tenant, hash)
);
CREATE INDEX blobs_by_head ON blobs (tenant, head);
CREATE INDEX blobs_to_check ON blobs (check_at) WHERE check_at IS NOT NULL;

CREATE TABLE blob_chunks (
    blob BIGINT NOT NULL REFERENCES blobs ON DELETE CASCADE,
    number BIGINT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (blob, number)
);
-- Most of these bytes are photos, which Postgres would try to compress in vain.
ALTER TABLE blob_chunks ALTER content SET STORAGE EXTERNAL;
ALTER TABLE blobs ALTER scaled SET STORAGE EXTERNAL;

-- The files of messages. `attachments` keeps those that version 0.1.0 stored, where its pods read them.
CREATE TABLE files (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    session BIGINT NOT NULL,
    entry_id TEXT NOT NULL,
    mime_type TEXT NOT NULL,
    blob BIGINT NOT NULL REFERENCES blobs,
    PRIMARY KEY (tenant, id, session)
);
CREATE INDEX files_by_entry ON files (session, entry_id);
CREATE INDEX files_by_blob ON files (blob);

-- No release has stored an upload.
DELETE FROM uploads;
ALTER TABLE uploads DROP COLUMN content, ADD COLUMN blob BIGINT NOT NULL REFERENCES blobs;
CREATE INDEX uploads_by_blob ON uploads (blob);

CREATE FUNCTION check_blob_soon() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    UPDATE blobs SET check_at = 0 WHERE id = OLD.blob;
    RETURN NULL;
END
$$;
CREATE TRIGGER file_removed AFTER DELETE ON files FOR EACH ROW EXECUTE FUNCTION check_blob_soon();
CREATE TRIGGER upload_removed AFTER DELETE ON uploads FOR EACH ROW EXECUTE FUNCTION check_blob_soon();

-- Sessions whose rows in other tables are to be removed in batches, from `due_at` on: deleted
-- sessions, and forks that are not finished by then. A trigger also notes the deletes of older pods.
CREATE TABLE removals (
    session BIGINT PRIMARY KEY,
    due_at BIGINT NOT NULL
);
CREATE INDEX removals_by_time ON removals (due_at);
ALTER TABLE search_terms DROP CONSTRAINT search_terms_session_fkey;

CREATE FUNCTION note_removal() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO removals VALUES (OLD.id, 0) ON CONFLICT (session) DO UPDATE SET due_at = 0;
    RETURN NULL;
END
$$;
CREATE TRIGGER session_removed AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION note_removal();

-- What each tenant stores. It is sharded, so that a tenant's commits do not queue for one row.
-- A session counts in blocks of 4096 bytes, so that most turns leave this table alone.
CREATE TABLE storage_use (
    tenant TEXT NOT NULL,
    shard BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    PRIMARY KEY (tenant, shard)
);
ALTER TABLE sessions ADD COLUMN stored_bytes BIGINT NOT NULL DEFAULT 0;
UPDATE sessions SET stored_bytes = sizes.bytes FROM (
    SELECT session, SUM(bytes) AS bytes FROM (
        SELECT session, bytes FROM entries UNION ALL SELECT session, LENGTH(content) FROM attachments
    ) AS parts GROUP BY session
) AS sizes WHERE sizes.session = sessions.id;
INSERT INTO storage_use SELECT tenant, 0, SUM((stored_bytes + 4095) / 4096 * 4096) FROM sessions GROUP BY tenant;

CREATE FUNCTION count_session_bytes() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO storage_use VALUES (
        COALESCE(NEW.tenant, OLD.tenant),
        pg_backend_pid() % 16,
        ((COALESCE(NEW.stored_bytes, 0) + 4095) / 4096 - (COALESCE(OLD.stored_bytes, 0) + 4095) / 4096) * 4096
    ) ON CONFLICT (tenant, shard) DO UPDATE SET bytes = storage_use.bytes + excluded.bytes;
    RETURN NULL;
END
$$;
CREATE TRIGGER session_bytes_added AFTER INSERT ON sessions FOR EACH ROW
    WHEN (NEW.stored_bytes > 0) EXECUTE FUNCTION count_session_bytes();
CREATE TRIGGER session_bytes_changed AFTER UPDATE OF stored_bytes ON sessions FOR EACH ROW
    WHEN ((NEW.stored_bytes + 4095) / 4096 <> (OLD.stored_bytes + 4095) / 4096) EXECUTE FUNCTION count_session_bytes();
CREATE TRIGGER session_bytes_removed AFTER DELETE ON sessions FOR EACH ROW EXECUTE FUNCTION count_session_bytes();

-- Blobs have shards of their own, because an import keeps its shard locked for long.
CREATE FUNCTION count_blob_bytes() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO storage_use VALUES (
        OLD.tenant,
        16 + pg_backend_pid() % 16,
        COALESCE(NEW.bytes, 0) + COALESCE(LENGTH(NEW.scaled), 0) - OLD.bytes - COALESCE(LENGTH(OLD.scaled), 0)
    ) ON CONFLICT (tenant, shard) DO UPDATE SET bytes = storage_use.bytes + excluded.bytes;
    RETURN NULL;
END
$$;
CREATE TRIGGER blob_bytes_changed AFTER UPDATE OF bytes OR DELETE ON blobs FOR EACH ROW EXECUTE FUNCTION count_blob_bytes();

-- Fails a commit with CG004 if the tenant stores more than `max_bytes`.
CREATE FUNCTION check_storage(tenant_name TEXT, max_bytes BIGINT)
RETURNS TEXT LANGUAGE plpgsql STRICT VOLATILE AS $$
BEGIN
    IF max_bytes < (SELECT COALESCE(SUM(bytes), 0) FROM storage_use WHERE tenant = tenant_name) THEN
        RAISE 'a tenant has reached its maxStorageBytes' USING ERRCODE = 'CG004';
    END IF;
    RETURN NULL;
END
$$;

CREATE INDEX audit_by_time ON audit (at);
CREATE INDEX token_usage_by_day ON token_usage (day);

-- Pods of version 0.1.0 leave this at 0. They cannot read blobs, so runs with files go to other pods.
ALTER TABLE pods ADD COLUMN schema_version BIGINT NOT NULL DEFAULT 0;
