"""Each fault of DuckDB's that we work around, shown on DuckDB alone.

A test here fails once a release has mended its fault. Then remove the workaround that it names, and the test.
test_pushdown.py shows that none of these faults reaches a user.
"""

from datetime import datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from firn_tools.cluster import ROOT
from harness import check_setup
from int96_file import write_int96_with_bounds_of_bytes


@pytest.fixture
def duck():
    config = {"threads": 1, "autoinstall_known_extensions": False, "disable_database_invalidation": True}
    with duckdb.connect(config=config) as connection:
        connection.sql("CREATE TABLE t AS SELECT i::int AS id, (i % 3)::int AS n FROM range(9) r(i)")
        yield connection


def raises(duck, sql, words):
    with pytest.raises(duckdb.Error, match=words):
        duck.sql(sql).fetchall()


def test_these_tests_have_the_version_of_the_engine(db):
    assert f"with DuckDB v{duckdb.__version__}" in check_setup(db)["engine"].detail


def test_the_librarys_zstd_has_no_code_for_bmi2():
    """zstd.cpp."""
    library = (ROOT / ".env/lib/libduckdb.so").read_bytes()
    assert b"ZSTD_decompressSequences" in library and b"ZSTD_decompressSequences_bmi2" not in library


@pytest.mark.parametrize("kind", ["LEFT", "SEMI", "ANTI"])
def test_a_join_on_inequalities_marks_the_wrong_rows(duck, kind):
    """KeepTwoComparisons, in plan_repairs.cpp."""
    duck.sql("SET merge_join_threshold = 0")
    duck.sql("CREATE TABLE r AS SELECT i AS x, i * 7 % 100 AS y, i % 3 AS z, i % 11 AS w FROM range(130) r(i)")
    on = "a.x < b.x AND a.y > b.y AND a.z <> b.z AND a.w + b.w = 7"
    query = f"SELECT count(*), sum(a.x) FROM r a {kind} JOIN r b ON "
    assert duck.sql(query + on).fetchall() != duck.sql(f"{query} coalesce({on}, false)").fetchall()


def test_a_join_expects_a_global_dictionary_with_every_chunk(duck):
    """PhysicalLocalDictionaries, in plan_repairs.cpp."""
    duck.sql("SET disabled_optimizers = 'join_order,build_side_probe_side,statistics_propagation,projection_pullup'")
    facts = "(SELECT i, i % 50 AS k FROM range(300000) r(i)) f"
    names = "(SELECT i AS k, 'name ' || i AS s FROM range(50) r(i)) d"
    named = f"SELECT f.i, CASE WHEN f.i < 5000 THEN d.s ELSE 'x' END AS s FROM {facts} JOIN {names} USING (k)"
    raises(duck, f"SELECT min(s) FROM range(1000000) r(i) JOIN ({named}) USING (i)", "dict-surviving")


def test_a_long_in_list_computes_its_value_for_all_rows(duck):
    """OfAny, in conditions.cpp."""
    raises(duck, "SELECT CASE WHEN id < 2 THEN (id * 100)::int1 + n::int1 IN (1, 2, 3, 4, 5, 6, 7) END FROM t", "range")


def test_a_lateral_join_cannot_be_a_semi_join(duck):
    """JoinTranslation, in joins.cpp."""
    raises(duck, "FROM t a SEMI JOIN LATERAL (FROM t b WHERE b.id < a.id) x ON x.n = a.n", "INNER or LEFT")


def test_an_argument_after_a_null_is_not_computed(duck):
    """ComputeArgumentsAfterNulls, in plan_repairs.cpp."""
    assert duck.sql("SELECT count(nullif(n, n) & (id * 100)::int1) FROM t").fetchall() == [(0,)]


def test_a_call_with_a_constant_null_is_not_computed(duck):
    """OfJsonPath, in calls.cpp."""
    duck.sql("PRAGMA disable_optimizer")
    assert duck.sql("SELECT count((id * 100)::int1 & NULL) FROM t").fetchall() == [(0,)]


def test_each_grouping_set_takes_memory_however_few_its_rows(duck):
    """TranslateGrouping, in groups.cpp."""
    duck.sql("SET memory_limit = '256MB'")
    keys = ", ".join(f"id * {factor} / 2" for factor in range(1, 13))
    raises(duck, f"SELECT count(*) FROM t GROUP BY CUBE ({keys})", "Out of Memory")


def test_a_sort_pins_more_wide_rows_than_fit(duck, tmp_path):
    """frugal_sort.cpp."""
    duck.sql(f"SET memory_limit = '40MB'; SET temp_directory = '{tmp_path}'")
    raises(duck, "SELECT repeat(md5(i::text), 32) FROM range(80000) r(i) ORDER BY -i", "Out of Memory")


def test_a_join_that_spills_pins_wide_rows_for_each_partition(duck, tmp_path):
    """MayRunOutInJoin, in memory_pool.cpp."""
    duck.sql(f"SET memory_limit = '40MB'; SET temp_directory = '{tmp_path}'")
    rows = "(SELECT i, repeat(md5(i::text), 32) AS s FROM range(80000) r(i))"
    raises(duck, f"SELECT count(*) FROM {rows} a JOIN {rows} b USING (s)", "Out of Memory")


def test_a_repeated_part_of_coalesce_is_computed_for_all_rows(duck):
    """OfCoalesce, in expressions.cpp."""
    raises(duck, "SELECT coalesce(id, (id * 100)::int1 + (id * 100)::int1) FROM t", "range")


def test_an_aggregate_computes_its_argument_before_its_filter(duck):
    """OfAggregate, in aggregates.cpp."""
    raises(duck, "SELECT sum((id * 100)::int1) FILTER (WHERE id < 2) FROM t", "range")


def test_a_subquery_is_computed_for_all_rows(duck):
    """OfSubplan, in subplans.cpp, and AtMostOne, in registry.cpp."""
    raises(duck, "SELECT CASE WHEN id > 99 THEN (SELECT b.id FROM t b WHERE b.n = a.n) END FROM t a", "More than one")


def test_a_product_stays_in_64_bits_if_its_operands_do(duck):
    """OfDecimals, in calls.cpp."""
    raises(duck, f"SELECT x * x FROM (SELECT ({'9' * 18} - n)::decimal(18, 0) AS x FROM t)", "Overflow")


def test_the_day_of_an_int96_is_taken_for_unsigned(duck, tmp_path):
    """RepairInt96, in nested_mapping.cpp."""
    path = tmp_path / "a.parquet"
    options = {"use_deprecated_int96_timestamps": True, "compression": "none", "use_dictionary": False}
    pq.write_table(pa.table({"at": [datetime(1970, 1, 1)]}), path, **options)
    julian_day = 2440588
    path.write_bytes(
        path.read_bytes().replace(julian_day.to_bytes(4, "little"), (-1).to_bytes(4, "little", signed=True))
    )
    assert duck.sql(f"SELECT epoch_us(\"at\") FROM '{path}'").fetchall()[0] != ((-1 - julian_day) * 86_400_000_000,)


def test_the_bounds_of_an_int96_are_trusted(duck, tmp_path):
    """MayHoldInt96, in iceberg_scan.cpp, for files that were added to a table."""
    path = write_int96_with_bounds_of_bytes(tmp_path / "a.parquet")
    assert duck.sql(f"SELECT max(year(\"at\")) FROM (FROM '{path}' LIMIT 9)").fetchall() == [(2022,)]
    assert duck.sql(f"FROM '{path}' WHERE \"at\" > '2021-01-01'").fetchall() == []


@pytest.mark.parametrize(
    "rows",
    [
        "SELECT i, 0 FROM w FULL JOIN t ON i = id * 2000",
        "SELECT id, 0 FROM t UNION ALL SELECT i, count(*) FROM w GROUP BY ROLLUP (i)",
    ],
)
def test_a_sort_with_a_limit_skips_rows_that_rows_of_nulls_depend_on(duck, tmp_path, rows):
    """KeepRowsBelowNullsFirst, in plan_repairs.cpp."""
    duck.sql(f"COPY (SELECT i::int AS i FROM range(20000) r(i)) TO '{tmp_path}/w.parquet' (ROW_GROUP_SIZE 2048)")
    duck.sql(f"CREATE VIEW w AS FROM '{tmp_path}/w.parquet'")
    duck.sql("SET disabled_optimizers = 'compressed_materialization,statistics_propagation,grouping_sets'")
    query = f"FROM ({rows}) ORDER BY 1 NULLS FIRST, 2"
    assert duck.sql(f"{query} LIMIT 3").fetchall() != duck.sql(query).fetchall()[:3]


def test_zero_and_negative_zero_are_taken_for_one_constant(duck):
    """IsNegativeZero, in parameters.cpp, and NegativeZero, in registry.cpp."""
    products = "SELECT id * '0'::double, id * '-0'::double FROM t WHERE id = 1"
    first, second = duck.sql(products).fetchall()[0]
    assert str(first) == str(second)


def test_a_subquery_runs_once_for_zero_and_negative_zero(duck):
    """RequireNoOuterZero, in expressions.cpp."""
    zeros = "(VALUES ('0'::double), ('-0'::double)) v(f)"
    first, second = duck.sql(f"SELECT (SELECT f * max(id) FROM t) FROM {zeros}").fetchall()
    assert str(first) == str(second)


def test_a_subquery_with_no_rows_loses_its_grand_totals(duck):
    """TranslateGrouping, in groups.cpp."""
    totals = "SELECT grouping(n) AS g FROM t b WHERE b.id > a.id GROUP BY GROUPING SETS ((), (), (n))"
    assert duck.sql(f"SELECT g FROM t a, LATERAL ({totals}) WHERE a.id = 8").fetchall() != [(1,), (1,)]


def test_a_volatile_any_subquery_gives_null_for_false(duck):
    """ListOuterKeys, in plan_repairs.cpp."""
    smaller = "SELECT random() FROM t b WHERE b.id < a.m"
    answers = duck.sql(f"SELECT m, m = ANY ({smaller}) FROM (SELECT nullif(id, 0) AS m FROM t) a").fetchall()
    assert (None, None) in answers


def test_a_lateral_join_cannot_have_a_subquery_in_its_condition(duck):
    """JoinTranslation, in joins.cpp."""
    raises(duck, "FROM t a LEFT JOIN LATERAL (FROM t b WHERE b.id < a.id) x ON x.n IN (SELECT 1)", "not supported")


def test_a_correlated_outer_join_with_a_subquery_in_its_condition_loses_a_column(duck):
    """JoinTranslation, in joins.cpp."""
    duck.sql("SET delim_join_as_cte = false")
    counts = "SELECT (SELECT count(*) FROM t v WHERE v.n = o.n OR u.n > 0) AS c FROM t u WHERE u.id <> o.id"
    on = "y.c <> x.id AND NOT EXISTS (FROM t u WHERE u.n = y.c OR u.id >= x.n)"
    pairs = f"SELECT x.id FROM (FROM t WHERE n = o.n) x LEFT JOIN ({counts}) y ON {on}"
    raises(duck, f"FROM t o, LATERAL ({pairs})", "Failed to bind|unordered_map::at")
