"""Tables with a write buffer."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from firn_tools.bench.base import BY_MONTH, CHECKSUM, GROUPED, MEGABYTE, Bench, medians
from firn_tools.bench.clients import start_pgbench, transactions_per_second
from firn_tools.datasets import EVENT_COLUMNS
from firn_tools.faulty_proxy import running_proxy

BUFFERED = f"{BY_MONTH}, write_buffer = true"
NEW_EVENT = """INSERT INTO {} VALUES (nextval('ids'), now(), 1, 'view', '{{"page": "/p/1", "ms": 12}}')"""
RUN_SECONDS = 8
BUFFERED_ROWS = 50_000
STEADY_MINUTES, STEADY_REPORTS = 30, 10
# Of fifty transactions, one also updates a recent row and one deletes one. Many of those rows are in files by then.
STEADY_SCRIPT = f"""
{NEW_EVENT.format("ice")} RETURNING event_id \\gset
\\set roll random(1, 50)
\\set earlier :event_id - random(1, 200000)
\\if :roll = 1
UPDATE ice SET user_id = user_id + 1 WHERE event_id = :earlier;
\\elif :roll = 2
DELETE FROM ice WHERE event_id = :earlier;
\\endif
"""
CONTROL_SCRIPT = "INSERT INTO twin VALUES (1, now(), 1, 'view', '{}')"


@contextmanager
def on_store(bench: Bench, is_remote: bool) -> Iterator[str]:
    """Yields the store's name. The bucket is 30 ms away."""
    if not is_remote:
        yield "A folder"
        return
    direct = bench.cluster.environment
    with running_proxy(bench.minio.url) as proxy, proxy.faults(lambda _: "delay"):
        bench.cluster.environment = {**direct, "AWS_ENDPOINT_URL": proxy.url}
        bench.restart({})
        bench.use_bucket(True)
        yield "MinIO, 30 ms added"
        bench.session.run("DROP TABLE ice")
    bench.cluster.environment = direct
    bench.restart({})
    bench.use_bucket(False)


def insert_rate(bench: Bench, table: str, clients: int, is_synchronous: bool) -> float:
    """Rows a second, up to the end of a last flush."""
    bench.create(table, BUFFERED if table == "ice" else None)
    options = [f"--client={clients}", f"--time={RUN_SECONDS}"]
    start = time.perf_counter()
    transactions_per_second(bench.cluster, NEW_EVENT.format(table), *options, is_synchronous=is_synchronous)
    if table == "ice":
        bench.session.run("SELECT firn.flush('ice')")
    seconds = time.perf_counter() - start
    return float(bench.session.value(f"SELECT count(*) FROM {table}") / seconds)


def buffered_inserts(bench: Bench) -> None:
    print("\n| One-row inserts a second | Clients | `synchronous_commit` | Buffered | Heap | Ratio | Target |")
    print("|---|--:|---|--:|--:|--:|--:|")
    bench.session.run("CREATE SEQUENCE IF NOT EXISTS ids")
    for is_remote in (False, True):
        with on_store(bench, is_remote) as store:
            for clients, is_synchronous in ((1, True), (16, True), (1, False), (16, False)):
                trials = [partial(insert_rate, bench, table, clients, is_synchronous) for table in ("ice", "twin")]
                ours, heap = medians(trials[0], trials[1], bench.runs)
                setting = "on" if is_synchronous else "off"
                print(
                    f"| {store} | {clients} | {setting} | {ours:,.0f} | {heap:,.0f} | {ours / heap:.2f} | 0.8 |",
                    flush=True,
                )


def buffered_scans(bench: Bench) -> None:
    print(
        f"\n| Grouped scan | With {BUFFERED_ROWS:,} buffered rows | With none | Ratio | Target |\n|---|--:|--:|--:|--:|"
    )
    for is_remote in (False, True):
        with on_store(bench, is_remote) as store:
            for table in ("ice", "clean"):
                bench.load(table, f"{BUFFERED}, flush_interval = '1 hour'")
            for first in range(0, BUFFERED_ROWS, 5000):
                bench.session.run(f"INSERT INTO ice SELECT * FROM source WHERE event_id - {first} BETWEEN 1 AND 5000")
            if bench.session.value("SELECT buffered_rows FROM firn.buffer_status('ice')") != BUFFERED_ROWS:
                raise SystemExit("the rows have left the buffer")
            twin = f"(TABLE source UNION ALL SELECT * FROM source WHERE event_id <= {BUFFERED_ROWS}) s"
            bench.check(GROUPED, "ice", twin)
            scans = [partial(bench.timed, GROUPED.format(table)) for table in ("ice", "clean")]
            ours, clean = medians(scans[0], scans[1], bench.runs * 14)
            print(f"| {store} | {ours * 1000:.0f} ms | {clean * 1000:.0f} ms | {ours / clean:.2f} | 1.25 |", flush=True)


def buffered_large_statements(bench: Bench) -> None:
    print("\n| Large statements | With a buffer | With none | Ratio |\n|---|--:|--:|--:|")
    every_tenth = f"generate_series(1, {bench.rows}, 10) i"
    statements = {
        "Load": "INSERT INTO {} TABLE source",
        "Update 10%": "UPDATE {} SET user_id = user_id + 1 WHERE event_id % 10 = 0",
        "Update 10% through a join": f"UPDATE {{}} SET user_id = i FROM {every_tenth} WHERE event_id = i",
        "Delete a month": "DELETE FROM {} WHERE event_time < '2025-02-01'",
    }
    times: dict[tuple[str, str], list[float]] = {}
    for _ in range(bench.runs):
        for table, options in (("ice", BUFFERED), ("plain", BY_MONTH)):
            bench.create(table, options)
            for work, sql in statements.items():
                times.setdefault((work, table), []).append(bench.timed(sql.format(table)))
        bench.check(CHECKSUM, "ice", "plain")
    for work in statements:
        ours, plain = (statistics.median(times[work, table]) for table in ("ice", "plain"))
        print(f"| {work} | {ours * 1000:,.0f} ms | {plain * 1000:,.0f} ms | {ours / plain:.2f} |", flush=True)


def updates_beside_an_archive(bench: Bench) -> None:
    """By id alone, which prunes no partition. The archive has no write buffer."""
    print("\n| Updates of heap rows through the parent, a second | With an archive | All in heap | Ratio |")
    print("|---|--:|--:|--:|")
    first_recent = bench.session.value("SELECT min(event_id) FROM source WHERE event_time >= '2025-12-01'")
    for parent, method in (("tiered", "iceberg"), ("all_heap", "heap")):
        bench.session.run(
            f"""DROP TABLE IF EXISTS {parent}; CREATE TABLE {parent} ({EVENT_COLUMNS}) PARTITION BY RANGE (event_time);
                CREATE TABLE {parent}_old PARTITION OF {parent}
                    FOR VALUES FROM (MINVALUE) TO ('2025-12-01') USING {method};
                CREATE TABLE {parent}_new PARTITION OF {parent} DEFAULT;
                INSERT INTO {parent} TABLE source; CREATE INDEX ON {parent} (event_id); ANALYZE {parent}"""
        )
    script = (
        f"\\set id random({first_recent}, {bench.rows})\nUPDATE {{}} SET user_id = user_id + 1 WHERE event_id = :id;\n"
    )
    for clients in (1, 16):
        rates = [
            partial(
                transactions_per_second,
                bench.cluster,
                script.format(parent),
                f"--client={clients}",
                "--time=4",
                is_synchronous=True,
            )
            for parent in ("tiered", "all_heap")
        ]
        ours, heap = medians(rates[0], rates[1], bench.runs)
        print(f"| From {clients} at once | {ours:,.0f} | {heap:,.0f} | {ours / heap:.2f} |", flush=True)
    bench.session.run("DROP TABLE tiered, all_heap")


def buffered_steady_writes(bench: Bench) -> None:
    bench.restart({"autovacuum": "on"})
    bench.session.run("CREATE SEQUENCE IF NOT EXISTS ids")
    bench.create("ice", BUFFERED)
    bench.create("twin", None)
    print("\n| Minutes | Transactions a second | Heap's, just after | Largest buffer | Largest marks | Most files |")
    print("|--:|--:|--:|--:|--:|--:|")
    sample = """SELECT (pg_stat_file(pg_relation_filepath('ice'))).size, pg_total_relation_size('firn.row_marks'),
                       data_files + position_delete_files FROM firn.summary('ice')"""
    seconds = STEADY_MINUTES * 60 // STEADY_REPORTS
    for report in range(1, STEADY_REPORTS + 1):
        writers = start_pgbench(bench.cluster, STEADY_SCRIPT, "--client=8", f"--time={seconds}", is_synchronous=True)
        samples = []
        while writers.poll() is None:
            samples += bench.session.rows(sample)
            time.sleep(1)
        output = writers.communicate()[0]
        if writers.returncode != 0 or "number of failed transactions: 0 " not in output:
            raise SystemExit(f"a writer failed:\n{output}")
        heap, marks, files = map(max, zip(*samples, strict=True))
        rate = float(output.split("tps = ")[1].split()[0])
        # The speed of a shared machine drifts too.
        control = transactions_per_second(bench.cluster, CONTROL_SCRIPT, "--client=8", "--time=3", is_synchronous=True)
        sizes = f"{heap / MEGABYTE:.0f} MB | {marks / MEGABYTE:.1f} MB"
        print(f"| {report * seconds // 60} | {rate:,.0f} | {control:,.0f} | {sizes} | {files} |", flush=True)
    bench.restart({})
