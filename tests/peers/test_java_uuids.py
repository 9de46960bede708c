"""Iceberg's Java library, which orders UUIDs by their signed halves, and PostgreSQL read each other's files."""

import random
import subprocess
from uuid import UUID

import pytest
from servers import java_command

from firn_tools.cluster import free_port, running_cluster

RANDOM = random.Random(1)
IDS = sorted(str(UUID(int=RANDOM.getrandbits(128), version=4)) for _ in range(20_000))
FEW = IDS[::2500]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"autovacuum": "off", "listen_addresses": "127.0.0.1", "port": str(free_port())}
    with running_cluster(tmp_path_factory.mktemp("cluster"), settings) as started:
        yield started


@pytest.fixture(scope="module", params=["V0", "V1"])  # Trino asks for V1, which has the column iceberg_type.
def java(cluster, request):
    url = f"jdbc:postgresql://127.0.0.1:{cluster.settings['port']}/postgres?user=postgres"
    command = [*java_command("UuidClient.java"), url, request.param]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(*words):
            print(*words, file=process.stdin, flush=True)
            return int(process.stdout.readline())

        yield ask


@pytest.fixture
def db(cluster):
    session = cluster.connect()
    yield session
    session.run("DROP TABLE t")
    session.close()


LAYOUTS = pytest.mark.parametrize(
    ("option", "ids"), [("sort_by", IDS), ("partition_by", FEW)], ids=["sorted", "partitioned"]
)


@LAYOUTS
def test_we_find_and_delete_exactly_the_rows_that_java_wrote(db, java, option, ids):
    db.run(f"CREATE TABLE t (id uuid) USING iceberg WITH ({option} = 'id')")
    java("append", "t", *ids)
    for uuid in FEW:
        assert db.value("SELECT count(*) FROM t WHERE id = %s", uuid) == 1
        assert db.value("SELECT count(*) FROM t WHERE id < %s", uuid) == ids.index(uuid)
    assert db.run("DELETE FROM t WHERE id < %s", FEW[6]) == ids.index(FEW[6])
    assert db.column("SELECT id::text FROM t ORDER BY t.id") == ids[ids.index(FEW[6]) :]
    assert java("count", "t") == len(ids) - ids.index(FEW[6])


@LAYOUTS
def test_java_finds_the_rows_that_we_wrote(db, java, option, ids):
    db.run(f"CREATE TABLE t (id uuid) USING iceberg WITH ({option} = 'id')")
    db.run("INSERT INTO t SELECT unnest(%s::uuid[])", ids)
    assert [java("count", "t", uuid) for uuid in FEW] == [1] * len(FEW)
    java("append", "t", IDS[1])
    assert java("count", "t") == db.value("SELECT count(*) FROM t") == len(ids) + 1


def test_java_applies_our_equality_deletes(db, java):
    db.run("CREATE TABLE t USING iceberg AS SELECT unnest(%s::uuid[]) AS id", IDS[:100])
    db.run("CREATE TEMP TABLE feed AS SELECT unnest(%s::uuid[]) AS id, 'D' AS op", [IDS[5], IDS[-1]])
    db.run("SELECT firn.apply_changes('t', 'feed', '{id}', 'op')")
    assert java("count", "t") == 99
