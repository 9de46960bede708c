# The server for `make test PG=17`. scripts/env creates it.
name: pg_firn_postgresql_17
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=17
