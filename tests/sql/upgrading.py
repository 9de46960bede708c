"""pg_upgrade, between two clusters of the same major version."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from firn_tools.cluster import ROOT, running_cluster


def upgrade_cluster(old, folder):
    """Stops `old`, and leaves the new cluster in `folder`, stopped."""

    def as_server(*command):
        script = [ROOT / "scripts/cluster", "run", folder, *command]
        return subprocess.run(script, cwd=folder, capture_output=True, text=True)

    old.stop()
    # scripts/cluster creates the extension, but the new cluster must not have it yet.
    with running_cluster(folder, old.settings, old.environment) as new:
        new.connect().run(
            "DROP EXTENSION pg_firn; DROP ROLE firn_read, firn_write, lake_read, lake_write, lake_read_write"
        )
    # pg_upgrade wants WAL segments of the old size, which is small in a kept cluster.
    old_size = re.search(r"Bytes per WAL segment: *(\d+)", as_server("pg_controldata", old.folder / "data").stdout)[1]
    as_server("pg_resetwal", f"--wal-segsize={int(old_size) >> 20}", folder / "data").check_returncode()

    programs = Path(shutil.which("pg_upgrade")).parent
    with tempfile.TemporaryDirectory() as sockets:
        folders = ["-b", programs, "-d", old.folder / "data", "-D", folder / "data", "-s", sockets]
        result = as_server("pg_upgrade", *folders, "-U", "postgres", "--no-sync")
    logs = "".join(path.read_text()[-1500:] for path in folder.glob("data/pg_upgrade_output.d/*/log/*dump*.log"))
    assert result.returncode == 0, result.stdout + logs
