# shellcheck shell=sh
# The official image's entry point is not used, so that any image with Postgres on its PATH will do.
[ -s "$PGDATA/PG_VERSION" ] || initdb --username claw --encoding UTF8 --locale C --auth reject
# Some storage drivers widen the mode at each mount.
chmod 700 "$PGDATA" || true
# Set at each start, so that a Secret which was lost or changed locks nobody out.
postgres --single -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null <<END
ALTER ROLE claw PASSWORD '$PGPASSWORD'
END
exec postgres "$@"
