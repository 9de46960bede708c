"""Moving partitions to an archive, and what that costs the application."""

import re
import time
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

from firn_tools.bench.base import BY_MONTH, CHECKSUM, MEGABYTE, Bench
from firn_tools.bench.clients import start_pgbench, transactions_per_second
from firn_tools.datasets import EVENT_COLUMNS

HOT = "'2026-01-15'"
INSERT = f"\\set id random(1, 100000)\nINSERT INTO {{}} VALUES (:id, {HOT}, :id, 'view', NULL);\n"
LOOKUP = f"\\set id random(1, 100000)\nSELECT * FROM {{}} WHERE event_id = :id AND event_time >= {HOT};\n"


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


def stalls(bench: Bench, step: int, partitions: int) -> tuple[float, float]:
    """The longest transaction and the longest wait for a lock, in milliseconds, of a client during a move."""
    create_tiers(bench, "tiered", step, partitions)
    logged = len(bench.cluster.log())
    script = "SET log_lock_waits = on; SET deadlock_timeout = 1;\n" + (INSERT + LOOKUP).format("tiered", "tiered")
    seconds = 3 + bench.rows / step / 600_000 + partitions / 20
    client = start_pgbench(bench.cluster, script, "--time", str(round(seconds)), "--log")
    time.sleep(1)
    archive(bench, "tiered")
    if client.poll() is not None:
        raise SystemExit("pgbench ended before the move did")
    client.communicate()
    log = bench.cluster.folder / f"pgbench_log.{client.pid}"
    waits = re.findall(r"acquired .* after (.*) ms", bench.cluster.log()[logged:])
    return max(int(line.split()[2]) for line in log.read_text().splitlines()) / 1000, max(map(float, waits), default=0)


def archiving(bench: Bench) -> None:
    print(
        "\n| Rows in a partition | Rows a second | Heap, with an index | Iceberg | Longest wait for a lock "
        "| Longest stall | The same, while all rows move in such partitions |\n|--:|--:|--:|--:|--:|--:|--:|"
    )
    for step in (100, 10, 1):
        create_tiers(bench, "tiered", step)
        before = bench.session.value("SELECT pg_total_relation_size('tiered_old0')")
        seconds = archive(bench, "tiered")
        bench.check(CHECKSUM, "tiered_archive", f"(SELECT * FROM source WHERE event_id % {step} = 0) s")
        rows, after = bench.session.rows("SELECT count(*), pg_table_size('tiered_archive') FROM tiered_archive")[0]
        stall, wait = map(median, zip(*(stalls(bench, step, 1) for _ in range(bench.runs)), strict=True))
        # The longest of more samples is longer, so sizes are also compared over the same amount of work.
        overall = stall if step == 1 else median(stalls(bench, 1, step)[0] for _ in range(bench.runs))
        sizes = f"{before / MEGABYTE:,.1f} MB | {after / MEGABYTE:,.1f} MB"
        times = " | ".join(f"{ms:,.0f} ms" for ms in (wait, stall, overall))
        print(f"| {rows:,} | {rows / seconds:,.0f} | {sizes} | {times} |", flush=True)
