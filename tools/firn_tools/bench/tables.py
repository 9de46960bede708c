"""Loading, scanning and changing one table."""

import time
from contextlib import suppress
from pathlib import Path

from psycopg2.extensions import QueryCanceledError

from firn_tools.bench.base import BY_MONTH, CHECKSUM, GROUPED, Bench, peak_memory


def loading(bench: Bench) -> None:
    bench.compare(
        "Load from heap, by month",
        lambda: bench.load("ice", BY_MONTH),
        "heap to heap",
        lambda: bench.load("heap", None),
        target=0.75,
    )
    bench.check(CHECKSUM, "ice", "heap")


def copying(bench: Bench) -> None:
    path = bench.cluster.folder / "events.csv"
    bench.session.run(f"COPY source TO '{path}' (FORMAT csv)")

    def copy_in(table: str, options: str | None) -> float:
        bench.create(table, options)
        return bench.timed(f"COPY {table} FROM '{path}' (FORMAT csv)")

    bench.compare(
        "COPY FROM of CSV", lambda: copy_in("ice", BY_MONTH), "into heap", lambda: copy_in("heap", None), target=1.0
    )
    bench.check(CHECKSUM, "ice", "heap")
    out = "COPY (TABLE {}) TO '/dev/null'"
    bench.compare(
        "All rows back",
        lambda: bench.timed(out.format("ice")),
        "from heap",
        lambda: bench.timed(out.format("source")),
        target=1.1,
    )


def hot_and_cold(bench: Bench) -> None:
    bench.create("ice", BY_MONTH)
    bench.session.run(
        """INSERT INTO ice SELECT * FROM source WHERE event_time < '2025-12-01';
           DROP TABLE IF EXISTS hot; CREATE TABLE hot AS SELECT * FROM source WHERE event_time >= '2025-12-01'"""
    )
    bench.session.run("VACUUM (FREEZE, ANALYZE) hot")
    both = "(TABLE hot UNION ALL TABLE ice) u"
    bench.check(GROUPED, both, "source")
    bench.compare(
        "Grouped scan, one heap month and eleven archived",
        lambda: bench.timed(GROUPED.format(both)),
        "heap",
        lambda: bench.timed(GROUPED.format("source")),
        quick=True,
        target=0.3,
    )


def scanning_with_deletes(bench: Bench) -> None:
    bench.load("ice", BY_MONTH)
    bench.session.run("CREATE OR REPLACE VIEW kept AS SELECT * FROM source WHERE event_id % 100 <> 0")
    bench.session.run("CREATE OR REPLACE VIEW feed AS SELECT *, 'D' AS op FROM source WHERE event_id % 100 = 0")
    delete = "DELETE FROM holed WHERE event_id % 100 = 0"
    for kind, version, statement in [
        ("position deletes", 2, delete),
        ("deletion vectors", 3, delete),
        ("equality deletes", 2, "SELECT firn.apply_changes('holed', 'feed', '{event_id}', 'op')"),
    ]:
        bench.load("holed", f"{BY_MONTH}, format_version = {version}")
        bench.session.run(statement)
        bench.check(GROUPED, "holed", "kept")
        bench.compare(
            f"Grouped scan, 1% gone by {kind}",
            lambda: bench.timed(GROUPED.format("holed")),
            "no deletes",
            lambda: bench.timed(GROUPED.format("ice")),
            quick=True,
            target=1.25,
        )


def compare_changes(bench: Bench, work: str, statement: str) -> None:
    def change(table: str, options: str | None) -> float:
        bench.load(table, options)
        bench.session.run(f"VACUUM ANALYZE {table}")
        bench.session.run("CHECKPOINT")
        return bench.timed(statement.format(table))

    bench.compare(work, lambda: change("ice", BY_MONTH), "heap", lambda: change("heap", None), target=0.5)
    bench.check(CHECKSUM, "ice", "heap")


def updating(bench: Bench) -> None:
    compare_changes(bench, "Update 30%", "UPDATE {} SET user_id = user_id + 1 WHERE event_id % 10 < 3")


def merging(bench: Bench) -> None:
    """Four in five change a row, and the fifth adds one."""
    bench.session.run(
        """DROP TABLE IF EXISTS changes; CREATE TABLE changes AS SELECT * FROM source WHERE event_id % 50 = 0;
           UPDATE changes SET event_id = -event_id WHERE event_id % 250 = 0"""
    )
    bench.session.run("VACUUM ANALYZE changes")
    compare_changes(
        bench,
        f"MERGE of {bench.rows // 50:,} changes",
        """MERGE INTO {} t USING changes c ON t.event_id = c.event_id
           WHEN MATCHED THEN UPDATE SET user_id = c.user_id + 1
           WHEN NOT MATCHED THEN INSERT VALUES (c.*)""",
    )


def compare_sizes(bench: Bench, work: str, statement: str) -> None:
    """For work whose cost should not follow the number of rows."""

    def trial(step: int) -> float:
        bench.load("ice", BY_MONTH, step)
        return bench.timed(statement)

    bench.compare(work, lambda: trial(1), "a hundredth of the rows", lambda: trial(100))


def metadata_changes(bench: Bench) -> None:
    compare_sizes(bench, "Delete a month", "DELETE FROM ice WHERE event_time < '2025-02-01'")
    compare_sizes(
        bench, "Add a column and widen it", "ALTER TABLE ice ADD n int DEFAULT 7; ALTER TABLE ice ALTER n TYPE bigint"
    )


def cancelling(bench: Bench) -> None:
    """From a statement's timeout until its thread in the engine has ended."""
    bench.session.run("CREATE TABLE slow USING iceberg AS SELECT repeat(payload::text, 2) AS s FROM source")
    threads = Path(f"/proc/{bench.cluster.engine_pid()}/task")
    delays = []
    for _ in range(bench.runs):
        session = bench.cluster.connect()
        session.run("SET statement_timeout = '200ms'")
        idle, start = len(list(threads.iterdir())), time.perf_counter()
        with suppress(QueryCanceledError):
            session.run("SELECT count(DISTINCT s) FROM slow WHERE s NOT LIKE '%_%_%_!'")
            raise SystemExit("the query to cancel was too quick")
        while len(list(threads.iterdir())) > idle:
            time.sleep(0.001)
        delays.append(time.perf_counter() - start - 0.2)
    print(f"\nAfter a statement timeout, the engine stops within {max(delays) * 1000:.0f} ms.")


def memory(bench: Bench) -> None:
    print("\n| Peak private memory of the backend | A tenth of the rows | All rows |\n|---|--:|--:|")
    join = "UPDATE ice SET user_id = s.user_id + 1 FROM source s WHERE s.event_id = ice.event_id"
    works = {
        "Load": "INSERT INTO ice SELECT * FROM source WHERE event_id % {} = 0",
        "Read every row": "COPY ice TO '/dev/null'",
        "Update every row": "UPDATE ice SET user_id = user_id + 1",
        "Update every row through a join": join,
    }
    peaks: dict[str, list[int]] = {work: [] for work in works}
    for step in (10, 1):
        bench.create("ice", BY_MONTH)
        for work, sql in works.items():
            session = bench.cluster.connect()
            peaks[work].append(peak_memory(session, session.value("SELECT pg_backend_pid()"), sql.format(step)))
    for work, (small, large) in peaks.items():
        print(f"| {work} | {small} MB | {large} MB |")

    bench.restart({"firn.memory_limit": "256MB"})
    bench.create("ice", "partition_by = 'bucket(1000, user_id)'")
    peak = peak_memory(bench.session, bench.cluster.engine_pid(), "INSERT INTO ice SELECT * FROM source")
    bench.check(CHECKSUM, "ice", "source")
    print(f"\nLoading 1,000 interleaved partitions with firn.memory_limit = 256MB, the engine peaks at {peak} MB.")
    bench.restart({})
