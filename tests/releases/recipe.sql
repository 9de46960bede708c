-- A little of everything that pg_firn stores. Each table in the schema ice has a twin in the schema heap, which holds
-- what it must read as. `make keep-release` runs this with psql. It uses nothing that the oldest version lacks.

CREATE SCHEMA heap;
CREATE SCHEMA ice;
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (a int, b text);

CREATE PROCEDURE on_both(statement text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE replace(statement, '@', 'heap.');
  EXECUTE replace(statement, '@', 'ice.');
END $$;

CREATE TABLE heap.types AS
SELECT i, i % 2 = 0 AS flag, i::int2 AS small, i * 10000000000 AS big, (i / 7.0)::float4 AS single,
       (i / 7.0)::float8 AS double, (i / 8.0)::numeric(12, 3) AS fixed, (i * 1e40)::numeric(50, 2) AS wide,
       date '2024-02-28' + i AS day, time '01:02:03.456' AS clock, timestamp '2024-03-31 02:30' AS local,
       timestamptz '2024-03-31 02:30+02' + i * interval '1 hour' AS instant, i * interval '1 mon 2 days 3 sec' AS span,
       md5(i::text)::uuid AS id, decode(md5(i::text), 'hex') AS bytes, 'snö ' || i AS words, 'a'::char(3) AS padded,
       jsonb_build_object('i', i, 'list', '[1, null]'::jsonb) AS document, 'glad'::mood AS mood,
       ARRAY[i, NULL] AS list, ROW(i, 'b')::pair AS pair, inet '192.0.2.0' + i AS address
FROM generate_series(1, 20) i;
INSERT INTO heap.types (i) VALUES (0);
CREATE TABLE ice.types USING iceberg AS TABLE heap.types;

-- Position deletes, deletion vectors, and changes of schema and partitioning over old files.
CREATE TABLE heap.v2 (i int NOT NULL, day date, old_name text, gone int);
CREATE TABLE heap.v3 (LIKE heap.v2);
CREATE TABLE ice.v2 (LIKE heap.v2) USING iceberg WITH (partition_by = 'month(day)', sort_by = 'i');
CREATE TABLE ice.v3 (LIKE heap.v2) USING iceberg WITH (partition_by = 'bucket(2, i)', format_version = 3);
SELECT format('CALL on_both(%L)', replace(statement, '#', name))
FROM unnest(ARRAY['v2', 'v3']) name,
     unnest(ARRAY[$$INSERT INTO @# SELECT i, date '2025-01-01' + i % 50, 'row ' || i, i FROM generate_series(1, 300) i$$,
                  'DELETE FROM @# WHERE i % 40 = 0',
                  $$UPDATE @# SET old_name = 'changed' WHERE i % 70 = 1$$,
                  'ALTER TABLE @# DROP gone, ADD added int DEFAULT 7, ALTER i TYPE bigint',
                  'ALTER TABLE @# RENAME old_name TO new_name']) WITH ORDINALITY steps (statement, step)
ORDER BY name, step \gexec
ALTER TABLE ice.v2 SET (partition_by = 'year(day)');
CALL on_both($$INSERT INTO @v2 VALUES (1000, '2026-01-01', 'new', 8)$$);

-- Equality deletes.
CREATE TABLE heap.keyed AS SELECT i AS key, 'first' AS value FROM generate_series(1, 10) i;
CREATE TABLE ice.keyed USING iceberg AS TABLE heap.keyed;
CREATE TEMP TABLE feed AS SELECT * FROM (VALUES (1, 'second', 'U'), (2, NULL, 'D')) changes (key, value, op);
SELECT firn.apply_changes('ice.keyed', 'feed', '{key}', 'op');
UPDATE heap.keyed SET value = 'second' WHERE key = 1;
DELETE FROM heap.keyed WHERE key = 2;

-- A tag and a branch.
CREATE TABLE heap.versioned AS SELECT 1 AS i;
CREATE TABLE ice.versioned USING iceberg AS TABLE heap.versioned;
SELECT firn.create_tag('ice.versioned', 'first'), firn.create_branch('ice.versioned', 'draft');
CALL on_both('INSERT INTO @versioned VALUES (2)');
SET firn.branch = draft;
INSERT INTO ice.versioned VALUES (3);
RESET firn.branch;

-- An attached archive and its policy.
CREATE TABLE heap.tiered AS SELECT date '2025-01-01' + i AS day, i FROM generate_series(0, 58) i;
CREATE TABLE ice.tiered (LIKE heap.tiered) PARTITION BY RANGE (day);
CREATE TABLE january PARTITION OF ice.tiered FOR VALUES FROM ('2025-01-01') TO ('2025-02-01');
CREATE TABLE february PARTITION OF ice.tiered FOR VALUES FROM ('2025-02-01') TO ('2025-03-01');
INSERT INTO ice.tiered TABLE heap.tiered;
CREATE TABLE archive (LIKE ice.tiered) USING iceberg;
CALL firn.archive_partitions('ice.tiered', 'archive', before => '2025-02-01', attach => true);
SELECT firn.add_archive_policy('ice.tiered', older_than => '500 years');

-- A foreign table, and files that wait to be deleted.
CREATE TABLE heap.external AS TABLE heap.keyed;
SELECT format('CREATE FOREIGN TABLE ice.external () SERVER firn OPTIONS (path %L)', metadata_location)
FROM iceberg_tables WHERE table_name = 'keyed' \gexec
CREATE TABLE dropped USING iceberg AS SELECT 1 AS i;
DROP TABLE dropped;
CREATE TABLE heap.compacted AS SELECT 1 AS i;
CREATE TABLE ice.compacted USING iceberg WITH (max_snapshot_age = 0) AS TABLE heap.compacted;
CALL on_both('INSERT INTO @compacted VALUES (2)');
VACUUM FULL ice.compacted;
