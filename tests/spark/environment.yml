# For `make test-spark` alone: it is large. `scripts/env --spark` creates it.
name: pg_firn_spark
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - pyspark=4.0.1
  - psycopg2
  - pytest
