\echo Use "ALTER EXTENSION pg_firn UPDATE" to load this file. \quit

-- Truncating a table takes an exclusive lock, which a standby replays. A transaction there keeps its lock on these
-- tables once it has read any Iceberg table, so it would stop the replay, and then be cancelled.
DO $$
DECLARE
  own regclass;
BEGIN
  FOR own IN SELECT oid FROM pg_class WHERE relnamespace = 'firn'::regnamespace AND relkind = 'r'
             AND oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e') LOOP
    EXECUTE format('ALTER TABLE %s SET (vacuum_truncate = off, toast.vacuum_truncate = off)', own);
  END LOOP;
END $$;

-- It deletes files that older backups need, so only superusers may call it at first.
CREATE PROCEDURE firn.purge(t regclass) LANGUAGE c AS 'MODULE_PATHNAME', 'firn_purge';
COMMENT ON PROCEDURE firn.purge IS 'removes a table''s deleted rows and earlier snapshots from the store, at once';
REVOKE ALL ON PROCEDURE firn.purge FROM PUBLIC;

CREATE FUNCTION firn.table_storage(t regclass)
RETURNS TABLE (folder text, data_bytes bigint, metadata_bytes bigint, history_bytes bigint, waiting_bytes bigint,
               other_bytes bigint)
LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'firn_table_storage';

CREATE FUNCTION firn.dropped_storage() RETURNS TABLE (folder text, bytes bigint)
LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'firn_dropped_storage';

CREATE VIEW firn.storage WITH (security_barrier) AS
SELECT t.relid::regclass AS table_name, s.*
FROM (SELECT relid FROM firn.table_pointers
      WHERE has_table_privilege(relid, 'SELECT') AND NOT row_security_active(relid) OFFSET 0) t
LEFT JOIN LATERAL firn.table_storage(t.relid) s ON true
UNION ALL
SELECT NULL, folder, 0, 0, 0, bytes, 0 FROM firn.dropped_storage();
GRANT SELECT ON firn.storage TO PUBLIC;

CREATE FUNCTION firn.abandoned_tables(location text DEFAULT NULL)
RETURNS TABLE (folder text, files bigint, bytes bigint, dropped_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_abandoned_tables';
COMMENT ON FUNCTION firn.abandoned_tables IS 'lists the table folders that no database of this server uses';

CREATE FUNCTION firn.delete_abandoned_tables(location text DEFAULT NULL, force boolean DEFAULT false)
RETURNS TABLE (folder text, files bigint, bytes bigint, dropped_at timestamptz)
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_delete_abandoned_tables';
COMMENT ON FUNCTION firn.delete_abandoned_tables IS 'deletes the folders that dropped databases have left';

REVOKE ALL ON FUNCTION firn.abandoned_tables, firn.delete_abandoned_tables FROM PUBLIC;

-- Write buffers. The library reads and writes this table by column position, and by its one index.
CREATE TABLE firn.row_marks (
  relid oid NOT NULL,
  kind int NOT NULL,
  file bigint NOT NULL,
  position bigint NOT NULL,
  other_file bigint NOT NULL,
  other_position bigint NOT NULL,
  heap_tid bigint NOT NULL,
  heap_xmin bigint NOT NULL,
  count int NOT NULL,
  positions bytea
) USING heap WITH (vacuum_truncate = off);
CREATE INDEX ON firn.row_marks (relid, kind, file, position);

-- What each column may hold in the files of an archive's newest version. See docs/storage.md.
CREATE TABLE firn.table_bounds (
  relid oid PRIMARY KEY,
  metadata_location text NOT NULL,
  bounds text NOT NULL
) USING heap WITH (vacuum_truncate = off, toast.vacuum_truncate = off);

-- The REST catalog.

CREATE TABLE firn.rest_secret_records (
  id text COLLATE "C" PRIMARY KEY,
  hash text NOT NULL,
  database oid NOT NULL,
  role oid NOT NULL,
  created_at timestamptz NOT NULL
) USING heap WITH (vacuum_truncate = off, toast.vacuum_truncate = off);

CREATE TABLE firn.namespace_properties (
  namespace oid PRIMARY KEY,
  properties text NOT NULL
) USING heap WITH (vacuum_truncate = off, toast.vacuum_truncate = off);

-- For an archive in another catalog: the branch on which the rows of the last move wait, until they are on main.
CREATE TABLE firn.staged_moves (
  relid oid PRIMARY KEY,
  branch text NOT NULL,
  snapshot_id bigint NOT NULL
) USING heap WITH (vacuum_truncate = off, toast.vacuum_truncate = off);

-- A secret is a way in that pg_hba.conf does not govern, so only superusers may make one at first.
CREATE FUNCTION firn.create_rest_secret(role regrole) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_create_rest_secret';
COMMENT ON FUNCTION firn.create_rest_secret IS 'returns a new secret, by which the role logs in to the REST catalog';
REVOKE ALL ON FUNCTION firn.create_rest_secret FROM PUBLIC;

CREATE FUNCTION firn.revoke_rest_secret(id text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_revoke_rest_secret';
COMMENT ON FUNCTION firn.revoke_rest_secret IS 'ends a secret that firn.rest_secrets lists';

-- A copy of a database has its original's rows, whose secrets lead to the original.
CREATE VIEW firn.rest_secrets WITH (security_barrier) AS
SELECT s.id, s.role::regrole AS role, s.created_at
FROM firn.rest_secret_records s
JOIN pg_roles r ON r.oid = s.role
JOIN pg_database d ON d.oid = s.database AND d.datname = current_database()
WHERE pg_has_role(r.oid, 'USAGE');
GRANT SELECT ON firn.rest_secrets TO PUBLIC;

CREATE FUNCTION firn.flush(t regclass) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'firn_flush';
COMMENT ON FUNCTION firn.flush IS 'moves the committed rows of a write buffer to the table''s files';

CREATE FUNCTION firn.buffer_status(t regclass)
RETURNS TABLE (buffered_rows bigint, buffer_age interval, flush_error text)
LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'firn_buffer_status';

CREATE OR REPLACE VIEW firn.tables WITH (security_barrier) AS
SELECT t.relid::regclass AS table_name, s.*, m.finished_at AS last_maintenance,
       nullif(m.error, '') AS last_error, m.failed_at AS last_error_at, b.*
FROM (SELECT relid FROM firn.table_pointers
      WHERE has_table_privilege(relid, 'SELECT') AND NOT row_security_active(relid) OFFSET 0) t
LEFT JOIN LATERAL firn.summary(t.relid) s ON true
LEFT JOIN LATERAL firn.buffer_status(t.relid) b ON true
LEFT JOIN firn.table_maintenance m USING (relid);

-- The planner sets is_named for a query that names a table, which is then flushed first.
CREATE FUNCTION firn.catalog_location(t oid, stored text, is_previous boolean, is_named boolean) RETURNS text
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'firn_catalog_location';

CREATE OR REPLACE VIEW pg_catalog.iceberg_tables WITH (security_barrier) AS
SELECT current_database()::text COLLATE "default" AS catalog_name,
       n.nspname::text COLLATE "default" AS table_namespace,
       c.relname::text COLLATE "default" AS table_name,
       firn.catalog_location(p.relid, p.metadata_location, false, false) AS metadata_location,
       firn.catalog_location(p.relid, p.previous_metadata_location, true, false) AS previous_metadata_location,
       text 'TABLE' AS iceberg_type
FROM firn.table_pointers p
JOIN pg_class c ON c.oid = p.relid
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE has_table_privilege(p.relid, 'SELECT') AND p.metadata_location <> '';  -- Not other catalogs' tables.

-- No publication may cover the extension's tables, so they become materialized views, in place. See docs/storage.md.

-- Transactions lock these tables in no fixed order, so waiting for one while holding another could make a deadlock that
-- kills an application's transaction. Wait only for the first, and start again with any that is not free then.
DO $$
DECLARE
  every text[] := '{table_pointers, table_definitions, table_maintenance, deletion_queue, dropped_tables,
                    partition_moves, archive_policy_definitions, archive_policy_runs}';
  awaited text := every[1];
  tried text;
BEGIN
  LOOP
    BEGIN
      tried := NULL;
      EXECUTE format('LOCK firn.%I', awaited);
      FOREACH tried IN ARRAY every LOOP
        EXECUTE format('LOCK firn.%I NOWAIT', tried);
      END LOOP;
      RETURN;
    EXCEPTION WHEN lock_not_available THEN
      IF tried IS NULL THEN RAISE; END IF;  -- The user's lock_timeout.
      awaited := tried;
    END;
  END LOOP;
END $$;

ALTER TABLE firn.archive_policy_definitions RENAME TO archive_policy_records;
REVOKE INSERT, DELETE ON firn.archive_policy_records FROM PUBLIC;
UPDATE pg_extension SET extconfig = NULL, extcondition = NULL WHERE extname = 'pg_firn';
DROP TRIGGER check_owner ON firn.archive_policy_records;
DROP TRIGGER forget_runs ON firn.archive_policy_records;
DROP FUNCTION firn.check_policy_owner, firn.forget_policy_runs;

CREATE FUNCTION firn.turn_into_materialized_view(t regclass, query text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_turn_into_materialized_view';

-- pg_upgrade makes each anew by CREATE MATERIALIZED VIEW, so it may have nothing that this statement cannot give it.
DO $$
DECLARE
  own record;
  part record;
BEGIN
  FOR own IN SELECT oid::regclass AS t, relname FROM pg_class WHERE relnamespace = 'firn'::regnamespace AND relkind = 'r'
             AND oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'
                         AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_firn'))
             ORDER BY relname DESC LOOP
    FOR part IN SELECT conname, contype, attname FROM pg_constraint
                LEFT JOIN pg_attribute ON attrelid = conrelid AND attnum = conkey[1]
                WHERE conrelid = own.t AND contype IN ('p', 'c') LOOP
      EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', own.t, part.conname);
      IF part.contype = 'p' THEN
        EXECUTE format('CREATE UNIQUE INDEX %I ON %s (%I)', own.relname || '_key', own.t, part.attname);
      END IF;
    END LOOP;
    FOR part IN SELECT attname FROM pg_attribute WHERE attrelid = own.t AND attnum > 0 AND attnotnull LOOP
      EXECUTE format('ALTER TABLE %s ALTER %I DROP NOT NULL', own.t, part.attname);
    END LOOP;
    PERFORM firn.turn_into_materialized_view(own.t, format('SELECT %s WHERE false', string_agg(
      format('NULL::%s %s AS %I', atttypid::regtype, 'COLLATE ' || nullif(attcollation, 0)::regcollation, attname),
      ', ' ORDER BY attnum)))
    FROM pg_attribute WHERE attrelid = own.t AND attnum > 0;
  END LOOP;
END $$;
DROP FUNCTION firn.turn_into_materialized_view;

-- Policies. These two check that the caller owns the parent.

CREATE FUNCTION firn.store_archive_policy(parent regclass, archive regclass, older_than interval, keep_for interval,
                                          attach boolean, run_every interval) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_store_archive_policy';

CREATE FUNCTION firn.delete_archive_policy(parent regclass) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'firn_delete_archive_policy';

-- pg_dump keeps an extension's rows only if they are in a plain table, and on a standby only if that is logged. So
-- policies pass through this table, out and in. Its OID is what keeps it out of publications. It cannot hold them
-- itself, since pg_upgrade leaves the rows of such a table behind.
CREATE FUNCTION firn.create_table_with_reserved_oid(name text, model regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_create_table_with_reserved_oid';
SELECT firn.create_table_with_reserved_oid('archive_policy_definitions', 'firn.archive_policy_records');
DROP FUNCTION firn.create_table_with_reserved_oid;
ALTER TABLE firn.archive_policy_definitions SET (vacuum_truncate = off);

SELECT pg_extension_config_dump('firn.archive_policy_definitions',
  'WHERE false UNION ALL SELECT * FROM firn.archive_policy_records '
  'WHERE archive::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_class)');
-- Anyone may write their own tables' rows, so that anyone can restore their own dump.
GRANT SELECT, INSERT ON firn.archive_policy_definitions TO PUBLIC;

CREATE FUNCTION firn.receive_archive_policy(parent regclass, archive regclass, older_than interval, keep_for interval,
                                            attach boolean, run_every interval) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM firn.store_archive_policy(parent, archive, older_than, keep_for, attach, run_every);
  -- The worker leaves a policy alone while this lock is held, or it would archive the partitions of a dump before their
  -- rows have come.
  PERFORM pg_advisory_lock_shared(1718186606, parent::oid::int);
  RETURN true;
END $$;

CREATE FUNCTION firn.pass_policy_on() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  PERFORM firn.receive_archive_policy(NEW.parent, NEW.archive, NEW.older_than, NEW.keep_for, NEW.attach, NEW.run_every);
  RETURN NULL;
END $$;
CREATE TRIGGER pass_on BEFORE INSERT ON firn.archive_policy_definitions
FOR EACH ROW EXECUTE FUNCTION firn.pass_policy_on();

-- A restore may disable triggers. The row then reaches the constraint, and stays here too, where nothing reads it.
ALTER TABLE firn.archive_policy_definitions ENABLE ALWAYS TRIGGER pass_on,
  ADD CONSTRAINT pass_on_without_triggers
  CHECK (firn.receive_archive_policy(parent, archive, older_than, keep_for, attach, run_every));

CREATE OR REPLACE FUNCTION firn.remove_archive_policy(parent regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  IF firn.delete_archive_policy(parent) IS NOT TRUE THEN
    RAISE undefined_object USING MESSAGE = format('table %s has no archive policy', parent),
      HINT = 'The view firn.archive_policies lists them.';
  END IF;
END $$;

-- The column by whose ranges of time a table is partitioned. NULL if there is none.
CREATE FUNCTION firn.time_partition_column(parent regclass) RETURNS name
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
  SELECT a.attname FROM pg_partitioned_table p
  JOIN pg_attribute a ON a.attrelid = p.partrelid AND a.attnum = p.partattrs[0]
  JOIN pg_type t ON t.oid = a.atttypid AND t.typcategory = 'D'
  WHERE p.partrelid = parent AND p.partstrat = 'r'
$$;

-- The archive of a partitioned table whose policy names none: the attached one, or PARENT_archive, made if need be.
CREATE FUNCTION firn.default_archive(parent regclass) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  source record;
  name text;
  archive regclass;
BEGIN
  SELECT relnamespace::regnamespace AS schema, relname, relowner::regrole AS owner INTO source
  FROM pg_class WHERE oid = parent;
  name := source.relname;
  WHILE octet_length(name) > 55 LOOP name := left(name, -1); END LOOP;
  name := format('%s.%I', source.schema, name || '_archive');
  archive := coalesce((SELECT c.oid::regclass FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid
                       JOIN pg_am m ON m.oid = c.relam AND m.amhandler = 'firn.iceberg_handler'::regproc
                       WHERE i.inhparent = parent AND c.relkind = 'r' LIMIT 1),
                      to_regclass(name));
  IF archive IS NULL THEN
    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING GENERATED) USING iceberg WITH (partition_by = %L)',
                   name, parent, format('month(%I)', firn.time_partition_column(parent)));
    EXECUTE format('ALTER TABLE %s OWNER TO %s', name, source.owner);
    archive := name;
  END IF;
  RETURN archive;
END $$;

-- Tiering in place. Such a table is its own archive.

CREATE FUNCTION firn.tier_in_place(t regclass, time_column text, sort_by text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'firn_tier_in_place';

CREATE PROCEDURE firn.restore_table(t regclass) LANGUAGE c AS 'MODULE_PATHNAME', 'firn_restore_table';
COMMENT ON PROCEDURE firn.restore_table IS 'ends a table''s tiering in place, and brings all its rows back to heap';

CREATE FUNCTION firn.tiering_status(t regclass)
RETURNS TABLE (heap_bytes bigint, due_rows bigint, unarchivable_rows bigint, reason text)
LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'firn_tiering_status';

CREATE VIEW firn.tiered_tables WITH (security_barrier) AS
SELECT t.relid::regclass AS table_name, t.time_column, t.row_count AS archived_rows, t.byte_count AS archived_bytes, s.*
FROM (SELECT p.relid, p.row_count, p.byte_count, o.option_value AS time_column
      FROM firn.table_pointers p JOIN pg_class c ON c.oid = p.relid, pg_options_to_table(c.reloptions) o
      WHERE o.option_name = 'time_column' AND has_table_privilege(p.relid, 'SELECT') AND NOT row_security_active(p.relid)
      OFFSET 0) t
LEFT JOIN LATERAL firn.tiering_status(t.relid) s ON true;
GRANT SELECT ON firn.tiered_tables TO PUBLIC;

ALTER FUNCTION firn.add_archive_policy RENAME TO add_archive_policy_0_2;

CREATE FUNCTION firn.add_archive_policy(parent regclass, older_than interval, keep_for interval DEFAULT NULL,
                                        archive regclass DEFAULT NULL, attach boolean DEFAULT NULL,
                                        run_every interval DEFAULT '1 hour', time_column text DEFAULT NULL,
                                        sort_by text DEFAULT NULL) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  partition_column text := firn.time_partition_column(parent);
  stays_in_parent boolean;
BEGIN
  PERFORM firn.check_owner(parent);
  IF (older_than >= '0' AND isfinite(older_than) AND coalesce(keep_for >= older_than, true)
      AND run_every > '0' AND run_every < '1000 years') IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = 'the intervals of the archive policy do not fit together',
      DETAIL = format('older_than is %s, keep_for is %s, and run_every is %s.', older_than,
                      coalesce(keep_for::text, 'for ever'), run_every),
      HINT = 'Give a positive older_than and run_every, and a keep_for that is at least older_than.';
  END IF;
  IF EXISTS (SELECT FROM firn.archive_policy_records r WHERE r.parent = parent) THEN
    RAISE duplicate_object USING MESSAGE = format('table %s has an archive policy', parent),
      HINT = 'End that one with firn.remove_archive_policy first.';
  END IF;

  IF (SELECT relkind FROM pg_class WHERE oid = parent) = 'r' THEN
    time_column := coalesce(time_column, (SELECT option_value FROM pg_class c, pg_options_to_table(c.reloptions)
                                          WHERE c.oid = parent AND option_name = 'time_column'));
    IF time_column IS NULL THEN
      RAISE wrong_object_type USING MESSAGE = format('table %s is not partitioned by a range of time', parent),
        HINT = 'To tier it in place, name the column that says how old a row is, with time_column => ...';
    END IF;
    IF archive <> parent OR NOT attach THEN
      RAISE invalid_parameter_value USING MESSAGE = format('table %s has no partitions, and is its own archive', parent),
        HINT = 'Leave out archive and attach.';
    END IF;
    PERFORM firn.tier_in_place(parent, time_column, sort_by);
    PERFORM firn.store_archive_policy(parent, parent, older_than, keep_for, true, run_every);
    RAISE NOTICE 'rows of % whose "%" is older than % will move to Iceberg, and stay rows of the table',
      parent, time_column, older_than;
    RETURN parent;
  END IF;

  IF (SELECT relkind FROM pg_class WHERE oid = parent) <> 'p' THEN
    RAISE wrong_object_type USING MESSAGE = format('%s is not a table', parent),
      HINT = 'Give the heap table or partitioned table that holds the rows.';
  END IF;
  IF partition_column IS NULL THEN
    RAISE wrong_object_type USING MESSAGE = format('table %s is not partitioned by a range of time', parent),
      HINT = 'For an integer key, schedule CALL firn.archive_partitions yourself.';
  END IF;
  IF time_column <> partition_column THEN
    RAISE invalid_parameter_value USING
      MESSAGE = format('table %s is partitioned by column "%s", not by "%s"', parent, partition_column, time_column),
      HINT = 'Leave time_column out: whole partitions are archived.';
  END IF;
  archive := coalesce(archive, firn.default_archive(parent));
  attach := coalesce(attach, NOT EXISTS (SELECT FROM pg_index WHERE indrelid = parent AND (indisunique OR indisexclusion))
                             AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = parent AND contype = 'f'));
  CALL firn.archive_partitions(parent, archive, '-infinity', attach, dry_run => true);
  IF sort_by IS NOT NULL THEN
    EXECUTE format('ALTER TABLE %s SET (sort_by = %L)', archive, sort_by);
  END IF;
  PERFORM firn.store_archive_policy(parent, archive, older_than, keep_for, attach, run_every);

  stays_in_parent := attach OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = parent AND inhrelid = archive);
  RAISE NOTICE 'old partitions of % will move to %, %', parent, archive,
    CASE WHEN stays_in_parent THEN 'which becomes one of its partitions' ELSE 'which stays a separate table' END;
  IF NOT stays_in_parent THEN
    RAISE WARNING 'queries on % will not see the rows that are archived', parent USING
      HINT = 'To keep them under that name, remove the policy and add it again with attach => true.';
  END IF;
  RETURN archive;
END $$;
COMMENT ON FUNCTION firn.add_archive_policy IS 'has the worker archive old partitions or rows, and returns the archive';

-- The new function gets the grants of the old one.
DO $$
DECLARE
  acl aclitem[] := (SELECT proacl FROM pg_proc WHERE oid = 'firn.add_archive_policy_0_2'::regproc);
  item record;
BEGIN
  IF acl IS NULL THEN RETURN; END IF;
  REVOKE ALL ON FUNCTION firn.add_archive_policy FROM PUBLIC;
  FOR item IN SELECT * FROM aclexplode(nullif(acl, '{}')) LOOP
    EXECUTE format('GRANT EXECUTE ON FUNCTION firn.add_archive_policy TO %s %s',
                   CASE item.grantee WHEN 0 THEN 'PUBLIC' ELSE item.grantee::regrole::text END,
                   CASE WHEN item.is_grantable THEN 'WITH GRANT OPTION' END);
  END LOOP;
  -- PostgreSQL takes a script's grants for the extension's own, and pg_dump would leave them out.
  DELETE FROM pg_init_privs WHERE classoid = 'pg_proc'::regclass AND objoid = 'firn.add_archive_policy'::regproc;
END $$;
DROP FUNCTION firn.add_archive_policy_0_2;

-- pg_catalog comes first on every search path, so our two views would hide the tables of a JDBC or SQL catalog that
-- this database holds. A new installation steps aside. An older one has programs that count on the views.
DO $$
DECLARE
  theirs regclass := (SELECT oid FROM pg_class WHERE relname = 'iceberg_tables' AND relpersistence <> 't'
                      AND relnamespace <> 'pg_catalog'::regnamespace LIMIT 1);
  -- Making a view locks it, and this script does not touch that one.
  is_new boolean := EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock'
                            AND relation = 'firn.engine'::regclass);
BEGIN
  IF theirs IS NULL THEN RETURN; END IF;
  IF is_new THEN
    ALTER VIEW pg_catalog.iceberg_tables SET SCHEMA firn;
    ALTER VIEW pg_catalog.iceberg_namespace_properties SET SCHEMA firn;
    RAISE WARNING 'this database has a catalog in %, so pg_firn''s view iceberg_tables is in the schema firn', theirs
      USING HINT = 'Other engines reach pg_firn''s tables with search_path = firn, or through its REST catalog.';
  ELSE
    RAISE WARNING 'pg_firn''s view iceberg_tables hides % from other engines', theirs
      USING HINT = 'Move that view and iceberg_namespace_properties with ALTER VIEW ... SET SCHEMA firn.';
  END IF;
END $$;
