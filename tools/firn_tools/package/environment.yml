# For `make package` and `make install`. `scripts/env --package` creates it.
name: pg_firn_package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - patchelf
