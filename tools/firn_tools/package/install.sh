#!/bin/sh
# Copies pg_firn from this folder into a PostgreSQL server's: ./install.sh [/path/to/pg_config]
# DESTDIR goes before each path, as with make.
set -eu
umask 022

here=$(cd "$(dirname "$0")" && pwd)
pg_config=${1:-${PG_CONFIG:-pg_config}}

fail() {
  echo "$*" >&2
  exit 1
}

command -v "$pg_config" >/dev/null || fail "There is no program $pg_config. Run: $0 /path/to/pg_config"
built=$(cat "$here/POSTGRESQL_VERSION")
found=$("$pg_config" --version | sed 's/^PostgreSQL \([0-9.]*\).*/\1/')
[ "${found%%.*}" = "${built%%.*}" ] ||
  fail "This package is for PostgreSQL ${built%%.*}, but $pg_config is of $found. Name another pg_config, or get another package."
[ "${found#*.}" -ge "${built#*.}" ] ||
  fail "This package needs PostgreSQL $built or a later minor version, but $pg_config is of $found. Update the server."

lib=${DESTDIR:-}$("$pg_config" --pkglibdir)
extension=${DESTDIR:-}$("$pg_config" --sharedir)/extension
doc=${DESTDIR:-}$("$pg_config" --docdir)/extension
for folder in "$lib" "$extension" "$doc"; do
  { mkdir -p "$folder" && [ -w "$folder" ]; } 2>/dev/null || fail "You may not write to $folder. Run this with sudo."
done

# A running server has the old files mapped, so they are replaced and never written over.
replace() {
  rm -rf "$2.new"
  cp -R "$1" "$2.new"
  if [ -d "$2" ]; then rm -rf "$2"; fi
  mv -f "$2.new" "$2"
}

for file in firn-engine.libs firn-engine firn-rest pg_firn.so; do replace "$here/lib/$file" "$lib/$file"; done
for file in "$here"/extension/*; do replace "$file" "$extension/${file##*/}"; done
replace "$here/doc" "$doc/pg_firn"

echo "Installed pg_firn in $lib."
echo "Add pg_firn to shared_preload_libraries, restart the server, and run CREATE EXTENSION pg_firn."
