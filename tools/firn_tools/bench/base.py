"""What every part of the benchmark uses."""

import statistics
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from firn_tools.cluster import Cluster, Session, process_memory
from firn_tools.datasets import EVENT_COLUMNS, events_query
from firn_tools.minio_server import Minio

SETTINGS = {"shared_buffers": "4GB", "max_wal_size": "16GB", "checkpoint_timeout": "1h", "autovacuum": "off"}
BY_MONTH = "partition_by = 'month(event_time)'"
GROUPED = "SELECT event_type, count(*), sum(user_id) FROM {} GROUP BY 1 ORDER BY 1"
CHECKSUM = "SELECT count(*), sum(event_id), sum(user_id), count(payload) FROM {}"
MEGABYTE = 1 << 20

Trial = Callable[[], float]


@dataclass(frozen=True)
class Result:
    work: str
    baseline: str
    is_remote: bool
    ratio: float
    target: float | None


class Bench:
    def __init__(self, cluster: Cluster, minio: Minio, rows: int, runs: int) -> None:
        self.cluster = cluster
        self.minio = minio
        self.is_remote = False
        self.results: list[Result] = []
        self.session = cluster.connect()
        self.rows = rows
        self.runs = runs
        self.session.run(f"CREATE TABLE source AS {events_query(rows)}")
        self.session.run("VACUUM (FREEZE, ANALYZE) source")

    def use_bucket(self, is_remote: bool) -> None:
        """For the tables that this session makes from now on."""
        self.is_remote = is_remote
        self.session.run(f"SET firn.default_location_prefix = {"'s3://lake/w'" if is_remote else 'DEFAULT'}")

    def parquet_source(self, table: str) -> str:
        """For the duckdb program, which has no S3 client here and so reads a copy of a bucket's files."""
        folder = self.session.table_folder(table)
        if self.is_remote:
            key, folder = str(Path(*folder.parts[1:])), self.cluster.folder / folder.name
            (folder / "data").mkdir(parents=True, exist_ok=True)
            fs.copy_files(f"{key}/data", f"{folder}/data", source_filesystem=self.minio.files)
        return f"read_parquet('{folder}/data/*.parquet')"

    def timed(self, sql: str) -> float:
        return timed(self.session, sql)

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

    def compare(
        self,
        work: str,
        ours: Trial,
        baseline_name: str,
        baseline: Trial,
        quick: bool = False,
        target: float | None = None,
    ) -> None:
        self.report(work, baseline_name, *medians(ours, baseline, self.runs * (7 if quick else 1)), target)

    def report(self, work: str, baseline_name: str, ours: float, baseline: float, target: float | None) -> None:
        self.results.append(Result(work, baseline_name, self.is_remote, ours / baseline, target))
        times = [f"{seconds * 1000:,.{1 if seconds < 0.02 else 0}f} ms" for seconds in (ours, baseline)]
        print(
            f"| {work} | {times[0]} | {baseline_name} | {times[1]} | {ours / baseline:.2f} | {target or ''} |",
            flush=True,
        )

    def restart(self, settings: Mapping[str, str]) -> None:
        self.cluster.stop()
        self.cluster.remove_disk_cache()
        self.cluster.settings = {**SETTINGS, **settings}
        self.cluster.start()
        self.session = self.cluster.connect()


def timed(session: Session, sql: str) -> float:
    start = time.perf_counter()
    session.run(sql)
    return time.perf_counter() - start


def medians(ours: Trial, baseline: Trial, runs: int) -> tuple[float, float]:
    pairs = [(ours(), baseline()) for _ in range(runs)]
    return statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)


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
