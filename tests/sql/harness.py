"""The oracles of the tests: a heap twin, and pyiceberg."""

import os
import re
import signal
import subprocess
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg2
import psycopg2.extensions
import pytest
from psycopg2.extensions import TRANSACTION_STATUS_ACTIVE
from pyiceberg.catalog.sql import SqlCatalog
from sqlalchemy import URL

from firn_tools import locales
from firn_tools.cluster import Session, running_cluster
from firn_tools.waiting import wait_until

AS_PRINTED = psycopg2.extensions.new_type(tuple(psycopg2.extensions.string_types), "PRINTED", lambda text, _: text)
BUFFERED = "write_buffer = true, flush_interval = '1 hour'"
DATA, POSITION_DELETES, EQUALITY_DELETES = 0, 1, 2


def fails(session, sql, code, *parameters):
    """Asserts the SQLSTATE, and returns the error's fields."""
    with pytest.raises(psycopg2.Error) as caught:
        session.run(sql, *parameters)
    assert caught.value.pgcode == code, f"{sql}: {caught.value}"
    return caught.value.diag


def libc_database():
    """The rest of CREATE DATABASE, for a linguistic collation of the C library's."""
    if not locales.DEFINITION.exists():
        pytest.skip(locales.WHY_ABSENT)
    return f"LOCALE_PROVIDER libc LOCALE '{locales.libc_en_us()}' TEMPLATE template0"


def check_setup(session, location=None):
    step = namedtuple("Step", "ok detail hint")
    return {name: step(*rest) for name, *rest in session.rows("SELECT * FROM firn.check_setup(%s)", location)}


def freeze(pid):
    """Threads go on working for a moment after the signal is sent."""

    def has_stopped():
        with suppress(OSError):  # A thread has just ended.
            return all(path.read_text().rpartition(") ")[2][0] == "T" for path in tasks.glob("*/stat"))

    tasks = Path(f"/proc/{pid}/task")
    os.kill(pid, signal.SIGSTOP)
    wait_until(has_stopped)


@contextmanager
def frozen(pid):
    freeze(pid)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def assert_nothing_crashed(cluster):
    by_a_test = "firn-(engine|rest) ended: child process was terminated by signal 9"
    assert "terminated by signal" not in re.sub(by_a_test, "", cluster.log())


@contextmanager
def checked_cluster(folder, settings, environment=None):
    """A running cluster in which nothing may crash."""
    with running_cluster(folder, settings, environment) as cluster:
        yield cluster
        assert_nothing_crashed(cluster)


def in_parallel(*tasks):
    with ThreadPoolExecutor(len(tasks)) as pool:
        return [future.result() for future in [pool.submit(task) for task in tasks]]


class Database(Session):
    """A fresh database with the extension, and a first session on it."""

    def __init__(self, cluster, name, clauses="", catalog_properties=None, exists=False):
        self.cluster, self.name, self.sessions = cluster, name, []
        self.catalog_properties = catalog_properties or {}
        self.cached_catalog = None
        if not exists:
            self.as_admin(f"CREATE DATABASE {name} {clauses}")
        super().__init__(f"{cluster.dsn} dbname={name} client_encoding=UTF8")
        if not exists:
            self.run("CREATE EXTENSION pg_firn")

    def reconnect(self):
        """After a restart of the server."""
        if self.cached_catalog:
            self.cached_catalog.engine.dispose()
        self.cached_catalog = None
        self.close()
        Session.__init__(self, f"{self.cluster.dsn} dbname={self.name} client_encoding=UTF8")

    def reconnect_when_up(self):
        """After a crash of the server."""

        def is_up():
            with suppress(psycopg2.OperationalError):
                self.reconnect()
                return self.value("SELECT true")

        wait_until(is_up)

    def restart_engine(self, keeps_disk_cache=False):
        """Which empties its caches."""
        pid = self.value("SELECT pid FROM firn.engine")
        if not keeps_disk_cache:
            freeze(pid)
            self.cluster.remove_disk_cache()
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.value("SELECT pid FROM firn.engine") not in (pid, None))

    def as_admin(self, sql):
        admin = self.cluster.connect()
        admin.run(sql)
        admin.close()

    @contextmanager
    def server_settings(self, **settings):
        for name, value in settings.items():
            self.run(f"ALTER SYSTEM SET {name} = {value}")
        self.run("SELECT pg_reload_conf()")
        try:
            yield
        finally:
            for name in settings:
                self.run(f"ALTER SYSTEM RESET {name}")
            self.run("SELECT pg_reload_conf()")

    def session(self):
        self.sessions.append(Session(f"{self.cluster.dsn} dbname={self.name} client_encoding=UTF8"))
        return self.sessions[-1]

    def drop(self):
        if self.cached_catalog:
            self.cached_catalog.engine.dispose()
        for session in [self, *self.sessions]:
            # Or a test that failed while a thread waits would hang here.
            if (
                not session.connection.closed
                and session.connection.info.transaction_status == TRANSACTION_STATUS_ACTIVE
            ):
                session.connection.cancel()
            session.close()
        self.as_admin(f"DROP DATABASE {self.name} (FORCE)")

    def start_blocked(self, session, sql):
        """Starts `sql` and returns its future once it waits for a lock."""
        pid = session.connection.get_backend_pid()
        future = ThreadPoolExecutor(1).submit(session.run, sql)
        wait_until(lambda: future.done() or self.value("SELECT pg_blocking_pids(%s) <> '{}'", pid))
        assert not future.done(), f"did not wait: {sql}: {future.result()}"
        return future

    def cancel_in_engine(self, sql):
        """Cancels `sql` once it waits for the engine, and expects it to stop."""
        observer, pid = self.session(), self.connection.get_backend_pid()
        stopped = ThreadPoolExecutor(1).submit(fails, self, sql, "57014")
        waits = "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s"
        wait_until(lambda: stopped.done() or observer.value(waits, pid))
        self.connection.cancel()
        stopped.result()

    def psql(self, *arguments, input=""):
        command = ["psql", "-XAt", "-v", "ON_ERROR_STOP=1", f"{self.cluster.dsn} dbname={self.name}", *arguments]
        result = subprocess.run(command, input=input, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def dump(self):
        return subprocess.check_output(["pg_dump", self.connection.dsn], text=True)

    def update_own_table(self, table, change, *parameters):
        """UPDATE firn.TABLE SET ..., which PostgreSQL refuses: it is a plain table only within this transaction."""
        kind = f"UPDATE pg_class SET (relkind, relhasrules) = ({{}}) WHERE oid = 'firn.{table}'::regclass"
        as_table, as_view = kind.format("'r', false"), kind.format("'m', true")
        self.run(f"{as_table}; UPDATE firn.{table} SET {change}; {as_view}", *parameters)

    def notices(self):
        taken = "".join(self.connection.notices)
        self.connection.notices.clear()
        return taken

    def files_scanned(self, query):
        """Those that are not pruned, by the first node that has any scans."""
        plan = self.plan(query, "VERBOSE")
        return sum(map(int, re.search(r"Scanned: (\d+)\n.*(?:\n.*Counted Unread: (\d+))?", plan).groups("0")))

    def stored_files(self):
        """Every file that this database has in the local warehouse, but for the hints, which come after a commit."""
        return without_hints((self.cluster.folder / "warehouse" / self.name).glob("*/*/*/*"))

    def wait_for_stored_files(self, expected):
        """The engine deletes a failed statement's files after the statement has returned."""
        with suppress(AssertionError):  # The assertion below says what differs.
            wait_until(lambda: self.stored_files() == expected)
        assert self.stored_files() == expected

    def tidy(self, table=""):
        """VACUUM with no regard for age."""
        self.run("SET firn.max_snapshot_age = 0; SET firn.file_retention = 0")
        self.run(f"VACUUM {table}")
        self.run("RESET firn.max_snapshot_age; RESET firn.file_retention")

    def flush(self, table):
        self.run("SELECT firn.flush(%s)", table)

    def parquet_files(self):
        return {path for path in self.stored_files() if path.suffix == ".parquet"}

    def assert_no_stray_file(self, *tables):
        """The warehouse holds what pyiceberg reaches from the tables' metadata, and nothing else."""
        reached = set()
        for loaded in map(self.iceberg, tables):
            reached |= {loaded.metadata_location, *(entry.metadata_file for entry in loaded.metadata.metadata_log)}
            for snapshot in loaded.snapshots():
                reached.add(snapshot.manifest_list)
                for manifest in snapshot.manifests(loaded.io):
                    reached.add(manifest.manifest_path)
                    reached.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(loaded.io))
        self.wait_for_stored_files({Path(url.removeprefix("file://")) for url in reached})

    # What follows is pyiceberg's view.

    def catalog(self):
        if not self.cached_catalog:
            parts = psycopg2.extensions.parse_dsn(self.cluster.dsn)
            address = {"host": parts["host"], "port": parts["port"]}
            url = URL.create("postgresql+psycopg2", "postgres", database=self.name, query=address)
            self.cached_catalog = SqlCatalog(self.name, uri=url.render_as_string(), **self.catalog_properties)
        return self.cached_catalog

    def iceberg(self, table):
        return self.catalog().load_table(table if "." in table else f"public.{table}")

    def outside_commit(self, table, change):
        """Has pyiceberg write a change, and takes its commit back. Returns the statement that commits it again."""
        before = self.iceberg(table).metadata_location
        change(self.iceberg(table))
        after = self.iceberg(table).metadata_location
        self.update_own_table("table_pointers", "metadata_location = %s WHERE relid = %s::regclass", before, table)
        return f"""UPDATE iceberg_tables SET metadata_location = '{after}'
                   WHERE table_name = '{table}' AND metadata_location = '{before}'"""

    def iceberg_rows(self, table, **scan):
        rows = self.iceberg(table).scan(**scan).to_arrow().to_pylist()
        return in_any_order(tuple(row.values()) for row in rows)

    def entries(self, table, content=DATA):
        loaded = self.iceberg(table)
        snapshot = loaded.current_snapshot()
        manifests = snapshot.manifests(loaded.io) if snapshot else []
        entries = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(loaded.io)]
        return [entry for entry in entries if entry.data_file.content == content]

    def files(self, table, content=DATA):
        return [entry.data_file for entry in self.entries(table, content)]

    def row_counts(self, table, content=DATA):
        return sorted(file.record_count for file in self.files(table, content))

    def paths(self, table):
        return {file.file_path for file in self.files(table)}

    def assert_pyiceberg_agrees(self, table):
        assert self.iceberg_rows(table) == in_any_order(self.rows(f"SELECT * FROM {table}"))


def without_hints(paths):
    """A version hint is written under a temporary name first."""
    return {path for path in paths if not re.search(r"/metadata/(version-hint.text|\.firn-\w+)$", str(path))}


def local_path(file):
    return Path(file.file_path.removeprefix("file://"))


def in_any_order(rows):
    return sorted(rows, key=lambda row: [(value is None, str(value)) for value in row])


class Twins:
    """Two sessions that get the same SQL. Tables made by one are heap tables, and by the other Iceberg tables."""

    def __init__(self, db):
        self.db = db
        db.run("CREATE SCHEMA IF NOT EXISTS heap; CREATE SCHEMA IF NOT EXISTS ice")
        self.heap, self.ice = db.session(), db.session()
        self.heap.run("SET search_path = heap, public")
        self.ice.run("SET search_path = ice, public; SET default_table_access_method = iceberg")
        for session in (self.heap, self.ice):
            psycopg2.extensions.register_type(AS_PRINTED, session.connection)

    def create(self, table, columns, options=""):
        self.heap.run(f"CREATE TABLE {table} ({columns})")
        self.ice.run(f"CREATE TABLE {table} ({columns})" + (f" WITH ({options})" if options else ""))

    @staticmethod
    def outcome(session, sql, ordered):
        try:
            count = session.run(sql)
        except psycopg2.Error as error:
            assert error.pgcode, f"{sql}: {error}"
            return {"error": error.pgcode}, str(error)
        if session.cursor.description is None:
            return {"count": count}, ""
        rows = session.cursor.fetchall()
        types = [column.type_code if column.type_code < 16384 else "own" for column in session.cursor.description]
        return {"rows": rows if ordered else in_any_order(rows), "types": types, "count": count}, ""

    def compare(self, sql, ordered=False):
        """Asserts the same printed rows, types and count, or the same SQLSTATE."""
        expected, heap_error = self.outcome(self.heap, sql, ordered)
        actual, ice_error = self.outcome(self.ice, sql, ordered)
        assert actual == expected, f"{sql}\nheap: {heap_error}\niceberg: {ice_error}"
        return {**expected, "message": heap_error}

    def run(self, *statements, ordered=False):
        """The same for statements that must succeed. Returns the last one's rows, or else its count."""
        for sql in statements:
            outcome = self.compare(sql, ordered)
            assert "error" not in outcome, f"{sql}: {outcome['message']}"
        return outcome.get("rows", outcome["count"])

    def fail(self, sql, code):
        assert self.compare(sql).get("error") == code, sql

    def pushed(self, sql, ordered=False):
        """The same for a query that must run whole in the engine."""
        plan = self.ice.plan(sql)
        assert plan.startswith("Custom Scan (Query Pushdown)"), f"{sql}\n{plan}"
        return self.run(sql, ordered=ordered)

    def whole(self, sql, ordered=False):
        """The same if nothing at all is left for PostgreSQL to compute from the engine's rows."""
        assert "Not Pushed Down" not in (plan := self.ice.plan(sql, "VERBOSE")), f"{sql}\n{plan}"
        return self.pushed(sql, ordered)
