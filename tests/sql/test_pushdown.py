"""What runs in the engine, what stays, and that the answer is a heap twin's either way."""

import json
import re

import pytest

from harness import Twins, fails
from versions import HAS_ICU, MAJOR, needs, since

# Rows of (a, b), a query over them, and PostgreSQL's answer where DuckDB's is another.
PITFALLS = [
    ("(-7, 2)", "a / b", "-3"),
    ("(1, 0)", "a / b", "22012"),
    ("(1, 0)", "a % b", "22012"),
    ("(1::numeric(10,2), 3::numeric(10,2))", "a / b", "0.33333333333333333333"),
    ("(9007199254740993, 0)", "avg(a)", "9007199254740993.0000"),
    ("(1.23456, 0)", "a", "1.23456"),
    ("(9999999999::numeric(10,0), 0)", "a * a", "99999999980000000001"),
    ("(2.5::float8, 0)", "round(a)", "2"),
    ("(0.1::real, 0)", "a = 0.1", "f"),
    ("(1e308::float8, 10)", "a * b", "22003"),
    ("('1.5', 0)", "a::int", "22P02"),
    ("('abcd', 0)", "a::varchar(2)", "ab"),
    ("(1::float8, 0)", "a::text", "1"),
    ("('a', 'B')", "a < b", "t"),
    ("('a', 0), ('B', 0)", "min(a) || max(a)", "aB"),
    ("('a', 0), ('B', 0)", "(SELECT a FROM t ORDER BY a LIMIT 1)", "a"),
    ("('B', 0)", "(SELECT count(*) FROM t WHERE a > 'a')", "1"),
    ("('a '::char(3), 'a'::char(3))", "a = b", "t"),
    ("('ß', 0)", "upper(a)", "SS"),
    ("('a_b', 0)", r"a LIKE 'a\_b'", "t"),
    ("('abc', 'b')", "a ~ b", "t"),
    ("('abc', 0)", r"regexp_replace(a, '(b)', '[\&]')", "a[b]c"),
    ("('hello', -2)", "substr(a, b)", "hello"),
    ("(true, 'x')", "concat(a, b)", "tx"),
    ("(1, 0), (NULL, 0)", "(SELECT a FROM t ORDER BY a DESC LIMIT 1)", None),
    ("(1, NULL::int)", "(a, b) = (a, b)", None),
    ("('a', NULL::text), ('b', NULL)", "string_agg(a, b ORDER BY a)", "ab"),
    ("(ARRAY[1, NULL], ARRAY[NULL]::int[])", "a @> b", "f"),
    ("(ARRAY[1, 2, 3], -1)", "a[b]", None),
    ("(ARRAY[]::int[], 1)", "array_length(a, b)", None),
    ("(timestamp '2024-01-01 00:00:01.5', 0)", "extract(second FROM a)", "1.500000"),
    ("(timestamp '2024-05-05', 0)", "date_trunc('century', a)", "2001-01-01 00:00:00"),
    ("(timestamptz '2024-07-01 00:00Z', 0)", "a AT TIME ZONE 'CET'", "2024-07-01 01:00:00"),
    ("""('{"a":1,"a":2}'::json, 0)""", "a ->> 'a'", "2"),
    ("""('{"$.a":1,"a":2}'::json, 0)""", "a ->> '$.a'", "1"),
    ("""('{"$.a":1,"a":2}'::jsonb, 0)""", "a ->> '$.a'", "1"),
    ("(1::float8, 0), ('NaN', 0)", "stddev(a)", "NaN"),
    ("(0.01, 0), (0.02, 0)", "percentile_cont(0.5) WITHIN GROUP (ORDER BY a)", "0.015"),
    ("(date '1970-01-01', 0)", "date '0001-01-01 BC' - a", "-719528"),
    (r"('\x4142'::bytea, 0)", r"a = '\x4142'", "t"),
    ("(1, 0)", "(SELECT count(*) FROM (SELECT generate_series(a, 2) FROM t) s)", "2"),
    ("(1, 0), (1, 0)", "count(DISTINCT (SELECT random() + a))", "2"),
]


def test_every_known_pitfall(twins):
    for rows, expression, answer in PITFALLS:
        twins.run("DROP TABLE IF EXISTS s, t", f"CREATE TEMP TABLE s (a, b) AS VALUES {rows}")
        twins.run("CREATE TABLE t (LIKE s)", "INSERT INTO t TABLE s")
        outcome = twins.compare(f"SELECT {expression} FROM t")
        if HAS_ICU or not any(letter in rows for letter in ("'B'", "ß", "İ", "Σ")):  # Those answers are ICU's.
            assert (outcome.get("error") or outcome["rows"][0][0]) == answer, expression


def test_shortcuts_of_duckdb_do_not_show(twins):
    twins.create("t", "id int, n int, f float8, d date, span interval")
    twins.run(
        "INSERT INTO t VALUES (1, 0, '-0', '300000-01-01', NULL), (2, NULL, 1, NULL, '1 day'), (3, 0, '-0', NULL, NULL)"
    )
    for sql in [
        "SELECT coalesce(id, least(id, id / n)) FROM t",
        "SELECT d + span, d - span FROM t",
        "SELECT f FROM t ORDER BY f",
        "SELECT f, count(*) FROM t GROUP BY f",
        "SELECT n, (array_agg(f ORDER BY id))[1], (array_agg(f::real ORDER BY id DESC))[1] FROM t GROUP BY n",
        "SELECT f, lag(f) OVER (PARTITION BY f ORDER BY f, id) FROM t",
        "SELECT id FROM t a WHERE id = 9 OR EXISTS (SELECT FROM t b WHERE a.n <> b.id)",
        "SELECT id FROM t a WHERE id = 9 OR id IN (SELECT id FROM t b WHERE a.n <> b.id)",
    ]:
        twins.pushed(sql)


def test_windows_keep_their_columns_and_their_frames(twins):
    twins.create("t", "id int, shop int, item int")
    twins.run("INSERT INTO t VALUES (1, 10, 20), (2, 10, 20)")
    numbered = "SELECT *, row_number() OVER (PARTITION BY item, shop ORDER BY id) rn FROM t"
    assert twins.pushed(f"SELECT * FROM ({numbered}) x WHERE rn = 1") == [("1", "10", "20", "1")]
    assert twins.pushed("SELECT sum(id) OVER (PARTITION BY shop ROWS UNBOUNDED PRECEDING) FROM t") == [("1",), ("3",)]


@pytest.mark.parametrize("pushdown", ["on", "off"])
def test_the_statistics_of_a_file_lose_no_null(twins, pushdown):
    twins.create("t", "x int, f bool")
    twins.run("INSERT INTO t VALUES (1, true), (NULL, NULL)", f"SET firn.enable_pushdown = {pushdown}")
    for condition in ("x IS DISTINCT FROM 1 OR x > 3", "f IS NOT TRUE OR f IS FALSE"):
        assert twins.run(f"SELECT count(*) FROM t WHERE {condition}") == [("1",)]
        assert twins.run("BEGIN", f"DELETE FROM t WHERE {condition}") == 1
        twins.run("ROLLBACK")


def test_a_pattern_may_begin_with_any_letter(twins):
    twins.create("t", "s text")
    for word in ("топор", "ÿes", "丿乀乁", "😿😀😀", "\x7fzz", "\ud7ffzz", "\U0010ffffzz"):
        twins.run(f"INSERT INTO t VALUES ('{word}')")
        for pattern in (word[:-2] + "__", word[:-2] + "%", word[:-2] + "_%" + word[-1]):
            assert twins.pushed(f"SELECT s FROM t WHERE s LIKE '{pattern}'") == [(word,)]


def test_whole_rows_of_subqueries_over_both_kinds(twins):
    twins.run(
        "CREATE TABLE p (k int, v text) PARTITION BY LIST (k)",
        "CREATE TABLE cold PARTITION OF p FOR VALUES IN (1); CREATE TABLE hot PARTITION OF p DEFAULT USING heap",
        "INSERT INTO p VALUES (1, 'a'), (2, 'b')",
        "CREATE VIEW guarded WITH (security_barrier) AS TABLE p",
    )
    assert twins.run("SELECT r FROM (SELECT v, k FROM p OFFSET 0) r") == [("(a,1)",), ("(b,2)",)]
    twins.run(
        "SELECT r FROM (SELECT v FROM p OFFSET 0) r",
        "SELECT to_json(g)::text FROM guarded g",
        "SELECT count(r) FROM (SELECT v, k FROM p ORDER BY k LIMIT 5) r",
        "SELECT r FROM (SELECT cold.k, hot.v FROM cold, hot OFFSET 0) r",
        "SELECT r FROM (TABLE cold EXCEPT TABLE hot) r",
    )


@pytest.mark.parametrize(("width", "value"), [("39, 0", "9" * 39), ("38, -2", "1200"), ("38, 40", "0.00125")])
def test_numerics_that_iceberg_stores_as_text_compute_in_the_engine(twins, width, value):
    twins.create("t", f"a numeric({width}), b numeric({width}), c numeric(5, 2)")
    twins.run(f"INSERT INTO t VALUES ({value}, {value}, 1), (0, -{value}, 0), (NULL, 0, NULL)")
    for outputs in ("sum(a), avg(b), min(a), max(b)", "a + 1, a * c, -b", "a = b, a < c, a > 1", "a::float8, a::text"):
        twins.pushed(f"SELECT {outputs} FROM t")
    twins.pushed("SELECT coalesce(a, c), b::numeric(60, 3), count(*) FROM t GROUP BY a, b, c ORDER BY b", ordered=True)


def test_joins_on_inequalities_with_further_conditions(twins):
    twins.run("CREATE TABLE r AS SELECT i x, i * 7 % 100 y, i % 3 z, i % 11 w FROM generate_series(1, 1100) i")
    on = "a.x < b.x AND a.y > b.y AND a.z <> b.z AND a.w::numeric + b.w = 7"
    twins.pushed(f"SELECT count(*), sum(a.x) FROM r a LEFT JOIN r b ON {on}")
    for negation in ("", "NOT"):
        twins.pushed(f"SELECT count(*), sum(x) FROM r a WHERE {negation} EXISTS (SELECT FROM r b WHERE {on})")


def test_a_choice_between_the_columns_of_a_join_feeds_another_join(twins):
    twins.run(
        "CREATE TABLE facts AS SELECT i, i % 50 AS k FROM generate_series(1, 270000) i",
        "CREATE TABLE names AS SELECT i AS k, 'name ' || i AS s FROM generate_series(0, 49) i",
    )
    named = "SELECT i, CASE WHEN i < 5000 THEN s ELSE 'x' END AS s FROM facts JOIN names USING (k) OFFSET 0"
    twins.pushed(
        f"SELECT count(s), count(DISTINCT s) FROM (TABLE facts UNION ALL TABLE facts) f LEFT JOIN ({named}) n USING (i)"
    )


def test_a_long_list_tests_only_the_rows_that_reach_it(twins):
    twins.run("CREATE TABLE t AS SELECT i AS id FROM generate_series(0, 9) i")
    for values in ("1, 2, 3, 4, 5, 6, 7", "1, 2, 3, 4, 5, 6, NULL", ", ".join(map(str, range(5, 1100)))):
        twins.pushed(f"SELECT id, CASE WHEN id > 0 THEN 12 / id IN ({values}) END FROM t")
        twins.pushed(f"SELECT id FROM t WHERE id = 0 OR 12 / id NOT IN ({values})")


def test_what_postgres_would_not_compute_is_not_computed(twins):
    twins.run("CREATE TABLE t AS SELECT generate_series(1, 3) AS id", "SET plan_cache_mode = force_generic_plan")
    twins.run("PREPARE q(int) AS SELECT count(*) FROM t WHERE $1 <> 0 AND id > 100 / $1")
    none = "(SELECT count(*) FROM t WHERE id < 0)"
    twins.run(
        "EXECUTE q(0)",
        "ANALYZE t",  # Or PostgreSQL hashes the endless side of the last join.
        "SELECT coalesce(id, (SELECT id FROM t)) FROM t",
        "SELECT id FROM t WHERE id > 0 OR id = (SELECT 1 / min(id - 1) FROM t)",
        f"SELECT count(*) FROM t WHERE {none} > 0 AND id > 100 / {none}",
        "WITH RECURSIVE r(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM r) SELECT i FROM r JOIN t ON id = i LIMIT 3",
    )
    twins.pushed("SELECT sum(CASE WHEN id > 1 THEN (SELECT avg(id) FROM t) END) FROM t")


def test_folding_and_moved_conditions_change_no_error(twins):
    twins.run(
        """CREATE TABLE t AS SELECT 1 AS one, 0 AS zero, '{}'::jsonb AS j, '{a}'::text[] AS l, now() AS at
           UNION ALL SELECT 2, 0, NULL, NULL, NULL; CREATE TABLE hot USING heap AS TABLE t"""
    )
    twins.fail("SELECT count((j #> '{k,NULL}') -> (one / zero)) FROM t", "22012")
    twins.fail("SELECT count(one / zero <= array_length(l, 2)) FROM t", "22012")
    for operator in ("+", "&", "<"):
        twins.fail(f"SELECT count(nullif(one, one) {operator} one / zero) FROM t", "22012")
    twins.pushed("SELECT DISTINCT (CASE (SELECT NULL::int) / one WHEN 1 THEN l END)[one] FROM t")
    twins.pushed("SELECT one FROM t WHERE 4 / one > one EXCEPT ALL SELECT zero FROM t")
    twins.run("SELECT count(*) FROM (SELECT at FROM t EXCEPT SELECT greatest(at, '294276-01-01') FROM hot) s")


@needs(17, "infinite intervals")
def test_finite_intervals_overflow_even_beside_an_infinite_one(twins):
    twins.run("CREATE TABLE t AS SELECT i, interval '170000000 years' AS span FROM generate_series(1, 3) i")
    twins.fail("SELECT sum(CASE WHEN i < 3 THEN span ELSE '-infinity' END) FROM t", "22008")


def test_a_sum_of_intervals_that_overflows_only_in_some_orders_is_that_of_the_others(twins):
    twins.create("t", "place int, span interval")
    twins.run("INSERT INTO t VALUES (1, '170000000 years'), (3, '170000000 years'), (2, '-170000000 years')")
    fails(twins.heap, "SELECT sum(span) FROM t", "22008")
    in_order = twins.heap.rows("SELECT sum(span ORDER BY place)::text FROM t")
    assert twins.ice.rows("SELECT sum(span)::text FROM t") == in_order


def test_wide_decimals_multiply_and_add_up_exactly(twins):
    twins.create("t", "a numeric(4, 1), b numeric(18, 2), c numeric(20, 3), d numeric(38, 0)")
    row = f"-999.9, {'9' * 16}.99, -{'9' * 17}.999, {'9' * 38}"
    twins.run(f"INSERT INTO t SELECT {row} FROM generate_series(1, 5)", "INSERT INTO t VALUES (0.5, -0.01, NULL, -1)")
    twins.pushed(
        "SELECT sum(a * b), sum(b * b), sum(b * c), sum(c * a), min(a * b * a), sum(d), sum(DISTINCT d) FROM t"
    )
    twins.pushed("SELECT a, sum(d) FILTER (WHERE d < 0), sum(b * 1.5 * (SELECT NULL::numeric(9, 2))) FROM t GROUP BY 1")


def test_a_volatile_column_is_computed_even_if_unused(twins):
    twins.run("CREATE TABLE t AS SELECT generate_series(1, 3) AS id", "CREATE SEQUENCE q")
    for outputs in ("id", "count(*)"):
        twins.run(f"SELECT {outputs} FROM (SELECT id, nextval('q') FROM t) x")
    assert twins.run("SELECT nextval('q')") == [("7",)]


def test_an_insert_may_skip_dropped_and_generated_columns(twins):
    twins.run("CREATE TABLE t AS SELECT i AS id, i::text AS s FROM generate_series(1, 3) i")
    for name, method in [("plain", "USING heap"), ("own", "")]:
        twins.run(f"CREATE TABLE {name} (a int, z int, b text, l int[]) {method}", f"ALTER TABLE {name} DROP z")
        for change in ("DROP IF EXISTS g", "ADD g int GENERATED ALWAYS AS (a * 2) STORED"):
            twins.run(f"TRUNCATE {name}", f"ALTER TABLE {name} {change}")
            for tail in (
                "",
                "RETURNING a",
                f'GROUP BY 1, 2 ORDER BY s COLLATE "{"en-x-icu" if HAS_ICU else "C.utf8"}"',
            ):
                twins.run(f"INSERT INTO {name} (a, b) SELECT id, s FROM t {tail}", f"TABLE {name}")


def test_a_sigma_is_final_across_modifiers_tags_and_selectors(twins):
    twins.run("CREATE TABLE t AS SELECT chr(unnest('{39, 46, 32, 688, 127995, 917505, 917760}'::int[])) AS c")
    twins.pushed("SELECT c, lower('A' || c || 'Σ'), lower(c || 'Σ'), lower('AΣ' || c || 'A') FROM t")


def test_padding_counts_bytes_in_sql_ascii(new_database):
    twins = Twins(new_database("ENCODING SQL_ASCII LOCALE_PROVIDER libc LOCALE 'C' TEMPLATE template0"))
    twins.run("CREATE TABLE t (c char(5))", "INSERT INTO t VALUES ('é')")
    assert twins.run("SELECT count(*) FROM t WHERE c = 'é' AND c IN ('é', 'x')") == [("1",)]


@pytest.fixture
def shop(twins):
    twins.create("sale", "id int, at timestamptz, who int, item text, price numeric(8,2), note jsonb, tags text[]")
    twins.create("person", "id int, name text, town text")
    twins.run(
        """INSERT INTO sale SELECT i, timestamptz '2024-01-01Z' + i * interval '3 hours', nullif(i % 23, 0),
                  'Item ' || i % 7, i % 97 / 4.0, jsonb_build_object('n', i % 5, 'k', 'v' || i % 3), ARRAY['t' || i % 4]
           FROM generate_series(1, 2000) i""",
        "INSERT INTO person SELECT i, 'P' || i, (ARRAY['a', 'B', 'c'])[1 + i % 3] FROM generate_series(3, 30) i",
        "ANALYZE sale, person",
    )
    return twins


def test_every_shape_runs_whole_in_the_engine(shop):
    shop.run("CREATE VIEW spent AS SELECT who, sum(price) AS total FROM sale GROUP BY 1")
    joins = [
        f"SELECT s.id, p.name FROM sale s {kind} JOIN person p ON p.id = s.who AND s.price > 20"
        for kind in ("", "LEFT", "RIGHT", "FULL")
    ]
    for sql in [
        *joins,
        "SELECT count(*) FROM person a, person b WHERE a.id < b.id",
        "SELECT name FROM person p WHERE EXISTS (SELECT FROM sale WHERE who = p.id)",
        "SELECT name FROM person p WHERE NOT EXISTS (SELECT FROM sale WHERE who = p.id)",
        "SELECT name FROM person WHERE id NOT IN (SELECT who FROM sale WHERE who > 5)",
        "SELECT name, (SELECT max(price) FROM sale WHERE who = p.id) FROM person p",
        "SELECT id FROM sale s WHERE price > (SELECT avg(price) * 1.9 FROM sale WHERE item = s.item)",
        "SELECT name, x.id FROM person p, LATERAL (SELECT id FROM sale WHERE who = p.id ORDER BY id LIMIT 2) x",
        "WITH t AS MATERIALIZED (TABLE spent) SELECT a.who, b.who FROM t a JOIN t b ON a.total > b.total + 50",
        "SELECT who FROM sale UNION SELECT id FROM person",
        "SELECT who FROM sale INTERSECT ALL SELECT id FROM person",
        "SELECT id FROM person EXCEPT SELECT who FROM sale",
        "SELECT DISTINCT item, who FROM sale",
        "SELECT DISTINCT ON (who / NULL) id FROM sale ORDER BY who / NULL, price DESC, id",
        "SELECT DISTINCT ON (who) who, id FROM sale ORDER BY who, price DESC, id",
        "SELECT id, rank() OVER w, sum(price) OVER w FROM sale WINDOW w AS (PARTITION BY item ORDER BY who)",
        "SELECT item, who, grouping(who), avg(price) FILTER (WHERE id > 9) FROM sale GROUP BY CUBE (item, who)",
        "SELECT town, sum(CASE WHEN total > 1040 THEN total END) FROM spent JOIN person ON id = who GROUP BY 1",
    ]:
        shop.whole(sql)


def test_everyday_functions_run_in_the_engine(shop):
    shop.run("SET TimeZone = 'Europe/Lisbon'")
    for key in [
        "round(price / 3, 2) + id % 2",
        "upper(substr(item, 3)) || length(item)",
        "item ILIKE '%m 3'",
        "date_trunc('week', at)",
        "date_bin('6 hours', at, '2024-01-01')",
        "extract(hour FROM at)",
        *since(17, "extract(epoch FROM (at - date_trunc('day', at, 'Asia/Tokyo')) / 2)"),
        "(at + interval '1 month')::date - date '2024-01-01'",
        *since(16, "(note ->> 'n')::int"),
        """note @> '{"k": "v1"}'""",
        "tags && '{t1,t2}' OR 't3' = ANY (tags)",
    ]:
        shop.whole(f"SELECT {key}, stddev(price), var_pop(id), count(DISTINCT who) FROM sale GROUP BY 1")


def test_functions_that_dashboards_use_need_nothing_of_postgres(shop):
    shop.run("SET TimeZone = 'Europe/Lisbon'")
    for key in [
        "item ~ '^Item [1-3]$'",
        "regexp_replace(item, '^([A-Z])[a-z]+ (.*)$', '\\2\\1')",
        "substring(item FROM '[0-9]+')",
        "to_char(at, 'FMDay, DD Mon YYYY HH12:MI am')",
        "to_timestamp(id * 1e4::float8)",
        *since(17, "age(at, '2001-03-31')", "date_part('year', age(at::date, date '1980-02-29'))"),
        "md5(id::text || price::text)",
        *since(16, "width_bucket(price::float8, 0, 20, 7)"),
        *since(18, "width_bucket(price, 20, 0, 7)"),
        "date_part('epoch', at)",
    ]:
        sql = f"SELECT {key}, count(*) FROM sale GROUP BY 1"
        assert "Asks PostgreSQL" not in shop.ice.plan(sql, "VERBOSE"), sql
        shop.whole(sql)
    for sql in [
        "SELECT who, string_agg(item, ', ' ORDER BY at DESC), array_agg(price ORDER BY id) FROM sale GROUP BY 1",
        "SELECT percentile_cont(ARRAY[0.1, 0.5]) WITHIN GROUP (ORDER BY price), mode() WITHIN GROUP (ORDER BY who), "
        "percentile_disc(0.95) WITHIN GROUP (ORDER BY at DESC), sum(price::float8 / 7 ORDER BY id) FROM sale",
        "SELECT string_agg(item, ''), array_agg(id) FROM (SELECT * FROM sale ORDER BY price, id DESC) sorted",
        "SELECT tag, count(*) FROM sale, unnest(tags) tag GROUP BY 1",
        "SELECT word, count(*) FROM sale, unnest(string_to_array(item, ' ')) word GROUP BY 1",
        "SELECT one, count(*) FROM sale, jsonb_array_elements(jsonb_build_array(note, who)) one GROUP BY 1",
    ]:
        shop.whole(sql)
    shop.fail("SELECT count(*) FROM sale, jsonb_array_elements(note)", "22023")


def test_a_time_becomes_text_by_the_date_style_of_each_run(shop):
    shop.run("PREPARE q AS SELECT at::text, at::date::text, count(*) FROM sale GROUP BY 1, 2")
    for style, example in [("ISO", "2024-01-02"), ("German", "02.01.2024"), ("SQL, DMY", "02/01/2024")]:
        shop.run(f"SET DateStyle = '{style}'")
        assert example in [day for _, day, _ in shop.whole("EXECUTE q")]


def test_many_sums_of_one_column_are_computed_from_one(shop):
    sums = "SELECT " + ", ".join(f"sum(who + {n})" for n in range(20))
    assert shop.ice.plan(f"{sums} FROM sale").count("sum") < 5
    shop.whole(f"{sums}, sum(who - 3) FILTER (WHERE id > 1000) FROM sale GROUP BY item")
    shop.fail(f"{sums}, sum(who + 2147483626) FROM sale", "22003")
    shop.whole(f"{sums}, sum(who + 2147483625) FROM sale")


def test_the_first_wide_rows_are_found_by_their_keys_alone(shop):
    shop.ice.run("SET firn.copy_on_write_threshold = 100")
    shop.run(
        "CREATE TABLE wide AS SELECT *, id AS a, who AS b FROM sale", "DELETE FROM wide WHERE id % 97 = 96 AND id < 900"
    )
    shop.run("BEGIN", "INSERT INTO wide SELECT *, id, who FROM sale WHERE id > 1900")
    sql = "SELECT * FROM wide ORDER BY price DESC, item, id LIMIT 25"
    assert "Join Type: SEMI" in shop.ice.plan(sql)
    shop.whole(sql, ordered=True)


def test_tables_are_not_first_joined_by_a_key_with_few_values(twins):
    """Joining `buyer` and `seller` by country first would give 2,000,000 rows from tables of 20,000 at most."""
    twins.run(
        "CREATE TABLE buyer AS SELECT i AS id, i % 5 AS country FROM generate_series(1, 10000) i",
        "CREATE TABLE seller AS SELECT i AS id, i % 5 AS country FROM generate_series(1, 1000) i",
        "CREATE TABLE deal AS SELECT i % 10000 AS buyer, i % 999 AS seller FROM generate_series(1, 20000) i",
    )
    sql = "SELECT count(*) FROM buyer b JOIN seller s USING (country) JOIN deal ON buyer = b.id AND seller = s.id"
    twins.pushed(sql)
    last_join, first_join = (line for line in twins.ice.plan(sql, "VERBOSE").splitlines() if "Conditions" in line)
    assert "country" in last_join and "country" not in first_join


def test_a_volatile_function_leaves_what_is_under_it_in_the_engine(shop):
    shop.run("CREATE FUNCTION odd(x numeric) RETURNS numeric LANGUAGE plpgsql AS 'BEGIN RETURN x % 2; END'")
    joined = "FROM sale JOIN person ON who = person.id"
    for sql, reason, pushed in [
        (f"SELECT town, odd(sum(price)) {joined} GROUP BY 1", "Output: volatile function odd(numeric)", "GROUP_BY"),
        (
            f"SELECT town {joined} GROUP BY 1 HAVING odd(sum(price)) > 0.5",
            "Filter: volatile function odd(numeric)",
            "GROUP_BY",
        ),
        (f"SELECT sum(odd(price)) {joined}", "Aggregate: volatile function odd(numeric)", "HASH_JOIN"),
    ]:
        plan = shop.ice.plan(sql, "VERBOSE")
        assert f"Not Pushed Down: {reason}" in plan and pushed in plan, plan
        shop.run(sql)


def test_explain_names_every_reason(shop):
    def reasons(sql):
        shop.run(sql)
        return re.search("Not Pushed Down: (.*)", shop.ice.plan(sql, "VERBOSE"))[1].split("; ")

    shop.run("CREATE FUNCTION same(x int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN x; END'")
    assert reasons(
        "SELECT item, percentile_cont(0.5) WITHIN GROUP (ORDER BY at - '2024-01-01') FROM sale GROUP BY 1"
    ) == ["Aggregate: function percentile_cont(double precision,interval)"]
    assert reasons(
        "SELECT bit_and(id), bit_or(who) FROM sale WHERE same(id) > 0 AND same(who) > 0 AND random() < 2"
    ) == [
        "Aggregate: function bit_and(integer), and function bit_or(integer)",
        "Filter: volatile function random()",
        "Filter: volatile function same(integer)",
    ]
    assert reasons("SELECT initcap(item), cbrt(sum(id)) FROM sale GROUP BY item") == [
        "Output: function initcap(text)",
        "Output: function cbrt(double precision)",
    ]


def test_explain_analyze_shows_the_engines_work(shop):
    (root,) = json.loads(shop.ice.plan("SELECT item, sum(price) FROM sale GROUP BY 1", "ANALYZE, FORMAT JSON"))
    node = root["Plan"]
    (file,) = shop.db.files("ice.sale")
    assert (node["Engine Rows"], node["Data Files Scanned"], node["Data File Bytes"]) == (7, 1, file.file_size_in_bytes)
    assert node["Engine Time"] > 0


def test_without_pushdown_only_scans_remain(shop):
    sql = "SELECT town, count(*) FROM sale JOIN person ON who = person.id WHERE price > 3 GROUP BY 1"
    shop.run("SET plan_cache_mode = force_generic_plan", f"PREPARE q AS {sql}", "EXECUTE q")
    shop.run("SET firn.enable_pushdown = off", sql)
    for plan in (shop.ice.plan(sql), shop.ice.plan("EXECUTE q")):
        assert "Query Pushdown" not in plan and plan.count("Custom Scan (Iceberg Scan)") == 2


def test_parameters_and_stable_expressions_prune_when_the_query_runs(db):
    db.run(
        """CREATE TABLE t (at timestamptz, n int) USING iceberg WITH (partition_by = 'day(at)');
           INSERT INTO t SELECT now() - i * interval '24 hours', i FROM generate_series(0, 29) i;
           SET plan_cache_mode = force_generic_plan;
           PREPARE q(interval) AS SELECT count(*) FROM t a JOIN t b USING (n) WHERE a.at > now() - $1 AND b.n < 3;
           CREATE FUNCTION plan_since(days int) RETURNS SETOF text LANGUAGE plpgsql AS $$ BEGIN
           RETURN QUERY EXPLAIN (VERBOSE) SELECT sum(n) FROM t WHERE at > now() - days * interval '1 day'; END $$"""
    )
    assert db.files_scanned("SELECT sum(n) FROM t WHERE at > now() - interval '7 days'") == 7
    assert [db.files_scanned(f"EXECUTE q('{days} days')") for days in (2, 9)] == [2 + 3, 9 + 3]
    assert [db.value(f"EXECUTE q('{days} days')") for days in (2, 9)] == [2, 3]
    assert "  Data Files Scanned: 4" in db.column("SELECT plan_since(4)")
    if MAJOR < 16:  # psql has no \bind.
        return
    bound = db.psql("-c", "SET plan_cache_mode = force_generic_plan", "-f", "-",
                    input="EXPLAIN (VERBOSE) SELECT sum(n) FROM t WHERE n < $1 \\bind 5 \\g")  # fmt: skip
    assert "Query Pushdown" in bound and "Data Files Scanned: 5\n" in bound


def test_a_prepared_statement_keeps_its_plan_where_no_other_could_be_better(shop):
    def generic_runs(name, query, value):
        shop.run(f"PREPARE {name} AS {query}", *[f"EXECUTE {name} ({value})"] * 9)
        return int(shop.ice.value("SELECT generic_plans FROM pg_prepared_statements WHERE name = %s", name))

    recent = "SELECT item, sum(price) FROM sale WHERE id > $1 GROUP BY 1"
    assert generic_runs("kept", recent, 1990) == 4  # PostgreSQL plans the first five for their values.
    assert shop.ice.plan("EXECUTE kept (5000)", "VERBOSE").count("Data Files Skipped: 1") == 1
    shop.run("CREATE INDEX ON sale (id)")
    assert generic_runs("indexed", recent, 1990) == 0


def rows_written(session, sql):
    plan = session.plan(sql, "ANALYZE")
    return int(plan.split("Engine Rows Written: ")[1].split()[0]) if "Engine Rows Written" in plan else None


def test_rows_copied_between_iceberg_tables_stay_in_the_engine(shop):
    query = "SELECT s.id, at, name, price, note, tags FROM sale s JOIN person p ON p.id = who"
    count = shop.heap.run(f"CREATE TABLE copy AS {query}")
    assert rows_written(shop.ice, f"CREATE TABLE copy WITH (partition_by = 'month(at)') AS {query}") == count
    shop.heap.run(f"INSERT INTO copy {query}")
    assert rows_written(shop.ice, f"INSERT INTO copy {query}") == count
    assert shop.run("BEGIN", "INSERT INTO copy TABLE copy") == 2 * count
    shop.run("SAVEPOINT s", "INSERT INTO copy TABLE copy", "ROLLBACK TO s", "DELETE FROM copy WHERE id % 2 = 0")
    shop.run("TABLE copy", "COMMIT", "TABLE copy")
    assert len(shop.db.iceberg_rows("ice.copy")) == len(shop.run("TABLE copy"))
    assert shop.run("CREATE TABLE again AS TABLE sale") == 2000
    shop.run("CREATE TABLE nothing AS TABLE sale WITH NO DATA", "TABLE nothing")


def test_rows_that_something_must_see_come_through_postgres(shop):
    shop.create("plain", "id int NOT NULL, price numeric(8,2)")
    shop.fail("INSERT INTO plain SELECT who, price FROM sale", "23502")
    shop.fail("INSERT INTO plain SELECT id, price * 100000 FROM sale", "22003")
    shop.create("checked", "id int CHECK (id < 1500)")
    shop.fail("INSERT INTO checked SELECT id FROM sale", "23514")
    shop.run(
        "CREATE FUNCTION twice() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id = NEW.id * 2; RETURN NEW; END'",
        "CREATE TRIGGER twice BEFORE INSERT ON plain FOR EACH ROW EXECUTE FUNCTION twice()",
        "INSERT INTO plain SELECT id, price FROM sale",
        "TABLE plain",
        "TABLE checked",
    )
    shop.ice.run("CREATE TABLE moments (at timestamptz)")
    fails(shop.ice, "INSERT INTO moments SELECT greatest(at, 'infinity') FROM sale", "22008")


def test_a_timestamp_that_the_engine_lacks_is_never_a_wrong_answer(shop):
    late = "SELECT greatest(at, '294276-01-01') FROM sale"
    shop.run(
        "SELECT max(greatest(at, '294276-01-01')) FROM sale",
        f"WITH s(at) AS ({late} EXCEPT SELECT at FROM sale) SELECT count(*) FROM s JOIN s r USING (at)",
        f"WITH s(at) AS MATERIALIZED ({late}) SELECT count(*) FROM s JOIN sale USING (at)",
        "SELECT count(*) FROM sale JOIN (VALUES (timestamptz '294276-01-01'), ('2024-01-01')) v (at) USING (at)",
    )
    sql = "SELECT max(greatest(at, (SELECT timestamptz '294276-01-01'))) FROM sale"
    assert "enable_pushdown" in fails(shop.ice, sql, "22008").message_hint
    shop.run("SET firn.enable_pushdown = off", sql)


def test_the_longest_intervals_are_infinite_only_where_postgres_takes_them_so(twins):
    twins.create("t", "id int, span interval, at timestamp")
    twins.run(
        """INSERT INTO t SELECT id, span::interval, '2024-01-01' FROM (VALUES
               (1, '2147483647 months 2147483647 days 9223372036854775807 us'),
               (2, '-2147483648 months -2147483648 days -9223372036854775808 us'), (3, '-1 day')) v (id, span)"""
    )
    for sql in [
        "SELECT span - interval '1 day', -span, extract(epoch FROM span) FROM t WHERE id = 1",
        "SELECT span + interval '1 day', extract(epoch FROM span) FROM t WHERE id = 2",
        "SELECT sum(span) FROM t WHERE id <> 2",
        "SELECT sum(span) FROM t WHERE id <> 3",
        "SELECT avg(span) FROM t WHERE id <> 2",
        "SELECT span + interval '1 day' FROM t WHERE id = 1",
        "SELECT at + span FROM t WHERE id = 1",
        "SELECT at::date - span FROM t WHERE id = 1",
        "SELECT date_bin(span, at, at) FROM t WHERE id = 1",
    ]:
        assert "Not Pushed Down" not in (plan := twins.ice.plan(sql, "VERBOSE")) and "Query Pushdown" in plan
        twins.compare(sql)


def test_hidden_rows_stay_hidden_in_every_pushed_form(shop):
    role = f"{shop.db.name}_clerk"
    shop.db.run(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA heap, ice TO {role}")
    shop.run(
        "CREATE TABLE secret USING heap AS SELECT id, name FROM person",
        "CREATE TABLE mine (id int)",
        "CREATE VIEW cheap WITH (security_barrier) AS SELECT id, town FROM person WHERE id <> 10",
        "ALTER TABLE sale ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON sale USING (id <> 10)",
        "ALTER TABLE secret ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON secret USING (id <> 10)",
        f"GRANT SELECT ON sale, cheap, secret, mine TO {role}",
        f"SET ROLE {role}",
    )
    for table in ("sale", "cheap", "(SELECT id FROM secret UNION ALL SELECT id FROM sale)"):
        for sql in [  # Each would divide by zero on the hidden row.
            f"SELECT count(*) FROM {table} a WHERE 1 / (id - 10) < 5",
            f"SELECT sum(100 / (id - 10)) FROM {table} a",
            f"SELECT count(*) FROM {table} a JOIN sale b ON 100 / (a.id - 10) = b.id",
            f"SELECT count(*) FROM sale b WHERE id IN (SELECT 100 / (id - 10) FROM {table} a)",
        ]:
            shop.pushed(sql)
    shop.fail("SELECT count(*) FROM sale JOIN person ON who = person.id", "42501")
    shop.fail("SELECT count(*) FROM sale WHERE who IN (SELECT id FROM person UNION ALL SELECT 1)", "42501")
    shop.fail("INSERT INTO mine SELECT id FROM sale", "42501")
    shop.run("RESET ROLE", f"GRANT INSERT ON mine TO {role}", f"SET ROLE {role}")
    assert shop.run("INSERT INTO mine SELECT id FROM sale") == 1999


@pytest.mark.parametrize("keys", [6, 10, 12])
def test_a_cube_of_many_keys_needs_little_memory_for_few_rows(twins, keys):
    names = ", ".join(f"k{key}" for key in range(keys))
    twins.run(f"CREATE TABLE t ({names}) AS SELECT {', '.join(['i'] * keys)} FROM generate_series(1, 3) i")
    twins.run(f"SELECT {names}, count(*) FROM t GROUP BY CUBE ({names})")
