-- `body` has what the user set, and the job's state. The columns after it are derived from it.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    -- Rises with every change. A write checks it.
    rev BIGINT NOT NULL,
    body TEXT NOT NULL,
    -- When the scheduler is to look at the job. A claim moves it to the end of the claim.
    wake_at BIGINT,
    -- The run whose end the job waits for.
    open_run TEXT
);
CREATE INDEX jobs_by_user ON jobs (tenant, user_id);
CREATE INDEX jobs_by_wake ON jobs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX jobs_running ON jobs (open_run) WHERE open_run IS NOT NULL;

-- A record outlives its job.
CREATE TABLE job_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant TEXT NOT NULL,
    user_id TEXT NOT NULL,
    job TEXT NOT NULL,
    status TEXT NOT NULL,
    at BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX job_runs_by_user ON job_runs (tenant, user_id, id);
CREATE INDEX job_runs_by_age ON job_runs (at);
