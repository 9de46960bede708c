"""A subquery that PostgreSQL runs for each outer row soon stops asking the engine."""

import re

import pytest


@pytest.fixture
def tables(twins):
    twins.create("t", "id int, k bigint, w varchar(9)", "write_buffer = true")
    twins.run("INSERT INTO t SELECT i, nullif(i % 50, 7), 'w' || i % 70 FROM generate_series(1, 3000) i")
    twins.ice.run("SELECT firn.flush('t')")
    twins.run(
        "INSERT INTO t VALUES (5000, 20, 'w20'), (5001, NULL, NULL)",
        "DELETE FROM t WHERE id = 120",
        "CREATE TABLE hot USING heap AS SELECT nullif(i, 30) AS k, 'w' || i AS w FROM generate_series(1, 200) i",
        "SET work_mem = '64kB'",
    )
    return twins


def test_answers_stay_heaps_when_the_table_is_replayed(tables):
    for subquery in [
        "(SELECT sum(id) FROM t WHERE t.k = h.k)",
        "(SELECT count(*) FROM t WHERE h.w = t.w AND id % 2 = 0)",
        "(SELECT max(id) FROM t WHERE t.k < h.k - 150)",
        "(SELECT id FROM t WHERE t.k = h.k % 60 AND id > h.k ORDER BY id DESC LIMIT 1)",
        "EXISTS (SELECT FROM t WHERE t.k = h.k AND id > h.k * 70)",
        "ARRAY(SELECT id FROM t WHERE t.k = h.k AND id < 300 ORDER BY id)",
    ]:
        tables.run(f"SELECT k, {subquery} FROM hot h")


def test_the_engine_is_asked_a_few_times_however_many_rows_there_are(tables):
    plan = tables.ice.plan("SELECT (SELECT sum(id) FROM t WHERE t.k = h.k) FROM hot h", "ANALYZE")
    assert "loops=200" in plan and int(re.search(r"Engine Rows: (\d+)", plan)[1]) <= 8
