"""Many Iceberg partitions and cursors in one backend, with few descriptors to spare."""

from pathlib import Path

import pytest

from harness import checked_cluster, fails

PARTITIONS = 60


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """So few descriptors that 60 partitions are more than it could have streams."""
    settings = {"fsync": "off", "autovacuum": "off", "max_files_per_process": "100"}
    with checked_cluster(tmp_path_factory.mktemp("partitions"), settings) as started:
        yield started


def make_partitions(twins, numbers):
    twins.run("; ".join(f"CREATE TABLE p{k} PARTITION OF p FOR VALUES IN ({k})" for k in numbers))


@pytest.fixture
def p(twins):
    twins.run("CREATE TABLE p (k int, gone int, id bigint, v text) PARTITION BY LIST (k)")
    make_partitions(twins, range(PARTITIONS))
    return twins


def sockets_of(session):
    links = Path(f"/proc/{session.connection.get_backend_pid()}/fd").iterdir()
    return sum(str(link.readlink()).startswith("socket:") for link in links)


@pytest.mark.parametrize("key", [f"i % {PARTITIONS}", "i / 9000"], ids=["interleaved", "in order"])
def test_one_insert_fills_every_partition_with_one_file(p, key):
    p.run(
        f"INSERT INTO p SELECT {key}, 0, i, repeat(md5(i::text), 3) FROM generate_series(0, {PARTITIONS * 9000 - 1}) i"
    )
    p.run("SELECT k, count(*), sum(id), max(md5(v)) FROM p GROUP BY 1")
    assert p.db.column("SELECT DISTINCT data_files FROM firn.tables") == [1]
    assert len(p.db.iceberg_rows(f"ice.p{PARTITIONS - 1}")) == 9000


def test_rows_that_wait_in_a_temporary_file_follow_savepoints_and_updates(p):
    rows = f"SELECT i % {PARTITIONS}, 0, i, repeat(md5(i::text), 30) FROM generate_series({{}}, {{}}) i"
    digest = "SELECT k, count(*), sum(id), max(md5(v)) FROM p GROUP BY 1"
    p.run(
        "BEGIN", f"INSERT INTO p {rows.format(1, 40000)}", "SAVEPOINT s", f"INSERT INTO p {rows.format(40001, 90000)}"
    )
    p.run(digest, "ROLLBACK TO s", "UPDATE p SET v = 'new' WHERE id % 1000 = 0", digest, "COMMIT", digest)
    p.ice.run("SET temp_file_limit = '1MB'")
    fails(p.ice, f"INSERT INTO p {rows.format(1, 40000)}", "53400")
    p.run(digest)


def test_partitions_share_a_scan_only_if_their_columns_are_alike(p):
    insert = "INSERT INTO p (k, id, v) SELECT i % 90, i, md5(i::text) FROM generate_series(1, 3000) i WHERE i % 90 < {}"
    p.run(insert.format(PARTITIONS), "ALTER TABLE p DROP gone", "ALTER TABLE p ADD n int DEFAULT 5")
    p.run("ALTER TABLE p ADD d numeric(5, 2) DEFAULT 1.5", "ALTER TABLE p DROP d")
    make_partitions(p, range(PARTITIONS, 80))
    p.run("CREATE TABLE p80 (v text, n int, id bigint, k int)", "ALTER TABLE p ATTACH PARTITION p80 FOR VALUES IN (80)")
    p.run("CREATE TABLE rest PARTITION OF p DEFAULT USING heap", insert.format(90), "DELETE FROM p WHERE id % 11 = 0")
    p.run("BEGIN", "UPDATE p SET n = k WHERE id % 7 = 0")
    for query in ("SELECT k, sum(id), sum(n), max(length(v)) FROM p GROUP BY 1", "SELECT * FROM p WHERE id < 200"):
        p.pushed(query)
        assert p.ice.plan(query).count("ICEBERG_SCAN") == 3
    p.run("SELECT k, id, n FROM p ORDER BY k, id LIMIT 500", "SELECT id FROM p ORDER BY id DESC LIMIT 9", ordered=True)
    p.run("SELECT tableoid::regclass::text, count(*) FROM p WHERE n <> 5 GROUP BY 1")
    p.run("SELECT count(*) FROM p a JOIN p b USING (id) WHERE a.k < 70 AND b.n = 5", "COMMIT")
    p.run(" UNION ALL ".join(f"SELECT id + {k // 4} FROM p{k} WHERE id > {k // 6 * 100}" for k in range(24)))


def test_each_partition_of_a_shared_scan_keeps_its_own_statistics(p):
    p.run(f"INSERT INTO p SELECT i % {PARTITIONS}, 0, i FROM generate_series(1, {PARTITIONS * 3}) i")
    p.run("SELECT pg_stat_force_next_flush()", "BEGIN", "SELECT sum(id) FROM p")
    p.run("SELECT relname, seq_scan, seq_tup_read FROM pg_stat_xact_user_tables WHERE schemaname = current_schema")


def test_more_cursors_than_descriptors_each_go_on_where_they_were(twins):
    twins.run("CREATE TABLE t AS SELECT i AS id, md5(i::text) AS v FROM generate_series(1, 5000) i", "BEGIN")
    for number in range(100):
        scroll = "SCROLL" if number % 2 else "NO SCROLL"
        twins.run(f"DECLARE c{number} {scroll} CURSOR FOR SELECT * FROM t WHERE id > {number}", f"FETCH 2 c{number}")
    assert sockets_of(twins.ice) < 25
    twins.run("UPDATE t SET v = 'new' WHERE CURRENT OF c0", "SAVEPOINT s", "FETCH 3000 c2", "ROLLBACK TO s")
    for number in (0, 1, 2, 50, 99):
        twins.run(f"FETCH ALL c{number}", ordered=True)
    twins.run("FETCH BACKWARD 4000 c1", ordered=True)
    twins.run("COMMIT", "SELECT * FROM t WHERE v = 'new'")


def test_an_error_in_a_cursor_that_was_set_aside_is_that_cursors(db):
    db.run("CREATE TABLE t USING iceberg AS SELECT generate_series(1, 400000) AS id")
    db.run("BEGIN; DECLARE failing CURSOR FOR SELECT id FROM t WHERE 1 / (400000 - id) = 0; FETCH failing")
    for number in range(30):
        assert db.rows(f"DECLARE c{number} CURSOR FOR SELECT id FROM t WHERE id < 9; FETCH c{number}") == [(1,)]
    fails(db, "MOVE ALL failing", "22012")
