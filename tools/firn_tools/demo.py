"""`make demo`: tiers two tables with keys in a throwaway cluster, one by its partitions and one in place."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psycopg2.errors

from firn_tools.archive import create_archive
from firn_tools.cluster import Cluster, Row, Session, running_cluster
from firn_tools.datasets import FLIGHTS_FOLDER, Dataset, load_events, load_flights
from firn_tools.orders import load_customers, load_orders

GENERATED_EVENTS = 1_000_000
ORDERS = 100_000


class Keys(NamedTuple):
    primary: str
    foreign: str  # A column, which refers to a table of its values.
    referenced: str
    old_row: str  # A condition that one archived row meets.
    counter: str  # A column to update.


KEYS = {
    "flights": Keys(
        "carrier, flight, time_hour",
        "carrier",
        "airlines",
        "carrier = 'UA' AND flight = 1545 AND time_hour < '2013-01-02'",
        "dep_delay",
    ),
    "events": Keys("event_id, event_time", "event_type", "event_types", "event_id = 1", "user_id"),
}


def load(session: Session) -> Dataset:
    if FLIGHTS_FOLDER.is_dir():
        print("Loading a year of New York flights into a heap table partitioned by month...", flush=True)
        return load_flights(session)
    print(f"No flights in ../shared, so loading {GENERATED_EVENTS:,} generated events instead...", flush=True)
    return load_events(session, GENERATED_EVENTS)


def timed(session: Session, query: str) -> tuple[list[Row], float]:
    """The answer, and the median of five runs in milliseconds."""
    answer = session.rows(query)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        session.rows(query)
        times.append(time.perf_counter() - start)
    return answer, statistics.median(times) * 1000


def show(cluster: Cluster, sql: str) -> None:
    print(f"\n=# {sql};", flush=True)
    subprocess.run(["psql", "-X", "-P", "pager=off", "-P", "footer=off", cluster.dsn, "-c", sql], check=True)


def add_keys(cluster: Cluster, session: Session, table: str, keys: Keys) -> None:
    session.run(
        f"""CREATE TABLE {keys.referenced} AS SELECT DISTINCT {keys.foreign} FROM {table};
            ALTER TABLE {keys.referenced} ADD PRIMARY KEY ({keys.foreign})"""
    )
    foreign_key = f"FOREIGN KEY ({keys.foreign}) REFERENCES {keys.referenced}"
    show(cluster, f"ALTER TABLE {table} ADD PRIMARY KEY ({keys.primary}), ADD {foreign_key}")


def change_archived_row(cluster: Cluster, session: Session, table: str, old_row: str, counter: str) -> None:
    print("\nAn archived row still holds its key, and can still be changed.")
    duplicate = f"INSERT INTO {table} SELECT * FROM {table} WHERE {old_row}"
    print(f"\n=# {duplicate};")
    try:
        session.run(duplicate)
    except psycopg2.errors.UniqueViolation as error:
        print(f"ERROR:  {str(error).strip()}")
    else:
        raise SystemExit("The duplicate was accepted.")
    show(cluster, f"UPDATE {table} SET {counter} = {counter} + 1 WHERE {old_row} RETURNING {counter}")


def tier_partitions(cluster: Cluster, session: Session) -> None:
    print("\n1. A partitioned table, with its archive attached\n")
    dataset = load(session)
    keys = KEYS[dataset.table]
    add_keys(cluster, session, dataset.table, keys)
    session.run(f"VACUUM ANALYZE {dataset.table}")
    heap_bytes = session.value("SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree(%s)", dataset.table)
    heap_answer, heap_ms = timed(session, dataset.query.format(table=dataset.table))

    archive = create_archive(session, dataset)
    show(cluster, f"CALL firn.archive_partitions('{dataset.table}', '{archive}', '{dataset.end}', attach => true)")
    iceberg_bytes = sum(file.stat().st_size for file in session.settled_folder(archive).glob("*/*"))
    print(f"Moved {session.value(f'SELECT count(*) FROM {archive}'):,} rows.")

    query = dataset.query.format(table=dataset.table)
    show(cluster, query)
    show(cluster, f"EXPLAIN (COSTS OFF) {query}")
    iceberg_answer, iceberg_ms = timed(session, query)
    if iceberg_answer != heap_answer:
        raise SystemExit("The heap table gave another answer.")
    print(f"Size:   heap {heap_bytes / 10**6:6.1f} MB    Iceberg {iceberg_bytes / 10**6:6.1f} MB")
    print(f"Query:  heap {heap_ms:6.1f} ms    Iceberg {iceberg_ms:6.1f} ms    (the same answer; medians of 5 runs)")
    change_archived_row(cluster, session, dataset.table, keys.old_row, keys.counter)


def tier_in_place(cluster: Cluster, session: Session) -> None:
    print("\n2. A table with no partitions, tiered in place\n")
    print(f"Loading {ORDERS:,} orders of two years, with a primary key, a foreign key and an index...", flush=True)
    load_customers(session, ORDERS)
    load_orders(session, "orders", ORDERS)
    before = session.value("SELECT pg_total_relation_size('orders')")

    show(cluster, "SELECT firn.add_archive_policy('orders', older_than => '30 days', time_column => 'created_at')")
    print("The policy would now do these three steps by itself, at a slow pace.")
    for step in ("SELECT firn.flush('orders')", "VACUUM orders", "REINDEX TABLE CONCURRENTLY orders"):
        print(f"=# {step};", flush=True)
        session.run(step)
    ((rows, heap_bytes, iceberg_bytes),) = session.rows(
        "SELECT archived_rows, heap_bytes + pg_indexes_size(table_name), archived_bytes FROM firn.tiered_tables"
    )
    print(f"\nMoved {rows:,} of {session.value('SELECT count(*) FROM orders'):,} rows.")
    heap, left, iceberg = (f"{size / 10**6:.1f} MB" for size in (before, heap_bytes, iceberg_bytes))
    print(f"Size:   before, heap {heap}    after, heap {left} and Iceberg {iceberg}    (with indexes)")
    change_archived_row(cluster, session, "orders", "id = 1", "total")


def main() -> None:
    print("Starting a throwaway cluster...", flush=True)
    with tempfile.TemporaryDirectory(prefix="pg_firn-demo-") as folder, running_cluster(Path(folder)) as cluster:
        session = cluster.connect()
        tier_partitions(cluster, session)
        tier_in_place(cluster, session)
    print("\nThe cluster is stopped and deleted. To open psql on one of your own:")
    print('  scripts/env psql "$(scripts/cluster start demo-cluster)"')
    print("  scripts/cluster stop demo-cluster")


if __name__ == "__main__":
    main()
