"""The metadata file with the highest number is the table's committed state, whoever has committed."""

import json
import shutil
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog import MetastoreCatalog
from pyiceberg.table import StaticTable
from pyiceberg.types import IntegerType

from firn_tools.cluster import ROOT


@pytest.fixture(autouse=True)
def orders(db):
    db.run("CREATE TABLE orders (id int, note jsonb) USING iceberg; INSERT INTO orders VALUES (0, '{}')")


def current(db):
    return Path(db.value("SELECT metadata_location FROM iceberg_tables").removeprefix("file://"))


def numbered_files(db):
    """In the order of the numbers that they start with."""
    files = db.table_folder("orders").glob("metadata/*.metadata.json")
    return sorted(files, key=lambda path: int(path.name.split("-")[0]))


def assert_current_is_highest(db):
    *_, second, highest = numbered_files(db)
    assert highest == current(db)
    assert MetastoreCatalog._parse_metadata_version(str(highest)) > int(second.name.split("-")[0])


def append_with_pyiceberg(db, number):
    table = db.iceberg("orders")
    table.append(pa.Table.from_pylist([{"id": number}], table.schema().as_arrow()))


def rename_current(db, name):
    renamed = current(db).rename(current(db).with_name(name))
    db.update_own_table("table_pointers", "metadata_location = %s", f"file://{renamed}")


def test_the_recipe_finds_every_row_after_a_commit_by_pyiceberg(db, new_database):
    for number in range(1, 15):
        append_with_pyiceberg(db, number) if number == 10 else db.run("INSERT INTO orders VALUES (%s)", number)
        assert_current_is_highest(db)
    db.run("DELETE FROM orders WHERE id = 3")
    files = numbered_files(db)
    assert [MetastoreCatalog._parse_metadata_version(str(path)) for path in files] == list(range(17))
    recipe = (ROOT / "docs/backups.md").read_text().split("## When PostgreSQL is lost")[1].split("```")[1]
    rescued = new_database()
    rescued.run(recipe.removeprefix("sql").replace("/srv/warehouse/.../00042-....metadata.json", str(files[-1])))
    assert rescued.column("SELECT id FROM orders ORDER BY 1") == [number for number in range(15) if number != 3]


def test_numbers_go_on_when_pyiceberg_follows_a_name_of_release_0_2(db):
    rename_current(db, "00001-0123456789abcdef-700-0123456789abcdef0123.metadata.json")
    for number in (1, 2):
        append_with_pyiceberg(db, number)
        assert_current_is_highest(db)
    assert db.iceberg_rows("orders", selected_fields=("id",)) == [(0,), (1,), (2,)]


def test_numbers_that_have_started_again_recover_at_the_next_commit(db):
    for number in range(3):
        db.run("COMMENT ON TABLE orders IS %s", str(number))
    rename_current(db, "00000-0123456789abcdef-700-0123456789abcdef0123.metadata.json")
    db.run("INSERT INTO orders VALUES (1)")
    assert_current_is_highest(db)


def test_they_recover_too_when_the_log_has_forgotten_the_highest(db):
    db.run("INSERT INTO orders VALUES (1)")
    forgetful = current(db).with_name("00000-0123456789abcdef-700-0123456789abcdef0123.metadata.json")
    forgetful.write_text(json.dumps(json.loads(current(db).read_text()) | {"metadata-log": []}))
    db.update_own_table("table_pointers", "metadata_location = %s", f"file://{forgetful}")
    db.run("INSERT INTO orders VALUES (2)")
    assert_current_is_highest(db)


def test_a_schema_change_by_pyiceberg_has_the_highest_number(db):
    db.iceberg("orders").update_schema().add_column("a", IntegerType()).add_column("b", IntegerType()).commit()
    assert_current_is_highest(db)


@pytest.mark.parametrize(
    "then", ["", "INSERT INTO orders (id) VALUES (7)", "SAVEPOINT s; ALTER TABLE orders ADD x int; ROLLBACK TO s"]
)
@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE orders DROP note; ALTER TABLE orders ADD n int",
        "SELECT firn.create_tag('orders', 'first')",
        "SELECT firn.add_files('orders', '{}')",
    ],
)
def test_a_change_gets_one_numbered_file_when_it_commits(db, tmp_path, statement, then):
    pq.write_table(pa.table({"id": pa.array([5], pa.int32())}), tmp_path / "a.parquet")
    before = numbered_files(db)
    db.run(f"BEGIN; {statement.format(tmp_path / 'a.parquet')}; {then}")
    assert numbered_files(db) == before
    rows = db.rows("TABLE orders ORDER BY id")
    db.run("COMMIT")
    assert numbered_files(db) == [*before, current(db)]
    assert_current_is_highest(db)
    logged = [entry["metadata-file"] for entry in json.loads(current(db).read_text())["metadata-log"]]
    assert logged == [f"file://{path}" for path in before]
    assert db.value("SELECT previous_metadata_location FROM iceberg_tables") == logged[-1]
    read = StaticTable.from_metadata(str(current(db))).scan().to_arrow().sort_by("id")
    assert read["id"].to_pylist() == [row[0] for row in rows] and read.num_columns == len(rows[0])
    db.tidy()
    db.assert_no_stray_file("orders")


def test_a_change_that_is_rolled_back_leaves_no_file(db):
    before = db.stored_files()
    db.run("BEGIN; ALTER TABLE orders ADD n int; ROLLBACK")
    db.run("BEGIN; SAVEPOINT s; ALTER TABLE orders ADD n int; ROLLBACK TO s; COMMIT")
    db.wait_for_stored_files(before)


def test_vacuum_tells_our_orphans_from_others_in_both_forms_of_name(db):
    live = current(db)
    _, tag, *_ = live.name.split(".")
    owner, transaction = tag.split("x")

    def copies(writer):
        names = [f"00009-{uuid4()}.{writer}x{transaction}", f"00009-{writer}-{transaction}-{'0' * 20}"]
        return {shutil.copy(live, live.with_name(f"{name}.metadata.json")) for name in names}

    ours, others = (
        copies(owner),
        copies("0" * 16) | {shutil.copy(live, live.with_name(f"00009-{uuid4()}.metadata.json"))},
    )
    db.tidy()
    assert db.stored_files() & (ours | others) == others
