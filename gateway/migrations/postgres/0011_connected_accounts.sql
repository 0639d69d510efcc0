-- A user's own account at an MCP server. `id` is new each time that they connect, and `generation` rises at each refresh.
-- `sealed` has the encrypted tokens, and is NULL once the provider has refused them. The pod that refreshes them holds
-- `refreshing_until` in the future. `wanted_scopes` are those that the server has asked for and the tokens lack.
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

-- A user who has been sent to the provider, and has not come back yet.
CREATE TABLE account_authorizations (
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    server TEXT NOT NULL,
    state_hash TEXT NOT NULL UNIQUE,
    sealed TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (tenant, user_id, server)
);
