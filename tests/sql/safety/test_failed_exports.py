"""A COPY TO that fails leaves the file that it was to replace, and no other."""

import os
from pathlib import Path

import pytest

from firn_tools.faulty_proxy import running_proxy
from firn_tools.minio_server import running_minio
from harness import checked_cluster, fails, wait_until
from safety.gcs_mock import running_gcs

# 130,000 rows are more than a row group, and more than one part of an upload to S3.
FAILING = """COPY (SELECT 1 / ({rows} - i) AS a, sha512(i::text::bytea) || sha256(i::text::bytea) AS b
                   FROM generate_series(1, {rows}) i) TO '{url}'"""
MANY = 130_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    with running_minio(folder / "minio", "lake") as minio, running_proxy(minio.url) as proxy, running_gcs() as gcs:
        environment = {**minio.environment, "AWS_ENDPOINT_URL": proxy.url, "STORAGE_EMULATOR_HOST": gcs.url}
        with checked_cluster(folder / "cluster", {"autovacuum": "off", "fsync": "off"}, environment) as started:
            started.minio, started.proxy, started.gcs = minio, proxy, gcs
            yield started


def s3_objects(minio):
    return {name: minio.files.open_input_file(name).read() for name in minio.objects()}


def engine_connections(cluster):
    """The Unix sockets that the engine has accepted, and not yet closed."""
    process = Path(f"/proc/{cluster.engine_pid()}")
    held = {os.path.basename(os.path.realpath(link)) for link in (process / "fd").iterdir()}
    sockets = [line.split() for line in (process / "net/unix").read_text().splitlines()[1:]]
    return [
        inode
        for _, _, _, _, _, state, inode, *path in sockets
        if path and state == "03" and f"socket:[{inode}]" in held
    ]


def fail_and_wait(db, sql, code):
    """The engine cleans up after the statement has returned, and then closes the statement's connection."""
    fails(db, sql, code)
    wait_until(lambda: not engine_connections(db.cluster))


@pytest.mark.parametrize(("name", "rows"), [("a.csv", 5), ("a.csv", MANY), ("a.jsonl.zst", 9000), ("a.parquet", MANY)])
@pytest.mark.parametrize("store", ["gs", "s3", "file"])
def test_a_query_that_fails_partway(db, cluster, tmp_path, store, name, rows):
    url, contents = {
        "gs": (f"gs://lake/{name}", lambda: dict(cluster.gcs.objects)),
        "s3": (f"s3://lake/{name}", lambda: s3_objects(cluster.minio)),
        "file": (f"file://{tmp_path}/{name}", lambda: {path: path.read_bytes() for path in tmp_path.iterdir()}),
    }[store]
    db.run(f"COPY (SELECT 'old' AS a) TO '{url}'")
    assert engine_connections(cluster)
    before = contents()
    for target in (url, url.replace("/a.", "/new.")):
        fail_and_wait(db, FAILING.format(rows=rows if target == url else 5, url=target), "22012")
        assert contents() == before


@pytest.mark.parametrize("step", ["/upload/", "/session/", "/rewriteTo/"])
def test_gcs_refuses_a_step(db, cluster, monkeypatch, step):
    cluster.gcs.objects = {"a.csv": b"older\n"}
    db.run("COPY (SELECT 1 AS old) TO 'gs://lake/a.csv'")
    assert cluster.gcs.objects == {"a.csv": b"old\n1\n"}
    monkeypatch.setattr(cluster.gcs, "refuses", lambda request: step in request.path)
    fail_and_wait(db, "COPY (SELECT 2 AS new) TO 'gs://lake/a.csv'", "42501")
    assert cluster.gcs.objects == {"a.csv": b"old\n1\n"}


def test_s3_refuses_to_abort_the_upload(db, cluster):
    db.run("COPY (SELECT 'old' AS a) TO 's3://lake/a.csv'")
    before = s3_objects(cluster.minio)
    with cluster.proxy.faults(lambda request: "denied" if request.startswith("DELETE") else None) as requests:
        fail_and_wait(db, FAILING.format(rows=MANY, url="s3://lake/a.csv"), "22012")
        assert any(fault for _, fault in requests)
    assert s3_objects(cluster.minio) == before
