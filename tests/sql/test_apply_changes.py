import pyarrow.parquet as pq
import pytest

from harness import EQUALITY_DELETES, fails, local_path

APPLY = "SELECT firn.apply_changes('t', 'feed', '{id}', 'op')"


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def t(db, request):
    db.run(f"CREATE TABLE t (id int, v text) USING iceberg WITH (partition_by = 'v', format_version = {request.param})")
    db.run("INSERT INTO t VALUES (1, 'a'), (1, 'b'), (2, 'a'), (3, 'a'), (NULL, 'a')")
    db.run("CREATE TABLE feed (op text, v text, id bigint, at int)")
    return db


def rows(db):
    return db.rows("SELECT id, v FROM t ORDER BY 1, 2")


def test_upserts_and_deletes_are_applied_without_reading_the_target(t):
    t.run("INSERT INTO feed VALUES ('U', 'c', 1), ('d', NULL, 2), ('insert', 'c', 4), ('D', NULL, 99)")
    paths = [local_path(file) for file in t.files("t")]
    for path in paths:
        path.rename(f"{path}.away")
    assert t.value(APPLY) == 4
    for path in paths:
        path.with_name(f"{path.name}.away").rename(path)
    assert rows(t) == [(1, "c"), (3, "a"), (4, "c"), (None, "a")]
    assert t.rows("SELECT count(*), min(v) FROM t WHERE id < 3") == [(1, "c")]

    # By the specification: unpartitioned deletes reach all partitions, and only files with a smaller sequence number.
    (deletes,) = t.entries("t", EQUALITY_DELETES)
    table = t.iceberg("t")
    (manifest,) = [m for m in table.current_snapshot().manifests(table.io) if m.content == 1]
    assert table.specs()[manifest.partition_spec_id].is_unpartitioned() and not table.spec().is_unpartitioned()
    assert deletes.data_file.equality_ids == [1]
    assert pq.read_table(local_path(deletes.data_file)).to_pydict() == {"id": [1, 2, 4, 99]}
    older = {
        entry.data_file.partition[0] for entry in t.entries("t") if entry.sequence_number < deletes.sequence_number
    }
    assert older == {"a", "b"}


def test_a_null_key_matches_null_only(t):
    t.run("INSERT INTO feed VALUES ('D', 'a', NULL), ('D', 'b', 1), ('D', NULL, 2)")
    t.run("SELECT firn.apply_changes('t', 'feed', '{id,v}', 'op')")
    assert rows(t) == [(1, "a"), (2, "a"), (3, "a")]


def test_the_last_change_to_a_key_wins(t):
    t.run("INSERT INTO feed VALUES ('U', 'x', 1, 9), ('D', NULL, 1, 5), ('D', NULL, 2, 9), ('I', 'y', 2, 5)")
    t.run(f"BEGIN; {APPLY}")
    assert rows(t)[:2] == [(2, "y"), (3, "a")]
    t.run("ROLLBACK; SELECT firn.apply_changes('t', 'feed', '{id}', 'op', order_by => 'at')")
    assert rows(t)[:2] == [(1, "x"), (3, "a")]


def test_later_changes_apply_the_deletes_and_clear_them(t):
    t.run(f"INSERT INTO feed VALUES ('D', NULL, 1); {APPLY}")
    t.run("INSERT INTO t VALUES (1, 'later')")
    t.run("ALTER TABLE t RENAME id TO k; ALTER TABLE t ALTER k TYPE bigint; ALTER TABLE t RENAME k TO id")
    assert t.run("UPDATE t SET id = id + 10 WHERE v = 'a'") == 3
    assert rows(t) == [(1, "later"), (12, "a"), (13, "a"), (None, "a")]
    assert t.run("DELETE FROM t WHERE v = 'b'") == 0
    assert t.files("t", EQUALITY_DELETES) == []
    t.assert_pyiceberg_agrees("t")


def test_deletes_outlive_their_key_column(t):
    t.run(f"INSERT INTO feed VALUES ('D', NULL, 1); {APPLY}; ALTER TABLE t DROP id; ALTER TABLE t ADD id int DEFAULT 1")
    assert rows(t) == [(1, "a")] * 3
    t.run(APPLY)
    assert rows(t) == []


def test_a_row_that_another_commits_meanwhile_survives(t):
    t.run(f"INSERT INTO feed VALUES ('D', NULL, 1); BEGIN; {APPLY}")
    t.session().run("INSERT INTO t VALUES (1, 'meanwhile')")
    inside = rows(t)
    t.run("COMMIT")
    assert inside == rows(t) == [(1, "meanwhile"), (2, "a"), (3, "a"), (None, "a")]


def test_it_waits_for_other_removers(t):
    t.run("INSERT INTO feed VALUES ('D', NULL, 20)")
    first = t.session()
    first.run("BEGIN; UPDATE t SET id = 20 WHERE id = 2")
    waiting = t.start_blocked(t.session(), APPLY)
    first.run("COMMIT")
    waiting.result()
    assert t.column("SELECT id FROM t WHERE id > 1") == [3]


@pytest.mark.parametrize(
    ("setup", "call", "code"),
    [
        ("CREATE TRIGGER x BEFORE UPDATE ON t EXECUTE FUNCTION suppress_redundant_updates_trigger()", APPLY, "0A000"),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", APPLY, "0A000"),
        ("INSERT INTO feed VALUES ('X', 'a', 1), ('U', 'a', 1)", APPLY, "22023"),
        ("INSERT INTO feed VALUES (NULL, 'a', 1)", APPLY, "22023"),
        ("ALTER TABLE t ALTER v SET NOT NULL; INSERT INTO feed VALUES ('U', NULL, 1)", APPLY, "23502"),
        ("ALTER TABLE feed DROP v", APPLY, "42703"),
        ("ALTER TABLE t ADD f float8; ALTER TABLE feed ADD f float8", APPLY.replace("{id}", "{f}"), "42804"),
        ("SELECT", APPLY.replace("{id}", "{}"), "22023"),
        ("SELECT", APPLY.replace("'op'", "'op\"; --'"), "42703"),
        ("SELECT", APPLY.replace("'t'", "'feed'"), "42809"),
        ("SELECT", APPLY.replace("'t'", "NULL"), "22004"),
        ("SET ROLE pg_read_all_data", APPLY, "42501"),
        ("SET default_transaction_read_only = on", APPLY, "25006"),
    ],
)
def test_bad_calls_change_nothing(t, setup, call, code):
    t.run(setup)
    fails(t, call, code)
    t.run("RESET ROLE")
    assert len(rows(t)) == 5
