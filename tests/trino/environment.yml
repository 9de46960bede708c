# For `make test-trino` alone: it is large. `scripts/env --trino` creates it.
name: pg_firn_trino
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - trino-server=434
  - openjdk=17
  - trino-python-client
  - psycopg2
  - pytest
