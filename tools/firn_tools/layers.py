"""Refuses an include in src/postgres that goes upward. docs/architecture.md says what each folder is for."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include only itself and those before it.
ORDER = [
    *("pg", "settings", "types"),
    *("catalog", "client", "table", "buffer", "transaction", "keys"),
    *("pushdown", "executor", "planner"),
    *("replication", "ddl", "access", "files", "external"),
    *("maintenance", "tiering", "rest"),
    "entry",
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<](?P<path>(?:postgres|\.\.)/[^">]*)')


def upward_includes(root: Path) -> Iterator[str]:
    """`root` is src/postgres."""
    for source in sorted(path for path in root.rglob("*") if path.suffix in (".h", ".cpp")):
        folder = source.relative_to(root).parts[0]
        if folder not in ORDER:
            yield f"{source}: {folder} has no place in the order of {Path(__file__).name}"
            continue
        allowed = tuple(f"postgres/{each}/" for each in ORDER[: ORDER.index(folder) + 1])
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if (include := INCLUDE.match(line)) and not include["path"].startswith(allowed):
                yield f"{source}:{number}: {folder} may not include {include['path']}"


if __name__ == "__main__":
    sys.exit("\n".join(upward_includes(Path("src/postgres"))) or None)
