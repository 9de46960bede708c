"""Spark through our REST catalog, and beside us in Iceberg's own."""

import random
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest
from test_spark_writes import CHANGES

from firn_tools.faulty_proxy import running_proxy


def rows_in_spark(spark, table):
    return sorted(repr(tuple(row)) for row in spark.table(table).collect())


def rows_in_postgres(db, table):
    return sorted(map(repr, db.rows(f"TABLE {table}")))


def create_in_spark(spark, table, version=2, mode="merge-on-read"):
    modes = ", ".join(f"'write.{command}.mode' = '{mode}'" for command in ("delete", "update", "merge"))
    spark.sql(
        f"""CREATE TABLE {table} USING iceberg PARTITIONED BY (bucket(2, id))
            TBLPROPERTIES ('format-version' = '{version}', {modes}, 'commit.retry.num-retries' = '100')
            AS SELECT int(id) AS id, concat('k', id % 3) AS k FROM range(1, 1001)"""
    )


def take_turns(db, spark, table, after_spark=lambda: None):
    db.run("CREATE TEMP TABLE twin AS SELECT i AS id, 'k' || i % 3 AS k FROM numbers")
    for engine, sql in CHANGES:
        if engine == "spark":
            spark.sql(sql.format(t=table))
            after_spark()
        else:
            db.run(sql.format(t="t"))
        db.run(sql.format(t="twin"))
        assert rows_in_postgres(db, "t") == rows_in_spark(spark, table) == rows_in_postgres(db, "twin"), sql


@pytest.mark.parametrize(("version", "mode"), [(2, "copy-on-write"), (2, "merge-on-read"), (3, "merge-on-read")])
def test_a_table_that_spark_makes_in_our_catalog(db, spark, version, mode):
    create_in_spark(spark, "served.public.t", version, mode)
    take_turns(db, spark, "served.public.t")
    spark.sql("CALL served.system.rewrite_data_files(table => 'public.t', options => map('rewrite-all', 'true'))")
    assert rows_in_postgres(db, "t") == rows_in_postgres(db, "twin")
    spark.sql("CREATE OR REPLACE TABLE served.public.t USING iceberg AS SELECT 'one' AS id, 2.5D AS x")
    spark.sql("ALTER TABLE served.public.t RENAME TO public.feed")
    assert db.rows("TABLE feed") == [("one", 2.5)]
    spark.sql("DROP TABLE served.public.feed")
    assert db.value("SELECT to_regclass('feed')") is None


def test_spark_sees_buffered_rows_and_is_held_to_keys(db, spark):
    db.run("CREATE TABLE t (id int PRIMARY KEY, k text CHECK (k <> '')) USING iceberg; INSERT INTO t VALUES (1, 'a')")
    spark.sql("INSERT INTO served.public.t VALUES (2, 'b')")
    for row, cause in (("(1, 'c')", "23505"), ("(3, '')", "23514")):
        with pytest.raises(Exception, match=cause):
            spark.sql(f"INSERT INTO served.public.t VALUES {row}")
    assert rows_in_spark(spark, "served.public.t") == rows_in_postgres(db, "t") == ["(1, 'a')", "(2, 'b')"]


@pytest.fixture
def proxy(db, spark, lake_url):
    """In front of Iceberg's server, for PostgreSQL."""
    spark.sql("CREATE NAMESPACE IF NOT EXISTS lake.public")
    with running_proxy(lake_url) as started:
        db.run(f"CREATE SERVER lake FOREIGN DATA WRAPPER iceberg_catalog OPTIONS (rest_endpoint '{started.url}')")
        yield started
    db.run("DROP SERVER lake CASCADE")
    spark.sql("DROP TABLE lake.public.t")


@pytest.mark.parametrize("version", [2, 3])
def test_a_table_of_sparks_in_another_catalog(db, spark, proxy, version):
    create_in_spark(spark, "lake.public.t", version)
    db.run("CREATE TABLE t () USING iceberg WITH (catalog = 'lake', read_only = false)")
    take_turns(db, spark, "lake.public.t", lambda: db.run("ALTER TABLE t SET (read_only = false)"))


def test_a_race_through_a_faulty_network_loses_and_doubles_nothing(db, spark, proxy):
    spark.sql("CREATE TABLE lake.public.t (id int, n int) TBLPROPERTIES ('commit.retry.num-retries' = '100')")
    db.run("CREATE TABLE t () USING iceberg WITH (catalog = 'lake', read_only = false); INSERT INTO t VALUES (0, 0)")
    chance, commits = random.Random(1), 0

    def choose(request):
        faults = ["lost reply", "repeated", "reset", "503"] if request.startswith("POST") else ["reset"]
        return chance.choice(faults) if chance.random() < 0.15 else None

    with proxy.faults(choose), ThreadPoolExecutor(1) as pool:
        theirs = pool.submit(lambda: [spark.sql(f"INSERT INTO lake.public.t VALUES ({-i}, 0)") for i in range(1, 9)])
        while not theirs.done():
            try:
                db.run("UPDATE t SET n = n + 1 WHERE id = 0; INSERT INTO t VALUES (%s, 0)", commits + 1)
                commits += 1
            except psycopg2.errors.SerializationFailure:
                continue
        theirs.result()
    expected = sorted(repr((id, commits if id == 0 else 0)) for id in range(-8, commits + 1))
    assert commits > 8 and rows_in_spark(spark, "lake.public.t") == rows_in_postgres(db, "t") == expected


def test_the_guide_to_sharing_tables(spark, guide):
    insert, select = guide.statements("spark-sql")
    spark.sql(insert)
    assert [row.page for row in spark.sql(select).collect()] == ["/home", "/docs"]
    assert guide.ids_in_postgres() == [1, 2, 4]
