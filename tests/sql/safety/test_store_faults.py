"""MinIO behind a faulty proxy, and the disk cache."""

import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from errno import ENOSPC

import pytest

from firn_tools.faulty_proxy import running_proxy
from firn_tools.minio_server import PASSWORD, running_minio
from harness import Database, checked_cluster, fails, wait_until
from safety.bank import Bank
from safety.interposer import Interposer

FAULTS = ["500", "503", "reset", "stall", "short body", "lost reply", "expired"]
SETTINGS = {"firn.default_location_prefix": "s3://lake/w", "firn.store_timeout": "1", "firn.cache_size": "4MB"}
RETRIES = 6  # As docs/stores.md promises.
RANDOM = "SELECT i AS a, sha512(i::text::bytea) AS b FROM generate_series(1, {}) i"
DIGEST = "SELECT count(*), sum(a), max(md5(b)) FROM {}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    interposer = Interposer(folder / "control")
    with running_minio(folder / "minio", "lake") as minio, running_proxy(minio.url) as proxy:
        environment = {**minio.environment, **interposer.environment, "AWS_ENDPOINT_URL": proxy.url}
        with checked_cluster(folder / "cluster", {**SETTINGS, "autovacuum": "off"}, environment) as started:
            started.minio, started.proxy, started.interposer = minio, proxy, interposer
            yield started
            assert PASSWORD not in started.log()


@pytest.fixture
def db(cluster):
    database = Database(cluster, "lake", catalog_properties=cluster.minio.pyiceberg_properties)
    database.run(f"CREATE TABLE twin AS {RANDOM.format(20_000)}; CREATE TABLE t USING iceberg AS TABLE twin")
    yield database
    database.drop()


def assert_same_rows(db):
    assert db.rows(DIGEST.format("t")) == db.rows(DIGEST.format("twin"))


def change(db, sql):
    db.run(f"BEGIN; {sql.format('t')}; {sql.format('twin')}; COMMIT")


def first_try(fault, pattern=""):
    tries = Counter()

    def choose(request):
        tries[request] += 1
        return fault if tries[request] == 1 and pattern in request else None

    return choose


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried(db, fault):
    db.restart_engine()
    # A reply to HEAD has no body to say that a token has expired.
    choose = first_try(fault, ".parquet" if fault in ("stall", "expired") else "")
    with db.cluster.proxy.faults(choose) as requests:
        change(db, "DELETE FROM {} WHERE a % 100 = 0")
        assert_same_rows(db)
    assert {"GET", "PUT"} <= {request.split()[0] for request, met in requests if met}
    assert len(db.iceberg_rows("t")) == 19_800


@pytest.mark.parametrize("fault", ["lost reply", "503"])
def test_an_upload_in_parts_survives_a_fault_at_each_step(db, fault):
    with db.cluster.proxy.faults(first_try(fault, "upload")) as requests:
        change(db, f"INSERT INTO {{}} {RANDOM.format(200_000)}")
    assert any(met and request.startswith("POST") and "uploadId" in request for request, met in requests)
    assert_same_rows(db)


def test_random_faults_lose_nothing(db, is_long):
    rng = random.Random(1)
    kinds = [fault for fault in FAULTS if fault not in ("stall", "expired")]
    with db.cluster.proxy.faults(lambda _: rng.choice(kinds) if rng.random() < 0.1 else None):
        for step in range(100 if is_long else 4):
            change(db, f"UPDATE {{}} SET a = a + 1 WHERE a % 53 = {step % 53}")
            if step % 4 == 1:
                db.tidy("t")
                db.restart_engine()
            assert_same_rows(db)
    assert db.rows("SELECT * FROM firn.check_table('t')") == []


@pytest.mark.parametrize(("fault", "code"), [("503", "58030"), ("expired", "42501")])
def test_a_lasting_fault_is_an_error_that_changes_nothing(db, fault, code):
    with db.cluster.proxy.faults(lambda request: fault if request[:3] in ("GET", "PUT") else None) as requests:
        for sql in (DIGEST.format("t"), "INSERT INTO t VALUES (1)"):
            error = fails(db, sql, code)
            assert "s3://lake/" in error.message_primary and error.message_hint and PASSWORD not in error.message_detail
    tries = Counter(request for request, met in requests if met)
    assert {request[:3] for request, count in tries.items() if count > RETRIES} == {"GET", "PUT"}
    assert_same_rows(db)


def test_a_stalled_store_does_not_delay_a_cancel(db):
    with db.cluster.proxy.faults(lambda _: "stall"):
        db.cancel_in_engine(DIGEST.format("t"))
    assert_same_rows(db)


def test_readers_of_one_block_share_its_retries(db):
    def requests_of(readers):
        db.restart_engine()
        with db.cluster.proxy.faults(lambda request: "503" if ".parquet" in request else None) as requests:
            sessions = [db.session() for _ in range(readers)]
            list(ThreadPoolExecutor(readers).map(lambda one: fails(one, DIGEST.format("t"), "58030"), sessions))
        return len([request for request, met in requests if met])

    assert requests_of(4) < 3 * requests_of(1)


def cache_files(db):
    return list((db.cluster.folder / "data/pgsql_tmp_firn/cache").iterdir())


def count_downloads(db):
    with db.cluster.proxy.faults(None) as requests:
        assert_same_rows(db)
    return len([request for request, _ in requests if request.startswith("GET") and ".parquet" in request])


@pytest.mark.parametrize(
    "damage", [os.unlink, lambda path: os.truncate(path, 10), lambda path: path.write_bytes(b"x" * 300_000)]
)
def test_the_cache_spares_requests_and_is_never_believed_when_damaged(db, damage):
    db.restart_engine()
    assert count_downloads(db) > 0 and count_downloads(db) == 0
    for path in cache_files(db):
        damage(path)
    assert count_downloads(db) > 0 and count_downloads(db) == 0
    for path in cache_files(db):
        damage(path)
    db.restart_engine(keeps_disk_cache=True)
    assert count_downloads(db) > 0 and count_downloads(db) == 0


def test_the_cache_stays_within_its_size_and_outlives_a_full_disk(db):
    db.restart_engine()
    with db.cluster.interposer.rule("before", "write", "/cache/", errno=ENOSPC):
        assert count_downloads(db) > 0 and cache_files(db) == []
    change(db, f"INSERT INTO {{}} {RANDOM.format(100_000)}")
    assert_same_rows(db)
    stored = sum(path.stat().st_size for path in cache_files(db))
    assert 3 << 20 < stored <= 4 << 20
    wait_until(lambda: stored <= db.value("SELECT cache_bytes FROM firn.engine") <= 4 << 20)


def test_a_file_that_is_overwritten_is_read_anew(db):
    export = "COPY (SELECT {}::int AS a) TO 's3://lake/fixed.parquet'"
    db.run(export.format(1))
    db.run("CREATE FOREIGN TABLE f () SERVER firn OPTIONS (path 's3://lake/fixed.parquet')")
    assert db.value("TABLE f") == 1
    db.run(export.format(2))
    assert db.value("TABLE f") == 2


def test_a_damaged_object_is_named_and_not_cached(db):
    files, key = db.cluster.minio.files, db.files("t")[0].file_path.removeprefix("s3://")
    whole = files.open_input_file(key).read()
    for content in (whole[:500_000] + b"x" + whole[500_001:], whole[:-100]):
        with files.open_output_stream(key) as out:
            out.write(content)
        db.restart_engine()
        assert key in fails(db, DIGEST.format("t"), "XX001").message_primary
        assert db.column("SELECT path FROM firn.check_table('t')") == [f"s3://{key}"]
    with files.open_output_stream(key) as out:
        out.write(whole)
    assert_same_rows(db)


def test_buffered_transfers_keep_their_total_through_store_faults(db, cluster, is_long):
    bank, rng = Bank(db, seed=1), random.Random(0)

    def wait_for_flushes(count):
        """Any number of VACUUMs may be drawn in between, so the deadline is for one statement."""
        goal = bank.done["flush"] + count
        while bank.done["flush"] < goal:
            before = bank.done["flush"] + bank.done["vacuum"]
            wait_until(lambda before=before: bank.done["flush"] + bank.done["vacuum"] > before)

    with bank.running():
        for _ in range(30 if is_long else 1):
            with cluster.proxy.faults(lambda _: rng.choice([*FAULTS, "denied"]) if rng.random() < 0.03 else None):
                wait_for_flushes(3)
            bank.check_pyiceberg()
    bank.verify()


def test_buffered_inserts_go_on_while_the_store_is_down(db, cluster):
    db.run("ALTER TABLE t SET (write_buffer = true, flush_interval = '20 ms')")
    error = "SELECT flush_error FROM firn.buffer_status('t')"
    with cluster.proxy.faults(lambda _: "denied"):
        change(db, "INSERT INTO {} VALUES (-1, 'a')")
        wait_until(lambda: db.value(error))
        change(db, "INSERT INTO {} VALUES (-2, 'b')")
    wait_until(lambda: db.value(error) is None)
    assert_same_rows(db)
    assert db.iceberg("t").scan().count() == 20_002
