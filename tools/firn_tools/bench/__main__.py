import argparse
import os
import signal
import tempfile
from pathlib import Path

from firn_tools.bench import (
    application,
    bounds,
    chart,
    growth,
    keys,
    maintenance,
    overheads,
    queries,
    real_queries,
    tables,
    tiering,
    write_buffer,
)
from firn_tools.bench.base import SETTINGS, Bench
from firn_tools.cluster import ROOT, running_cluster
from firn_tools.minio_server import running_minio

ON_BOTH = [
    tables.loading,
    tables.copying,
    queries.event_queries,
    queries.tpch,
    tables.hot_and_cold,
    tables.scanning_with_deletes,
    tables.updating,
    tables.merging,
    overheads.commit_history,
    overheads.pruning,
]
ON_FOLDER = [*ON_BOTH, tables.metadata_changes, maintenance.vacuuming, tiering.hot_partitions, overheads.heap_tables]
ON_FOLDER += [real_queries.web_analytics, real_queries.orders_and_events, real_queries.dashboards]
ON_BUCKET = [*ON_BOTH, overheads.cached_reads]
# Each of these prints a table of its own.
REPORTS = [
    overheads.small_work,
    overheads.requests,
    overheads.rest_loads,
    tiering.archiving,
    tables.cancelling,
    tables.memory,
    maintenance.compaction_memory,
    maintenance.steady_writes,
    write_buffer.buffered_inserts,
    write_buffer.buffered_scans,
    write_buffer.buffered_large_statements,
    write_buffer.updates_beside_an_archive,
    write_buffer.buffered_steady_writes,
    keys.lookups,
    keys.keyed_inserts,
    keys.keyed_tpcb,
    keys.keyed_load,
    keys.keyed_subscriber,
    application.application,
    growth.growth,
    bounds.metadata_growth,
    bounds.many_partitions,
]


def main() -> None:
    names = sorted({part.__name__ for part in ON_FOLDER + ON_BUCKET + REPORTS})
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=3, help="of each side; short queries get seven times as many")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--stores", nargs="+", choices=["folder", "minio"], default=["folder", "minio"])
    arguments = parser.parse_args()

    print(f"Generating {arguments.rows:,} events; {os.cpu_count()} cores...", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="pg_firn-bench-") as folder,
        running_minio(Path(folder) / "minio", "lake") as minio,
        running_cluster(Path(folder), SETTINGS, minio.environment) as cluster,
    ):
        bench = Bench(cluster, minio, arguments.rows, arguments.runs)
        for store in arguments.stores:
            print(f"\n| On {store} | pg_firn | Baseline | Its time | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
            bench.use_bucket(store == "minio")
            for part in ON_BUCKET if bench.is_remote else ON_FOLDER:
                if part.__name__ in arguments.only:
                    part(bench)
        for part in REPORTS:
            if part.__name__ in arguments.only:
                bench.use_bucket(False)
                part(bench)
    (ROOT / "build/performance.svg").write_text(chart.draw(bench.results))
    print("\nThe chart is in build/performance.svg.")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped, as after Ctrl-C.
    main()
