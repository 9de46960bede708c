# The server for `make test PG=15`. scripts/env creates it.
name: pg_firn_postgresql_15
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=15
