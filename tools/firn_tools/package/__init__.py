"""`make package` and `make install`."""
