# shellcheck shell=sh
# The steps of a backup and of a restore. The first argument names one.
cd /backup || exit

# Reads the names of dumps, and prints all but the newest KEEP.
expired() { sort -r | tail -n "+$((KEEP + 1))"; }
dumps() { grep -E '^[0-9]{8}T[0-9]{6}Z[.]dump$' || true; }
on_volume() { printf '%s\n' * | dumps; }
in_bucket() { rclone lsf --files-only "$REMOTE" | dumps; }
# Reads the names of dumps, and prints DUMP, or else the newest.
chosen() {
  name=${DUMP:-$(sort | tail -n 1)}
  [ -n "$name" ] || { echo "There is no dump." >&2 && exit 1; }
  echo "$name"
}

case $1 in
  dump)
    # A dump gets its name only once it is whole, and only then do older ones go.
    name=$(date -u +%Y%m%dT%H%M%SZ).dump
    rm -f ./*.partial
    pg_dump --format=custom --file="$name.partial"
    mv "$name.partial" "$name"
    on_volume | expired | while read -r old; do rm "$old"; done
    on_volume
    ;;
  upload)
    rclone copy . "$REMOTE"
    in_bucket | expired | while read -r old; do rclone deletefile "$REMOTE/$old"; done
    in_bucket
    ;;
  download)
    name=$(in_bucket | chosen)
    rclone copyto "$REMOTE/$name" "$name"
    ;;
  restore)
    # In a database that has the tables already, this fails and changes nothing.
    name=$(on_volume | chosen)
    pg_restore --single-transaction --no-owner --dbname="$PGDATABASE" "./$name"
    echo "Restored $name"
    ;;
esac
