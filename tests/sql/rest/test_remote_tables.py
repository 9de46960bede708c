"""Tables in another catalog, which here is our own REST catalog for another database."""

import subprocess

import pytest

from firn_tools.faulty_proxy import running_proxy
from harness import fails, wait_until
from remote_cases import *  # noqa: F403
from remote_cases import Lake, everything
from rest_client import RestClient


@pytest.fixture
def lake(db, new_database):
    client = RestClient(new_database())
    with running_proxy(client.url) as proxy:
        yield Lake(db, client.catalog(), proxy, f"client_id 'postgres', client_secret '{client.secret}'")


def test_a_policy_archives_there(tiers):
    db = tiers.db
    db.run("SELECT firn.add_archive_policy('events', '1 year', archive => 't', keep_for => now() - '2001-06-01')")
    wait_until(lambda: db.value("SELECT last_run FROM firn.archive_policies"))
    assert db.value("SELECT last_error FROM firn.archive_policies") is None
    assert tiers.ids() == everything(db) == [*range(10, 30)]
    assert db.value("SELECT count(*) FROM events WHERE at = '2003-01-01'") == 10
    fails(db, "SELECT firn.restore_partition('events', date '2003-01-01', '2004-01-01')", "0A000")


def test_what_belongs_to_the_catalog_is_refused(lake, tmp_path):
    lake.attach()
    db, location = lake.db, lake.table().metadata_location
    for statement in (
        "ALTER TABLE t ADD PRIMARY KEY (id)",
        "ALTER TABLE t SET (write_buffer = true)",
        "ALTER TABLE t RESET (catalog)",
        "ALTER TABLE t SET ACCESS METHOD heap",
        "CREATE PUBLICATION p FOR TABLE t",
        "SET firn.allow_rewrite = on; ALTER TABLE t ALTER id TYPE text",
        "SELECT firn.create_tag('t', 'x')",
        "SELECT firn.adopt('t')",
        "CALL firn.purge('t')",
        f"COPY t TO '{tmp_path}/a.parquet'; SELECT firn.add_files('t', '{tmp_path}/a.parquet')",
        f"CREATE MATERIALIZED VIEW m USING iceberg WITH ({lake.options}) AS SELECT 1",
    ):
        fails(db, statement, "0A000")
    fails(db, "DROP SERVER lake", "2BP01")
    db.run("VACUUM FULL t")
    db.run("SELECT firn.adopt()")
    db.tidy()
    assert lake.table().metadata_location == location
    assert db.rows("TABLE iceberg_tables") == []
    with lake.proxy.faults(lambda _: "denied"):
        assert db.rows("SELECT table_name::text, rows, pg_table_size(table_name) > 0 FROM firn.tables") == [
            ("t", None, True)
        ]
        db.run("TABLE firn.storage")


def test_a_restored_dump_adds_no_row(lake, new_database):
    lake.attach()
    lake.db.run("COMMENT ON COLUMN t.v IS 'v'; ALTER TABLE t ALTER v SET DEFAULT 'x'; CREATE VIEW v AS TABLE t")
    location, restored = lake.table().metadata_location, new_database()
    done = subprocess.run(["psql", "-X", restored.connection.dsn], input=lake.db.dump(), capture_output=True, text=True)
    assert 'table "t" is read-only' in done.stderr
    fails(restored, "TRUNCATE t", "55000")
    assert lake.table().metadata_location == location
    restored.run("ALTER TABLE t SET (read_only = false); INSERT INTO t VALUES (4)")
    assert restored.column("SELECT id FROM v ORDER BY 1") == lake.ids() == [1, 2, 3, 4]


def test_privileges(lake):
    lake.attach()
    db, role = lake.db, f"{lake.db.name}_user"
    db.run(f"CREATE ROLE {role} IN ROLE pg_read_server_files; GRANT CREATE ON SCHEMA public TO {role}; SET ROLE {role}")
    fails(db, f"CREATE TABLE u () USING iceberg WITH ({lake.options}, catalog_table_name = 't')", "42501")
    fails(db, f"CREATE TABLE u USING iceberg WITH ({lake.options}) AS SELECT 1 AS id", "42501")
    fails(db, "INSERT INTO t VALUES (4)", "42501")
    db.run(f"RESET ROLE; ALTER SERVER lake OWNER TO {role}")
    assert "pg_write_server_files" in fails(db, "INSERT INTO t VALUES (4)", "42501").message_hint
    assert db.value("SELECT count(*) FROM t") == 3
