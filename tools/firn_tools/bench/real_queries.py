"""Whole sets of queries, as analysts and their tools write them, under a collation of ICU's and one of libc's.

Their tables and texts are in workloads/. Each answer is checked against a heap twin.
"""

import math
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from firn_tools.bench.base import Bench, medians, timed
from firn_tools.bench.clients import DuckDb
from firn_tools.cluster import Session
from firn_tools.locales import libc_en_us

FOLDER = Path(__file__).with_name("workloads")
# What is too regular to be worth spelling out in those files.
REPEATED = {
    ":codes": ", ".join(f"skew(n, {100 + i}, {2 + i * i})::smallint AS code_{i}" for i in range(80)),
    ":sums": ", ".join(f"sum(screen_height + {i})" for i in range(80)),
}


@dataclass(frozen=True)
class Workload:
    name: str
    large_table: str
    rows_per_event: float
    options: str = ""

    def text(self, part: str) -> str:
        text = (FOLDER / f"{self.name}_{part}.sql").read_text()
        for placeholder, sql in REPEATED.items():
            text = text.replace(placeholder, sql)
        return text

    def queries(self) -> dict[str, str]:
        """By the comment above each."""
        return dict(re.findall(r"^-- (.*?)\n(.*?);$", self.text("queries"), re.MULTILINE | re.DOTALL))

    def load(self, session: Session, events: int) -> None:
        """Every table is in the schema `heap`. The large one is also in `public`, in Iceberg."""
        session.run("CREATE SCHEMA heap; SET search_path = heap")
        session.run((FOLDER / "generators.sql").read_text())
        session.run(self.text("tables").replace(":rows", str(int(events * self.rows_per_event))))
        options = f"WITH ({self.options})" if self.options else ""
        session.run(f"CREATE TABLE public.{self.large_table} USING iceberg {options} AS TABLE heap.{self.large_table}")
        session.run("VACUUM (FREEZE, ANALYZE)")
        session.run("CHECKPOINT")


WEB = Workload("web", "views", 0.4)
ORDERS = Workload("orders", "steps", 1, "partition_by = 'month(done_at)'")
DASHBOARD = Workload("dashboard", "sales", 0.4, "partition_by = 'month(created_at)'")


@dataclass(frozen=True)
class Database:
    provider: str
    ours: Session
    heap: Session

    def check(self, sql: str) -> int:
        """Returns the number of rows."""
        ours, expected = self.ours.rows(sql), self.heap.rows(sql)
        if ours != expected:
            raise SystemExit(f"Iceberg and heap differ in: {sql}")
        return len(ours)


@contextmanager
def database(bench: Bench, workload: Workload, provider: str) -> Iterator[Database]:
    locale = f"LOCALE '{libc_en_us()}'" if provider == "libc" else "ICU_LOCALE 'en-US'"
    bench.session.run(f"CREATE DATABASE workload TEMPLATE template0 LOCALE_PROVIDER {provider} {locale}")
    ours, heap = bench.cluster.connect("workload"), bench.cluster.connect("workload")
    heap.run("CREATE EXTENSION pg_firn")
    workload.load(heap, bench.rows)
    ours.run("SET search_path = public, heap")
    yield Database(provider, ours, heap)
    bench.session.run("DROP DATABASE workload WITH (FORCE)")


def show_to_duckdb(duckdb: DuckDb, session: Session, workload: Workload, scratch: Path) -> None:
    """It reads the large table's files, and gets the heap tables as tables of its own."""
    files = f"{session.table_folder(workload.large_table)}/data/*.parquet"
    duckdb.run(f"CREATE VIEW {workload.large_table} AS FROM read_parquet('{files}')")
    duckdb.run('CREATE MACRO "@>"(whole, part) AS json_contains(whole, part)')
    for table in session.column("SELECT tablename FROM pg_tables WHERE schemaname = 'heap'"):
        if table != workload.large_table:
            session.run(f"COPY heap.{table} TO '{scratch}' (FORMAT csv, HEADER)")
            duckdb.run(f"CREATE TABLE {table} AS FROM read_csv('{scratch}')")


def report(bench: Bench, title: str, baseline: str, times: dict[str, tuple[float, float]], limit: float) -> None:
    """The query with the worst ratio, and any other above `limit`."""
    slowest = sorted(times, key=lambda name: times[name][1] / times[name][0])
    for name in slowest[:1] + [name for name in slowest[1:] if times[name][0] > limit * times[name][1]]:
        bench.report(f"{title}: {name}", baseline, *times[name], limit)


def against_duckdb(bench: Bench, workload: Workload, title: str) -> None:
    for provider in ("icu", "libc"):
        with database(bench, workload, provider) as db, closing(DuckDb()) as duckdb:
            show_to_duckdb(duckdb, db.ours, workload, bench.cluster.folder / "rows.csv")
            times = {}
            for name, sql in workload.queries().items():
                # It sorts text by its bytes, so it may choose other rows.
                if db.check(sql) != len(duckdb.run(sql)):
                    raise SystemExit(f"duckdb gave another number of rows for: {sql}")
                times[name] = medians(partial(timed, db.ours, sql), partial(duckdb.timed, sql), 3 * bench.runs)
            ours, theirs = map(math.fsum, zip(*times.values(), strict=True))
            bench.report(f"{title}, {provider}, {len(times)} queries in total", "duckdb", ours, theirs, 1.0)
            report(bench, f"{title}, {provider}", "duckdb", times, 1.5)


def web_analytics(bench: Bench) -> None:
    against_duckdb(bench, WEB, "Web analytics")


def orders_and_events(bench: Bench) -> None:
    against_duckdb(bench, ORDERS, "Orders")


def dashboards(bench: Bench) -> None:
    for provider in ("icu", "libc"):
        with database(bench, DASHBOARD, provider) as db:
            times = {}
            for name, sql in DASHBOARD.queries().items():
                db.check(sql)
                times[name] = medians(partial(timed, db.ours, sql), partial(timed, db.heap, sql), bench.runs)
            ours, theirs = map(math.fsum, zip(*times.values(), strict=True))
            bench.report(f"Dashboards, {provider}, {len(times)} queries in total", "heap", ours, theirs, None)
            report(bench, f"Dashboards, {provider}", "heap", times, 0.5)
