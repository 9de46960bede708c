"""Bloom filters, page indexes and identifier fields mean the same to Spark as to us."""

import pyarrow.parquet as pq
import pytest

T = "postgres.public.t"
# Their values are in no order, so only a filter can rule a row group out.
COLUMNS = {
    "id": "i * 7919 % 100003",
    "code": "md5(i::text)",
    "small": "(i * 7919 % 100003 / 100.0)::numeric(9,2)",
    "large": "(-i * 7919 % 100003 / 100.0)::numeric(30,2)",
    "day": "date '2000-01-01' + i * 7919 % 100003",
}


def create(db):
    values = ", ".join(f"{value} AS {name}" for name, value in COLUMNS.items())
    db.run(f"CREATE TEMP TABLE twin AS SELECT {values}, md5(i::text)::uuid AS token FROM generate_series(1, 70000) i")
    db.run("CREATE TABLE t (LIKE twin, PRIMARY KEY (id)) USING iceberg")
    db.run(f"CREATE INDEX ON t ({', '.join(COLUMNS)}, token); INSERT INTO t TABLE twin")
    return db.rows(f"SELECT {', '.join(COLUMNS)}, token::text FROM twin WHERE id % 20000 = 7")


def test_spark_finds_rows_through_our_filters(db, spark):
    samples = create(db)
    assert samples
    for row in samples:
        for name, value in zip(COLUMNS, row, strict=False):
            table = spark.table(T)
            assert [found.id for found in table.where(table[name] == value).collect()] == [row[0]], name


def test_we_find_rows_through_sparks_filters(db, spark):
    samples = create(db)
    spark.sql("CALL postgres.system.rewrite_data_files('public.t', options => map('rewrite-all', 'true'))")
    path = spark.table(f"{T}.files").select("file_path").first().file_path.removeprefix("file:")
    chunks = pq.read_metadata(path).row_group(0)
    assert all(chunks.column(i).to_dict()["bloom_filter_offset"] for i in range(chunks.num_columns))
    db.run("ANALYZE t")
    for name in [*list(COLUMNS)[1:], "token"]:
        db.run(f"CREATE UNIQUE INDEX ON t ({name})")
    for row in samples:
        for name, value in zip([*COLUMNS, "token"], row, strict=True):
            query = f"SELECT id FROM t WHERE {name} = %s"
            assert "Lookup" in str(db.column(f"EXPLAIN {query}", value))
            assert db.column(query, value) == [row[0]], name


def test_spark_cannot_commit_a_duplicate(db, spark):
    db.run("CREATE TABLE t (id int PRIMARY KEY) USING iceberg; INSERT INTO t VALUES (1)")
    spark.sql(f"INSERT INTO {T} VALUES (2)")
    with pytest.raises(Exception, match="duplicate key value"):
        spark.sql(f"INSERT INTO {T} VALUES (3), (1)")
    assert db.column("SELECT id FROM t ORDER BY id") == [1, 2]
