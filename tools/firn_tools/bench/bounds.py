"""What must not grow faster than the work: metadata on disk, and a backend's costs for each partition."""

import statistics
import threading
from pathlib import Path

from firn_tools.bench.base import MEGABYTE, Bench, peak_memory

COMMITS = 2000
PARTITIONS = 500
INTERLEAVED_ROWS = 9000  # For each partition: more than a backend keeps before it opens a stream.


def bytes_on_disk(folder: Path) -> int:
    """Whole blocks, as du counts them."""
    total = 0
    for path in folder.glob("*/*"):
        try:
            total += path.stat().st_blocks * 512
        except FileNotFoundError:
            continue
    return total


def metadata_growth(bench: Bench) -> None:
    print("\n| One-row commits | The 50th | The last | Most on disk meanwhile | After VACUUM |\n|--:|--:|--:|--:|--:|")
    for commits in (COMMITS, 10 * COMMITS):
        bench.restart({"autovacuum": "on"})
        bench.session.run("DROP TABLE IF EXISTS tiny; CREATE TABLE tiny (id int) USING iceberg")
        folder = bench.session.table_folder("tiny")
        times, most = [], 0
        for number in range(commits):
            times.append(bench.timed(f"INSERT INTO tiny VALUES ({number})"))
            if (number + 1) % (commits // 10) == 0:
                most = max(most, bytes_on_disk(folder))
        bench.session.run("VACUUM tiny")
        if bench.session.value("SELECT sum(id) FROM tiny") != commits * (commits - 1) // 2:
            raise SystemExit("the commits lost rows")
        early, late = (statistics.median(part) * 1000 for part in (times[25:75], times[-50:]))
        sizes = [f"{size / MEGABYTE:,.0f} MB" for size in (most, bytes_on_disk(folder))]
        print(f"| {commits:,} | {early:.1f} ms | {late:.1f} ms | {' | '.join(sizes)} |", flush=True)
    bench.restart({})


def most_descriptors(pid: int, is_done: threading.Event, counts: list[int]) -> None:
    while not is_done.wait(0.02):
        counts.append(len(list(Path(f"/proc/{pid}/fd").iterdir())))


def many_partitions(bench: Bench) -> None:
    scans = {
        "Aggregate": "SELECT count(*), sum(id) FROM parts WHERE v <> ''",
        "Rows": "SELECT * FROM parts WHERE id % 1000 = 0",
        "With `tableoid`": "SELECT tableoid, id FROM parts WHERE id % 1000 = 0",
        "DELETE of no row": "DELETE FROM parts WHERE id < 0",
    }
    print(f"\n| Partitions | Kind | Load: memory | Descriptors | {' | '.join(scans)} |\n|--:|---|{'--:|' * 6}")
    for count in (PARTITIONS, 10 * PARTITIONS):
        for method in ("iceberg", "heap"):
            bench.restart({"max_locks_per_transaction": "512"})
            bench.session.run("CREATE TABLE parts (k int, id bigint, v text) PARTITION BY LIST (k)")
            for k in range(count):
                bench.session.run(f"CREATE TABLE parts{k} PARTITION OF parts FOR VALUES IN ({k}) USING {method}")
            rows = f"INSERT INTO parts SELECT i % {count}, i, 'v' || i FROM (SELECT generate_series(1, {{}}) AS i) s"

            loader, is_done, counts = bench.cluster.connect(), threading.Event(), [0]
            pid = loader.value("SELECT pg_backend_pid()")
            threading.Thread(target=most_descriptors, args=(pid, is_done, counts)).start()
            memory = peak_memory(loader, pid, rows.format(count * INTERLEAVED_ROWS))
            is_done.set()
            if loader.value("SELECT count(*) FROM parts") != count * INTERLEAVED_ROWS:
                raise SystemExit("the load lost rows")
            loader.close()

            # With few rows in each, the time is that of the partitions.
            bench.session.run(f"TRUNCATE parts; {rows.format(count * 10)}")
            each = [statistics.median(bench.timed(scan) for _ in range(5)) / count for scan in scans.values()]
            times = " | ".join(f"{seconds * 1000:.2f} ms" for seconds in each)
            print(f"| {count:,} | {method} | {memory} MB | {max(counts)} | {times} |", flush=True)
            bench.session.run("DROP TABLE parts; SET firn.file_retention = 0")
            bench.session.run("VACUUM")
    bench.restart({})
