# For `make test-clients` alone. `scripts/env --clients` creates it.
name: pg_firn_clients
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - libarrow=25.0.0=*cpu
  - pyarrow
  - pyiceberg=0.11.1
  - sqlalchemy
  - pytest
  - pytest-xdist
  - pip
  - pip:
      - dbt-core==1.11.* # A dependency of 1.12 fetches a program from outside PyPI.
      - dbt-postgres==1.11.*
      - psycopg[binary]==3.3.*
      - pandas==3.*
      - django==6.1.4 # tests/django lists tests of this version by name.
      - pillow
