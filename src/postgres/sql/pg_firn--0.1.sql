\echo Use "CREATE EXTENSION pg_firn" to load this file. \quit

CREATE SCHEMA firn;
GRANT USAGE ON SCHEMA firn TO PUBLIC;

CREATE FUNCTION firn.iceberg_handler(internal) RETURNS table_am_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_iceberg_handler';

CREATE ACCESS METHOD iceberg TYPE TABLE HANDLER firn.iceberg_handler;
COMMENT ON ACCESS METHOD iceberg IS 'tables stored as Apache Iceberg';
CREATE ACCESS METHOD pg_lake_iceberg TYPE TABLE HANDLER firn.iceberg_handler;
COMMENT ON ACCESS METHOD pg_lake_iceberg IS 'pg_lake''s name for iceberg';

-- Read-only tables that other engines keep. Naming a URL needs one of the roles, which all databases share.

CREATE FUNCTION firn.external_handler() RETURNS fdw_handler
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_external_handler';
CREATE FUNCTION firn.external_validator(text[], oid) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'firn_external_validator';

CREATE FOREIGN DATA WRAPPER firn HANDLER firn.external_handler VALIDATOR firn.external_validator;
CREATE SERVER firn FOREIGN DATA WRAPPER firn;
CREATE SERVER pg_lake FOREIGN DATA WRAPPER firn;
GRANT USAGE ON FOREIGN SERVER firn, pg_lake TO PUBLIC;

CREATE FUNCTION firn.catalog_validator(text[], oid) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'firn_catalog_validator';
CREATE FOREIGN DATA WRAPPER iceberg_catalog HANDLER firn.external_handler VALIDATOR firn.catalog_validator;
GRANT USAGE ON FOREIGN DATA WRAPPER iceberg_catalog TO PUBLIC;

DO $$
DECLARE
  role text;
BEGIN
  FOREACH role IN ARRAY ARRAY['firn_read', 'firn_write'] LOOP
    BEGIN
      EXECUTE format('CREATE ROLE %I', role);
    EXCEPTION WHEN duplicate_object OR unique_violation THEN
      NULL;
    END;
  END LOOP;
END $$;

-- The library reads and writes these three tables by column position. See docs/storage.md.

CREATE TABLE firn.table_definitions (
  relid oid PRIMARY KEY,
  table_uuid text NOT NULL,
  folder text NOT NULL,
  owner text NOT NULL,
  iceberg_schema text NOT NULL,
  attnums smallint[] NOT NULL
) USING heap;

CREATE TABLE firn.table_pointers (
  relid oid PRIMARY KEY,
  metadata_location text NOT NULL,
  previous_metadata_location text,
  row_count bigint NOT NULL,
  byte_count bigint NOT NULL,
  removals bigint NOT NULL
) USING heap WITH (fillfactor = 30);

CREATE TABLE firn.dropped_tables (
  table_uuid text NOT NULL,
  folder text NOT NULL,
  owner text NOT NULL,
  metadata_location text NOT NULL,
  dropped_at timestamptz NOT NULL
) USING heap;

-- The two views that Iceberg's JDBC catalog and pyiceberg's SqlCatalog read. They end up in pg_catalog, which is on
-- every search path; a view cannot be created there directly.

CREATE VIEW firn.iceberg_tables WITH (security_barrier) AS
SELECT current_database()::text COLLATE "default" AS catalog_name,
       n.nspname::text COLLATE "default" AS table_namespace,
       c.relname::text COLLATE "default" AS table_name,
       p.metadata_location,
       p.previous_metadata_location
FROM firn.table_pointers p
JOIN pg_class c ON c.oid = p.relid
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE has_table_privilege(p.relid, 'SELECT');

CREATE VIEW firn.iceberg_namespace_properties AS
SELECT DISTINCT catalog_name, table_namespace AS namespace, text 'exists' AS property_key, text 'true' AS property_value
FROM firn.iceberg_tables;

GRANT SELECT ON firn.iceberg_tables, firn.iceberg_namespace_properties TO PUBLIC;

-- The trigger checks the privileges on the table that a commit is for.
CREATE FUNCTION firn.outside_commit() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_outside_commit';
CREATE TRIGGER outside_commit INSTEAD OF INSERT OR UPDATE OR DELETE ON firn.iceberg_tables
FOR EACH ROW EXECUTE FUNCTION firn.outside_commit();
GRANT UPDATE ON firn.iceberg_tables TO PUBLIC;

ALTER VIEW firn.iceberg_tables SET SCHEMA pg_catalog;
ALTER VIEW firn.iceberg_namespace_properties SET SCHEMA pg_catalog;

CREATE FUNCTION firn.apply_changes(target regclass, source regclass, keys text[], op_column text,
                                   order_by text DEFAULT NULL) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_apply_changes';
COMMENT ON FUNCTION firn.apply_changes IS 'applies upserts and deletes by key, without reading the target';

CREATE FUNCTION firn.add_files(t regclass, pattern text) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_add_files';
COMMENT ON FUNCTION firn.add_files IS 'adopts Parquet files without copying them, and returns the number of their rows';
