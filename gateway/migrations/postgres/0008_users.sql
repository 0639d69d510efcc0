-- Everybody who has logged in by name, as of their last log-in. `id` owns their runs and sessions.
CREATE TABLE users (
    id TEXT COLLATE "C" PRIMARY KEY,
    name TEXT NOT NULL,
    tenant TEXT NOT NULL,
    verified_email TEXT,
    identity TEXT NOT NULL,
    first_seen_at BIGINT NOT NULL,
    last_seen_at BIGINT NOT NULL,
    disabled_at BIGINT
);
CREATE INDEX users_by_tenant ON users (tenant);
CREATE INDEX users_by_email ON users (verified_email) WHERE verified_email IS NOT NULL;
