"""Statements that another extension runs from its pre-commit or pre-prepare callback, after ours or before it."""

import subprocess

import pytest

from firn_tools.cluster import ROOT, running_cluster
from harness import Database, Twins, checked_cluster, fails

SETTINGS = {"fsync": "off", "autovacuum": "off", "autovacuum_naptime": "1d", "max_prepared_transactions": "2"}
ROW_CHANGES = [
    "INSERT INTO t VALUES (9)",
    "INSERT INTO t SELECT max(a) + 1 FROM u",
    "UPDATE t SET a = a + 10",
    "DELETE FROM t",
    "DELETE FROM t WHERE a = 1 RETURNING a",
    "MERGE INTO t USING u ON t.a = u.a WHEN NOT MATCHED THEN INSERT VALUES (u.a)",
    "TRUNCATE t",
    "CREATE TABLE made AS TABLE u",
]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("library") / "late_callback.so"
    headers = subprocess.check_output(["pg_config", "--includedir-server"], text=True).strip()
    source = ROOT / "tests/late_callback/late_callback.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-I", headers, "-o", built, source], check=True)
    return built


@pytest.fixture(scope="module")
def cluster(library, tmp_path_factory):
    """The callback that is registered first runs last."""
    settings = SETTINGS | {"shared_preload_libraries": f"{library}, pg_firn"}
    with checked_cluster(tmp_path_factory.mktemp("late"), settings) as started:
        yield started


def make_tables(twins):
    twins.run("CREATE TABLE t AS SELECT generate_series(1, 3) AS a; CREATE TABLE u AS SELECT 5 AS a")
    twins.run("CREATE TABLE log (n bigint) USING heap")
    return twins


@pytest.fixture
def t(twins):
    return make_tables(twins)


def begin(late, early="SELECT"):
    return f"BEGIN; SET LOCAL late_callback.statement = $${late}$$; {early}"


def test_a_late_change_of_rows_fails_the_commit(t):
    files = t.db.stored_files()
    for early in ("SELECT", "INSERT INTO log VALUES (1)", "INSERT INTO t VALUES (4)"):
        for late in ROW_CHANGES:
            t.ice.run(begin(late, early))
            assert "shared_preload_libraries" in fails(t.ice, "COMMIT", "55000").message_hint
    t.run("TABLE t", "TABLE log")
    t.db.assert_pyiceberg_agrees("ice.t")
    t.db.wait_for_stored_files(files)


def test_a_late_read_is_right_or_refused(t):
    t.run(begin("INSERT INTO log SELECT count(ctid) FROM t", "INSERT INTO u VALUES (6)"), "COMMIT")
    t.ice.run(begin("INSERT INTO log SELECT count(*) FROM t", "INSERT INTO t VALUES (4)"))
    fails(t.ice, "COMMIT", "55000")
    assert t.run("TABLE log") == [("3",)]
    assert "reference leak" not in t.db.cluster.log()


def test_late_ddl_reaches_other_engines(t):
    for late in ("ALTER TABLE t ADD b int DEFAULT 7", "CREATE TABLE made (a int)", "COMMENT ON TABLE t IS 'late'"):
        t.run(begin(late, "INSERT INTO t VALUES (4)"), "COMMIT", "TABLE t")
    assert t.db.iceberg("ice.t").properties["comment"] == "late"
    for table in ("ice.t", "ice.made"):
        t.db.assert_pyiceberg_agrees(table)


def test_any_late_change_fails_a_prepare(t):
    others = ["COMMENT ON TABLE t IS 'x'", "ALTER TABLE t ADD b int", "SELECT firn.create_tag('t', 'x')"]
    for late in ROW_CHANGES + others:
        t.ice.run(begin(late))
        fails(t.ice, "PREPARE TRANSACTION 'late'", "0A000")
    t.ice.run(begin("INSERT INTO log SELECT count(*) FROM t") + "; PREPARE TRANSACTION 'late'")
    t.ice.run("COMMIT PREPARED 'late'")
    assert t.ice.rows("TABLE log") == [("3",)]
    t.run("TABLE t")
    t.db.assert_pyiceberg_agrees("ice.t")


def test_with_pg_firn_listed_first_every_change_is_stored(library, tmp_path):
    with running_cluster(tmp_path, SETTINGS | {"shared_preload_libraries": f"pg_firn, {library}"}) as cluster:
        t = make_tables(Twins(Database(cluster, "first")))
        for late in ROW_CHANGES:
            t.run(begin(late, "INSERT INTO t VALUES (1)"), "COMMIT", "TABLE t")
        t.run("TABLE made")
