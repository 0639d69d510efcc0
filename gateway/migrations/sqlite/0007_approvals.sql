-- The Postgres migration of the same name explains the tables.

ALTER TABLE runs ADD COLUMN waits_until BIGINT;
ALTER TABLE runs ADD COLUMN waits TEXT;
INSERT INTO pods (id, renewed_at, draining) VALUES ('waiting', 253402300800000, 1);

CREATE INDEX runs_at_work ON runs (pod) WHERE state <> 'ended' AND state = 'running' AND waits_until IS NULL;
CREATE INDEX runs_due ON runs ((CASE WHEN abort_cause IS NULL THEN waits_until ELSE 0 END))
    WHERE state <> 'ended' AND waits_until IS NOT NULL;

CREATE TABLE approvals (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    session BIGINT NOT NULL,
    run BIGINT NOT NULL,
    wait BIGINT NOT NULL,
    place BIGINT NOT NULL,
    owner TEXT NOT NULL,
    is_pending BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX approvals_by_session ON approvals (session, id);
CREATE INDEX approvals_by_run ON approvals (run, wait);
CREATE INDEX approvals_by_expiry ON approvals (expires_at);
CREATE INDEX approvals_pending ON approvals (tenant, owner) WHERE is_pending = 1;

CREATE TABLE standing_approvals (
    tenant TEXT NOT NULL,
    person TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    shown TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    used_at BIGINT,
    uses BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, person, fingerprint)
);

CREATE TABLE exec_rules (
    tenant TEXT PRIMARY KEY,
    file TEXT NOT NULL
);
