"""What VACUUM and the worker achieve."""

import statistics
import time

from firn_tools.bench.base import BY_MONTH, CHECKSUM, GROUPED, MEGABYTE, Bench, peak_memory

COMMITS, COMMIT_ROWS = 2000, 100
STEADY_SECONDS, STEADY_REPORTS = 15, 6


def summary(bench: Bench, column: str) -> int:
    return int(bench.session.value(f"SELECT {column} FROM firn.summary('ice')"))


def vacuuming(bench: Bench) -> None:
    bench.load("ice", BY_MONTH)
    bench.session.run("CREATE TABLE late AS SELECT * FROM source WHERE event_id % 20 = 0 ORDER BY event_id")
    bench.session.run("ALTER TABLE late ADD n serial PRIMARY KEY")
    columns = "event_id, event_time, user_id, event_type, payload"
    for commit in range(COMMITS):
        rows = f"n > {commit * COMMIT_ROWS} AND n <= {(commit + 1) * COMMIT_ROWS}"
        bench.session.run(f"INSERT INTO ice SELECT {columns} FROM late WHERE {rows}")
        if commit % 10 == 0:
            bench.session.run(f"DELETE FROM ice WHERE event_id = {commit * bench.rows // COMMITS + 1}")
    bench.create("fresh", BY_MONTH)
    bench.session.run("INSERT INTO fresh TABLE ice")

    def compare(work: str, target: float | None) -> None:
        bench.check(GROUPED, "ice", "fresh")
        bench.compare(
            f"Grouped scan {work}, {summary(bench, 'data_files'):,} files",
            lambda: bench.timed(GROUPED.format("ice")),
            "a fresh load",
            lambda: bench.timed(GROUPED.format("fresh")),
            quick=True,
            target=target,
        )

    compare("after 2,000 commits and 200 deletes", None)
    seconds = bench.timed("VACUUM ice")
    compare(f"after a VACUUM of {seconds:.1f} s", 1.1)


def steady_writes(bench: Bench) -> None:
    bench.restart(
        {"autovacuum": "on", "autovacuum_naptime": "2", "firn.max_snapshot_age": "5", "firn.file_retention": "0"}
    )
    bench.create("ice", "compression = 'zstd'")
    print(
        "\n| Seconds of small writes | Commits | Most data files | Most files on disk | Median scan |\n"
        "|--:|--:|--:|--:|--:|"
    )
    commits = 0
    for report in range(1, STEADY_REPORTS + 1):
        end, samples = time.monotonic() + STEADY_SECONDS, []
        while time.monotonic() < end:
            for _ in range(10):
                commits += 1
                bench.session.run(f"INSERT INTO ice VALUES ({commits}, now(), 1, 'click', '{{}}')")
                time.sleep(0.02)
            bench.session.run(f"DELETE FROM ice WHERE event_id = {commits // 2}")
            on_disk = len(list(bench.session.table_folder("ice").glob("*/*")))
            samples.append((summary(bench, "data_files"), on_disk, bench.timed(GROUPED.format("ice"))))
        files, stored, scans = zip(*samples, strict=True)
        scan = statistics.median(scans) * 1000
        print(
            f"| {report * STEADY_SECONDS} | {commits:,} | {max(files)} | {max(stored):,} | {scan:.0f} ms |", flush=True
        )
    bench.restart({})


def compaction_memory(bench: Bench) -> None:
    bench.load("ice", "compression = 'none'")
    bench.session.run("ALTER TABLE ice SET (sort_by = 'user_id')")
    bench.restart({"firn.memory_limit": "256MB"})
    size = summary(bench, "bytes") // MEGABYTE
    peak = peak_memory(bench.session, bench.cluster.engine_pid(), "VACUUM FULL ice")
    bench.check(CHECKSUM, "ice", "source")
    if bench.session.value("SELECT operation FROM firn.snapshots('ice') WHERE is_current") != "replace":
        raise SystemExit("VACUUM FULL failed")
    print(f"\nSorting {size} MB of files by VACUUM FULL with firn.memory_limit = 256MB, the engine peaks at {peak} MB.")
    bench.restart({})
