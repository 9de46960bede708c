"""What a dropped database leaves can be listed and freed, and nothing else is."""

import pytest

from firn_tools.cluster import running_cluster
from harness import Database, fails

LIST = "SELECT folder, dropped_at IS NOT NULL FROM firn.abandoned_tables(%s)"
DELETE = "SELECT folder FROM firn.delete_abandoned_tables(%s)"


@pytest.fixture
def lake(tmp_path):
    return str(tmp_path / "lake")


def make_table(db, lake, name="t"):
    db.run(f"CREATE TABLE {name} USING iceberg WITH (location = '{lake}') AS SELECT 1 AS id")
    return db.table_folder(name)


def test_the_tables_of_a_dropped_database_are_freed_after_the_retention(db, lake):
    gone = Database(db.cluster, f"{db.name}_gone")
    folder, kept = make_table(gone, lake), make_table(db, lake)
    waiting = make_table(db, lake, "waiting")
    db.run("DROP TABLE waiting")
    creator = db.session()
    creator.run("BEGIN")
    new = make_table(creator, lake, "new")
    assert db.rows(LIST, lake) == []

    files = [path for path in gone.settled_folder("t").rglob("*") if path.is_file()]
    gone.drop()
    sizes = (len(files), sum(path.stat().st_size for path in files))
    assert db.rows("SELECT files, bytes FROM firn.abandoned_tables(%s)", lake) == [sizes]
    assert db.rows(DELETE, lake) == [] and "firn.file_retention" in db.notices()
    db.run("SET firn.file_retention = 0")
    assert db.column(DELETE, lake) == [f"file://{folder}"]
    assert not folder.exists() and kept.exists() and waiting.exists() and new.exists()
    creator.run("COMMIT")
    assert db.rows("TABLE t UNION ALL TABLE new") == [(1,), (1,)] and db.rows(LIST, lake) == []


def test_a_copy_keeps_the_folders_of_its_dropped_template(db, lake):
    template = Database(db.cluster, f"{db.name}_template")
    folder = make_table(template, lake)
    template.close()
    db.run(f"CREATE DATABASE {db.name}_copy TEMPLATE {template.name} ALLOW_CONNECTIONS false")
    template.drop()
    db.run("SET firn.file_retention = 0")
    assert db.rows("SELECT * FROM firn.delete_abandoned_tables(%s, force => true)", lake) == []
    db.run(f"DROP DATABASE {db.name}_copy")
    assert db.rows(LIST, lake) == [(f"file://{folder}", True)]


def test_another_servers_tables_go_only_by_force(db, lake, tmp_path):
    with running_cluster(tmp_path / "other", {"fsync": "off"}) as other:
        folder = make_table(other.connect(), lake)
    foreign = folder.with_name("spark-00000000-0000-0000-0000-000000000000") / "data/a.parquet"
    foreign.parent.mkdir(parents=True)
    foreign.touch()
    db.run("SET firn.file_retention = 0")
    assert db.rows(LIST, lake) == [(f"file://{folder}", False)]
    assert db.rows(DELETE, lake) == [] and "another server" in db.notices()
    fails(db, "SELECT firn.delete_abandoned_tables(force => true)", "22023")
    assert len(db.rows("SELECT firn.delete_abandoned_tables(%s, force => true)", str(folder))) == 1
    assert not folder.exists() and foreign.exists()


def test_only_superusers_may_look_or_delete(db):
    db.run(f"CREATE ROLE {db.name}; SET ROLE {db.name}")
    for function in ("abandoned_tables", "delete_abandoned_tables"):
        fails(db, f"SELECT firn.{function}()", "42501")


def test_a_folder_that_is_reached_through_a_link_is_in_use(db, lake, tmp_path):
    make_table(db, lake)
    db.settled_folder("t")
    (tmp_path / "lake").rename(tmp_path / "moved")
    (tmp_path / "lake").symlink_to(tmp_path / "moved")
    assert db.rows(LIST, lake) == [] and db.rows("TABLE t") == [(1,)]
