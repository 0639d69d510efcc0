-- Money is in billionths of the prices' currency. `month` is the `day` on which the month begins.

-- Pods of version 0.1.0 need the table's key as it is, so `shard` now also differs from user to user.
ALTER TABLE token_usage ADD COLUMN user_id TEXT NOT NULL DEFAULT '';
ALTER TABLE token_usage ADD COLUMN priced_calls BIGINT NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN input_cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN output_cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN cache_read_cost BIGINT NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN cache_write_cost BIGINT NOT NULL DEFAULT 0;
DROP INDEX token_usage_by_day;
CREATE INDEX token_usage_by_day ON token_usage (day, tenant, user_id, model);

-- What the budgets of tenants and of members are checked against.
CREATE TABLE monthly_spend (
    tenant TEXT NOT NULL,
    month BIGINT NOT NULL,
    user_id TEXT NOT NULL,
    shard BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (tenant, month, user_id, shard)
);
CREATE INDEX monthly_spend_by_user ON monthly_spend (user_id, month);
CREATE INDEX monthly_spend_by_month ON monthly_spend (month, tenant);

-- What the gateway's budget is checked against. It is sharded, so that commits do not queue for one row.
CREATE TABLE gateway_spend (
    month BIGINT NOT NULL,
    shard BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (month, shard)
);

-- Spares a report from reading every tenant's rows.
CREATE TABLE gateway_usage (
    day BIGINT NOT NULL,
    model TEXT NOT NULL,
    shard BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    priced_calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost BIGINT NOT NULL,
    PRIMARY KEY (day, model, shard)
);
INSERT INTO gateway_usage
SELECT day, model, 0, SUM(calls), 0, SUM(input) + SUM(output) + SUM(cache_read) + SUM(cache_write) + SUM(estimated), 0
FROM token_usage GROUP BY day, model;

-- Fails a commit with CG001 and the name of a budget, unless that is NULL.
CREATE FUNCTION refuse_over_budget(budget TEXT)
RETURNS TEXT LANGUAGE plpgsql STRICT VOLATILE AS $$
BEGIN
    RAISE '%', budget USING ERRCODE = 'CG001';
END
$$;

-- As in 0004_tenant_limits.sql, without the check of tokens, which is now one of the budgets.
DROP FUNCTION check_tenant_limits;
CREATE FUNCTION check_tenant_limits(tenant_name TEXT, own_session BIGINT, max_turns BIGINT)
RETURNS TEXT LANGUAGE plpgsql VOLATILE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    locks CONSTANT INT := 16;
    turns BIGINT := 0;
    unused TEXT;
BEGIN
    IF max_turns IS NULL THEN
        RETURN NULL;
    END IF;

    IF max_turns > locks THEN
        BEGIN
            unused := pg_advisory_xact_lock(hashtext(tenant_name), pg_backend_pid() % locks);
            SELECT COUNT(*) INTO turns FROM runs WHERE tenant = tenant_name AND session <> own_session
                AND state <> 'ended' AND state = 'running' AND kind <> 'background';
            IF turns + locks < max_turns THEN
                RETURN NULL;
            END IF;
            -- Leaving this block by an error releases its lock, so that all can be taken in order.
            RAISE SQLSTATE 'CG003';
        EXCEPTION WHEN SQLSTATE 'CG003' THEN
            NULL;
        END;
    END IF;

    IF turns < max_turns THEN
        PERFORM pg_advisory_xact_lock(hashtext(tenant_name), number) FROM generate_series(0, locks - 1) AS number;
        -- Pods of version 0.1.0 count under this row's lock.
        INSERT INTO tenant_locks VALUES (tenant_name, 0) ON CONFLICT (tenant) DO UPDATE SET rev = tenant_locks.rev + 1;
        SELECT COUNT(*) INTO turns FROM runs WHERE tenant = tenant_name AND session <> own_session
            AND state <> 'ended' AND state = 'running' AND kind <> 'background';
    END IF;
    IF turns >= max_turns THEN
        RAISE 'a tenant has reached its maxConcurrentRuns' USING ERRCODE = 'CG002';
    END IF;
    RETURN NULL;
END
$$;
