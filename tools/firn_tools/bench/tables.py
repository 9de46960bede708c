"""`make bench`: pg_firn beside its baselines, on generated events. docs/performance.md gives the method."""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from psycopg2.extensions import QueryCanceledError

from firn_tools.cluster import Cluster, Session, process_memory, running_cluster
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

    def loading(self) -> None:
        self.compare(
            "Load from heap, by month",
            lambda: self.load("ice", BY_MONTH),
            "heap to heap",
            lambda: self.load("heap", None),
        )
        self.check(CHECKSUM, "ice", "heap")

    def duckdb_time(self, query: str, expected: str) -> float:
        """DuckDB's own timing of a warm run, which leaves out its start-up."""
        script = f"SET parquet_metadata_cache = true;\n.mode csv\n.headers off\n{query};\n.timer on\n{query};\n"
        output = subprocess.run(["duckdb"], input=script, capture_output=True, text=True, check=True).stdout
        if expected not in output:
            raise SystemExit(f"duckdb gave another answer:\n{output}")
        return float(re.findall(r"real ([\d.]+)", output)[-1])

    def scanning(self) -> None:
        self.load("ice", BY_MONTH)
        self.check(GROUPED, "ice", "source")
        files = f"read_parquet('{self.session.table_folder('ice')}/data/*.parquet')"
        answer = "\n".join(",".join(map(str, row)) for row in self.session.rows(GROUPED.format("source")))

        def ours() -> float:
            return self.timed(GROUPED.format("ice"))

        self.compare("Grouped scan", ours, "duckdb", lambda: self.duckdb_time(GROUPED.format(files), answer), True)
        self.compare("Grouped scan", ours, "heap", lambda: self.timed(GROUPED.format("source")))

    def scanning_with_deletes(self) -> None:
        self.load("ice", BY_MONTH)
        self.session.run("CREATE VIEW kept AS SELECT * FROM source WHERE event_id % 100 <> 0")
        self.session.run("CREATE VIEW feed AS SELECT *, 'D' AS op FROM source WHERE event_id % 100 = 0")
        delete = "DELETE FROM holed WHERE event_id % 100 = 0"
        for kind, version, statement in [
            ("position deletes", 2, delete),
            ("deletion vectors", 3, delete),
            ("equality deletes", 2, "SELECT firn.apply_changes('holed', 'feed', '{event_id}', 'op')"),
        ]:
            self.load("holed", f"{BY_MONTH}, format_version = {version}")
            self.session.run(statement)
            self.check(GROUPED, "holed", "kept")
            self.compare(
                f"Grouped scan, 1% gone by {kind}",
                lambda: self.timed(GROUPED.format("holed")),
                "no deletes",
                lambda: self.timed(GROUPED.format("ice")),
                quick=True,
            )

    def updating(self) -> None:
        def update(table: str, options: str | None) -> float:
            self.load(table, options)
            self.session.run(f"VACUUM {table}")
            self.session.run("CHECKPOINT")
            return self.timed(f"UPDATE {table} SET user_id = user_id + 1 WHERE event_id % 10 < 3")

        self.compare("Update 30%", lambda: update("ice", BY_MONTH), "heap", lambda: update("heap", None))
        self.check(CHECKSUM, "ice", "heap")

    def compare_sizes(self, work: str, statement: str) -> None:
        """For work whose cost should not follow the number of rows."""

        def trial(step: int) -> float:
            self.load("ice", BY_MONTH, step)
            return self.timed(statement)

        self.compare(work, lambda: trial(1), "a hundredth of the rows", lambda: trial(100))

    def metadata_changes(self) -> None:
        self.compare_sizes("Delete a month", "DELETE FROM ice WHERE event_time < '2025-02-01'")
        self.compare_sizes(
            "Add a column and widen it", "ALTER TABLE ice ADD n int DEFAULT 7; ALTER TABLE ice ALTER n TYPE bigint"
        )

    def cancelling(self) -> None:
        """From a statement's timeout until its thread in the engine has ended."""
        self.session.run("CREATE TABLE slow USING iceberg AS SELECT repeat(payload::text, 2) AS s FROM source")
        threads = Path(f"/proc/{self.cluster.engine_pid()}/task")
        delays = []
        for _ in range(self.runs):
            session = self.cluster.connect()
            session.run("SET statement_timeout = '200ms'")
            idle, start = len(list(threads.iterdir())), time.perf_counter()
            with suppress(QueryCanceledError):
                session.run("SELECT count(DISTINCT s) FROM slow WHERE s NOT LIKE '%_%_%_!'")
                raise SystemExit("the query to cancel was too quick")
            while len(list(threads.iterdir())) > idle:
                time.sleep(0.001)
            delays.append(time.perf_counter() - start - 0.2)
        print(f"\nAfter a statement timeout, the engine stops within {max(delays) * 1000:.0f} ms.")

    def memory(self) -> None:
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
            self.create("ice", BY_MONTH)
            for work, sql in works.items():
                session = self.cluster.connect()
                peaks[work].append(peak_memory(session, session.value("SELECT pg_backend_pid()"), sql.format(step)))
        for work, (small, large) in peaks.items():
            print(f"| {work} | {small} MB | {large} MB |")

        self.cluster.stop()
        self.cluster.settings = {**self.cluster.settings, "firn.memory_limit": "256MB"}
        self.cluster.start()
        self.session = self.cluster.connect()
        self.create("ice", "partition_by = 'bucket(1000, user_id)'")
        peak = peak_memory(self.session, self.cluster.engine_pid(), "INSERT INTO ice SELECT * FROM source")
        self.check(CHECKSUM, "ice", "source")
        print(f"\nLoading 1,000 interleaved partitions with firn.memory_limit = 256MB, the engine peaks at {peak} MB.")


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


def main() -> None:
    parts = ["loading", "scanning", "scanning_with_deletes", "updating", "metadata_changes", "cancelling", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=3, help="of each side; short queries get seven times as many")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()

    print(f"Generating {arguments.rows:,} events; {os.cpu_count()} cores...\n", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="pg_firn-bench-") as folder,
        running_cluster(Path(folder), SETTINGS) as cluster,
    ):
        bench = Bench(cluster, arguments.rows, arguments.runs)
        print("| Work | pg_firn | Baseline | Its time | Ratio |\n|---|--:|---|--:|--:|")
        for part in arguments.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
