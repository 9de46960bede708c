"""psql's own commands, and its completion on a terminal."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import local_path, wait_until


@pytest.fixture
def events(db):
    db.run(
        """CREATE TABLE events (id int NOT NULL, happened date, note text DEFAULT 'none')
           USING iceberg WITH (partition_by = 'year(happened)', compression = 'snappy');
           COMMENT ON TABLE events IS 'what happened';
           INSERT INTO events SELECT i, date '2025-01-01' + i % 500, md5(i::text) FROM generate_series(1, 20000) i"""
    )
    return db


def test_describing_a_table_shows_its_columns_method_and_options(events):
    description = events.psql("-P", "tuples_only=off", "-c", r"\d+ events")
    assert "id|integer||not null|" in description and "note|text|||'none'::text|" in description
    assert "Access method: iceberg" in description
    assert "Options: partition_by=year(happened), compression=snappy" in description


def test_lists_show_the_size_of_the_files(events):
    events.run("CREATE MATERIALIZED VIEW notes USING iceberg AS SELECT note FROM events")
    events.run("CREATE TABLE parent (LIKE events) PARTITION BY RANGE (id)")
    events.run("ALTER TABLE parent ATTACH PARTITION events DEFAULT")

    def size(table):
        stored = sum(local_path(file).stat().st_size for file in events.files(table))
        assert stored > 100_000
        return events.value("SELECT pg_size_pretty(%s::bigint)", stored)

    assert events.psql("-c", r"\dt+ events").endswith(f"|iceberg|{size('events')}|what happened\n")
    assert f"|iceberg|{size('notes')}|" in events.psql("-c", r"\dm+")
    assert f"|{size('events')}|" in events.psql("-c", r"\dP+ parent")


@pytest.mark.parametrize("options", ["", "(FORMAT csv, HEADER)", "(FORMAT binary)"])
def test_copy_through_the_client_in_both_directions(events, tmp_path, options):
    events.run(r"INSERT INTO events VALUES (0, NULL, E'a\t\"b\",\né\\.')")
    events.run("CREATE TABLE h (LIKE events); CREATE TABLE t (LIKE events) USING iceberg")
    for source, target in (("events", "h"), ("(SELECT * FROM h)", "t")):
        script = f"\\copy {source} TO '{tmp_path}/rows' {options}\n\\copy {target} FROM '{tmp_path}/rows' {options}\n"
        assert events.psql(input=script) == "COPY 20001\nCOPY 20001\n"
    assert events.iceberg_rows("t") == events.iceberg_rows("events")


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("ALTER TABLE ev", "events"),
        ("ALTER TABLE events ALTER COLUMN ha", "happened"),
        ("ALTER TABLE events DROP COLUMN no", "note"),
        ("ALTER TABLE events SET ACCESS METHOD ic", "iceberg"),
        ("CREATE TABLE t (a int) USING ic", "iceberg"),
        ("SET firn.br", "firn.branch"),
    ],
)
def test_the_tab_key_completes(events, typed, completed):
    terminal, device = pty.openpty()
    environment = os.environ | {"TERM": "dumb", "INPUTRC": os.devnull, "PSQL_HISTORY": os.devnull}
    psql = subprocess.Popen(["psql", "-X", events.connection.dsn], stdin=device, stdout=device, env=environment)
    screen = bytearray()

    def shows(pattern):
        if select.select([terminal], [], [], 0)[0]:
            screen.extend(os.read(terminal, 4096))
        return re.search(pattern, screen.decode())

    try:
        wait_until(lambda: shows("=# "))
        os.write(terminal, f"{typed}\t|".encode())
        wait_until(lambda: shows(r"\|"))
    finally:
        psql.kill()
        psql.wait()
        os.close(terminal)
        os.close(device)
    assert screen.decode().endswith(f"{typed.rpartition(' ')[0]} {completed} |")
