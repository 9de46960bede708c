"""The recipes of docs/backups.md."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

import psycopg2
import pytest

from firn_tools.cluster import ROOT, running_cluster
from firn_tools.rest import rest_port, rest_settings
from firn_tools.waiting import is_listening
from harness import BUFFERED, Database, check_setup, fails, in_any_order, wait_until
from tiered import tier
from upgrading import upgrade_cluster

SETTINGS = {"fsync": "off", "autovacuum": "off"}
ROWS = "SELECT id, v FROM t ORDER BY 1"
ADOPT_HINT = "firn.adopt()"


def fill(db):
    db.run(
        """CREATE TYPE pair AS (x int, y text);
           CREATE TABLE t (gone int, id int, v text, p pair) USING iceberg WITH (partition_by = 'bucket(2, id)');
           INSERT INTO t SELECT 0, i, 'v' || i, (i, 'y')::pair FROM generate_series(1, 100) i;
           ALTER TABLE t DROP gone"""
    )
    db.run("DELETE FROM t WHERE id = 7")
    return db.rows(ROWS)


def churn(db):
    """Replaces every file of the table, and deletes all that it may. Returns the notices."""
    db.run("UPDATE t SET v = v || '!'")
    db.run("VACUUM FULL t")
    db.notices()
    db.tidy()
    return db.notices()


class Site:
    """An original, and clusters that are made from it and share its warehouse."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        (folder / "wal").mkdir()
        archiving = {"archive_mode": "on", "archive_command": f"cp %p {folder}/wal/%f"}
        self.db = Database(stack.enter_context(running_cluster(folder / "original", SETTINGS | archiving)), "shop")
        self.rows = fill(self.db)

    def base_backup(self, *options):
        command = ["pg_basebackup", "-d", self.db.cluster.dsn, "-D", self.folder / "copy/data", "-c", "fast", "-N"]
        subprocess.run([*command, *options], check=True)

    def start_copy(self, **settings):
        settings |= {"firn.default_location_prefix": str(self.folder / "original/warehouse")}
        cluster = self.stack.enter_context(running_cluster(self.folder / "copy", SETTINGS | settings))
        copy = Database(cluster, "shop", exists=True)
        copy.stored_files = self.db.stored_files
        return copy


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


def assert_takes_over(db):
    """It writes at once, and deletes only after firn.adopt."""
    before = db.stored_files()
    assert ADOPT_HINT in churn(db) and before <= db.stored_files()
    ownership = check_setup(db)["ownership"]
    assert ownership.ok is False and '"public"."t"' in ownership.detail and ADOPT_HINT in ownership.hint
    db.run("SELECT firn.adopt()")
    assert all(step.ok for step in check_setup(db).values())
    current = db.parquet_files() - before
    assert churn(db) == "" and not current & db.stored_files()
    assert db.rows("SELECT * FROM firn.check_table('t')") == []
    assert len(db.iceberg_rows("t")) == db.value("SELECT count(*) FROM t WHERE v LIKE '%!!'") > 0


@pytest.mark.parametrize("options", [[], ["--jobs=2"], ["--single-transaction"]])
def test_a_dump_keeps_rows_options_and_archives_and_shares_no_file(db, new_database, tmp_path, options):
    rows = fill(db)
    db.run(
        f"""CREATE TABLE placed USING iceberg WITH (location = '{tmp_path}/own', sort_by = 'id', format_version = 3)
                AS TABLE t;
            CREATE TABLE tiers (id int) PARTITION BY RANGE (id); CREATE INDEX ON tiers (id);
            CREATE TABLE old PARTITION OF tiers FOR VALUES FROM (0) TO (50);
            CREATE TABLE new PARTITION OF tiers DEFAULT;
            INSERT INTO tiers SELECT id FROM t; CREATE TABLE archive (LIKE tiers) USING iceberg"""
    )
    db.run("CALL firn.archive_partitions('tiers', 'archive', 50, attach => true)")
    subprocess.run(["pg_dump", "-Fd", "--jobs=2", "-f", tmp_path / "dump", db.connection.dsn], check=True)
    copy = new_database()
    subprocess.run(
        ["pg_restore", "--exit-on-error", *options, "-d", copy.connection.dsn, tmp_path / "dump"], check=True
    )

    shape = """SELECT relname, relam <> 2, reloptions, pg_get_expr(relpartbound, oid) FROM pg_class
               WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' ORDER BY 1"""
    assert copy.rows(shape) == db.rows(shape)
    db.run("DROP TABLE t, placed, tiers")
    db.tidy()
    assert db.stored_files() == set() and len(list(tmp_path.glob("own/*/*/*"))) == 1
    assert copy.rows(ROWS) == copy.rows(ROWS.replace("FROM t", "FROM placed")) == rows
    assert copy.rows("SELECT count(*), (SELECT count(*) FROM archive) FROM tiers") == [(99, 48)]


def test_a_restart_empties_the_disk_cache_that_a_standby_has_filled(site):
    def outlives_restart():
        left = standby.cluster.folder / "data/pgsql_tmp_firn/cache/left"
        left.touch()
        standby.restart_engine(keeps_disk_cache=True)
        assert standby.rows(ROWS) == site.rows
        return left.exists()

    site.base_backup("-R")
    standby = site.start_copy()
    assert standby.rows(ROWS) == site.rows and not outlives_restart()
    assert standby.value("SELECT pg_promote()")
    assert [outlives_restart(), outlives_restart()] == [False, True]


def test_a_standby_answers_and_takes_writes_after_promotion(site):
    db = site.db
    db.run("CREATE TABLE tiers (at date) PARTITION BY RANGE (at); SELECT firn.add_archive_policy('tiers', '1 day')")
    site.base_backup("--write-recovery-conf")
    standby = site.start_copy(hot_standby_feedback="on", wal_receiver_status_interval="1")
    assert "public.tiers\tpublic.tiers_archive\t1 day" in standby.dump()
    db.run("DROP TABLE tiers, tiers_archive")
    wait_until(lambda: standby.value("SELECT count(*) FROM firn.tables") == 1)
    assert standby.rows(ROWS) == site.rows
    assert standby.value("SELECT rows FROM firn.tables") == 99
    fails(standby, "INSERT INTO t VALUES (0)", "25006")
    fails(standby, "SELECT firn.adopt()", "25006")

    reader = standby.session()
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    wait_until(lambda: db.value("SELECT count(backend_xmin) FROM pg_stat_replication") == 1)
    db.run("UPDATE t SET v = v || '?'")
    db.tidy()
    wait_until(lambda: standby.rows(ROWS) == db.rows(ROWS))
    assert reader.rows(ROWS) == site.rows
    reader.run("COMMIT")

    db.cluster.stop()
    assert standby.value("SELECT pg_promote()")
    assert_takes_over(standby)


def fill_buffer(db):
    """Of rows in a file, one is deleted, one updated and one locked. The last row is long enough for TOAST."""
    db.run(f"ALTER TABLE t SET ({BUFFERED})")
    db.run("DELETE FROM t WHERE id = 8; UPDATE t SET v = 'new' WHERE id = 9; SELECT FROM t WHERE id = 10 FOR UPDATE")
    db.run("INSERT INTO t (id, v) SELECT 200, string_agg(md5(i::text), '') FROM generate_series(1, 500) i")
    assert db.value("SELECT buffered_rows FROM firn.buffer_status('t')") == 2
    return db.rows(ROWS)


def assert_flushes_by_itself(db, rows):
    assert db.rows(ROWS) == rows and db.value("SELECT count(*) FROM t") == len(rows)
    wait_until(lambda: db.value("SELECT buffer_age FROM firn.buffer_status('t')"))
    assert db.run("UPDATE t SET v = v WHERE id IN (8, 9, 10, 11)") == 3
    db.run("ALTER TABLE t SET (flush_interval = '10 ms')")
    wait_until(lambda: db.value("SELECT buffered_rows FROM firn.buffer_status('t')") == 0)
    assert db.iceberg_rows("t", selected_fields=("id", "v")) == in_any_order(rows)


def test_a_dump_keeps_buffered_rows(db, new_database):
    fill(db)
    rows = fill_buffer(db)
    restored = new_database()
    restored.psql(input=db.dump())
    assert_flushes_by_itself(restored, rows)


@pytest.mark.parametrize("feedback", ["on", "off"])
def test_a_standbys_snapshot_from_before_the_way_back_sees_all_rows_or_is_cancelled(site, feedback):
    db = site.db
    db.run("CREATE TABLE old AS SELECT generate_series(1, 100) AS id, date '2001-01-01' AS at")
    tier(db, "old")
    site.base_backup("-R")
    patience = {"max_standby_streaming_delay": "0"} if feedback == "off" else {}
    standby = site.start_copy(hot_standby_feedback=feedback, wal_receiver_status_interval="1", **patience)
    reader, count = standby.session(), "SELECT count(*), sum(id) FROM old"
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    wait_until(lambda: feedback == "off" or db.value("SELECT max(backend_xmin::text) FROM pg_stat_replication"))
    restore = ThreadPoolExecutor(1).submit(db.session().run, "CALL firn.restore_table('old')")
    if feedback == "on":
        wait_until(lambda: restore.done() or standby.value("SELECT archived_rows = 0 FROM firn.tiered_tables"))
        assert not wait([restore], timeout=1).done
        assert reader.rows(count) == [(100, 5050)]
        reader.run("COMMIT")
    restore.result()
    position = db.value("SELECT pg_current_wal_lsn()")
    # The primary is asked, since with no patience the replay would cancel this question on the standby too.
    wait_until(lambda: db.value("SELECT bool_and(replay_lsn >= %s) FROM pg_stat_replication", position))
    if feedback == "off":
        with pytest.raises(psycopg2.Error, match=r"conflict with recovery|closed"):
            reader.rows(count)
    assert standby.rows(count) == [(100, 5050)] and standby.rows("TABLE firn.tiered_tables") == []


def test_a_standby_reads_the_buffer_through_flushes_and_flushes_it_after_promotion(site):
    fill_buffer(site.db)
    site.base_backup("-R")
    standby = site.start_copy(hot_standby_feedback="on")
    for change in (
        "SELECT firn.flush('t')",
        "DELETE FROM t WHERE id = 20",
        "VACUUM FULL t",
        "UPDATE t SET v = '' WHERE id = 21",
    ):
        site.db.run(change)
        position = site.db.value("SELECT pg_current_wal_insert_lsn() FROM pg_switch_wal()")
        site.db.run("CHECKPOINT")
        wait_until(lambda position=position: standby.value("SELECT pg_last_wal_replay_lsn() >= %s", position))
        assert standby.rows(ROWS) == site.db.rows(ROWS)
        assert standby.value("SELECT count(*) FROM t") == site.db.value("SELECT count(*) FROM t")
    assert standby.iceberg("t").current_snapshot()
    fails(standby, "SELECT firn.flush('t')", "25006")
    standby.run("SELECT pg_promote()")
    assert_flushes_by_itself(standby, site.db.rows(ROWS))


def test_vacuuming_our_own_tables_does_not_hold_up_a_standby(site):
    db = site.db
    db.run("; ".join(f"CREATE TABLE t{number} (id int) USING iceberg" for number in range(150)))
    db.run("; ".join(f"DROP TABLE t{number}" for number in range(150)))
    site.base_backup("--write-recovery-conf")
    standby = site.start_copy(hot_standby_feedback="on", max_standby_streaming_delay="-1")
    reader = standby.session()
    assert reader.rows(f"BEGIN; {ROWS}") == site.rows
    db.tidy()
    db.run("VACUUM")
    db.run("INSERT INTO t VALUES (1000)")
    wait_until(lambda: reader.value("SELECT max(id) FROM t") == 1000)
    assert standby.value("SELECT data_bytes > 0 FROM firn.storage")
    own = "SELECT reloptions FROM pg_class WHERE relnamespace = 'firn'::regnamespace AND relkind IN ('r', 'm')"
    assert all("vacuum_truncate=off" in options for options in db.column(own))


def test_recovery_to_a_point_in_time_gives_that_moments_rows(site):
    db = site.db
    site.base_backup()
    first = db.value("SELECT snapshot_id FROM firn.snapshots('t') WHERE is_current")
    for number in range(200):  # Enough for the metadata of that moment to be thinned afterwards.
        db.run("INSERT INTO t VALUES (%s, 'later')", 1000 + number)
    db.run("UPDATE t SET v = 'then' WHERE id < 50")
    then = fill_buffer(db)
    noted = Path(db.value("SELECT metadata_location FROM iceberg_tables").removeprefix("file://"))
    whole_bytes = noted.stat().st_size
    db.run("SELECT pg_create_restore_point('then'); SET firn.max_snapshot_age = 0")
    db.run("DELETE FROM t WHERE id % 2 = 0")
    db.run("VACUUM FULL t")
    wait_until(lambda: noted.stat().st_size < whole_bytes)
    db.run("DROP TABLE t")
    db.run("VACUUM")
    last = db.value("SELECT pg_walfile_name(pg_switch_wal())")
    wait_until(lambda: db.value("SELECT last_archived_wal >= %s FROM pg_stat_archiver", last))
    db.cluster.stop()

    (site.folder / "copy/data/recovery.signal").touch()
    recovered = site.start_copy(
        restore_command=f"cp {site.folder}/wal/%f %p", recovery_target_name="then", recovery_target_action="promote"
    )
    wait_until(lambda: not recovered.value("SELECT pg_is_in_recovery()"))
    assert recovered.rows(ROWS) == then
    assert recovered.rows(ROWS.replace("FROM t", "FROM firn.as_of(NULL::t, snapshot_id => %s)"), first) == site.rows
    recovered.run("ALTER TABLE t RESET (write_buffer)")
    assert recovered.rows(ROWS) == then
    assert_takes_over(recovered)


def test_a_copy_takes_no_failed_drop_on_the_original_for_its_own(site):
    admin = site.db.cluster.connect()
    admin.run("SET statement_timeout = '200ms'")
    fails(admin, "DROP DATABASE shop", "57014")
    site.base_backup()
    copy = site.start_copy(**{"firn.file_retention": "0"})
    copy.drop()
    assert copy.cluster.connect().rows("SELECT * FROM firn.delete_abandoned_tables()") == []
    assert site.db.rows("SELECT * FROM firn.check_table('t')") == []


def test_a_dropped_database_that_was_restored_and_adopted_is_not_abandoned(site):
    site.base_backup()
    site.db.drop()
    restored = site.start_copy()
    restored.run("SELECT firn.adopt()")
    restored.run("SET firn.file_retention = 0")
    restored.run("VACUUM")
    original = site.db.cluster.connect()
    assert original.rows("SET firn.file_retention = 0; SELECT * FROM firn.delete_abandoned_tables()") == []
    assert restored.rows(ROWS) == site.rows
    restored.run("DROP TABLE t")
    restored.tidy()
    assert not [path for path in restored.stored_files() if path.suffix in (".owner", ".parquet")]


def test_pg_upgrade_keeps_the_tables(site):
    original = site.db.cluster
    site.db.run("SELECT firn.create_tag('t', 'before')")
    site.db.run(
        "CREATE TABLE tiers (at date) PARTITION BY RANGE (at); SELECT firn.add_archive_policy('tiers', '1 day')"
    )
    rows = fill_buffer(site.db)
    upgrade_cluster(original, site.folder / "copy")
    shutil.rmtree(original.folder / "data")

    upgraded = site.start_copy()
    assert_flushes_by_itself(upgraded, rows)
    upgraded.run("ALTER TABLE t RESET (write_buffer)")
    assert upgraded.value("SELECT count(p) FROM firn.as_of(NULL::t, 'before')") == 99
    assert upgraded.value("SELECT count(*) FROM firn.archive_policies") == 1
    assert "public.tiers\tpublic.tiers_archive\t1 day" in upgraded.dump()
    upgraded.run("CREATE PUBLICATION ours FOR TABLES IN SCHEMA firn")
    assert upgraded.rows("TABLE pg_publication_tables") == []
    upgraded.run("ALTER TABLE t ADD extra int")
    assert_takes_over(upgraded)


def test_pg_upgrade_keeps_every_kind_of_table_and_constraint(site):
    db = site.db
    db.run(
        """CREATE TABLE kinds (id int PRIMARY KEY CHECK (id > 0), code text NOT NULL UNIQUE DEFERRABLE) USING iceberg;
           CREATE TABLE p (id int, kind int REFERENCES kinds, PRIMARY KEY (id)) PARTITION BY RANGE (id);
           CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
           CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
           CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30) USING iceberg;
           CREATE INDEX ON p (kind); CREATE TABLE a (LIKE p) USING iceberg;
           CREATE TABLE notes (id int REFERENCES p, doc jsonb) USING iceberg; CREATE INDEX ON notes USING gin (doc);
           CREATE TABLE child (n int GENERATED ALWAYS AS IDENTITY) INHERITS (notes) USING iceberg;
           ALTER TABLE notes REPLICA IDENTITY FULL; CREATE PUBLICATION pub FOR TABLE ONLY notes;
           INSERT INTO kinds VALUES (1, 'one'); INSERT INTO p VALUES (1, 1), (11, 1), (21, 1);
           INSERT INTO notes VALUES (1, '{}'); INSERT INTO child VALUES (11, '[]');
           CREATE MATERIALIZED VIEW m USING iceberg AS TABLE p; CREATE UNIQUE INDEX ON m (id)"""
    )
    db.run("CALL firn.archive_partitions('p', 'a', 10, attach => true)")
    everything = "SELECT * FROM kinds, p, notes, m"
    rows = in_any_order(db.rows(everything))
    upgrade_cluster(db.cluster, site.folder / "copy")

    upgraded = site.start_copy()
    assert len(rows) == 18 and in_any_order(upgraded.rows(everything)) == rows
    fails(upgraded, "INSERT INTO p VALUES (1, 1)", "23505")
    fails(upgraded, "DELETE FROM p WHERE id = 1", "23503")
    fails(upgraded, "DELETE FROM kinds", "23503")
    upgraded.run("DELETE FROM p WHERE id = 21; REFRESH MATERIALIZED VIEW CONCURRENTLY m")
    assert upgraded.column("SELECT id FROM m ORDER BY 1") == [1, 11]


def test_while_pg_upgrade_has_a_cluster_no_worker_and_no_rest_client_changes_it(tmp_path):
    def started_by_pg_upgrade(cluster):
        cluster.run("pg_ctl", "restart", "-D", tmp_path / "data", "-l", tmp_path / "server.log", "-o", "-b")
        return cluster.connect()

    launchers = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pg_firn maintenance launcher'"
    with running_cluster(tmp_path, SETTINGS | rest_settings()) as cluster:
        port, session = rest_port(cluster), cluster.connect()
        wait_until(lambda: session.value(launchers) == 1)
        session = started_by_pg_upgrade(cluster)
        assert check_setup(session)["engine"].ok  # Both would have been started before the engine.
        assert session.value(launchers) == 0 and not is_listening(port)


@pytest.mark.parametrize("source", ["base backup", "template"])
def test_a_copy_and_its_running_original_leave_each_other_alone(site, source):
    db = site.db
    if source == "template":
        copy = from_template(db, "clone")
    else:
        site.base_backup()
        copy = site.start_copy()
    shared = db.stored_files()
    assert ADOPT_HINT in churn(copy) and shared <= db.stored_files()
    copied, own = copy.rows(ROWS), db.stored_files() - shared
    assert db.rows(ROWS) == site.rows
    assert churn(db) == "" and own <= db.stored_files()

    old_uuid = copy.iceberg("t").metadata.table_uuid
    copy.run("SELECT firn.adopt(copy => true)")
    assert copy.iceberg("t").metadata.table_uuid != old_uuid
    originals = db.rows(ROWS)
    copy.tidy()
    assert db.rows(ROWS) == originals
    shutil.rmtree(db.settled_folder("t"))
    copy.restart_engine()
    assert copy.rows(ROWS) == copied
    assert churn(copy) == ""
    assert len(copy.iceberg_rows("t")) == 99


@pytest.mark.parametrize("version", [2, 3])
def test_a_copy_of_a_table_keeps_its_refs_defaults_and_readers_right(db, version):
    fill(db)
    with db.iceberg("t").transaction() as change:
        change.set_properties({"write.data.path": f"{db.table_folder('t')}/data"})
    db.run(f"ALTER TABLE t SET (format_version = {version}); SELECT firn.create_tag('t', 'old')")
    db.run("SELECT firn.create_branch('t', 'work'); SET firn.branch = work; DELETE FROM t WHERE id > 10")
    db.run("RESET firn.branch; ALTER TABLE t ADD n int DEFAULT 5; UPDATE t SET n = NULL WHERE id = 1")
    db.run("SELECT firn.drop_tag('t', 'old'); INSERT INTO t VALUES (NULL)")
    db.run("SELECT firn.create_tag('t', 'old'); DELETE FROM t WHERE id IS NULL; ALTER TABLE t ALTER id SET NOT NULL")
    versions = ["t", "firn.as_of(NULL::t, 'old')", "firn.as_of(NULL::t, 'work')"]
    before = [in_any_order(db.rows(f"SELECT * FROM {source}")) for source in versions]
    folder, files, reader = db.settled_folder("t"), db.stored_files(), db.session()
    db.run("BEGIN; SELECT firn.adopt('t', copy => true); ROLLBACK")
    db.wait_for_stored_files(files)
    fails(db, "BEGIN; INSERT INTO t VALUES (0); SELECT firn.adopt('t', copy => true)", "55000")
    db.run("ROLLBACK")

    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.run("SELECT firn.adopt('t', copy => true)")
    fails(reader, "TABLE t", "40001")
    reader.run("ROLLBACK")
    db.tidy()
    assert files <= db.stored_files()
    shutil.rmtree(folder)
    assert [in_any_order(db.rows(f"SELECT * FROM {source}")) for source in versions] == before
    assert len(db.iceberg_rows("t")) == 99 and "write.data.path" not in db.iceberg("t").properties
    db.assert_no_stray_file("t")


def from_template(db, name):
    db.close()
    db.as_admin(f"CREATE DATABASE {name} TEMPLATE {db.name}")
    db.reconnect()
    return Database(db.cluster, name, exists=True)


def test_a_successor_frees_the_dropped_tables_of_its_predecessor_alone(site):
    site.db.run("CREATE TABLE kept USING iceberg AS SELECT 1 AS a")
    copy = from_template(site.db, "copy")
    copy.run("DROP TABLE t; SELECT firn.adopt(copy => true); CREATE TABLE own USING iceberg AS TABLE kept")
    folder = copy.table_folder("own")
    copy.run("DROP TABLE own")
    successor = from_template(copy, "successor")
    successor.run("SELECT firn.adopt()")
    successor.tidy()
    assert site.db.rows(ROWS) == site.rows and not folder.exists()


def test_a_clone_of_the_disk_becomes_a_copy_by_the_manuals_step(site):
    """A hard link stands in for a snapshot, which keeps a file's identity."""
    site.base_backup()
    marker = site.folder / "copy/data/PG_VERSION"
    marker.unlink()
    marker.hardlink_to(site.folder / "original/data/PG_VERSION")
    step = (ROOT / "docs/backups.md").read_text().split("```sh")[1].split("```")[0]
    subprocess.run(["sh", "-c", step], cwd=marker.parent, check=True)
    assert ADOPT_HINT in churn(site.start_copy())
    assert site.db.rows(ROWS) == site.rows


def test_a_table_comes_back_from_its_metadata_alone(db, new_database):
    db.run("CREATE TABLE orders (id int, note jsonb) USING iceberg")
    db.run("""INSERT INTO orders VALUES (1, '{"a": 1}'), (2, NULL), (3, '[]')""")
    db.run("DELETE FROM orders WHERE id = 3")
    newest = max(db.table_folder("orders").glob("metadata/*.metadata.json"))
    recipe = (ROOT / "docs/backups.md").read_text().split("## When PostgreSQL is lost")[1].split("```")[1]
    rescued = new_database()
    rescued.run(recipe.removeprefix("sql").replace("/srv/warehouse/.../00042-....metadata.json", str(newest)))
    assert rescued.rows("TABLE orders") == db.rows("TABLE orders")
