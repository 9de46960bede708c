import argparse
import os
import tempfile
from pathlib import Path

from firn_tools.bench import maintenance, tables, tiering
from firn_tools.bench.base import SETTINGS, Bench
from firn_tools.cluster import running_cluster

# The rows of the first table come first.
PARTS = [
    tables.loading,
    tables.scanning,
    tables.hot_and_cold,
    tables.scanning_with_deletes,
    tables.updating,
    tables.metadata_changes,
    maintenance.vacuuming,
    tiering.hot_partitions,
    tiering.archiving,
    tables.cancelling,
    tables.memory,
    maintenance.compaction_memory,
    maintenance.steady_writes,
]


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=3, help="of each side; short queries get seven times as many")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()

    print(f"Generating {arguments.rows:,} events; {os.cpu_count()} cores...\n", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="pg_firn-bench-") as folder,
        running_cluster(Path(folder), SETTINGS) as cluster,
    ):
        bench = Bench(cluster, arguments.rows, arguments.runs)
        print("| Work | pg_firn | Baseline | Its time | Ratio |\n|---|--:|---|--:|--:|")
        for part in arguments.only:
            parts[part](bench)


if __name__ == "__main__":
    main()
