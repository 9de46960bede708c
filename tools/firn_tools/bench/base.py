"""What every part of the benchmark uses."""

import statistics
import threading
import time
from collections.abc import Callable, Mapping

from firn_tools.cluster import Cluster, Session, process_memory
from firn_tools.datasets import EVENT_COLUMNS, events_query

SETTINGS = {"shared_buffers": "4GB", "max_wal_size": "16GB", "checkpoint_timeout": "1h", "autovacuum": "off"}
BY_MONTH = "partition_by = 'month(event_time)'"
GROUPED = "SELECT event_type, count(*), sum(user_id) FROM {} GROUP BY 1 ORDER BY 1"
CHECKSUM = "SELECT count(*), sum(event_id), sum(user_id), count(payload) FROM {}"
MEGABYTE = 1 << 20

Trial = Callable[[], float]


class Bench:
    def __init__(self, cluster: Cluster, rows: int, runs: int) -> None:
        self.cluster = cluster
        self.session = cluster.connect()
        self.rows = rows
        self.runs = runs
        self.session.run(f"CREATE TABLE source AS {events_query(rows)}")
        self.session.run("VACUUM (FREEZE, ANALYZE) source")

    def timed(self, sql: str) -> float:
        start = time.perf_counter()
        self.session.run(sql)
        return time.perf_counter() - start

    def create(self, table: str, options: str | None) -> None:
        """An Iceberg table with `options`, or with None a heap table."""
        storage = "" if options is None else f"USING iceberg WITH ({options})"
        self.session.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({EVENT_COLUMNS}) {storage}")
        self.session.run("CHECKPOINT")

    def load(self, table: str, options: str | None, step: int = 1) -> float:
        self.create(table, options)
        condition = f"WHERE event_id % {step} = 0" if step > 1 else ""
        return self.timed(f"INSERT INTO {table} SELECT * FROM source {condition}")

    def check(self, query: str, table: str, twin: str) -> None:
        if self.session.rows(query.format(table)) != self.session.rows(query.format(twin)):
            raise SystemExit(f"{table} and {twin} differ in: {query}")

    def compare(self, work: str, ours: Trial, baseline_name: str, baseline: Trial, quick: bool = False) -> None:
        pairs = [(ours(), baseline()) for _ in range(self.runs * (7 if quick else 1))]
        a, b = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
        print(f"| {work} | {a:,.0f} ms | {baseline_name} | {b:,.0f} ms | {a / b:.2f} |", flush=True)

    def restart(self, settings: Mapping[str, str]) -> None:
        self.cluster.stop()
        self.cluster.settings = {**SETTINGS, **settings}
        self.cluster.start()
        self.session = self.cluster.connect()


def peak_memory(session: Session, pid: int, sql: str) -> int:
    """Of process `pid` while `sql` runs, in MB, sampled every 5 ms. Shared buffers do not count."""
    worker = threading.Thread(target=session.run, args=(sql,))
    worker.start()
    peak = 0
    while worker.is_alive():
        peak = max(peak, process_memory(pid, "RssAnon"))
        time.sleep(0.005)
    session.value("SELECT 1")
    return peak // MEGABYTE
