-- The Postgres migration of the same name explains the tables.

CREATE TABLE users (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    folded_name TEXT NOT NULL,
    tenant TEXT NOT NULL,
    former_tenant TEXT,
    verified_email TEXT,
    -- An OIDC user's `sub`, which stays when their name changes.
    subject TEXT,
    identity TEXT NOT NULL,
    first_seen_at BIGINT NOT NULL,
    last_seen_at BIGINT NOT NULL
);
CREATE INDEX users_by_name ON users (folded_name);
CREATE INDEX users_by_tenant ON users (tenant);
CREATE INDEX users_by_subject ON users (subject) WHERE subject IS NOT NULL;
CREATE INDEX users_by_email ON users (verified_email) WHERE verified_email IS NOT NULL;

CREATE TABLE disabled_users (
    name TEXT PRIMARY KEY,
    disabled_at BIGINT NOT NULL
);

CREATE TABLE erasures (
    name TEXT PRIMARY KEY,
    started_at BIGINT NOT NULL
);

CREATE TABLE user_changes (
    number BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    change TEXT NOT NULL
);
CREATE TABLE user_change_count (total BIGINT NOT NULL);
INSERT INTO user_change_count VALUES (0);
