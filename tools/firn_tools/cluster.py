"""Throwaway clusters, through scripts/cluster."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import psycopg2

from firn_tools import locales
from firn_tools.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]

Row = tuple[Any, ...]


class Session:
    """A connection in autocommit mode: transactions are spelt out in SQL, as in psql."""

    def __init__(self, dsn: str) -> None:
        self.connection = psycopg2.connect(dsn)
        self.connection.autocommit = True
        self.cursor = self.connection.cursor()

    def run(self, sql: str, *parameters: object) -> int:
        """Returns the number of rows that the last statement changed."""
        self.cursor.execute(sql, parameters or None)
        return self.cursor.rowcount

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        self.run(sql, *parameters)
        return self.cursor.fetchall()

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        (value,) = self.column(sql, *parameters)
        return value

    def copy(self, sql: str, file: TextIO) -> None:
        self.cursor.copy_expert(sql, file)

    def plan(self, sql: str, options: str = "COSTS OFF") -> str:
        return "\n".join(self.column(f"EXPLAIN ({options}) {sql}"))

    def table_folder(self, table: str) -> Path:
        """The folder of an Iceberg table in a local warehouse."""
        location: str = self.value("SELECT metadata_location FROM iceberg_tables WHERE table_name = %s", table)
        return Path(location.removeprefix("file://")).parents[1]

    def settled_folder(self, table: str) -> Path:
        """The same, once the version hint that follows a commit is written. Until then, files there come and go."""
        location: str = self.value("SELECT metadata_location FROM iceberg_tables WHERE table_name = %s", table)
        folder = self.table_folder(table)
        hint = folder / "metadata/version-hint.text"
        wait_until(lambda: hint.exists() and location.endswith(f"/{hint.read_text()}.metadata.json"))
        return folder

    def close(self) -> None:
        self.connection.close()


@dataclass
class Cluster:
    folder: Path
    settings: Mapping[str, str]
    environment: Mapping[str, str]
    dsn: str = ""

    def start(self) -> None:
        pairs = [f"{name}={value}" for name, value in self.settings.items()]
        self.dsn = self._script("start", *pairs).splitlines()[-1]

    def stop(self) -> None:
        self._script("stop")

    def connect(self, database: str = "postgres") -> Session:
        return Session(f"{self.dsn} dbname={database}")

    def log(self) -> str:
        return (self.folder / "server.log").read_text(errors="replace")

    def remove_disk_cache(self) -> None:
        """For the next engine to start without one."""
        shutil.rmtree(self.folder / "data/pgsql_tmp_firn/cache", ignore_errors=True)

    def engine_pid(self) -> int:
        return int(self.log().rsplit("started firn-engine with process id ", 1)[1].split()[0])

    def run(self, *command: str | Path) -> str:
        """Runs one of PostgreSQL's programs as the server's user, in the cluster's folder. Returns its output."""
        return self._script("run", *command, cwd=self.folder)

    def _script(self, action: str, *arguments: str | Path, cwd: Path | None = None) -> str:
        result = subprocess.run(
            [ROOT / "scripts/cluster", action, self.folder, *arguments],
            cwd=cwd,
            env={**os.environ, "AWS_EC2_METADATA_DISABLED": "true", "LOCPATH": str(locales.FOLDER), **self.environment},
            capture_output=True,
            text=True,
        )
        if result.returncode != 0:
            raise RuntimeError(f"scripts/cluster {action} failed:\n{result.stdout}{result.stderr}")
        return result.stdout


def assert_no_engine_fault(log: str) -> None:
    """The answer is right all the same, so only the log shows it."""
    faults = re.findall(r"PostgreSQL runs a query in place of the engine\n(?:.*\n){1,3}", log)
    unasked = [fault for fault in faults if "test has made planning fail" not in fault]
    assert not unasked, "".join(unasked)


@contextmanager
def running_cluster(
    folder: Path, settings: Mapping[str, str] | None = None, environment: Mapping[str, str] | None = None
) -> Iterator[Cluster]:
    cluster = Cluster(folder, {"timezone": "UTC", **(settings or {})}, environment or {})
    cluster.start()
    try:
        yield cluster
    finally:
        cluster.stop()
    assert_no_engine_fault(cluster.log())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def process_memory(pid: int, field: str) -> int:
    """A line of the process's status, such as RssAnon, in bytes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) * 1024
