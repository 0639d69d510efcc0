-- The Postgres migration of the same name explains the tables.

ALTER TABLE sessions ADD COLUMN indexed_position BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN indexed_branch TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN indexed_depth BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sessions_to_index ON sessions (tenant, id) WHERE indexed_position < position;

CREATE TABLE search_terms (
    id INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL,
    session BIGINT NOT NULL,
    entry_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    terms TEXT NOT NULL,
    UNIQUE (session, entry_id)
);
CREATE INDEX search_terms_by_time ON search_terms (tenant, at);
CREATE VIRTUAL TABLE search_index USING fts5 (
    terms, content = 'search_terms', content_rowid = 'id', tokenize = 'ascii', detail = 'none', columnsize = 0
);
-- A deleted session's words leave the file at once, as its text does.
INSERT INTO search_index (search_index, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER search_terms_added AFTER INSERT ON search_terms BEGIN
    INSERT INTO search_index (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER search_terms_removed AFTER DELETE ON search_terms BEGIN
    INSERT INTO search_index (search_index, rowid, terms) VALUES ('delete', old.id, old.terms);
END;
CREATE TRIGGER session_removed AFTER DELETE ON sessions BEGIN
    DELETE FROM search_terms WHERE session = old.id;
END;

CREATE TABLE uploads (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    uploader TEXT NOT NULL,
    at BIGINT NOT NULL,
    mime_type TEXT NOT NULL,
    bytes BIGINT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX uploads_by_time ON uploads (at);
