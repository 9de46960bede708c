"""What each way of installing must be able to do."""

SETTINGS = {"shared_preload_libraries": "pg_firn", "firn.default_location_prefix": "/var/lib/warehouse"}


def run_archive_job(db):
    db.run("CREATE EXTENSION IF NOT EXISTS pg_firn")
    steps = db.rows("SELECT ok, step, detail FROM firn.check_setup()")
    assert [step[0] for step in steps] == [True] * 7, steps
    db.run("CREATE TABLE events (id int, at timestamptz, kind text, amount numeric(9, 2)) PARTITION BY RANGE (at)")
    for month in range(1, 5):
        db.run(
            f"""CREATE TABLE events_{month} PARTITION OF events
                FOR VALUES FROM ('2025-{month}-01') TO ('2025-{month + 1}-01')"""
        )
    db.run(
        """INSERT INTO events SELECT i, timestamptz '2025-01-01' + i * interval '3 min', 'kind ' || i % 7, i / 100.0
           FROM generate_series(1, 50000) i;
           CREATE TABLE twin AS TABLE events;
           CREATE TABLE archive (LIKE events) USING iceberg WITH (partition_by = 'month(at)')"""
    )
    db.run("CALL firn.archive_partitions('events', 'archive', before => '2025-04-01', attach => true)")
    assert db.value("SELECT count(*) FROM archive") == db.value("SELECT count(*) FROM twin WHERE at < '2025-04-01'")
    assert db.run("DELETE FROM events WHERE id % 50 = 0") == db.run("DELETE FROM twin WHERE id % 50 = 0")
    db.run("VACUUM FULL archive")
    assert db.rows("TABLE events ORDER BY id") == db.rows("TABLE twin ORDER BY id")
    totals = "SELECT kind, count(*), sum(amount) FROM {} WHERE at < '2025-03-01' GROUP BY kind"
    assert "Query Pushdown" in db.plan(totals.format("events"))
    assert sorted(db.rows(totals.format("events"))) == sorted(db.rows(totals.format("twin")))


def files_of_engine(debian, db):
    """The program, and the libraries that it has loaded."""
    maps = debian.run("cat /proc/$1/maps", db.value("SELECT pid FROM firn.engine"))
    return {line.split(maxsplit=5)[5] for line in maps.splitlines() if " r-xp " in line and " /" in line}
