-- The Postgres migration of the same name explains the tables.

ALTER TABLE blobs ADD COLUMN document_text BLOB;
ALTER TABLE blobs ADD COLUMN problem TEXT;

CREATE TRIGGER blob_text_changed AFTER UPDATE OF document_text ON blobs BEGIN
    UPDATE storage_use SET bytes = bytes + COALESCE(LENGTH(new.document_text), 0) - COALESCE(LENGTH(old.document_text), 0)
    WHERE tenant = new.tenant;
END;
CREATE TRIGGER blob_text_removed AFTER DELETE ON blobs WHEN old.document_text IS NOT NULL BEGIN
    UPDATE storage_use SET bytes = bytes - LENGTH(old.document_text) WHERE tenant = old.tenant;
END;

CREATE TABLE workspace_files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    agent TEXT NOT NULL,
    path TEXT NOT NULL,
    blob BIGINT NOT NULL REFERENCES blobs,
    bytes BIGINT NOT NULL,
    mime_type TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    known_to BIGINT,
    is_attached BIGINT NOT NULL,
    in_prompt BIGINT NOT NULL,
    needs_index BIGINT NOT NULL,
    UNIQUE (tenant, agent, path)
);
CREATE INDEX workspace_files_by_blob ON workspace_files (blob);
CREATE INDEX workspace_files_in_prompt ON workspace_files (tenant, agent, path, blob, bytes, in_prompt) WHERE in_prompt = 1;
CREATE INDEX workspace_files_to_index ON workspace_files (tenant, agent, needs_index, path) WHERE needs_index = 1;

CREATE TRIGGER workspace_file_added AFTER INSERT ON workspace_files BEGIN
    INSERT INTO storage_use VALUES (new.tenant, 0, 1024) ON CONFLICT (tenant, shard) DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER workspace_file_removed AFTER DELETE ON workspace_files BEGIN
    UPDATE blobs SET check_at = 0 WHERE id = old.blob;
    UPDATE storage_use SET bytes = bytes - 1024 WHERE tenant = old.tenant;
END;

CREATE TABLE memory_passages (
    id INTEGER PRIMARY KEY,
    file BIGINT NOT NULL REFERENCES workspace_files ON DELETE CASCADE,
    start_byte BIGINT NOT NULL,
    end_byte BIGINT NOT NULL,
    terms TEXT NOT NULL
);
CREATE INDEX memory_passages_by_file ON memory_passages (file);
CREATE VIRTUAL TABLE memory_index USING fts5 (
    terms, content = 'memory_passages', content_rowid = 'id', tokenize = 'ascii', detail = 'none', columnsize = 0
);
INSERT INTO memory_index (memory_index, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER memory_passage_added AFTER INSERT ON memory_passages BEGIN
    INSERT INTO memory_index (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER memory_passage_removed AFTER DELETE ON memory_passages BEGIN
    INSERT INTO memory_index (memory_index, rowid, terms) VALUES ('delete', old.id, old.terms);
END;
