-- A browser's or a terminal's sign-in. `id` and the key of `sealed` are both derived from the
-- secret that only the client has, so a reader of this table can use nothing in it.
CREATE TABLE sign_ins (
    id TEXT COLLATE "C" PRIMARY KEY,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    -- The provider's claims and refresh token.
    sealed TEXT NOT NULL,
    -- When the provider is next asked.
    due_at BIGINT NOT NULL,
    -- Until then no other pod asks it, because a refresh token may work only once.
    held_until BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_user ON sign_ins (user_id);
CREATE INDEX sign_ins_by_tenant ON sign_ins (tenant);
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at);

CREATE TABLE personal_tokens (
    id TEXT COLLATE "C" PRIMARY KEY,
    hash TEXT COLLATE "C" NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    label TEXT NOT NULL,
    scope TEXT NOT NULL,
    cross_tenant BIGINT NOT NULL,
    -- The token that made this one, and with which it is revoked.
    parent TEXT COLLATE "C",
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    used_at BIGINT
);
CREATE INDEX personal_tokens_by_user ON personal_tokens (user_id);
CREATE INDEX personal_tokens_by_tenant ON personal_tokens (tenant);
CREATE INDEX personal_tokens_by_expiry ON personal_tokens (expires_at);
