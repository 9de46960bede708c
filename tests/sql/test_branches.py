"""Branches and tags under schema changes, expiry and other transactions."""

import pyarrow as pa
import pytest

from harness import fails
from versions import since

UNRECORDABLE = [
    "ADD n int[] DEFAULT '{1}'",
    "ADD n float8 DEFAULT 'NaN'",
    "ADD n int GENERATED ALWAYS AS (id * 2) STORED",
    "ADD n float8 DEFAULT random()",
    "ADD n serial",
]


def ids(session, source="t"):
    return session.column(f"SELECT id FROM {source} ORDER BY 1")


def on(db, branch, *statements):
    for sql in statements:
        db.run(f"SET LOCAL firn.branch = '{branch}'; {sql}")


def head(db):
    return db.value("SELECT snapshot_id FROM firn.snapshots('t') WHERE is_current")


def moment(db):
    now = db.value("SELECT clock_timestamp()::text")
    db.run("SELECT pg_sleep(0.002)")  # Snapshots are stamped in milliseconds.
    return now


@pytest.fixture
def t(db):
    db.run("CREATE TABLE t (id int, x int) USING iceberg; INSERT INTO t VALUES (1, 1)")
    db.run("SELECT firn.create_branch('t', 'b')")


@pytest.fixture(params=["branch", "tag", "snapshot"])
def hidden_row(request, db):
    """Main is empty. Gives what has the row, and the call that brings it to main."""
    db.run("CREATE TABLE t (id int) USING iceberg")
    if request.param == "branch":
        db.run("SELECT firn.create_branch('t', 'b')")
        on(db, "b", "INSERT INTO t VALUES (1)")
        return 'branch "b"', "SELECT firn.fast_forward('t', 'main', 'b')"
    db.run("INSERT INTO t VALUES (1)")
    restore = f"SELECT firn.rollback_to('t', {head(db)})"
    if request.param == "tag":
        db.run("SELECT firn.create_tag('t', 'v1')")
    db.run("TRUNCATE t")
    return 'tag "v1"' if request.param == "tag" else None, restore


def test_a_default_reaches_rows_that_main_lacks(db, hidden_row):
    db.run("ALTER TABLE t ADD d int DEFAULT 7")
    db.run(hidden_row[1])
    assert db.rows("TABLE t") == db.iceberg_rows("t") == [(1, 7)]


@pytest.mark.parametrize("change", UNRECORDABLE)
def test_rows_never_come_to_main_without_a_columns_value(db, hidden_row, change):
    holder, restore = hidden_row
    if holder:
        error = fails(db, f"ALTER TABLE t {change}", "0A000")
        assert holder in f"{error.message_primary} {error.message_detail}"
    else:
        db.run(f"ALTER TABLE t {change}")
        assert '"n"' in fails(db, restore, "55000").message_primary
        fails(db, restore.replace("rollback_to('t',", "create_tag('t', 'v2',"), "55000")
        db.run("ALTER TABLE t DROP n")
    db.run(restore)
    assert db.rows("TABLE t") == [(1,)]


def test_a_rewrite_learns_a_default_from_a_branch_and_recomputes_no_tag(db):
    db.run("CREATE DOMAIN positive int CHECK (VALUE > 0)")
    db.run("CREATE TABLE t (id int, g int GENERATED ALWAYS AS (id * 2) STORED) USING iceberg")
    db.run("SELECT firn.create_branch('t', 'b')")
    on(db, "b", "INSERT INTO t VALUES (1); ALTER TABLE t ADD p positive DEFAULT 7")
    db.run("SELECT firn.fast_forward('t', 'main', 'b')")
    assert db.rows("TABLE t") == db.iceberg_rows("t") == [(1, 2, 7)]
    db.run("SELECT firn.create_tag('t', 'v1'), firn.drop_branch('t', 'b'); TRUNCATE t")
    for recompute in since(17, "ALTER TABLE t ALTER g SET EXPRESSION AS (id * 3)"):
        fails(db, recompute, "0A000")


@pytest.mark.parametrize("setting", ["main", "b", "other"])
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("ALTER TABLE t ALTER x SET NOT NULL", "23502"),
        ("ALTER TABLE t ADD CHECK (id < 10)", "23514"),
        ("ALTER TABLE t ADD CONSTRAINT c CHECK (id < 10) NOT VALID; ALTER TABLE t VALIDATE CONSTRAINT c", "23514"),
        ("ALTER TABLE p ATTACH PARTITION t FOR VALUES FROM (0) TO (10)", "23514"),
        (
            "ALTER TABLE p ATTACH PARTITION t DEFAULT; CREATE TABLE q PARTITION OF p FOR VALUES FROM (9) TO (999)",
            "23514",
        ),
        ("ALTER DOMAIN number SET NOT NULL", "23502"),
        ("ALTER DOMAIN number ADD CHECK (VALUE < 10)", "23514"),
    ],
)
def test_a_new_constraint_holds_on_every_branch(db, setting, change, code):
    db.run("CREATE DOMAIN number int; CREATE TABLE p (id number, x number) PARTITION BY RANGE (id)")
    db.run("CREATE TABLE t (LIKE p) USING iceberg; INSERT INTO t VALUES (1, 1)")
    db.run("SELECT firn.create_branch('t', 'b'), firn.create_branch('t', 'other')")
    on(db, "b", "INSERT INTO t VALUES (500, NULL)")
    assert 'branch "b"' in fails(db, f"SET LOCAL firn.branch = '{setting}'; {change}", code).message_primary
    on(db, "b", f"DELETE FROM t WHERE x IS NULL; SET LOCAL firn.branch = '{setting}'; {change}")


def test_a_constraint_sees_each_branchs_uncommitted_changes(db, t):
    fails(db, "SET LOCAL firn.branch = b; INSERT INTO t VALUES (3); ALTER TABLE t ADD CHECK (id < 3)", "23514")
    fails(db, "DELETE FROM t; ALTER TABLE t ADD CHECK (id > 1)", "23514")
    assert "branch" not in fails(db, "ALTER TABLE t ADD CHECK (id > 1)", "23514").message_primary


def test_a_heap_table_gets_the_rows_of_main_and_copy_those_of_the_branch(db, t, tmp_path):
    on(db, "b", "INSERT INTO t VALUES (2, 2)")
    db.run("SET firn.branch = b")
    with (tmp_path / "copy").open("w") as file:
        db.cursor.copy_expert("COPY t TO STDOUT", file)
    assert (tmp_path / "copy").read_text() == "1\t1\n2\t2\n"
    db.run("ALTER TABLE t SET ACCESS METHOD heap")
    assert ids(db) == [1]


def test_old_rows_that_break_a_constraint_can_be_read_but_make_no_branch(db):
    db.run("CREATE TABLE t (id int) USING iceberg; INSERT INTO t VALUES (NULL), (99)")
    old = head(db)
    db.run("TRUNCATE t; ALTER TABLE t ALTER id SET NOT NULL, ADD CHECK (id < 10)")
    fails(db, f"SELECT firn.create_branch('t', 'b', {old})", "23502")
    both = f"(SELECT id FROM firn.as_of(NULL::t, snapshot_id => {old}) UNION ALL TABLE t) u"
    for exclusion in ("partition", "on"):
        db.run(f"SET constraint_exclusion = '{exclusion}'")
        assert (ids(db, f"{both} WHERE id IS NULL"), ids(db, f"{both} WHERE id = 99")) == ([None], [99])


def test_another_engines_commit_to_a_branch_is_checked(db):
    db.run("CREATE TABLE t (id int) USING iceberg; INSERT INTO t VALUES (99)")
    old = head(db)
    db.run("TRUNCATE t; ALTER TABLE t ADD CHECK (id < 10)")
    db.run("SELECT firn.create_branch('t', 'b')")

    def append(value):
        loaded = db.iceberg("t")
        loaded.append(pa.Table.from_pylist([{"id": value}], loaded.schema().as_arrow()), branch="b")

    with pytest.raises(Exception, match=r'violates check constraint .* on branch "b"'):
        append(10)
    with pytest.raises(Exception, match=r'violates check constraint .* on branch "c"'):
        db.iceberg("t").manage_snapshots().create_branch(old, "c").commit()
    append(9)
    assert ids(db, "firn.as_of(NULL::t, 'b')") == [9]


@pytest.mark.parametrize(("level", "expected"), [("REPEATABLE READ", [1, 2]), ("READ COMMITTED", [1])])
@pytest.mark.parametrize("first", ["SELECT 1", "TABLE t"])
def test_a_reader_has_the_branches_of_its_snapshot(db, t, level, expected, first):
    on(db, "b", "INSERT INTO t VALUES (2)")
    reader = db.session()
    reader.run(f"SET firn.branch = b; BEGIN ISOLATION LEVEL {level}; {first}")
    db.run("SELECT firn.drop_branch('t', 'b')")
    assert ids(reader) == expected
    reader.run("SAVEPOINT s; ROLLBACK TO s")
    assert ids(reader) == expected
    db.run("SELECT firn.create_branch('t', 'b')")
    on(db, "b", "INSERT INTO t VALUES (2)")
    assert ids(reader) == [1, 2]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("BEGIN; INSERT INTO t VALUES (77)", "COMMIT"),
        ("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1", "INSERT INTO t VALUES (77); COMMIT"),
    ],
)
def test_a_write_never_lands_on_a_new_branch_of_the_same_name(db, t, before, after):
    writer = db.session()
    writer.run(f"SET firn.branch = b; {before}")
    db.run("SELECT firn.drop_branch('t', 'b'), firn.create_branch('t', 'b')")
    fails(writer, after, "42704")
    assert ids(writer) == [1]
    writer.run("BEGIN; INSERT INTO t VALUES (2)")
    db.run("SELECT firn.create_branch('t', 'c'), firn.drop_branch('t', 'c')")
    writer.run("COMMIT")
    assert ids(writer) == [1, 2]


@pytest.mark.parametrize("target", ["main", "y"])
def test_expiry_keeps_an_idle_branch_able_to_follow_and_keeps_no_snapshot_for_it(db, t, target):
    db.run("SELECT firn.create_branch('t', 'y')")
    for _ in range(2):
        for branch, sign in (("y", "-"), ("main", "")):
            on(db, branch, *(f"INSERT INTO t VALUES ({sign}{i})" for i in (2, 3, 4)))
        db.tidy("t")
    assert len(db.iceberg("t").snapshots()) == 3
    db.iceberg("t").transaction().set_properties(note="rewritten by pyiceberg").commit_transaction()
    fails(db, "SELECT firn.fast_forward('t', 'y', 'main')", "55000")
    fails(db, "SELECT firn.fast_forward('t', 'main', 'y')", "55000")
    db.run("SELECT firn.fast_forward('t', 'b', %s)", target)
    refs = db.iceberg("t").refs()
    assert refs["b"].snapshot_id == refs[target].snapshot_id


def test_a_tag_keeps_the_moments_at_which_its_snapshot_was_current(db):
    db.run("CREATE TABLE t (id int) USING iceberg; INSERT INTO t VALUES (1)")
    tagged, first = head(db), moment(db)
    db.run("SELECT firn.create_tag('t', 'v1')")
    db.run("INSERT INTO t VALUES (2)")
    between = moment(db)
    db.run(f"SELECT firn.rollback_to('t', {tagged})")
    again = moment(db)
    for i in (3, 4):
        db.run(f"INSERT INTO t VALUES ({i})")
        db.tidy("t")
        assert [ids(db, f"firn.as_of(NULL::t, at_time => '{then}')") for then in (first, again)] == [[1], [1]]
        gone = fails(db, f"SELECT * FROM firn.as_of(NULL::t, at_time => '{between}')", "22023")
        assert str(tagged) in gone.message_primary


def test_analyze_describes_main(db, t):
    on(db, "b", "INSERT INTO t SELECT generate_series(2, 100)", "ANALYZE t")
    assert db.value("SELECT reltuples FROM pg_class WHERE relname = 't'") == 1
    assert db.value("SELECT null_frac FROM pg_stats WHERE tablename = 't' AND attname = 'x'") == 0
