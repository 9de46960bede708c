"""The requests that a scan or a COPY makes of a bucket."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from firn_tools.cluster import running_cluster
from firn_tools.faulty_proxy import running_proxy
from firn_tools.minio_server import running_minio
from harness import Database, assert_nothing_crashed, wait_until

FILES = 12
DIGEST = "SELECT count(*), sum(a), max(md5(b)) FROM {}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remote")
    settings = {"firn.default_location_prefix": "s3://lake/w", "autovacuum": "off"}
    with (
        running_minio(folder / "minio", "lake") as minio,
        running_proxy(minio.url) as proxy,
        running_cluster(folder / "cluster", settings, {**minio.environment, "AWS_ENDPOINT_URL": proxy.url}) as started,
    ):
        started.proxy = proxy
        yield started
        assert_nothing_crashed(started)


@pytest.fixture
def db(cluster):
    database = Database(cluster, "lake")
    database.run(
        f"""CREATE TABLE twin AS SELECT i AS a, sha512(i::text::bytea) AS b, i % {FILES} AS p
            FROM generate_series(1, 120000) i;
            CREATE TABLE t USING iceberg WITH (partition_by = 'p') AS TABLE twin"""
    )
    yield database
    database.drop()


def data_requests(requests):
    return [request for request, _ in list(requests) if ".parquet" in request]


def test_what_was_written_is_read_from_the_cache(db):
    with db.cluster.proxy.faults(None) as requests:
        assert db.rows(DIGEST.format("t")) == db.rows(DIGEST.format("twin"))
    assert data_requests(requests) == []


def test_the_cache_outlives_the_engine_and_the_server(db):
    def restart_server():
        db.cluster.stop()
        db.cluster.start()
        db.reconnect()

    held = db.value("SELECT cache_bytes FROM firn.engine")
    for restart in (lambda: db.restart_engine(keeps_disk_cache=True), restart_server):
        restart()
        # The blocks are taken over in the background, and counted after each request.
        wait_until(
            lambda: db.value("SELECT count(*) FROM t") and db.value("SELECT cache_bytes FROM firn.engine") >= held
        )
        with db.cluster.proxy.faults(None) as requests:
            assert db.rows(DIGEST.format("t")) == db.rows(DIGEST.format("twin"))
        assert data_requests(requests) == []


def test_a_cold_scan_asks_for_all_files_before_the_first_has_come(db):
    db.restart_engine()
    reader = db.session()
    with db.cluster.proxy.faults(lambda request: "stall" if ".parquet" in request else None) as requests:
        scan = ThreadPoolExecutor(1).submit(reader.run, DIGEST.format("t"))
        wait_until(lambda: len(set(data_requests(requests))) == FILES)
        reader.connection.cancel()
        assert scan.exception().pgcode == "57014"
    db.restart_engine()


def test_many_cold_scans_fetch_each_block_once(db):
    db.restart_engine()
    with db.cluster.proxy.faults(lambda _: "delay") as requests:
        answers = list(
            ThreadPoolExecutor(6).map(lambda s: s.rows(DIGEST.format("t")), [db.session() for _ in range(6)])
        )
    assert answers == [db.rows(DIGEST.format("twin"))] * 6
    # Each file has three blocks and its checksums, which two requests that start together both need.
    assert len(data_requests(requests)) <= FILES * 5


def test_faults_in_what_is_read_ahead_change_no_answer(db):
    generator = random.Random(1)
    for _ in range(3):
        db.restart_engine()
        with db.cluster.proxy.faults(lambda _: generator.choice(["reset", "short body", *[None] * 10])):
            assert len(db.rows("SELECT b FROM t LIMIT 1")) == 1
            assert db.rows(DIGEST.format("t")) == db.rows(DIGEST.format("twin"))


def test_a_copy_whose_options_leave_nothing_to_detect_reads_its_file_once(db):
    db.run("CREATE TABLE u (n numeric, d date, s text); INSERT INTO u VALUES (1.5, '2026-03-14', 'a')")
    db.run("COPY u TO 's3://lake/out/u.csv' (format 'text', delimiter ',')")

    def reads(options):
        with db.cluster.proxy.faults(None) as requests:
            assert db.run(f"COPY u FROM 's3://lake/out/u.csv' ({options})") == 1
        return sum(request.startswith("GET /lake/out/u.csv") for request, _ in requests)

    one_pass = reads("format 'text', delimiter ','")  # The bytes go straight to PostgreSQL's own parser.
    assert reads("format 'csv', decimal '.', date_order 'DMY'") == one_pass
    assert reads("format 'csv', decimal '.'") > one_pass
    assert reads("format 'csv', date_order 'DMY'") > one_pass
    assert db.rows("SELECT n::text, d::text, s FROM u") == [("1.5", "2026-03-14", "a")] * 5
