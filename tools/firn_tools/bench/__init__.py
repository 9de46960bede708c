"""`make bench`: pg_firn beside its baselines, on generated events. docs/performance.md gives the method."""
