-- The Postgres migration of the same name explains the tables.

CREATE TABLE connected_accounts (
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    server TEXT NOT NULL,
    id TEXT NOT NULL UNIQUE,
    url_hash TEXT NOT NULL,
    sealed TEXT,
    generation BIGINT NOT NULL DEFAULT 0,
    refreshing_until BIGINT NOT NULL DEFAULT 0,
    wanted_scopes TEXT NOT NULL DEFAULT '',
    tools TEXT,
    connected_at BIGINT NOT NULL,
    used_at BIGINT NOT NULL,
    PRIMARY KEY (tenant, user_id, server)
);

CREATE TABLE account_authorizations (
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    server TEXT NOT NULL,
    state_hash TEXT NOT NULL UNIQUE,
    sealed TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (tenant, user_id, server)
);
