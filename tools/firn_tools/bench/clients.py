"""The programs that the benchmark drives: pgbench and duckdb."""

import csv
import math
import signal
import subprocess
from collections.abc import Sequence

from firn_tools.cluster import Cluster, Row


def start_pgbench(cluster: Cluster, script: str, *options: str, is_synchronous: bool = False) -> subprocess.Popen[str]:
    """Its heap commits wait for the disk only if `is_synchronous`."""
    path = cluster.folder / "script.sql"
    path.write_text(script)
    command = [
        "pgbench",
        "--no-vacuum",
        "--file",
        str(path),
        *options,
        f"{cluster.dsn} options='-c synchronous_commit={is_synchronous}'",
    ]
    return subprocess.Popen(command, cwd=cluster.folder, stdout=subprocess.PIPE, text=True)


def stop_pgbench(client: subprocess.Popen[str]) -> None:
    client.send_signal(signal.SIGALRM)  # As when its time is up.
    client.communicate()
    if client.returncode != 0:
        raise SystemExit("pgbench failed")


def longest_transaction(cluster: Cluster, client: subprocess.Popen[str]) -> float:
    """In milliseconds, of a pgbench that ran with --log and has ended."""
    log = cluster.folder / f"pgbench_log.{client.pid}"
    return max(int(line.split()[2]) for line in log.read_text().splitlines()) / 1000


def transactions_per_second(cluster: Cluster, script: str, *options: str, is_synchronous: bool = False) -> float:
    output, _ = start_pgbench(cluster, script, *options, is_synchronous=is_synchronous).communicate()
    return float(output.split("tps = ")[1].split()[0])


class DuckDb:
    """One process for all runs, so that it is as warm as our engine, with the memory that our queries get."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            ["duckdb", "-csv", "-noheader", "-bail"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.run(".timer on\nSET parquet_metadata_cache = true")
        self.run("SET memory_limit = '1280MiB'")

    def run(self, sql: str) -> list[list[str]]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(sql.rstrip("; \n") + ";\n")
        self.process.stdin.flush()
        lines = []
        while not (line := self.process.stdout.readline()).startswith("Run Time"):
            if not line:
                raise SystemExit(f"duckdb failed on: {sql}")
            lines.append(line)
        self.seconds = float(line.split("real ")[1].split()[0])
        return list(csv.reader(lines))

    def timed(self, sql: str) -> float:
        """By its own clock."""
        self.run(sql)
        return self.seconds

    def check(self, sql: str, expected: Sequence[Row]) -> None:
        def is_same(text: str, value: object) -> bool:
            if value is None:
                return text == "NULL"
            try:
                return math.isclose(float(text), float(str(value)), rel_tol=1e-9)  # It divides in floats.
            except ValueError:
                return text == str(value)

        rows = self.run(sql)
        if len(rows) != len(expected) or not all(all(map(is_same, a, b)) for a, b in zip(rows, expected, strict=True)):
            raise SystemExit(f"duckdb gave another answer to: {sql}")

    def close(self) -> None:
        self.process.communicate()
