-- Fails a statement that several commits share. It is harmless, and the message says so in Postgres's log.
CREATE FUNCTION refuse_group() RETURNS BOOLEAN LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    RAISE 'another commit came first, so these are made again one by one' USING ERRCODE = 'serialization_failure';
END
$$;

-- Lets a pod poll the commits of the tenants that it follows, without reading the others'.
CREATE INDEX changes_by_tenant ON changes (tenant_hash, at);
