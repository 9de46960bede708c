"""When the engine cannot plan a query, PostgreSQL runs it, and the log says so."""

import pytest

from harness import fails

LOGGED = "PostgreSQL runs a query in place of the engine"


@pytest.fixture
def cluster(probed_cluster):
    return probed_cluster


@pytest.fixture
def twins(twins):
    twins.run(
        "CREATE TABLE t AS SELECT i AS id, i % 7 AS k, 'row ' || i % 5 AS s FROM generate_series(1, 200) i",
        "CREATE TABLE hot USING heap AS SELECT * FROM t WHERE id < 20",
        "ANALYZE t, hot",
    )
    return twins


@pytest.fixture
def fall_back(twins, cluster, optimizer_probe):
    """Compares statements while the engine cannot plan a kind of step, which they must have."""

    def compare(step, *statements, ordered=False):
        log_start = len(cluster.log())
        with optimizer_probe.failing_on(step):
            rows = twins.run(*statements, ordered=ordered)
        assert LOGGED in cluster.log()[log_start:], statements
        return rows

    return compare


def test_a_query_keeps_its_scans_in_the_engine(twins, fall_back):
    fall_back("AGGREGATE", "SELECT k, count(*), sum(id) FROM t WHERE id > 9 GROUP BY k ORDER BY k", ordered=True)
    fall_back("AGGREGATE", "WITH c AS MATERIALIZED (TABLE t) SELECT count(*) FROM c a JOIN c b USING (k)")
    fall_back("AGGREGATE", "SELECT id FROM t a WHERE k > (SELECT avg(k) FROM t b WHERE b.id < a.id) AND id < 9")
    # Under a linguistic collation, PostgreSQL sorts the groups by a column that the query does not show.
    fall_back("AGGREGATE", "SET enable_hashagg = off", "SELECT count(*) FROM (SELECT FROM t GROUP BY s ORDER BY s) x")


def test_a_scan_leaves_its_conditions_to_postgres(twins, fall_back):
    fall_back("FILTER", "SELECT k, count(*) FROM t WHERE id > 9 AND s LIKE '%3' GROUP BY k")
    fall_back("FILTER", "UPDATE t SET k = -1 WHERE id % 3 = 0 RETURNING id")
    assert fall_back("FILTER", "DELETE FROM t WHERE id > 100") == 100
    twins.run("INSERT INTO t SELECT id + 1000, k, s FROM t")
    assert fall_back("FILTER", "DELETE FROM t WHERE id > 1000 OR id = 1") == 101  # A whole file, and one row.
    twins.run("TABLE t")


def test_rows_are_inserted_once(twins, fall_back):
    assert fall_back("AGGREGATE", "INSERT INTO t SELECT max(id), k, 'new' FROM t GROUP BY k") == 7
    fall_back("AGGREGATE", "CREATE TABLE sums AS SELECT k, sum(id) FROM t GROUP BY k")
    twins.run("TABLE t", "TABLE sums")


def test_nothing_is_computed_twice(twins, fall_back):
    twins.run("CREATE SEQUENCE q")
    fall_back("AGGREGATE", "SELECT sum(id) FROM (SELECT id FROM t UNION ALL SELECT nextval('q')::int FROM hot) x")
    fall_back("AGGREGATE", "SELECT count(*) FROM t WHERE id > (SELECT nextval('q'))")
    for rows in (
        "hot WHERE nextval('q') > 0",
        "hot, nextval('q')",
        "hot a JOIN hot b USING (id, k) LIMIT nextval('q')",
    ):
        fall_back("AGGREGATE", f"SELECT sum(id) FROM t JOIN (SELECT k FROM {rows}) h USING (k)")
    assert twins.run("SELECT nextval('q')") == [("42",)]


@pytest.mark.parametrize(
    "rows",
    [
        "hot",
        "(SELECT k FROM hot GROUP BY k ORDER BY k LIMIT 5)",
        "(SELECT a.k FROM hot a JOIN hot b USING (id) WHERE b.id < 15)",
        "(VALUES (1), (2), (3))",
        "(SELECT generate_series AS k FROM generate_series(1, 4))",
    ],
)
def test_heap_rows_that_were_sent_are_read_again(twins, fall_back, rows):
    twins.run("CREATE INDEX ON hot (id)")
    columns = " (k)" if "VALUES" in rows else ""
    fall_back("AGGREGATE", f"SELECT k, count(*), sum(t.id) FROM t JOIN {rows} h{columns} USING (k) GROUP BY k")


def test_cursors_and_rescans(twins, fall_back):
    groups = "DECLARE groups SCROLL CURSOR FOR SELECT k, count(*) FROM t GROUP BY k ORDER BY k"
    assert fall_back("AGGREGATE", "BEGIN", groups, "FETCH 3 FROM groups", "FETCH PRIOR FROM groups")[0][0] == "1"
    row = "DECLARE one CURSOR FOR SELECT * FROM t WHERE id = 5 FOR UPDATE"
    assert fall_back("FILTER", row, "FETCH one", "UPDATE t SET k = 99 WHERE CURRENT OF one") == 1
    twins.run("COMMIT", "TABLE t")
    fall_back("AGGREGATE", "SELECT id, (SELECT sum(k) FROM t WHERE t.id < hot.id) FROM hot")
    twins.run("SET enable_hashjoin = off; SET enable_nestloop = off; SET enable_material = off")
    merged = "SELECT * FROM t a LEFT JOIN t b ON a.k = b.k AND random() < 2"
    assert "Merge Left Join" in twins.ice.plan(merged)
    fall_back("ORDER_BY", merged)


def test_partitions_that_are_pruned_at_the_start(twins, fall_back):
    twins.run("CREATE TABLE p (LIKE t) PARTITION BY LIST (k)", "SET plan_cache_mode = force_generic_plan")
    for k in range(7):
        twins.run(f"CREATE TABLE p{k} PARTITION OF p FOR VALUES IN ({k}) {'USING heap' if k % 2 else ''}")
    twins.run("INSERT INTO p TABLE t", "PREPARE q(int) AS SELECT k, sum(id) FROM p WHERE k >= $1 GROUP BY k")
    assert len(fall_back("AGGREGATE", "EXECUTE q(3)")) == 4


def test_explain_says_so(twins, optimizer_probe):
    with optimizer_probe.failing_on("AGGREGATE"):
        assert "PostgreSQL runs it" in twins.ice.plan("SELECT sum(id) FROM t", "ANALYZE")


def test_a_fault_that_leaves_no_way_round_is_not_called_damage(twins, optimizer_probe):
    with optimizer_probe.failing_on("PROJECTION"):
        error = fails(twins.ice, "TABLE t", "XX000")
    assert "no data is harmed" in error.message_hint and "backup" not in error.message_hint
