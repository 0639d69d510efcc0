-- Everybody who has logged in by name, as of their last log-in. `id` owns their runs and sessions.
CREATE TABLE users (
    id TEXT COLLATE "C" PRIMARY KEY,
    name TEXT NOT NULL,
    -- The name in lower case.
    folded_name TEXT NOT NULL,
    tenant TEXT NOT NULL,
    -- Where the user had sessions under earlier settings, until they are moved.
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

-- Names and email addresses in lower case. A row needs no row in `users`, and outlives an erasure.
CREATE TABLE disabled_users (
    name TEXT COLLATE "C" PRIMARY KEY,
    disabled_at BIGINT NOT NULL
);

-- The tenants that are being erased.
CREATE TABLE erasures (
    name TEXT PRIMARY KEY,
    started_at BIGINT NOT NULL
);

-- What every pod must act on. The one row of `user_change_count` numbers the changes in the order of
-- their commits, and pods read it when they renew their lease.
CREATE TABLE user_changes (
    number BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    change TEXT NOT NULL
);
CREATE TABLE user_change_count (total BIGINT NOT NULL);
INSERT INTO user_change_count VALUES (0);
