"""Spark reads a table after each kind of change."""

from pathlib import Path

import pytest

APPLY = "SELECT firn.apply_changes('t', 'feed', '{id}', 'op')"
CHANGES = [
    "INSERT INTO t SELECT i, 'k' || i % 3, i / 7.0, ARRAY[i, NULL], date '2024-01-20' + i % 20 FROM numbers",
    "DELETE FROM t WHERE id % 20 = 0",
    "UPDATE t SET k = 'few' WHERE id % 30 = 1",
    "UPDATE t SET n = 0 WHERE id > 500",
    "CREATE TABLE feed AS SELECT id, 'fed' AS k, n, l, d, (ARRAY['D', 'U'])[id % 2 + 1] AS op FROM t WHERE id < 40",
    APPLY,
    f"INSERT INTO t VALUES (3, 'before'); {APPLY}; INSERT INTO t VALUES (5, 'after')",
    "ALTER TABLE t ADD c int DEFAULT 7, ALTER id TYPE bigint, ALTER n TYPE numeric(20,2)",
    "ALTER TABLE t RENAME d TO day; ALTER TABLE t SET (partition_by = 'k', sort_by = 'n DESC')",
    "MERGE INTO t USING numbers ON id = i * 50 + 3 WHEN MATCHED THEN UPDATE SET c = 8",
    "VACUUM t",
    "ALTER TABLE t DROP l",
    "ALTER TABLE t SET (format_version = 3); DELETE FROM t WHERE id = 77",
    "TRUNCATE t",
]


@pytest.mark.parametrize("version", [2, 3])
def test_spark_reads_the_same_rows_after_each_change(db, spark, version):
    db.run(
        f"""CREATE TABLE t (id int NOT NULL, k text, n numeric(9,2), l int[], d date)
            USING iceberg WITH (format_version = {version}, partition_by = 'bucket(2, id), month(d)')"""
    )
    for change in ["SELECT", *CHANGES]:
        db.run(change)
        for query in ("SELECT * FROM {}", "SELECT * FROM {} WHERE id IN (3, 601) OR k = 'few'"):
            rows = spark.sql(query.format("postgres.public.t")).collect()
            assert sorted(repr(tuple(row)) for row in rows) == sorted(map(repr, db.rows(query.format("t")))), change


def test_spark_sees_rows_keep_their_ids_in_version_3(db, spark):
    def lineage():
        rows = spark.sql("SELECT i, _row_id, _last_updated_sequence_number FROM postgres.public.t").collect()
        return {i: (row_id, sequence) for i, row_id, sequence in rows}

    db.run("CREATE TABLE t USING iceberg WITH (format_version = 3) AS SELECT i, 0 AS n FROM numbers")
    expected = lineage()
    for sequence, step in ((2, 100), (3, 2)):  # A deletion vector, then a rewrite.
        db.run(f"UPDATE t SET n = n + 1 WHERE i % {step} = 0")
        expected |= {i: (row_id, sequence) for i, (row_id, _) in expected.items() if i % step == 0}
        assert lineage() == expected
    db.run("VACUUM FULL t")
    assert lineage() == expected


def test_spark_reads_a_thinned_metadata_file_and_a_purged_table(db, spark):
    db.run("CREATE TABLE t USING iceberg AS SELECT 0 AS i")
    db.run("SELECT firn.create_tag('t', 'first')")
    noted = []
    for number in range(1, 250):
        db.run("INSERT INTO t VALUES (%s)", number)
        noted.append(db.value("SELECT metadata_location FROM iceberg_tables WHERE table_name = 't'"))
    db.run("VACUUM t")
    thinned = [url for url in noted[220:] if "firn.omitted-history" in Path(url.removeprefix("file://")).read_text()]
    assert spark.read.format("iceberg").load(thinned[0]).count() == noted.index(thinned[0]) + 2
    assert spark.read.format("iceberg").option("tag", "first").load(thinned[0]).count() == 1

    db.run("SELECT firn.drop_tag('t', 'first')")
    db.run("DELETE FROM t WHERE i = 7")
    db.run("CALL firn.purge('t')")
    spark.sql("INSERT INTO postgres.public.t VALUES (7)")
    assert spark.sql("SELECT sum(i) FROM postgres.public.t").collect()[0][0] == sum(range(250))
