# The server for `make test PG=16`. scripts/env creates it.
name: pg_firn_postgresql_16
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=16
