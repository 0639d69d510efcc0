-- Fails a statement that several commits share. It is harmless, and the message says so in Postgres's log.
CREATE FUNCTION refuse_group() RETURNS BOOLEAN LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RAISE 'another commit came first, so these are made again one by one' USING ERRCODE = 'serialization_failure';
END
$$;

-- Takes all of the locks of `check_tenant_limits`, which leaves room for only one new run under each.
-- A transaction that starts several runs of a tenant calls this first, and then counts exactly.
CREATE FUNCTION lock_tenant(tenant_name TEXT) RETURNS BOOLEAN LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext(tenant_name), number) FROM generate_series(0, 15) AS number;
    RETURN TRUE;
END
$$;

-- Lets a pod poll the commits of the tenants that it follows, without reading the others'.
CREATE INDEX changes_by_tenant ON changes (tenant_hash, at);
