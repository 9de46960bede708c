"""TPC-H and TPC-DS. DuckDB's Python package has the data and the queries."""

import importlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from firn_tools.cluster import ROOT

GENERATOR = "duckdb==1.1.3"  # The last release with both generators built in.


class Suite:
    def __init__(self, name: str, scale: float) -> None:
        folder = ROOT / "build/tpc-generator"
        if not folder.exists():
            subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, GENERATOR], check=True)
        sys.path.insert(0, str(folder))
        self.generator = importlib.import_module("duckdb").connect(config={"autoinstall_known_extensions": False})
        self.generator.sql(f"CALL {'dbgen' if name == 'tpch' else 'dsdgen'}(sf = {scale})")
        self.queries: list[tuple[int, str]] = self.generator.sql(
            f"SELECT query_nr, query FROM {name}_queries()"
        ).fetchall()

    def tables(self, csv: Path) -> Iterator[tuple[str, str]]:
        """Yields each table's name and columns, with its rows in `csv`."""
        for (table,) in self.generator.sql("SHOW TABLES").fetchall():
            columns = self.generator.sql(f"DESCRIBE {table}").fetchall()
            self.generator.sql(f"COPY {table} TO '{csv}' (HEADER false)")
            yield table, ", ".join(f"{name} {kind}" for name, kind, *_ in columns)
