"""Moving partitions to an archive, and what that costs the application."""

import re
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from firn_tools.bench.base import BY_MONTH, CHECKSUM, MEGABYTE, Bench
from firn_tools.bench.clients import longest_transaction, start_pgbench, stop_pgbench, transactions_per_second
from firn_tools.bench.pauses import PauseWatch
from firn_tools.datasets import EVENT_COLUMNS

HOT = "'2026-01-15'"
INSERT = f"\\set id random(1, 100000)\nINSERT INTO {{}} VALUES (:id, {HOT}, :id, 'view', NULL);\n"
LOOKUP = f"\\set id random(1, 100000)\nSELECT * FROM {{}} WHERE event_id = :id AND event_time >= {HOT};\n"
HOT_CLIENT = "SET log_lock_waits = on; SET deadlock_timeout = 1;\n" + (INSERT + LOOKUP).format("tiered", "tiered")


def create_tiers(bench: Bench, table: str, step: int, partitions: int = 1) -> None:
    """Old partitions with every `step`th event, and a hot one."""
    bounds = [datetime(2025, 1, 1) + timedelta(days=365) * i / partitions for i in range(partitions + 1)]
    old = "".join(
        f"CREATE TABLE {table}_old{i} PARTITION OF {table} FOR VALUES FROM ('{start}') TO ('{end}');"
        for i, (start, end) in enumerate(pairwise(bounds))
    )
    bench.session.run(
        f"""DROP TABLE IF EXISTS {table}, {table}_archive;
            CREATE TABLE {table} ({EVENT_COLUMNS}) PARTITION BY RANGE (event_time);
            {old}
            CREATE TABLE {table}_hot PARTITION OF {table} FOR VALUES FROM ('2026-01-01') TO ('2027-01-01');
            CREATE TABLE {table}_rest PARTITION OF {table} DEFAULT;
            INSERT INTO {table} SELECT * FROM source WHERE event_id % {step} = 0;
            INSERT INTO {table} SELECT i, {HOT}, i FROM generate_series(1, 100000) i;
            CREATE INDEX ON {table} (event_id); ANALYZE {table};
            CREATE TABLE {table}_archive (LIKE {table}) USING iceberg WITH ({BY_MONTH})"""
    )
    bench.session.run("CHECKPOINT")


def archive(bench: Bench, table: str) -> float:
    return bench.timed(f"CALL firn.archive_partitions('{table}', '{table}_archive', '2026-01-01', attach => true)")


def hot_partitions(bench: Bench) -> None:
    for table in ("tiered", "plain"):
        create_tiers(bench, table, 100)
    archive(bench, "tiered")

    def trial(script: str, protocol: str) -> float:
        return 2000 / transactions_per_second(bench.cluster, script, "--transactions", "2000", "--protocol", protocol)

    def compare(work: str, script: str, protocol: str) -> None:
        bench.compare(
            f"2,000 {work} on a hot partition, {protocol} protocol",
            lambda: trial(script.format("tiered"), protocol),
            "no archive",
            lambda: trial(script.format("plain"), protocol),
            quick=True,
            target=1.1,
        )

    for protocol in ("simple", "prepared"):
        compare("lookups", LOOKUP, protocol)
        compare("inserts", INSERT, protocol)


class Stalls(NamedTuple):
    """In milliseconds."""

    longest_transaction: float
    longest_wait: float
    longest_pause: float
    watched: float


def watch_client(bench: Bench, script: str, meanwhile: Callable[[], object]) -> Stalls:
    """What a client that runs `script` goes through, from a second before `meanwhile` to a second after."""
    logged = len(bench.cluster.log())
    pauses = PauseWatch()
    client = start_pgbench(bench.cluster, script, "--time", "86400", "--log")
    try:
        time.sleep(1)
        start = time.perf_counter()
        meanwhile()
        watched = time.perf_counter() - start
        time.sleep(1)
    finally:
        stop_pgbench(client)
        longest_pause = pauses.finish()
    longest = longest_transaction(bench.cluster, client)
    waits = re.findall(r"acquired .* after (.*) ms", bench.cluster.log()[logged:])
    return Stalls(longest, max(map(float, waits), default=0), longest_pause, watched * 1000)


def stalls_of_a_move(bench: Bench, step: int, partitions: int) -> Stalls:
    """The partitions have never been vacuumed, which is the mover's worst case."""

    def trial() -> Stalls:
        create_tiers(bench, "tiered", step, partitions)
        return watch_client(bench, HOT_CLIENT, lambda: archive(bench, "tiered"))

    return Stalls(*map(median, zip(*(trial() for _ in range(bench.runs)), strict=True)))


def stall_at_rest(bench: Bench, milliseconds: float) -> float:
    bench.session.run("CHECKPOINT")
    trials = (watch_client(bench, HOT_CLIENT, lambda: time.sleep(milliseconds / 1000)) for _ in range(bench.runs))
    return median(trial.longest_transaction for trial in trials)


def archiving(bench: Bench) -> None:
    print(
        "\n| Rows in a partition | Heap, with an index | Iceberg | Rows a second | If never vacuumed "
        "| Longest wait for a lock | Longest stall | The machine's own pause | With no move "
        "| While all rows move in such partitions |\n" + "|--:" * 10 + "|"
    )
    for step in (100, 10, 1):
        create_tiers(bench, "tiered", step)
        bench.session.run("VACUUM tiered")
        before = bench.session.value("SELECT pg_total_relation_size('tiered_old0')")
        seconds = archive(bench, "tiered")
        bench.check(CHECKSUM, "tiered_archive", f"(SELECT * FROM source WHERE event_id % {step} = 0) s")
        rows, after = bench.session.rows("SELECT count(*), pg_table_size('tiered_archive') FROM tiered_archive")[0]
        one = stalls_of_a_move(bench, step, 1)
        # The longest of more samples is longer, so there are two controls: the same time, and the same rows.
        at_rest = stall_at_rest(bench, one.watched)
        overall = one if step == 1 else stalls_of_a_move(bench, 1, step)
        times = (one.longest_wait, one.longest_transaction, one.longest_pause, at_rest, overall.longest_transaction)
        cells = [
            f"{rows:,}",
            *(f"{size / MEGABYTE:,.1f} MB" for size in (before, after)),
            *(f"{rows / taken:,.0f}" for taken in (seconds, one.watched / 1000)),
            *(f"{ms:,.0f} ms" for ms in times),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
