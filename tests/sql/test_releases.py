"""What earlier versions stored opens, and ALTER EXTENSION UPDATE leads to what CREATE EXTENSION makes."""

import re

import pytest

from firn_tools import releases
from firn_tools.cluster import ROOT
from firn_tools.rest import rest_settings
from harness import Database, assert_nothing_crashed, check_setup, checked_cluster, fails, in_any_order
from rest_client import RestClient
from upgrading import upgrade_cluster
from versions import MAJOR

SCRIPTS = ROOT / "src/postgres/sql"
CURRENT = re.findall(r"default_version = '(.*)'", (SCRIPTS / "pg_firn.control").read_text())[0]
EARLIER = sorted(path.stem.split("--")[1] for path in SCRIPTS.glob("pg_firn--*--*.sql"))
KEPT = sorted(releases.FOLDER.glob("*.tar.xz"))
TABLES = ["types", "v2", "v3", "keyed", "versioned", "tiered", "external", "compacted"]

MEMBERS = """
    SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::text::name),
           (SELECT pg_get_functiondef(oid) || coalesce(proacl::text, '') FROM pg_proc
            WHERE oid = objid AND classid = tableoid),
           (SELECT concat(relkind, relacl, reloptions, pg_get_viewdef(oid),
                          ARRAY(SELECT (attname, attnum, atttypid::regtype, attnotnull)::text FROM pg_attribute
                                WHERE attrelid = objid AND attnum > 0 ORDER BY attnum),
                          ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = objid ORDER BY 1),
                          ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = objid ORDER BY 1),
                          ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = objid ORDER BY 1))
            FROM pg_class WHERE oid = objid AND classid = tableoid)
    FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_firn')
    ORDER BY 1"""


def version_in(db):
    return db.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_firn'")


def assert_has_the_twins_rows(db):
    tables = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'heap'")
    assert set(TABLES) <= set(tables)
    for table in tables:
        twin = in_any_order(db.rows(f"SELECT t::text FROM heap.{table} t"))
        assert twin and in_any_order(db.rows(f"SELECT t::text FROM ice.{table} t")) == twin, table
    policies = db.rows("SELECT parent::text, archive::text FROM firn.archive_policies ORDER BY 1 DESC")
    assert policies == [("ice.tiered", "archive"), *[("ice.orders", "ice.orders")] * ("orders" in tables)]


def assert_reads_as_twins(db):
    assert_has_the_twins_rows(db)
    for ref, rows in {"first": [1], "draft": [1, 3]}.items():
        assert db.column("SELECT i FROM firn.as_of(NULL::ice.versioned, %s) ORDER BY i", ref) == rows
    assert db.rows("SELECT c.* FROM firn.tables, firn.check_table(table_name) c") == []


def change_rows_as_0_2_does(db, divisor):
    for table in ("types", "v2", "v3", "tiered"):
        db.run(f"INSERT INTO ice.{table} TABLE heap.{table}; INSERT INTO heap.{table} TABLE heap.{table}")
        db.run("CALL on_both(%s)", f"DELETE FROM @{table} WHERE i % {divisor} = 0")
    db.run("VACUUM FULL ice.types, ice.v2, ice.v3, archive")
    assert_reads_as_twins(db)
    for table in ("ice.v2", "archive"):
        db.assert_pyiceberg_agrees(table)


def go_on_with_buffers_and_keys(db):
    """For the tables of recipe-0.3.sql, whose last changes are not flushed."""
    assert db.value("SELECT buffered_rows FROM firn.tables WHERE table_name = 'ice.customers'::regclass") > 0
    assert db.rows("SELECT archived_rows, unarchivable_rows FROM firn.tiered_tables") == [(300, 1)]
    for row in ("1, 'in a file'", "201, 'in the buffer'", "202, 'NAME2'"):
        fails(db, f"INSERT INTO ice.customers VALUES ({row})", "23505")
    fails(db, "INSERT INTO ice.orders VALUES (9)", "23505")
    fails(db, "INSERT INTO ice.purchases VALUES (gen_random_uuid(), 50)", "23503")
    for statement in (
        "INSERT INTO @customers VALUES (50, 'Name50', 0), (4, '', 0) ON CONFLICT (id) DO UPDATE SET visits = 9",
        "DELETE FROM @customers WHERE id IN (5, 30)",
        "INSERT INTO @orders VALUES (8, '2020-01-01', 2.50)",
        "UPDATE @orders SET total = total + 1 WHERE id < 20",
    ):
        db.run("CALL on_both(%s)", statement)
    assert_reads_as_twins(db)
    db.run("SELECT firn.flush('ice.orders')")
    db.assert_pyiceberg_agrees("ice.customers")
    purchases = db.iceberg_rows("ice.purchases", selected_fields=("customer",))
    assert purchases == in_any_order(db.rows("SELECT customer FROM heap.purchases"))


def update_and_go_on(db):
    assert_reads_as_twins(db)  # A new library is loaded before anyone can update the extension.
    if version_in(db) in ("0.1", "0.2"):
        assert "ALTER EXTENSION" in fails(db, "ALTER TABLE ice.v2 SET (write_buffer)", "55000").message_hint
        change_rows_as_0_2_does(db, divisor=11)
    else:
        go_on_with_buffers_and_keys(db)
    db.run("ALTER EXTENSION pg_firn UPDATE")
    fresh = Database(db.cluster, f"{db.name}_fresh")
    assert db.rows(MEMBERS) == fresh.rows(MEMBERS)
    fresh.drop()
    assert [step.ok for name, step in check_setup(db).items() if name != "ownership"] == [True] * 7
    assert_reads_as_twins(db)

    db.run("CALL firn.archive_partitions('ice.tiered', 'archive', before => '2025-03-01')")
    change_rows_as_0_2_does(db, divisor=9)

    for table in ("types", "v2", "v3"):
        db.run(f"ALTER TABLE ice.{table} SET (write_buffer)")
        db.run(f"INSERT INTO ice.{table} TABLE heap.{table}; INSERT INTO heap.{table} TABLE heap.{table}")
        db.run("CALL on_both(%s)", f"DELETE FROM @{table} WHERE i % 7 = 0")
    assert_reads_as_twins(db)
    db.run("SELECT firn.flush(table_name) FROM firn.tables")
    db.assert_pyiceberg_agrees("ice.v2")


@pytest.mark.parametrize("version", [*EARLIER, CURRENT])
def test_an_update_from_each_version(db, version):
    db.run(f"DROP EXTENSION pg_firn; CREATE EXTENSION pg_firn VERSION '{version}'")
    releases.run_recipes(db.connection.dsn, version)
    update_and_go_on(db)
    assert version_in(db) == CURRENT


def test_an_update_keeps_older_snapshots_views_and_grants(db):
    db.run(
        f"""DROP EXTENSION pg_firn; CREATE EXTENSION pg_firn VERSION '0.2';
            CREATE TABLE t USING iceberg AS SELECT 1 AS i;
            CREATE VIEW mine AS SELECT row_count FROM firn.table_pointers;
            CREATE ROLE {db.name}; GRANT EXECUTE ON FUNCTION firn.add_archive_policy TO {db.name};
            REVOKE EXECUTE ON FUNCTION firn.add_archive_policy FROM PUBLIC"""
    )
    acl = "SELECT unnest(proacl)::text FROM pg_proc WHERE oid = 'firn.add_archive_policy'::regproc ORDER BY 1"
    grants, reader = db.column(acl), db.session()
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.run("INSERT INTO t VALUES (2)")

    # The update waits for a transaction that has used one of our tables, and lets it go on to the others.
    busy = db.session()
    busy.run("BEGIN; TABLE firn.table_definitions")
    fails(db, "SET lock_timeout = '10ms'; ALTER EXTENSION pg_firn UPDATE", "55P03")
    update = db.start_blocked(db.session(), "ALTER EXTENSION pg_firn UPDATE")
    busy.run("TABLE t; COMMIT")
    update.result()
    assert reader.column("TABLE t") == reader.column("TABLE mine") == [1] and db.column("TABLE mine") == [2]
    assert db.column(acl) == grants and f"sort_by text) TO {db.name};" in db.dump()


def test_the_grants_of_a_dump_of_0_2_reach_a_function_that_has_gained_arguments(db):
    db.run(
        f"""DROP EXTENSION pg_firn; CREATE EXTENSION pg_firn VERSION '0.2'; CREATE ROLE {db.name};
            GRANT EXECUTE ON FUNCTION firn.add_archive_policy TO {db.name};
            REVOKE EXECUTE ON FUNCTION firn.add_archive_policy FROM PUBLIC"""
    )
    acl = "SELECT unnest(proacl)::text FROM pg_proc WHERE oid = 'firn.add_archive_policy'::regproc ORDER BY 1"
    grants = db.column(acl)
    dumped = [line for line in db.dump().splitlines() if "ON FUNCTION firn.add_archive_policy" in line]
    assert len(dumped) == 2
    for version in ("0.2", CURRENT):
        db.run(f"DROP EXTENSION pg_firn; CREATE EXTENSION pg_firn VERSION '{version}'; {' '.join(dumped)}")
        assert db.column(acl) == grants
    fails(db, "GRANT EXECUTE ON FUNCTION firn.add_archive_policy(int, int, int, int, int, int) TO PUBLIC", "42883")


def test_no_maintenance_of_our_own_tables_loses_a_row(db):
    db.run(
        """CREATE TABLE t USING iceberg AS SELECT 1 AS i; CREATE TABLE p (at date) PARTITION BY RANGE (at);
           SELECT firn.add_archive_policy('p', '1 day')"""
    )
    own = db.column("SELECT 'firn.' || matviewname FROM pg_matviews")
    assert len(own) == 13
    for table in own:
        for form in (table, f"{table} WITH NO DATA", f"CONCURRENTLY {table}"):
            db.run(f"REFRESH MATERIALIZED VIEW {form}")
            assert "skipping" in db.notices()
        for command in ("VACUUM (FULL, ANALYZE)", "REINDEX TABLE", "REINDEX TABLE CONCURRENTLY"):
            db.run(f"{command} {table}")

    # A concurrent rebuild that is cancelled leaves an empty index, which after the next one is the first of two.
    writer = db.session()
    writer.run("BEGIN; CREATE TABLE other (i int) USING iceberg")
    db.run("SET lock_timeout = '10ms'")
    fails(db, "REINDEX INDEX CONCURRENTLY firn.table_pointers_key", "55P03")
    writer.run("COMMIT")
    db.run("RESET lock_timeout")
    db.run("REINDEX INDEX CONCURRENTLY firn.table_pointers_key")
    db.run("INSERT INTO t VALUES (2)")
    assert db.session().value("SELECT sum(i) FROM t") == 3
    assert db.value("SELECT count(*) FROM firn.archive_policies") == 1
    db.run("DROP EXTENSION pg_firn CASCADE; CREATE EXTENSION pg_firn")


def test_each_release_has_kept_a_cluster():
    """A version's script may change until it is released, and its cluster is kept then. 0.1 has the tables of 0.2."""
    for version in set(EARLIER) - {"0.1"}:
        assert any(kept.name.startswith(f"{version}-") for kept in KEPT), f"Run make keep-release at {version}"


@pytest.fixture(params=KEPT, ids=lambda kept: kept.name)
def kept(request):
    if not request.param.name.endswith(f"-pg{MAJOR}.tar.xz"):
        pytest.skip("a data directory opens only in its own major version of PostgreSQL")
    return request.param


def test_a_dump_of_a_kept_cluster_restores_into_this_version(kept, tmp_path):
    with releases.opened(kept, tmp_path) as (cluster, minio):
        dump = Database(cluster, "postgres", exists=True).dump()
        restored = Database(cluster, "restored", catalog_properties=minio.pyiceberg_properties)
        restored.psql("-q", input=dump)
        assert version_in(restored) == CURRENT
        assert_has_the_twins_rows(restored)
        restored.assert_pyiceberg_agrees("archive")


def test_pg_upgrade_takes_a_kept_cluster_that_was_never_updated(kept, tmp_path):
    with releases.opened(kept, tmp_path) as (cluster, minio):
        upgrade_cluster(cluster, tmp_path / "new")
        with checked_cluster(tmp_path / "new", releases.SETTINGS, minio.environment) as new:
            upgraded = Database(new, "postgres", catalog_properties=minio.pyiceberg_properties, exists=True)
            assert kept.name.startswith(f"{version_in(upgraded)}-")
            update_and_go_on(upgraded)


@pytest.mark.skipif(MAJOR == 18, reason="there is no later version of PostgreSQL to go to")
@pytest.mark.parametrize("version", ["0.2", CURRENT])
def test_pg_upgrade_from_an_older_postgresql(tmp_path, version):
    with checked_cluster(tmp_path / "old", {"fsync": "off", "autovacuum": "off"}) as old:
        old.connect().run(f"DROP EXTENSION pg_firn; CREATE EXTENSION pg_firn VERSION '{version}'")
        releases.run_recipes(old.dsn, version)
    newest = {"FIRN_PG": "18", "FIRN_IN_TESTS": ""}  # The product may not be built for it yet.
    upgrade_cluster(old, tmp_path / "new", newest)
    with checked_cluster(tmp_path / "new", old.settings, newest) as new:
        upgraded = Database(new, "postgres", exists=True)
        assert (upgraded.connection.server_version // 10000, version_in(upgraded)) == (18, version)
        update_and_go_on(upgraded)


def test_a_kept_cluster_opens(kept, tmp_path):
    with releases.opened(kept, tmp_path, rest_settings()) as (cluster, minio):
        old = Database(cluster, "postgres", catalog_properties=minio.pyiceberg_properties, exists=True)
        update_and_go_on(old)
        if old.value("SELECT to_regclass('rest_secret')"):
            assert RestClient(old, secret=old.value("TABLE rest_secret")).catalog().table_exists("ice.customers")

        # It is a copy, which deletes nothing until it is told to.
        assert check_setup(old)["ownership"].ok is False
        assert any("/dropped-" in name and name.endswith(".parquet") for name in minio.objects())
        old.run("SELECT firn.adopt(); DROP FOREIGN TABLE ice.external; CREATE VIEW ice.external AS TABLE ice.keyed")
        old.tidy()
        assert not any("/dropped-" in name and name.endswith(".parquet") for name in minio.objects())
        old.restart_engine()
        assert_reads_as_twins(old)
        assert_nothing_crashed(cluster)
