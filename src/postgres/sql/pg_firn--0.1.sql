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

-- The library reads and writes these tables by column position. See docs/storage.md.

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

CREATE TABLE firn.table_maintenance (
  relid oid PRIMARY KEY,
  tidy_location text NOT NULL,
  finished_at timestamptz,
  swept_at timestamptz,
  failed_at timestamptz,
  error text NOT NULL
) USING heap;

CREATE TABLE firn.deletion_queue (
  table_uuid text COLLATE "C" NOT NULL,
  path text NOT NULL,
  queued_at timestamptz NOT NULL
) USING heap;
CREATE INDEX ON firn.deletion_queue (table_uuid, queued_at);

CREATE TABLE firn.dropped_tables (
  table_uuid text COLLATE "C" PRIMARY KEY,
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

-- The planner puts it in the place of pg_table_size and its kin.
CREATE FUNCTION firn.relation_size(builtin oid, t regclass, fork text) RETURNS bigint
LANGUAGE c STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'firn_relation_size';

CREATE FUNCTION firn.allow_list() RETURNS TABLE (function oid, name name)
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_allow_list';

CREATE VIEW firn.pushdown_functions AS
SELECT p.oid::regprocedure AS function
FROM firn.allow_list() a
JOIN pg_proc p ON p.oid = a.function OR (p.proname = a.name AND p.prokind <> 'f' AND p.oid < 10000);
GRANT SELECT ON firn.pushdown_functions TO PUBLIC;

-- History

CREATE FUNCTION firn.create_tag(t regclass, name text, snapshot_id bigint DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_create_tag';
COMMENT ON FUNCTION firn.create_tag IS 'makes a tag at the current snapshot, or at another';

CREATE FUNCTION firn.drop_tag(t regclass, name text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_drop_tag';
COMMENT ON FUNCTION firn.drop_tag IS 'drops a tag';

CREATE FUNCTION firn.create_branch(t regclass, name text, snapshot_id bigint DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_create_branch';
COMMENT ON FUNCTION firn.create_branch IS 'makes a branch at the current snapshot, or at another';

CREATE FUNCTION firn.drop_branch(t regclass, name text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_drop_branch';
COMMENT ON FUNCTION firn.drop_branch IS 'drops a branch';

CREATE FUNCTION firn.rollback_to(t regclass, snapshot_id bigint) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_rollback_to';
COMMENT ON FUNCTION firn.rollback_to IS 'makes an earlier snapshot the current one';

CREATE FUNCTION firn.fast_forward(t regclass, branch text, target text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_fast_forward';
COMMENT ON FUNCTION firn.fast_forward IS 'moves a branch to a ref that is ahead of it';

-- The planner replaces a call in FROM by a scan that uses the next two. Any other call gets there through the body.
CREATE FUNCTION firn.as_of(t anyelement, ref text DEFAULT NULL, snapshot_id bigint DEFAULT NULL,
                           at_time timestamptz DEFAULT NULL) RETURNS SETOF anyelement
LANGUAGE sql AS 'SELECT * FROM firn.as_of($1, $2, $3, $4)';
COMMENT ON FUNCTION firn.as_of IS 'the rows of a table at a ref, a snapshot or a time';

CREATE FUNCTION firn.version_suffix(text, bigint, timestamptz) RETURNS text
LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'firn_version_suffix';

CREATE FUNCTION firn.version_handler(internal) RETURNS internal
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_version_handler';

-- Maintenance

CREATE FUNCTION firn.adopt(t regclass DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_adopt';
COMMENT ON FUNCTION firn.adopt IS 'lets this database delete a table''s files, or all tables''';
REVOKE ALL ON FUNCTION firn.adopt FROM PUBLIC;

CREATE FUNCTION firn.partitions(t regclass)
RETURNS TABLE (partition jsonb, spec_id int,
               rows bigint, bytes bigint, data_files bigint, position_delete_files bigint, deletion_vectors bigint,
               equality_delete_files bigint)
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_partitions';
COMMENT ON FUNCTION firn.partitions IS 'rows, bytes and files by partition';

CREATE FUNCTION firn.files(t regclass)
RETURNS TABLE (path text, content text, partition jsonb, spec_id int, rows bigint, deleted_rows bigint, bytes bigint,
               sequence_number bigint, lower_bounds jsonb, upper_bounds jsonb)
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_files';
COMMENT ON FUNCTION firn.files IS 'the data and delete files of the current snapshot';

CREATE FUNCTION firn.snapshots(t regclass)
RETURNS TABLE (snapshot_id bigint, parent_id bigint, sequence_number bigint, committed_at timestamptz, operation text,
               is_current boolean, summary jsonb)
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_snapshots';
COMMENT ON FUNCTION firn.snapshots IS 'the snapshots that have not expired';

CREATE FUNCTION firn.refs(t regclass) RETURNS TABLE (name text, type text, snapshot_id bigint)
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_refs';
COMMENT ON FUNCTION firn.refs IS 'branches and tags';

CREATE FUNCTION firn.summary(t regclass)
RETURNS TABLE (rows bigint, bytes bigint, data_files bigint, position_delete_files bigint, deletion_vectors bigint,
               equality_delete_files bigint, snapshots bigint)
LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'firn_summary';

CREATE VIEW firn.tables WITH (security_barrier) AS
SELECT t.relid::regclass AS table_name, s.*, m.finished_at AS last_maintenance,
       nullif(m.error, '') AS last_error, m.failed_at AS last_error_at
FROM (SELECT relid FROM firn.table_pointers
      WHERE has_table_privilege(relid, 'SELECT') AND NOT row_security_active(relid) OFFSET 0) t
LEFT JOIN LATERAL firn.summary(t.relid) s ON true
LEFT JOIN firn.table_maintenance m USING (relid);

CREATE VIEW firn.maintenance_progress AS
SELECT pid, relid::regclass AS table_name,
       (ARRAY['compacting', 'expiring snapshots', 'finding orphans', 'deleting files'])[param16] AS phase,
       param17 AS files_total, param18 AS files_done, param19 AS bytes_total, param20 AS bytes_done
FROM pg_stat_get_progress_info('VACUUM')
WHERE param16 > 0 AND datid = (SELECT oid FROM pg_database WHERE datname = current_database());

GRANT SELECT ON firn.tables, firn.maintenance_progress TO PUBLIC;

-- pg_lake's names
CREATE SCHEMA lake_iceberg;
GRANT USAGE ON SCHEMA lake_iceberg TO PUBLIC;

CREATE FUNCTION lake_iceberg.metadata(metadata_uri text) RETURNS jsonb
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'firn_lake_metadata';

CREATE FUNCTION lake_iceberg.files(metadata_uri text)
RETURNS TABLE (manifest_path text, content text, file_path text, file_format text, spec_id bigint, record_count bigint,
               file_size_in_bytes bigint)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'firn_lake_files';
