"""Ten times the rows."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from firn_tools.bench.base import BY_MONTH, CHECKSUM, GROUPED, Bench, peak_memory
from firn_tools.cluster import process_memory


def growth(bench: Bench) -> None:
    print("\n| Rows | Load, per row | Group, per row | The backend's peak | The engine's peak |\n|--:|--:|--:|--:|--:|")
    for copies in (1, 10):
        bench.restart({})
        bench.create("ice", BY_MONTH)
        load = "INSERT INTO ice " + " UNION ALL ".join(["TABLE source"] * copies)
        start = time.perf_counter()
        backend = peak_memory(bench.session, bench.session.value("SELECT pg_backend_pid()"), load)
        rows, seconds = bench.rows * copies, time.perf_counter() - start
        if bench.session.rows(CHECKSUM.format("ice"))[0] != tuple(
            copies * n for n in bench.session.rows(CHECKSUM.format("source"))[0]
        ):
            raise SystemExit("the load lost rows")
        scan = statistics.median(bench.timed(GROUPED.format("ice")) for _ in range(5))
        engine = process_memory(bench.cluster.engine_pid(), "VmHWM") >> 20
        print(
            f"| {rows:,} | {seconds / rows * 1e9:.0f} ns | {scan / rows * 1e9:.1f} ns | {backend} MB | {engine} MB |",
            flush=True,
        )

    short = "SELECT count(*) FROM ice WHERE event_time < '2025-01-02'"
    alone = statistics.median(bench.timed(short) for _ in range(9))
    start = time.perf_counter()
    long, beside = (
        ThreadPoolExecutor(1).submit(bench.cluster.connect().run, "SELECT count(DISTINCT payload) FROM ice"),
        [],
    )
    while not long.done():
        beside.append(bench.timed(short))
    long.result()
    seconds, limit = time.perf_counter() - start, bench.timed("SELECT * FROM ice LIMIT 10")
    print(
        f"\nOn those rows, a query of {alone * 1000:.0f} ms takes {statistics.median(beside) * 1000:.0f} ms, "
        f"and at most {max(beside) * 1000:.0f} ms, beside one of {seconds:.0f} s. LIMIT 10 takes {limit * 1000:.0f} ms."
    )
