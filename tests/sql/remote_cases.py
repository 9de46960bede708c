"""Writing to a table in another catalog. These run against our own REST catalog, and in tests/peers against Iceberg's.

They need the fixture `lake`, which is a Lake.
"""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import psycopg2
import pyarrow as pa
import pytest
from pyiceberg.types import LongType, StringType

from harness import fails, in_any_order, in_parallel, wait_until, without_hints

ROWS = pa.schema({"id": pa.int64(), "v": pa.string()})


class Lake:
    """A namespace of a catalog. PostgreSQL reaches it through the proxy, and pyiceberg directly."""

    def __init__(self, db, catalog, proxy, credentials=""):
        self.db, self.catalog, self.proxy, self.namespace = db, catalog, proxy, f"of_{db.name}"
        catalog.create_namespace(self.namespace)
        db.run(f"CREATE SERVER lake FOREIGN DATA WRAPPER iceberg_catalog OPTIONS (rest_endpoint '{proxy.url}')")
        if credentials:
            db.run(f"CREATE USER MAPPING FOR PUBLIC SERVER lake OPTIONS ({credentials})")
        self.options = f"catalog = 'lake', catalog_namespace = '{self.namespace}'"

    def attach(self, name="t", ids=(1, 2, 3)):
        self.catalog.create_table((self.namespace, name), ROWS)
        self.append(*ids, name=name)
        self.db.run(f"CREATE TABLE {name} () USING iceberg WITH ({self.options}, read_only = false)")

    def table(self, name="t"):
        return self.catalog.load_table((self.namespace, name))

    def append(self, *ids, name="t"):
        self.table(name).append(pa.table({"id": ids, "v": ["theirs"] * len(ids)}, ROWS))

    def rows(self, name="t"):
        return in_any_order(tuple(row.values()) for row in self.table(name).scan().to_arrow().to_pylist())

    def ids(self, name="t"):
        return sorted(row[0] for row in self.rows(name))

    def files(self):
        return without_hints(Path(self.table().location().removeprefix("file:")).rglob("*.*"))

    @contextmanager
    def commits(self, *steps, loads=None):
        """Each step is the fault for one commit request, or a function that returns it. The last one repeats."""
        left, sent = list(steps), []

        def choose(request):
            if "/tables/" not in request:
                return None
            if not request.startswith("POST"):
                return loads if sent else None
            step = left.pop(0) if len(left) > 1 else left[0]
            sent.append(request)
            return step() if callable(step) else step

        with self.proxy.faults(choose):
            yield sent


def test_statements_give_what_they_give_on_heap(lake, twins, tmp_path):
    lake.attach()
    twins.heap.run("CREATE TABLE t AS TABLE public.t")
    (tmp_path / "more.csv").write_text("7,seven\n8,\n")
    for statement in (
        "INSERT INTO t SELECT i, 'v' || i FROM generate_series(10, 20000) i",
        f"COPY t FROM '{tmp_path}/more.csv' (FORMAT csv)",
        "UPDATE t SET v = v || '!' WHERE id % 1000 = 1",
        "DELETE FROM t WHERE id > 15 AND id <> 1001",
        """MERGE INTO t USING (VALUES (1), (2), (50)) s (id) ON t.id = s.id WHEN MATCHED AND t.id = 1 THEN DELETE
           WHEN MATCHED THEN UPDATE SET v = 'merged' WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'new')""",
        "ALTER TABLE t ADD n int; UPDATE t SET n = id WHERE id < 9; ALTER TABLE t RENAME v TO w",
        "ALTER TABLE t ALTER n TYPE int8, DROP w; INSERT INTO t VALUES (60, 5000000000); COMMENT ON TABLE t IS 'c'",
        "BEGIN; DELETE FROM t; ALTER TABLE t ADD lost int; ROLLBACK",
        """BEGIN; INSERT INTO t VALUES (61); SAVEPOINT s; ALTER TABLE t ADD lost int; DELETE FROM t;
           ROLLBACK TO s; COMMIT""",
        "TRUNCATE t; INSERT INTO t VALUES (1, 1)",
    ):
        twins.run(statement, "TABLE t")
        assert lake.rows() == in_any_order(lake.db.rows("TABLE heap.t")), statement
    assert [field.name for field in lake.table().schema().fields] == ["id", "n"]
    assert lake.table().properties["comment"] == "c"


def test_columns_make_the_table_there(lake):
    db = lake.db
    create = f"""CREATE TABLE t (id int8 NOT NULL, at date, p interval) USING iceberg
                 WITH ({lake.options}, partition_by = 'month(at)', sort_by = 'id')"""
    db.run(f"BEGIN; {create}; INSERT INTO t VALUES (0); ROLLBACK")
    assert lake.catalog.list_tables(lake.namespace) == []
    db.run(f"{create}; INSERT INTO t VALUES (1, '2025-01-31', '1 day')")
    db.run("ALTER TABLE t SET (partition_by = 'bucket(2, id)'); INSERT INTO t VALUES (2)")
    assert lake.ids() == [1, 2] and lake.rows()[0][2] == {"months": 0, "days": 1, "microseconds": 0}
    assert [str(spec.fields[0].transform) for spec in lake.table().specs().values()] == ["month", "bucket[2]"]
    db.run(f"CREATE TABLE copied USING iceberg WITH ({lake.options}) AS SELECT id FROM t; DROP TABLE t")
    db.tidy()
    assert lake.ids() == lake.ids("copied") == [1, 2]
    fails(db, create, "42P07")
    fails(db, create.replace(lake.namespace, "absent"), "3F000")


def test_an_abort_leaves_no_trace(lake):
    lake.attach()
    files = lake.files()
    lake.db.run("CREATE TABLE child (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    change = "INSERT INTO t SELECT generate_series(1, 20000); DELETE FROM t WHERE id = 1"
    lake.db.run(f"BEGIN; {change}; ROLLBACK")
    fails(lake.db, f"{change}; INSERT INTO child VALUES (1), (1)", "23505")
    for refusal, code in (("denied", "42501"), ("expired", "22023")):
        with lake.commits(refusal):
            fails(lake.db, change, code)
    wait_until(lambda: lake.files() == files)
    assert lake.ids() == [1, 2, 3]


def test_a_commit_goes_on_top_of_others(lake):
    lake.attach()
    with lake.commits(lambda: lake.append(4), lambda: lake.append(5), None) as sent:
        lake.db.run("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (6)")
    assert (len(sent), lake.ids()) == (3, [2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    "other",
    [
        lambda table: table.delete("id = 1"),
        lambda table: table.update_schema().add_column("n", LongType()).commit(),
    ],
)
def test_a_real_conflict_is_a_serialization_failure(lake, other):
    lake.attach()
    lake.db.run("BEGIN; UPDATE t SET v = 'ours' WHERE id = 1")
    other(lake.table())
    rows, files = lake.rows(), lake.files()
    fails(lake.db, "COMMIT", "40001")
    assert lake.rows() == rows
    wait_until(lambda: lake.files() == files)


def test_connections_take_turns_as_on_heap(lake):
    lake.attach()

    def work(session):
        for _ in range(4):
            session.run("UPDATE t SET id = id + 10 WHERE id % 10 = 1")
            session.run("INSERT INTO t VALUES (0)")

    in_parallel(*(lambda session=session: work(session) for session in [lake.db.session() for _ in range(3)]))
    assert lake.ids() == [0] * 12 + [2, 3, 121]
    committed, repeatable = lake.db.session(), lake.db.session()
    committed.run("BEGIN; TABLE t")
    repeatable.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t")
    lake.append(7)
    assert [session.value("SELECT count(*) FROM t WHERE id = 7") for session in (committed, repeatable)] == [1, 0]


def test_truncate_takes_no_row_that_is_committed_after_it(lake):
    lake.attach()
    lake.db.run("BEGIN; TRUNCATE t")
    lake.append(4)
    fails(lake.db, "COMMIT", "40001")
    assert lake.ids() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "first", ["INSERT INTO t VALUES (0)", "DELETE FROM t WHERE id = 99", "SAVEPOINT s; DELETE FROM t; ROLLBACK TO s"]
)
def test_a_transaction_that_has_removed_nothing_sees_later_commits(lake, first):
    lake.attach()
    lake.db.run(f"BEGIN; {first}")
    lake.append(4)
    assert lake.db.run("UPDATE t SET id = 5 WHERE id = 4") == 1
    lake.db.run("COMMIT")
    assert lake.ids() == [0] * ("INSERT" in first) + [1, 2, 3, 5]


@pytest.mark.parametrize(("volatility", "counts"), [("VOLATILE", [3, 4]), ("STABLE", [3, 3])])
def test_a_function_sees_later_commits_as_on_heap(lake, volatility, counts):
    lake.attach()
    db, other = lake.db, lake.db.session()
    db.run(
        f"""CREATE FUNCTION counts() RETURNS SETOF int8 {volatility} LANGUAGE plpgsql AS $$ BEGIN
                RETURN QUERY SELECT count(*) FROM t; PERFORM pg_advisory_lock(1); RETURN QUERY SELECT count(*) FROM t;
            END $$;
            SELECT pg_advisory_lock(1)"""
    )
    waiting = db.start_blocked(other, "SELECT * FROM counts()")
    db.run("INSERT INTO t VALUES (4)")
    db.run("SELECT pg_advisory_unlock(1)")
    waiting.result()
    assert [count for (count,) in other.cursor.fetchall()] == counts


@pytest.mark.parametrize(
    ("first", "change", "code"),
    [
        ("INSERT INTO t VALUES (0)", "t ADD CHECK (id < 10)", "23514"),
        ("DELETE FROM t", "t ADD CHECK (id < 10)", "40001"),
        ("INSERT INTO t VALUES (0)", "p ATTACH PARTITION t FOR VALUES FROM (0) TO (10)", "40001"),
    ],
)
def test_validation_passes_over_no_committed_row(lake, first, code, change):
    lake.attach()
    lake.db.run("CREATE TABLE p (LIKE t) PARTITION BY RANGE (id)")
    lake.db.run(f"BEGIN; {first}")
    lake.db.session().run("INSERT INTO t VALUES (500)")
    fails(lake.db, f"ALTER TABLE {change}", code)


def test_rows_for_columns_that_have_changed_are_not_committed(lake):
    lake.attach()
    lake.db.run("BEGIN; INSERT INTO t VALUES (4)")
    lake.table().update_schema().add_column("n", LongType()).commit()
    fails(lake.db, "TABLE t", "40001")
    lake.db.run("ROLLBACK; ALTER TABLE t SET (read_only = false)")
    fails(lake.db, "INSERT INTO t VALUES (4); DROP TABLE t", "55000")
    fails(lake.db, "ALTER TABLE t RESET (catalog_table_name)", "22023")
    assert lake.ids() == [1, 2, 3]


@pytest.mark.parametrize("fault", ["lost reply", "repeated", "reset", "500", "503", "held"])
@pytest.mark.parametrize("change", ["INSERT INTO t VALUES (4)", "ALTER TABLE t ADD n int", "CREATE"])
def test_a_commit_lands_once_whatever_becomes_of_a_request(lake, fault, change):
    if change == "CREATE":
        change = f"CREATE TABLE t USING iceberg WITH ({lake.options}) AS SELECT generate_series(1, 4) AS id"
    else:
        lake.attach()
    with lake.commits(fault, None):
        lake.db.run(change)
    while lake.proxy.held:
        lake.proxy.held.pop()()
    assert lake.ids() == lake.db.column("SELECT id FROM t ORDER BY 1") == [1, 2, 3, 4][: 3 if "ALTER" in change else 4]
    assert len(lake.table().schema().fields) == len(lake.db.rows("TABLE t")[0])


def test_a_request_that_arrives_late_is_recognized(lake):
    def deliver():
        lake.proxy.held.pop()()
        lake.append(5)

    lake.attach()
    with lake.commits("held", deliver, None) as sent:
        lake.db.run("INSERT INTO t VALUES (4)")
    assert (len(sent), lake.ids()) == (2, [1, 2, 3, 4, 5])


@pytest.mark.parametrize("lands", [False, True])
def test_an_unknown_outcome_is_said_and_keeps_the_files(lake, lands):
    lake.attach()
    lake.db.run("CREATE TABLE local (id int)")
    with lake.commits("held", loads="denied"):
        fails(lake.db, "INSERT INTO t VALUES (4); INSERT INTO local VALUES (4)", "08007")
    if lands:
        lake.proxy.held[0]()
    lake.proxy.held.clear()
    assert lake.db.rows("TABLE local") == []
    assert lake.ids() == [1, 2, 3, 4][: 3 + lands]


@pytest.mark.parametrize("end", ["cancel", "terminate", "engine"])
def test_an_end_after_the_catalog_has_committed_deletes_nothing(lake, end):
    lake.attach()
    db, writer = lake.db, lake.db.session()
    pid = writer.connection.get_backend_pid()
    lake.proxy.has_answered.clear()
    with lake.commits("held reply", None):
        change = ThreadPoolExecutor(1).submit(writer.run, "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4)")
        assert lake.proxy.has_answered.wait(60)
        if end == "engine":
            db.restart_engine()
        else:
            db.run(f"SELECT pg_{end}_backend({pid})")
        with pytest.raises(psycopg2.Error) as caught:
            change.result()
    assert end == "terminate" or caught.value.pgcode == "08007"
    db.run("BEGIN; LOCK t; COMMIT")  # The abort has ended by then.
    assert lake.ids() == db.column("SELECT id FROM t ORDER BY 1") == [2, 3, 4]


def test_a_kill_at_each_request_leaves_all_or_nothing(lake):
    lake.attach()
    db, expected = lake.db, [1, 2, 3]
    for step in range(1, 100):
        seen, engine = [], db.value("SELECT pid FROM firn.engine")

        def kill(request, seen=seen, step=step, engine=engine):
            seen.append(request)
            if len(seen) == step:
                os.kill(engine, signal.SIGKILL)
            return None

        with lake.proxy.faults(kill), suppress(psycopg2.Error):
            db.run("UPDATE t SET id = id + 10")
        if len(seen) < step:
            break
        wait_until(lambda engine=engine: db.value("SELECT pid FROM firn.engine") not in (engine, None))
        if seen[step - 1].startswith("POST") and "/tables/" in seen[step - 1]:
            expected = [one + 10 for one in expected]
            wait_until(lambda expected=expected: lake.ids() == expected)
        assert lake.ids() == expected
    assert step > 3 and lake.ids() == [one + 10 for one in expected]


def test_a_failure_of_the_second_table_is_not_one_to_retry(lake):
    lake.attach("t")
    lake.attach("u")
    with lake.commits(None, "denied"):
        error = fails(lake.db, "INSERT INTO t VALUES (4); INSERT INTO u VALUES (4)", "08007")
    assert '"t"' in error.message_primary
    assert (lake.ids("t"), lake.ids("u")) == ([1, 2, 3, 4], [1, 2, 3])


def test_columns_that_another_engine_adds_are_never_lost(lake):
    lake.attach(ids=[1])
    db = lake.db
    with lake.table().transaction() as change:
        change.update_schema().add_column("note", StringType()).rename_column("v", "w").commit()
    lake.table().append(pa.table({"id": [2], "w": ["w"], "note": ["kept"]}))
    lake.table().update_spec().add_identity("id").commit()
    assert db.rows("TABLE t ORDER BY 1") == [(1, "theirs"), (2, "w")]
    fails(db, "COMMENT ON TABLE t IS 'c'", "55000")
    db.run(fails(db, "UPDATE t SET v = ''", "55000").message_hint.split("such as ")[1].rstrip("."))
    db.run("UPDATE t SET w = ''")
    assert lake.rows() == db.rows("TABLE t ORDER BY 1") == [(1, "", None), (2, "", "kept")]
    lake.table().update_spec().remove_field("id").commit()
    db.run("ALTER TABLE t RENAME w TO x")
    assert lake.table().spec().is_unpartitioned()
    lake.table().update_schema().delete_column("note").commit()
    fails(db, "TABLE t", "55000")
    db.run("ALTER TABLE t ADD n int")
    assert [field.name for field in lake.table().schema().fields] == ["id", "x", "n"]
    lake.catalog.drop_table((lake.namespace, "t"))
    fails(db, "TABLE t", "42P01")
    lake.catalog.create_table((lake.namespace, "t"), ROWS)
    fails(db, "INSERT INTO t VALUES (1)", "55000")
    db.run("DROP TABLE t")


def test_a_column_that_another_engine_widens_keeps_its_place_and_constraints(lake):
    lake.db.run(f"CREATE TABLE t (id int CHECK (id > 0), n int) USING iceberg WITH ({lake.options})")
    lake.table().update_schema().update_column("id", LongType()).commit()
    lake.db.run("ALTER TABLE t SET (read_only = false); INSERT INTO t VALUES (5000000000, 2)")
    fails(lake.db, "INSERT INTO t VALUES (0)", "23514")
    assert lake.rows() == [(5000000000, 2)]


@pytest.fixture
def tiers(lake):
    """Three partitions of ten rows each, and their archive in the catalog."""
    db = lake.db
    db.run("CREATE TABLE events (id int8, at date NOT NULL) PARTITION BY RANGE (at)")
    db.run("CREATE TABLE rest PARTITION OF events DEFAULT")
    for year in (2001, 2002, 2003):
        db.run(f"CREATE TABLE y{year} PARTITION OF events FOR VALUES FROM ('{year}-01-01') TO ('{year + 1}-01-01')")
    db.run("INSERT INTO events SELECT i, make_date(2001 + i / 10, 1, 1) FROM generate_series(0, 29) i")
    db.run(f"CREATE TABLE t (LIKE events) USING iceberg WITH ({lake.options})")
    return lake


def everything(db):
    is_attached = db.value("SELECT relispartition FROM pg_class WHERE oid = 't'::regclass")
    return db.column(f"SELECT id FROM events {'' if is_attached else 'UNION ALL SELECT id FROM t'} ORDER BY 1")


@pytest.mark.parametrize("attach", [False, True])
@pytest.mark.parametrize("commit", ["of the rows", "that publishes them"])
@pytest.mark.parametrize("fault", ["held reply", "stall"])
def test_a_move_that_dies_between_the_commits_neither_loses_nor_doubles_a_row(tiers, attach, commit, fault):
    db, move = tiers.db, f"CALL firn.archive_partitions('events', 't', date '%s', attach => {attach})"
    db.run(move % "2002-01-01")
    mover = db.session()
    pid = mover.connection.get_backend_pid()
    tiers.proxy.has_answered.clear()
    steps = [fault] if commit == "of the rows" else [None, fault]
    with tiers.commits(*steps, None) as sent:
        moving = ThreadPoolExecutor(1).submit(mover.run, move % "2003-01-01")
        wait_until(lambda: len(sent) == len(steps) and (fault == "stall" or tiers.proxy.has_answered.is_set()))
        db.run(f"SELECT pg_terminate_backend({pid}, 60000)")
        db.restart_engine()
        assert moving.exception()
    has_moved = commit != "of the rows"
    assert (db.value("SELECT to_regclass('y2002')") is None) == has_moved
    assert tiers.ids() == [*range(20 if has_moved and fault == "held reply" else 10)]
    if not attach:
        tiers.table().append(pa.table({"id": [-1], "at": [date(1990, 1, 1)]}, tiers.table().schema().as_arrow()))
    assert everything(db) == [*range(0 if attach else -1, 30)]
    db.run("INSERT INTO events VALUES (30, '2002-06-01')")
    db.run(move % "2004-01-01")
    assert tiers.ids() == everything(db) == [*range(0 if attach else -1, 31)]
    assert set(tiers.table().refs()) == {"main"}


def test_a_rolled_back_change_hides_no_later_move(tiers):
    db, move = tiers.db, "CALL firn.archive_partitions('events', 't', date '%s', attach => true)"
    db.run(move % "2002-01-01")
    other = db.session()
    other.run("BEGIN; SAVEPOINT s; UPDATE events SET id = id WHERE id = 1; ROLLBACK TO s")
    db.run(move % "2003-01-01")
    assert everything(other) == [*range(30)]


def test_dropping_an_archive_publishes_its_last_move(tiers):
    with tiers.commits(None, "denied"), suppress(psycopg2.Error):
        tiers.db.run("CALL firn.archive_partitions('events', 't', date '2002-01-01')")
    assert (tiers.ids(), tiers.db.value("SELECT min(id) FROM events")) == ([], 10)
    tiers.db.run("DROP TABLE t")
    assert tiers.ids() == [*range(10)]
