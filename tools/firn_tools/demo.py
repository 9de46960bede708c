"""`make demo`: archives a partitioned heap table in a throwaway cluster, and queries it before and after."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from firn_tools.archive import create_archive
from firn_tools.cluster import Cluster, Row, Session, running_cluster
from firn_tools.datasets import FLIGHTS_FOLDER, Dataset, load_events, load_flights

GENERATED_EVENTS = 1_000_000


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


def run(cluster: Cluster) -> None:
    session = cluster.connect()
    dataset = load(session)
    session.run(f"VACUUM ANALYZE {dataset.table}")
    heap_bytes = session.value("SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree(%s)", dataset.table)
    heap_answer, heap_ms = timed(session, dataset.query.format(table=dataset.table))

    archive = create_archive(session, dataset)
    show(cluster, f"CALL firn.archive_partitions('{dataset.table}', '{archive}', '{dataset.end}', attach => true)")
    iceberg_bytes = sum(file.stat().st_size for file in session.table_folder(archive).glob("*/*"))
    print(f"Moved {session.value(f'SELECT count(*) FROM {archive}'):,} rows.")

    query = dataset.query.format(table=dataset.table)
    show(cluster, query)
    show(cluster, f"EXPLAIN (COSTS OFF) {query}")
    iceberg_answer, iceberg_ms = timed(session, query)
    if iceberg_answer != heap_answer:
        raise SystemExit("The heap table gave another answer.")
    print(f"Size:   heap {heap_bytes / 10**6:6.1f} MB    Iceberg {iceberg_bytes / 10**6:6.1f} MB")
    print(f"Query:  heap {heap_ms:6.1f} ms    Iceberg {iceberg_ms:6.1f} ms    (the same answer; medians of 5 runs)")


def main() -> None:
    print("Starting a throwaway cluster...", flush=True)
    with tempfile.TemporaryDirectory(prefix="pg_firn-demo-") as folder, running_cluster(Path(folder)) as cluster:
        run(cluster)
    print("\nThe cluster is stopped and deleted. To open psql on one of your own:")
    print('  scripts/env psql "$(scripts/cluster start demo-cluster)"')
    print("  scripts/cluster stop demo-cluster")


if __name__ == "__main__":
    main()
