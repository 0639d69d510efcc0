-- The Postgres migration of the same name explains the tables.

CREATE TABLE blobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    hash TEXT,
    head TEXT NOT NULL,
    bytes BIGINT NOT NULL DEFAULT 0,
    check_at BIGINT,
    encoding TEXT,
    scaled_type TEXT,
    scaled BLOB,
    UNIQUE (tenant, hash)
);
CREATE INDEX blobs_by_head ON blobs (tenant, head);
CREATE INDEX blobs_to_check ON blobs (check_at) WHERE check_at IS NOT NULL;

CREATE TABLE blob_chunks (
    blob BIGINT NOT NULL REFERENCES blobs ON DELETE CASCADE,
    number BIGINT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (blob, number)
);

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

DROP TABLE uploads;
CREATE TABLE uploads (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    uploader TEXT NOT NULL,
    at BIGINT NOT NULL,
    mime_type TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    blob BIGINT NOT NULL REFERENCES blobs,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX uploads_by_time ON uploads (at);
CREATE INDEX uploads_by_blob ON uploads (blob);

CREATE TRIGGER file_removed AFTER DELETE ON files BEGIN
    UPDATE blobs SET check_at = 0 WHERE id = old.blob;
END;
CREATE TRIGGER upload_removed AFTER DELETE ON uploads BEGIN
    UPDATE blobs SET check_at = 0 WHERE id = old.blob;
END;

CREATE TABLE removals (
    session BIGINT PRIMARY KEY,
    due_at BIGINT NOT NULL
);
CREATE INDEX removals_by_time ON removals (due_at);

DROP TRIGGER session_removed;
CREATE TRIGGER session_removed AFTER DELETE ON sessions BEGIN
    INSERT INTO removals VALUES (old.id, 0) ON CONFLICT (session) DO UPDATE SET due_at = 0;
END;

-- There is one writer at a time, so every tenant has only shard 0.
CREATE TABLE storage_use (
    tenant TEXT NOT NULL,
    shard BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    PRIMARY KEY (tenant, shard)
);
ALTER TABLE sessions ADD COLUMN stored_bytes BIGINT NOT NULL DEFAULT 0;
UPDATE sessions SET stored_bytes = (SELECT COALESCE(SUM(bytes), 0) FROM entries WHERE session = sessions.id)
    + (SELECT COALESCE(SUM(LENGTH(content)), 0) FROM attachments WHERE session = sessions.id);
INSERT INTO storage_use SELECT tenant, 0, SUM((stored_bytes + 4095) / 4096 * 4096) FROM sessions GROUP BY tenant;

CREATE TRIGGER session_bytes_added AFTER INSERT ON sessions BEGIN
    INSERT INTO storage_use VALUES (new.tenant, 0, (new.stored_bytes + 4095) / 4096 * 4096)
    ON CONFLICT (tenant, shard) DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER session_bytes_changed AFTER UPDATE OF stored_bytes ON sessions
WHEN (new.stored_bytes + 4095) / 4096 <> (old.stored_bytes + 4095) / 4096 BEGIN
    UPDATE storage_use SET bytes = bytes + ((new.stored_bytes + 4095) / 4096 - (old.stored_bytes + 4095) / 4096) * 4096
    WHERE tenant = new.tenant;
END;
CREATE TRIGGER session_bytes_removed AFTER DELETE ON sessions BEGIN
    UPDATE storage_use SET bytes = bytes - (old.stored_bytes + 4095) / 4096 * 4096 WHERE tenant = old.tenant;
END;
CREATE TRIGGER blob_bytes_changed AFTER UPDATE OF bytes ON blobs BEGIN
    INSERT INTO storage_use
    VALUES (new.tenant, 0, new.bytes + COALESCE(LENGTH(new.scaled), 0) - old.bytes - COALESCE(LENGTH(old.scaled), 0))
    ON CONFLICT (tenant, shard) DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER blob_bytes_removed AFTER DELETE ON blobs BEGIN
    UPDATE storage_use SET bytes = bytes - old.bytes - COALESCE(LENGTH(old.scaled), 0) WHERE tenant = old.tenant;
END;

CREATE INDEX audit_by_time ON audit (at);
CREATE INDEX token_usage_by_day ON token_usage (day);

ALTER TABLE pods ADD COLUMN schema_version BIGINT NOT NULL DEFAULT 0;
