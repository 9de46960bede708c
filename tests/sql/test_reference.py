"""pg_lake's own examples, read from ../shared/reference and run as they are written."""

import re

import pytest

from firn_tools.cluster import ROOT
from harness import fails

REFERENCE = ROOT.parent / "shared/reference/modifying-tables.txt"
pytestmark = pytest.mark.skipif(not REFERENCE.is_file(), reason="../shared/reference is absent")


def statements(start, end):
    text = REFERENCE.read_text()
    section = text[text.index(f"\n{start}\n") : text.index(f"\n{end}\n")]
    return re.findall(
        r"^(?:ALTER TABLE \w+ [A-Z].*|CREATE .*|UPDATE \w+ SET.*|BEGIN|COMMIT|WITH [^;]*);$", section, re.M
    )


def run_all(db, start, end, count):
    found = statements(start, end)
    assert len(found) == count
    for statement in found:
        db.run(statement)


def test_moving_rows_between_tables(db):
    db.run("CREATE TABLE user_assets USING iceberg AS SELECT generate_series(319930, 319932) AS userid")
    db.run("CREATE TABLE deleted_assets (LIKE user_assets) USING iceberg")
    run_all(db, "Updates and deletes", "How deletes are written", 1)
    assert (db.iceberg_rows("user_assets"), db.iceberg_rows("deleted_assets")) == ([(319930,), (319932,)], [(319931,)])


def test_schema_changes(db):
    db.run("CREATE TABLE measurements USING iceberg AS SELECT 1 AS id; CREATE ROLE oceanographer")
    run_all(db, "Schema changes", "Adding a column with a default", 8)
    assert db.iceberg_rows("ocean.ocean_measurements") == [(1,)]


def test_defaults(db):
    db.run("CREATE TABLE measurements USING iceberg AS SELECT 1 AS id")
    constant, stable, for_new_rows = statements("Adding a column with a default", "Changing the type of a column")
    db.run(f"BEGIN; {stable}")  # pg_lake refuses this one.
    assert db.value("SELECT last_update_time = now() FROM measurements")
    db.run(f"ROLLBACK; {constant} {for_new_rows} INSERT INTO measurements VALUES (2)")
    assert db.column("SELECT last_update_time = '2024-01-01' FROM measurements ORDER BY id") == [True, False]


def test_type_changes(db):
    create, *changes = statements("Changing the type of a column", "Unsupported schema changes")
    db.run(f"{create} INSERT INTO readings VALUES (7, 0.5, 1.25)")
    for statement in changes:
        db.run(statement)
    assert len(changes) == 9 and db.iceberg_rows("readings") == [(0.5, 1.25, "7")]


def test_options(db):
    db.run("CREATE TABLE events (event_time timestamptz) USING iceberg WITH (max_snapshot_age = 5)")
    run_all(db, "Changing table options", "Read-only tables", 4)
    assert str(db.iceberg("events").spec().fields[0].transform) == "day"
    fails(db, statements("Changing table options", "Read-only tables")[-1], "42704")
