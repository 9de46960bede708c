\echo Use "ALTER EXTENSION pg_firn UPDATE" to load this file. \quit

CREATE FUNCTION firn.check_setup(location text DEFAULT NULL)
RETURNS TABLE (step text, ok boolean, detail text, hint text)
LANGUAGE c ROWS 7 AS 'MODULE_PATHNAME', 'firn_check_setup';
COMMENT ON FUNCTION firn.check_setup IS 'tries the engine and the warehouse, and reports each step';

-- Its servers decide where other roles' files go, so only superusers may make one at first.
CREATE FUNCTION firn.store_validator(text[], oid) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'firn_store_validator';
CREATE FOREIGN DATA WRAPPER firn_store VALIDATOR firn.store_validator;
COMMENT ON FOREIGN DATA WRAPPER firn_store IS 'credentials for a bucket or a folder in it';

-- pg_lake's names for the roles. One that exists already is somebody else's, and gets nothing.
DO $$
DECLARE
  role text[];
BEGIN
  FOREACH role SLICE 1 IN ARRAY ARRAY[['lake_read', 'firn_read'], ['lake_write', 'firn_write'],
                                      ['lake_read_write', 'firn_read, firn_write']] LOOP
    BEGIN
      EXECUTE format('CREATE ROLE %s IN ROLE %s', role[1], role[2]);
    EXCEPTION WHEN duplicate_object OR unique_violation OR undefined_object THEN
      NULL;
    END;
  END LOOP;
END $$;
