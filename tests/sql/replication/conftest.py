"""Two servers with a subscription between them."""

import itertools
import re

import pytest

from firn_tools.cluster import running_cluster
from harness import Database, checked_cluster, in_any_order, wait_until

numbers = itertools.count()

# When a subscription changes, its worker restarts. PostgreSQL wakes the launcher before the old worker has let go of
# its origin and its slot, so the first new worker may find them taken, and the next one goes on.
CAME_TOO_EARLY = r"\[(\d+)\] ERROR: .*replication (?:origin with ID \d+ is already|slot \S+ is) active for PID"


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    settings = {
        "fsync": "off",
        "wal_level": "logical",
        "max_worker_processes": "16",
        "wal_retrieve_retry_interval": "20ms",
        "wal_writer_delay": "10ms",
        "logical_decoding_work_mem": "64kB",
        "track_commit_timestamp": "on",
        "autovacuum": "off",
        "autovacuum_naptime": "1",
    }
    with checked_cluster(tmp_path_factory.mktemp("replication"), settings) as started:
        yield started


@pytest.fixture(scope="package")
def second_cluster(cluster, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("publisher"), cluster.settings) as started:
        yield started


class Link:
    """A publisher with the publication `pub`, and a subscriber on another server."""

    def __init__(self, source, target):
        self.source, self.target = source, target
        self.log_start = len(target.cluster.log())
        self.subscribe = f"CREATE SUBSCRIPTION sub CONNECTION '{source.connection.dsn}' PUBLICATION pub"

    def log(self):
        return self.target.cluster.log()[self.log_start :]

    def failed_workers(self):
        log = self.log()
        return set(re.findall(r"\(PID (\d+)\) exited with exit code", log)) - set(re.findall(CAME_TOO_EARLY, log))

    def slots(self):
        return self.source.column("SELECT slot_name FROM pg_replication_slots")

    def catch_up(self):
        """Waits until the slot has moved past everything, and demands that the worker never failed."""
        self.source.run("SELECT pg_logical_emit_message(true, 'test', '')")
        written = self.source.value("SELECT pg_current_wal_insert_lsn()")

        def is_done():
            assert not self.failed_workers(), self.log()
            is_synced = self.target.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
            self.source.run("SELECT pg_logical_emit_message(true, 'test', '')")
            passed = "SELECT bool_and(confirmed_flush_lsn >= %s) FROM pg_replication_slots"
            return is_synced and self.source.value(passed, written)

        wait_until(is_done)

    def assert_same(self, table, *changes):
        for change in changes:
            self.source.run(change)
        self.catch_up()
        query = f"SELECT * FROM {table}"
        assert in_any_order(self.target.rows(query)) == in_any_order(self.source.rows(query))


@pytest.fixture
def link(db, second_cluster):
    source = Database(second_cluster, f"source{next(numbers)}")
    yield Link(source, db)
    db.run("DROP SUBSCRIPTION IF EXISTS sub")
    source.drop()
