"""pg_upgrade, to the same major version of PostgreSQL or to a later one."""

import re
import shutil
import tempfile
from pathlib import Path

from firn_tools.cluster import running_cluster


def control_data(cluster, label):
    return int(re.search(rf"{label}: *(\d+)", cluster.run("pg_controldata", "data"))[1])


def upgrade_cluster(old, folder, environment=None):
    """Stops `old`, and leaves the new cluster in `folder`, stopped. FIRN_PG in `environment` chooses its version."""
    old.stop()
    # scripts/cluster creates the extension, but the new cluster must not have it yet.
    with running_cluster(folder, old.settings, environment or old.environment) as new:
        new.connect().run(
            "DROP EXTENSION pg_firn; DROP ROLE firn_read, firn_write, lake_read, lake_write, lake_read_write"
        )
    # pg_upgrade wants both alike. A kept cluster has small WAL segments, and initdb makes checksums only from 18 on.
    segment_mb = control_data(old, "Bytes per WAL segment") >> 20
    new.run("pg_resetwal", f"--wal-segsize={segment_mb}", "data")
    if control_data(new, "checksum version") > control_data(old, "checksum version"):
        new.run("pg_checksums", "--disable", "data")

    old_programs = Path(shutil.which("pg_upgrade")).parent
    with tempfile.TemporaryDirectory() as sockets:
        folders = ["-b", old_programs, "-d", old.folder / "data", "-D", folder / "data", "-s", sockets]
        try:
            new.run("pg_upgrade", *folders, "-U", "postgres", "--no-sync")
        except RuntimeError as failure:
            for log in folder.glob("data/pg_upgrade_output.d/*/log/*dump*.log"):
                failure.add_note(log.read_text()[-1500:])
            raise
