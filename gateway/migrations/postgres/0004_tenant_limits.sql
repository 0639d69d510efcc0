-- Called by a commit that starts or queues a run in the session `own_session`. It fails the commit with
-- CG001 if the tenant has used its tokens for today, and with CG002 if it has `max_turns` turns in
-- its other sessions. A NULL limit is no limit.
--
-- It is a function because each statement in it sees what was committed before that statement, so
-- it can take a lock and then count, within the commit's one round trip.
--
-- Each tenant has 16 locks, which are held until the commit ends. Far below the limit a commit takes
-- one of them: at most 16 are then under way, and there is room for all 16. Near the limit it takes them all.
CREATE FUNCTION check_tenant_limits(tenant_name TEXT, own_session BIGINT, max_turns BIGINT, max_tokens BIGINT)
RETURNS TEXT LANGUAGE plpgsql VOLATILE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    locks CONSTANT INT := 16;
    turns BIGINT := 0;
    unused TEXT;
BEGIN
    IF max_tokens IS NOT NULL THEN
        IF max_tokens <= (
            SELECT COALESCE(SUM(input + output + cache_read + cache_write + estimated), 0) FROM token_usage
            WHERE tenant = tenant_name AND day = CAST(floor(date_part('epoch', now()) / 86400) AS BIGINT)
        ) THEN
            RAISE 'a tenant has used its dailyTokenBudget' USING ERRCODE = 'CG001';
        END IF;
    END IF;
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
