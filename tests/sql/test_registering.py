"""Existing Iceberg tables become ours, without a copy."""

from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from pyiceberg.types import StringType

from harness import check_setup, fails, wait_until

REGISTER = "CREATE TABLE t () USING iceberg WITH (register_from = %s)"


@pytest.fixture
def theirs(tmp_path):
    catalog = SqlCatalog("other", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}/other")
    catalog.create_namespace("n")

    def make(name="t", **properties):
        table = catalog.create_table(
            f"n.{name}", pa.schema({"gone": pa.int32(), "id": pa.int64()}), properties=properties
        )
        table.append(pa.table({"gone": pa.array([0, 0], pa.int32()), "id": [1, 2]}))
        with table.update_schema() as schema:
            schema.delete_column("gone").add_column("note", StringType(), doc="free text")
        table.append(pa.table({"id": [3], "note": ['{"a": 1}']}))
        return table

    return make


def files_of(table):
    return {path for path in Path(table.location().removeprefix("file://")).rglob("*") if path.is_file()}


def drop_and_vacuum(db, table):
    db.run(f"DROP TABLE {table}")
    wait_until(lambda: db.tidy() or not db.rows("TABLE firn.dropped_tables"))


def test_a_registered_table_is_writable_and_keeps_its_files_until_it_is_adopted(db, theirs):
    table = theirs()
    with table.update_spec() as spec:
        spec.add_identity("id")
    first, files = table.snapshots()[0].snapshot_id, files_of(table)
    db.run(REGISTER, table.metadata_location)
    assert not any(path.suffix == ".parquet" for path in files_of(table) - files)
    assert db.rows("SELECT id FROM firn.as_of(NULL::t, snapshot_id => %s) ORDER BY 1", first) == [(1,), (2,)]
    assert db.value("SELECT col_description('t'::regclass, 2)") == "free text"
    db.run("UPDATE t SET note = 'new' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4)")
    db.run("ALTER TABLE t ADD n int")
    expected = [(1, "new", None), (3, '{"a": 1}', None), (4, None, None)]
    assert db.rows("TABLE t ORDER BY 1") == db.iceberg_rows("t") == expected
    assert [field.name for field in db.iceberg("t").spec().fields] == ["id"]

    db.run("VACUUM FULL t")
    db.run("SELECT firn.adopt()")
    db.tidy()
    assert "It was registered" in db.notices()
    fails(db, "CALL firn.purge('t')", "55000")
    assert "ownership" not in check_setup(db)
    assert files <= files_of(table) and table.scan().count() == 3

    db.run("SELECT firn.adopt('t')")
    wait_until(lambda: db.tidy() or not any(path.suffix == ".parquet" for path in files & files_of(table)))
    assert db.rows("TABLE t ORDER BY 1") == expected


def test_dropping_or_rolling_back_leaves_the_table_as_it_was(db, theirs):
    table = theirs()
    files = files_of(table)
    db.run(f"BEGIN; {REGISTER}; DELETE FROM t WHERE id = 1; ROLLBACK", table.metadata_location)
    wait_until(lambda: files_of(table) == files)
    db.run(REGISTER, table.metadata_location)
    drop_and_vacuum(db, "t")
    assert files <= files_of(table)


def test_given_columns_bring_back_types_and_keys(db, theirs):
    location = theirs().metadata_location
    for columns, code in (
        ("id int8", "42804"),
        ("id int8, note text, more int", "42804"),
        ("id int4, note text", "42804"),
        ("id int8, note text NOT NULL", "23502"),
        ("id int8 CHECK (id < 3), note text", "23514"),
        ("id int8, note varchar(2)", "22001"),
        ("id int8, note text UNIQUE NULLS NOT DISTINCT", "23505"),
    ):
        fails(db, REGISTER.replace("()", f"({columns})"), code, location)
    db.run(REGISTER.replace("()", "(note jsonb DEFAULT '[]', id int8 PRIMARY KEY)"), location)
    fails(db, "INSERT INTO t (id) VALUES (1)", "23505")
    db.run("INSERT INTO t (id) VALUES (4)")
    assert db.rows("TABLE t ORDER BY id") == [(None, 1), (None, 2), ({"a": 1}, 3), ([], 4)]
    assert db.iceberg("t").schema().identifier_field_names() == {"id"}


def test_a_table_moves_to_another_database(new_database):
    old, new = new_database(), new_database()
    old.run("CREATE TABLE t USING iceberg WITH (format_version = 3) AS SELECT generate_series(1, 100) AS id")
    old.run("DELETE FROM t WHERE id = 7")
    location, folder = old.iceberg("t").metadata_location, old.table_folder("t")
    fails(old, REGISTER.replace(" t ", " twin "), "42710", location)
    new.run(REGISTER, location)
    drop_and_vacuum(old, "t")
    new.restart_engine()
    assert new.rows("SELECT count(*), sum(id) FROM t") == [(99, 5043)]
    new.run("SELECT firn.adopt('t')")
    drop_and_vacuum(new, "t")
    assert not folder.exists()


def test_of_two_who_register_a_table_one_gets_it(db, theirs):
    location, first = theirs().metadata_location, db.session()
    first.run(f"BEGIN; {REGISTER}", location)
    second = db.start_blocked(db.session(), REGISTER.replace(" t ", " twin ") % f"'{location}'")
    first.run("COMMIT")
    assert second.exception().pgcode == "42710"


def test_a_dropped_table_comes_back(db):
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS id")
    location = db.iceberg("t").metadata_location
    db.run("DROP TABLE t")
    db.run(REGISTER, location)
    db.tidy()
    db.restart_engine()
    assert db.rows("TABLE t") == [(1,)]


def test_version_1_is_upgraded_only_on_request(db, theirs):
    location = theirs(**{"format-version": "1"}).metadata_location
    assert "format_version = 2" in fails(db, REGISTER, "0A000", location).message_hint
    db.run(REGISTER.replace("%s", "%s, format_version = 2") + "; DELETE FROM t WHERE id = 1", location)
    assert db.rows("TABLE t ORDER BY 1") == db.iceberg_rows("t") == [(2, None), (3, '{"a": 1}')]


def test_mistakes_and_privileges(db, theirs, tmp_path):
    table = theirs()
    fails(db, REGISTER, "22023", table.location())
    fails(db, REGISTER, "58P01", f"{tmp_path}/absent.metadata.json")
    (tmp_path / "copy.metadata.json").write_bytes(Path(table.metadata_location[7:]).read_bytes())
    fails(db, REGISTER, "22023", f"{tmp_path}/copy.metadata.json")
    role = f"{db.name}_user"
    db.run(f"CREATE ROLE {role} IN ROLE pg_read_server_files; GRANT CREATE ON SCHEMA public TO {role}; SET ROLE {role}")
    fails(db, REGISTER, "42501", table.metadata_location)


def test_a_folder_has_a_hint_to_its_last_commit(db):
    def hinted_rows():
        return hint.exists() and StaticTable.from_metadata(f"file://{folder}").scan().count()

    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS id")
    folder = db.table_folder("t")
    hint = folder / "metadata/version-hint.text"
    wait_until(lambda: hinted_rows() == 1)
    db.run("BEGIN; ALTER TABLE t ADD n int; INSERT INTO t VALUES (0), (0); ROLLBACK")
    db.run("INSERT INTO t VALUES (2)")
    wait_until(lambda: hinted_rows() != 1)
    assert db.iceberg("t").metadata_location.endswith(f"/{hint.read_text()}.metadata.json")
    db.run("CREATE FOREIGN TABLE f () SERVER firn OPTIONS (path %s)", str(folder))
    assert db.value("SELECT sum(id) FROM f") == 3
    hint.unlink()
    db.run("VACUUM t")
    assert hinted_rows() == 2
