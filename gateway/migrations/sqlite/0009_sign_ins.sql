-- The Postgres migration of the same name explains the tables.

CREATE TABLE sign_ins (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    sealed TEXT NOT NULL,
    due_at BIGINT NOT NULL,
    held_until BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_user ON sign_ins (user_id);
CREATE INDEX sign_ins_by_tenant ON sign_ins (tenant);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);

CREATE TABLE personal_tokens (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    label TEXT NOT NULL,
    scope TEXT NOT NULL,
    cross_tenant BIGINT NOT NULL,
    parent TEXT,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    used_at BIGINT
);
CREATE INDEX personal_tokens_by_user ON personal_tokens (user_id);
CREATE INDEX personal_tokens_by_tenant ON personal_tokens (tenant);
CREATE INDEX personal_tokens_by_expiry ON personal_tokens (expires_at);
