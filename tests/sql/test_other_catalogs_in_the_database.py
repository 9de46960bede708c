"""A database that also holds the tables of another engine's SQL catalog."""

import pyarrow as pa

from harness import Database


def test_a_new_installation_leaves_them_in_sight(db, tmp_path):
    db.run("DROP EXTENSION pg_firn")
    db.catalog_properties = {"warehouse": f"file://{tmp_path}"}
    theirs = db.catalog()
    theirs.create_namespace("n")
    theirs.create_table("n.t", pa.schema({"id": pa.int64()}))
    db.run("CREATE EXTENSION pg_firn")
    assert "is in the schema firn" in db.notices()
    theirs.load_table("n.t").append(pa.table({"id": [1]}))
    assert theirs.load_table("n.t").scan().count() == 1

    db.run("CREATE TABLE ours USING iceberg AS SELECT 1 AS id")
    db.run(f"ALTER DATABASE {db.name} SET search_path = firn")
    newcomer = Database(db.cluster, db.name, exists=True)
    newcomer.iceberg("ours").append(pa.table({"id": pa.array([2], pa.int32())}))
    assert db.value("SELECT sum(id) FROM ours") == 3
    newcomer.catalog().engine.dispose()
    newcomer.close()


def test_one_that_comes_later_gets_a_warning_and_a_way_out(db):
    db.run("CREATE TABLE public.iceberg_tables AS SELECT 'theirs' AS table_name")
    assert "SET SCHEMA firn" in db.notices()
    db.run("ALTER VIEW iceberg_tables SET SCHEMA firn; ALTER VIEW iceberg_namespace_properties SET SCHEMA firn")
    assert db.rows("TABLE iceberg_tables") == [("theirs",)]


def test_an_update_moves_no_view_that_programs_may_use(db):
    db.run("DROP EXTENSION pg_firn; CREATE EXTENSION pg_firn VERSION '0.2'; CREATE TABLE public.iceberg_tables ()")
    db.run("CREATE TABLE t (id int) USING iceberg")
    db.notices()
    db.run("ALTER EXTENSION pg_firn UPDATE")
    assert "hides" in db.notices()
    assert db.column("SELECT table_name FROM iceberg_tables") == ["t"]
