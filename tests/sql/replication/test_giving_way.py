"""A step of tiering that starts again inside one transaction leaves WAL that logical decoding can read."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from crawling import HELD, let_go, slow_down, wait_for_mover

EVENTS = """
    CREATE TABLE events (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE events_old PARTITION OF events FOR VALUES FROM ('2001-01-01') TO ('2002-01-01');
    CREATE TABLE events_new PARTITION OF events FOR VALUES FROM ('2002-01-01') TO (MAXVALUE)"""


@contextmanager
def no_catalog_row_rolled_back(db):
    """Whether such a row stops the decoding depends on which slot of a page is reused, so look for the row itself."""
    start = db.value("SELECT pg_current_wal_insert_lsn()")
    yield
    db.run("SELECT pg_logical_emit_message(true, 'test', '')")
    end = db.value("SELECT pg_current_wal_flush_lsn()")
    command = ["pg_waldump", "-p", db.cluster.folder / "data/pg_wal", "-s", start, "-e", end, "-r", "Heap2"]
    records = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    writers = set(re.findall(r"tx: +(\d+),.* NEW_CID", records))
    assert {db.value("SELECT pg_xact_status(%s::xid8)", xid) for xid in writers} == {"committed"}


@pytest.mark.parametrize(
    "interruption",
    ["BEGIN; LOCK events; COMMIT", "DELETE FROM events WHERE id = (SELECT min(id) FROM events)"],
    ids=["a lock", "a deleted row"],
)
def test_a_restore_that_starts_again(link, interruption):
    db = link.source
    link.target.run(EVENTS)
    db.run(f"{EVENTS}; {HELD}; INSERT INTO events SELECT i, '2001-06-01' FROM generate_series(1, 5000) i")
    db.run("CREATE PUBLICATION pub FOR TABLE events WITH (publish_via_partition_root)")
    link.target.run(link.subscribe)
    link.catch_up()
    db.run("CREATE TABLE archive (LIKE events INCLUDING INDEXES) USING iceberg")
    db.run("CALL firn.archive_partitions('events', 'archive', '2002-01-01', attach => true)")
    db.run("CREATE INDEX ON events (public.held(id)); CREATE TRIGGER same BEFORE UPDATE ON events FOR EACH ROW "
           "EXECUTE FUNCTION suppress_redundant_updates_trigger()")  # fmt: skip

    with no_catalog_row_rolled_back(db):
        slow_down(db)
        restore = ThreadPoolExecutor(1).submit(
            db.session().run, "SELECT firn.restore_partition('events', '2001-01-01', '2002-01-01')"
        )
        for _ in range(3):
            wait_for_mover(db)
            db.run(interruption)
        let_go(db)
        restore.result()
    assert db.column("SELECT DISTINCT tableoid::regclass::text FROM events") == ["events_p20010101"]
    link.assert_same("events", "UPDATE events SET id = 0 WHERE id = 5000")


def test_tiering_in_place_that_starts_again(link):
    db = link.source
    for server in (db, link.target):
        server.run("CREATE TABLE orders (id int PRIMARY KEY, day date)")
    db.run("INSERT INTO orders VALUES (1, '2001-01-01'); CREATE PUBLICATION pub FOR TABLE orders")
    link.target.run(link.subscribe)
    link.catch_up()

    with no_catalog_row_rolled_back(db):
        reader = db.session()
        reader.run("BEGIN; SELECT FROM orders")
        policy = "SELECT firn.add_archive_policy('orders', '30 days', time_column => 'day')"
        tiering = db.start_blocked(db.session(), policy)
        db.run("CREATE INDEX ON orders (day)")
        reader.run("COMMIT")
        tiering.result()
    assert db.column("SELECT table_name::text FROM firn.tiered_tables") == ["orders"]
    link.assert_same("orders", "INSERT INTO orders VALUES (2, '2001-01-02')")
