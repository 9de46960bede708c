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
  removals bigint NOT NULL,
  outside_commits bigint NOT NULL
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

CREATE FUNCTION firn.adopt(t regclass DEFAULT NULL, copy boolean DEFAULT false) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_adopt';
COMMENT ON FUNCTION firn.adopt IS 'makes this database the owner of a table''s files, or of a copy of them';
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

CREATE FUNCTION firn.check_table(t regclass) RETURNS TABLE (path text, problem text)
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_check_table';
COMMENT ON FUNCTION firn.check_table IS 'reads all of a table''s files, and lists those that are missing or damaged';

CREATE FUNCTION firn.engine_status()
RETURNS TABLE (pid int, started_at timestamptz, restarts bigint, memory_bytes bigint, cache_bytes bigint,
               metadata_cache_bytes bigint)
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'firn_engine_status';

CREATE VIEW firn.engine AS SELECT * FROM firn.engine_status();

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

GRANT SELECT ON firn.engine, firn.tables, firn.maintenance_progress TO PUBLIC;

-- Tiering

CREATE TABLE firn.partition_moves (
  relid oid PRIMARY KEY,
  archive oid NOT NULL,
  moves bigint NOT NULL
) USING heap;

CREATE PROCEDURE firn.archive_partitions(parent regclass, archive regclass, before anycompatible,
                                         attach boolean DEFAULT false, dry_run boolean DEFAULT false,
                                         give_up_after interval DEFAULT '10 minutes')
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_archive_partitions';
COMMENT ON PROCEDURE firn.archive_partitions IS 'moves the range partitions that end by a cutoff to an Iceberg table';

CREATE FUNCTION firn.restore_partition(parent regclass, from_value anycompatible, to_value anycompatible,
                                       archive regclass DEFAULT NULL) RETURNS regclass
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_restore_partition';
COMMENT ON FUNCTION firn.restore_partition IS 'moves a range from the archive to a new heap partition';

-- Anyone may write their own tables' rows, so that anyone can restore their own dump.
CREATE TABLE firn.archive_policy_definitions (
  parent regclass PRIMARY KEY,
  archive regclass NOT NULL,
  older_than interval NOT NULL,
  keep_for interval,
  attach boolean NOT NULL,
  run_every interval NOT NULL,
  CHECK (older_than >= '0' AND keep_for >= older_than AND run_every > '0'
         AND isfinite(older_than) AND run_every < '1000 years'),
  -- The worker leaves a policy alone while this lock is held, or it would archive the partitions of a dump before their
  -- rows have come. It is taken here since a restore may disable triggers.
  CONSTRAINT waits_for_restore CHECK (pg_advisory_lock_shared(1718186606, parent::oid::int) IS NOT NULL)
) USING heap;
SELECT pg_extension_config_dump('firn.archive_policy_definitions',
                                'WHERE archive::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_class)');
GRANT SELECT, INSERT, DELETE ON firn.archive_policy_definitions TO PUBLIC;

CREATE FUNCTION firn.check_owner(t regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM pg_class WHERE oid = t AND pg_has_role(relowner, 'USAGE')) THEN
    RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', t), HINT = 'Ask its owner.';
  END IF;
END $$;

CREATE FUNCTION firn.check_policy_owner() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM firn.check_owner(coalesce(NEW.parent, OLD.parent));
  RETURN CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END;
END $$;
CREATE TRIGGER check_owner BEFORE INSERT OR DELETE ON firn.archive_policy_definitions
FOR EACH ROW EXECUTE FUNCTION firn.check_policy_owner();
ALTER TABLE firn.archive_policy_definitions ENABLE ALWAYS TRIGGER check_owner;

CREATE TABLE firn.archive_policy_runs (
  relid oid PRIMARY KEY,
  finished_at timestamptz NOT NULL,
  error text NOT NULL
) USING heap;

-- An error may show a row.
CREATE VIEW firn.archive_policies WITH (security_barrier) AS
SELECT p.*, r.finished_at AS last_run, coalesce(r.finished_at + p.run_every, now()) AS next_run,
       nullif(r.error, '') AS last_error
FROM firn.archive_policy_definitions p
JOIN pg_class c ON c.oid = p.parent
LEFT JOIN firn.archive_policy_runs r ON r.relid = p.parent
WHERE pg_has_role(c.relowner, 'USAGE');
GRANT SELECT ON firn.archive_policies TO PUBLIC;

CREATE FUNCTION firn.add_archive_policy(parent regclass, older_than interval, keep_for interval DEFAULT NULL,
                                        archive regclass DEFAULT NULL, attach boolean DEFAULT NULL,
                                        run_every interval DEFAULT '1 hour') RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  source record;
  name text;
BEGIN
  PERFORM firn.check_owner(parent);
  IF (older_than >= '0' AND isfinite(older_than) AND coalesce(keep_for >= older_than, true)
      AND run_every > '0' AND run_every < '1000 years') IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'the intervals of the archive policy do not fit together',
      HINT = 'Give a positive older_than and run_every, and a keep_for that is at least older_than.';
  END IF;
  SELECT c.relnamespace::regnamespace AS schema, c.relname, c.relowner::regrole AS owner, a.attname INTO source
  FROM pg_class c
  JOIN pg_partitioned_table p ON p.partrelid = c.oid AND p.partstrat = 'r'
  JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = p.partattrs[0]
  JOIN pg_type t ON t.oid = a.atttypid AND t.typcategory = 'D'
  WHERE c.oid = parent;
  IF NOT FOUND THEN
    RAISE wrong_object_type USING MESSAGE = format('table %s is not partitioned by a range of time', parent),
      HINT = 'For an integer key, schedule CALL firn.archive_partitions yourself.';
  END IF;
  IF EXISTS (SELECT FROM firn.archive_policy_definitions d WHERE d.parent = parent) THEN
    RAISE duplicate_object USING MESSAGE = format('table %s has an archive policy', parent),
      HINT = 'End that one with firn.remove_archive_policy first.';
  END IF;

  name := source.relname;
  WHILE octet_length(name) > 55 LOOP name := left(name, -1); END LOOP;
  name := format('%s.%I', source.schema, name || '_archive');
  archive := coalesce(archive,
                      (SELECT c.oid::regclass FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid
                       JOIN pg_am m ON m.oid = c.relam AND m.amhandler = 'firn.iceberg_handler'::regproc
                       WHERE i.inhparent = parent AND c.relkind = 'r' LIMIT 1),
                      to_regclass(name));
  IF archive IS NULL THEN
    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING GENERATED) USING iceberg WITH (partition_by = %L)',
                   name, parent, format('month(%I)', source.attname));
    EXECUTE format('ALTER TABLE %s OWNER TO %s', name, source.owner);
    archive := name;
  END IF;
  attach := coalesce(attach, NOT EXISTS (SELECT FROM pg_index WHERE indrelid = parent AND (indisunique OR indisexclusion))
                             AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = parent AND contype = 'f'));
  CALL firn.archive_partitions(parent, archive, '-infinity', attach, dry_run => true);
  INSERT INTO firn.archive_policy_definitions VALUES (parent, archive, older_than, keep_for, attach, run_every);
  PERFORM pg_advisory_unlock_shared(1718186606, parent::oid::int);
  RAISE NOTICE 'old partitions of % will move to %, %', parent, archive,
    CASE WHEN attach THEN 'which becomes one of its partitions' ELSE 'which stays a separate table' END;
  RETURN archive;
END $$;
COMMENT ON FUNCTION firn.add_archive_policy IS 'has the worker archive old partitions, and returns the archive';

CREATE FUNCTION firn.remove_archive_policy(parent regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  DELETE FROM firn.archive_policy_definitions d WHERE d.parent = remove_archive_policy.parent;
  IF NOT FOUND THEN
    RAISE undefined_object USING MESSAGE = format('table %s has no archive policy', parent),
      HINT = 'The view firn.archive_policies lists them.';
  END IF;
END $$;
COMMENT ON FUNCTION firn.remove_archive_policy IS 'ends a policy, and leaves the archive as it is';

CREATE FUNCTION firn.forget_policy_runs() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  DELETE FROM firn.archive_policy_runs WHERE relid = NEW.parent;
  RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION firn.forget_policy_runs FROM PUBLIC;
CREATE TRIGGER forget_runs AFTER INSERT ON firn.archive_policy_definitions
FOR EACH ROW EXECUTE FUNCTION firn.forget_policy_runs();

-- pg_lake's names
CREATE SCHEMA lake_iceberg;
GRANT USAGE ON SCHEMA lake_iceberg TO PUBLIC;

CREATE FUNCTION lake_iceberg.metadata(metadata_uri text) RETURNS jsonb
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'firn_lake_metadata';

CREATE FUNCTION lake_iceberg.files(metadata_uri text)
RETURNS TABLE (manifest_path text, content text, file_path text, file_format text, spec_id bigint, record_count bigint,
               file_size_in_bytes bigint)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'firn_lake_files';
