"""The cluster and warehouse that each release keeps in tests/releases, for all later ones to open.

The warehouse is a bucket, since Iceberg's metadata holds absolute paths.
"""

import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pyarrow import fs

from firn_tools.cluster import ROOT, Cluster, running_cluster
from firn_tools.minio_server import Minio, running_minio

FOLDER = ROOT / "tests/releases"
BUCKET = "kept"
SETTINGS = {"firn.default_location_prefix": f"s3://{BUCKET}/warehouse", "fsync": "off", "autovacuum": "off"}


def run_recipes(dsn: str, version: str) -> None:
    """recipe.sql runs on every version, and recipe-VERSION.sql from that one on."""

    def numbers(text: str) -> list[int]:
        return list(map(int, re.findall(r"\d+", text)))

    recipes = sorted(FOLDER.glob("recipe*.sql"), key=lambda recipe: numbers(recipe.name))
    files = [f"--file={recipe}" for recipe in recipes if numbers(recipe.name) <= numbers(version)]
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", *files, dsn], check=True, stdout=subprocess.DEVNULL)


def without_machine(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    name = Path(member.name).name
    if name in ("cluster.conf", "postmaster.opts", "pgsql_tmp_firn", "pgsql_tmp_firn_rest", "pg_internal.init"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def keep(folder: Path) -> Path:
    with running_minio(folder / "minio", BUCKET) as minio:
        with running_cluster(folder / "cluster", SETTINGS, minio.environment) as cluster:
            session = cluster.connect()
            version = session.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_firn'")
            run_recipes(cluster.dsn, version)
            kept = FOLDER / f"{version}-pg{session.connection.server_version // 10000}.tar.xz"
            session.close()
        (folder / "bucket").mkdir()
        fs.copy_files(BUCKET, str(folder / "bucket"), source_filesystem=minio.files)
    if kept.exists():
        raise SystemExit(f"{kept.relative_to(ROOT)} exists. What a release has stored is never replaced.")
    # The log is most of the size, and a cluster that was shut down needs none.
    data = folder / "cluster/data"
    cluster.run("pg_resetwal", "--wal-segsize=1", data)
    with tarfile.open(kept, "w:xz", preset=9) as archive:
        archive.add(data, "cluster/data", filter=without_machine)
        archive.add(folder / "bucket", "bucket", filter=without_machine)
    return kept


@contextmanager
def opened(kept: Path, folder: Path, settings: Mapping[str, str] | None = None) -> Iterator[tuple[Cluster, Minio]]:
    with tarfile.open(kept) as archive:
        archive.extractall(folder, filter="tar")
    with running_minio(folder / "minio", BUCKET) as minio:
        fs.copy_files(str(folder / "bucket"), BUCKET, destination_filesystem=minio.files)
        with running_cluster(folder / "cluster", {**SETTINGS, **(settings or {})}, minio.environment) as cluster:
            yield cluster, minio


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(f"Wrote {keep(Path(scratch)).relative_to(ROOT)}")
