-- A document's text, or why it has none. Both are NULL until it is first needed.
ALTER TABLE blobs ADD COLUMN document_text BYTEA, ADD COLUMN problem TEXT;

CREATE OR REPLACE FUNCTION count_blob_bytes() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO storage_use VALUES (
        OLD.tenant,
        16 + pg_backend_pid() % 16,
        COALESCE(NEW.bytes, 0) + COALESCE(LENGTH(NEW.scaled), 0) + COALESCE(LENGTH(NEW.document_text), 0)
            - OLD.bytes - COALESCE(LENGTH(OLD.scaled), 0) - COALESCE(LENGTH(OLD.document_text), 0)
    ) ON CONFLICT (tenant, shard) DO UPDATE SET bytes = storage_use.bytes + excluded.bytes;
    RETURN NULL;
END
$$;

-- A write replaces the row, so `id` stands for one version of a file. A folder is only a prefix of paths.
CREATE TABLE workspace_files (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant TEXT NOT NULL,
    agent TEXT NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    blob BIGINT NOT NULL REFERENCES blobs,
    bytes BIGINT NOT NULL,
    mime_type TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    -- A hash of the context of the session whose model knows all of this version, because it wrote it.
    known_to BIGINT,
    -- It came with a message and is unchanged, so it goes with the last message that has it.
    is_attached BIGINT NOT NULL,
    in_prompt BIGINT NOT NULL,
    -- It is a memory file whose passages are not in the index yet.
    needs_index BIGINT NOT NULL,
    UNIQUE (tenant, agent, path)
);
CREATE INDEX workspace_files_by_blob ON workspace_files (blob);
CREATE INDEX workspace_files_in_prompt ON workspace_files (tenant, agent, path) WHERE in_prompt = 1;
CREATE INDEX workspace_files_to_index ON workspace_files (tenant, agent, path) WHERE needs_index = 1;
CREATE TRIGGER workspace_file_removed AFTER DELETE ON workspace_files FOR EACH ROW EXECUTE FUNCTION check_blob_soon();

-- Each file counts 1024 bytes besides its blob, so that empty and equal files are limited too.
CREATE FUNCTION count_workspace_file() RETURNS TRIGGER LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO storage_use VALUES (
        COALESCE(NEW.tenant, OLD.tenant), 16 + pg_backend_pid() % 16, CASE TG_OP WHEN 'INSERT' THEN 1024 ELSE -1024 END
    ) ON CONFLICT (tenant, shard) DO UPDATE SET bytes = storage_use.bytes + excluded.bytes;
    RETURN NULL;
END
$$;
CREATE TRIGGER workspace_file_counted AFTER INSERT OR DELETE ON workspace_files FOR EACH ROW EXECUTE FUNCTION count_workspace_file();

-- The search index of memory files. A passage is a range of bytes in its file's decoded text.
CREATE TABLE memory_passages (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    file BIGINT NOT NULL REFERENCES workspace_files ON DELETE CASCADE,
    start_byte BIGINT NOT NULL,
    end_byte BIGINT NOT NULL,
    terms TSVECTOR NOT NULL
);
CREATE INDEX memory_passages_by_file ON memory_passages (file);
CREATE INDEX memory_passages_by_term ON memory_passages USING gin (terms) WITH (gin_pending_list_limit = 256);
