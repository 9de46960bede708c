"""The shapes of DuckDB's reports of wrong results, and of its fixes, as far as a PostgreSQL query can lead to them.

The numbers are those of its issues and pull requests. test_duckdb_workarounds.py has the faults that we work around.
"""

import pytest

from firn_tools.cluster import assert_no_engine_fault
from harness import Database, Twins
from int96_file import write_int96_with_bounds_of_bytes

# t and u are small, with NULLs everywhere, and e is empty. Each file of w has other bounds.
TABLES = """
    CREATE TABLE t AS SELECT
      i AS id, nullif(i % 7, 6) AS a, nullif(i * 5 % 11, 3) AS b, nullif(i % 3, 2) = 0 AS ok,
      (ARRAY['', 'a', 'ab', 'é', NULL, 'a' || chr(1114111), chr(127) || 'x'])[i % 7 + 1] COLLATE "C" AS s,
      ('{0,-0,NaN,1.5,NULL,-Infinity,Infinity,3}'::float8[])[i % 8 + 1] AS f,
      ('{0,-0,NaN,0.1,NULL}'::real[])[i % 5 + 1] AS r,
      (nullif(i % 5, 4) * 1.25)::numeric(8,2) AS n, 9007199254740990 + i % 6 AS big,
      (ARRAY['{}', '{1,2}', '{NULL}', NULL, '{3,NULL}'])[i % 5 + 1]::int[] AS l,
      ('{1 mon,30 days,NULL}'::interval[])[i % 3 + 1] AS v
      FROM generate_series(1, 40) i;
    CREATE TABLE u AS SELECT
      i AS id, nullif(i % 4, 3) AS a, nullif(i * 3 % 7, 2) AS b, nullif(chr(97 + i % 3), 'c') COLLATE "C" AS s,
      ('{-0,0,NaN,NULL,3}'::float8[])[i % 5 + 1] AS f
      FROM generate_series(1, 15) i;
    CREATE TABLE e (id int, a int);
    CREATE TABLE w (id int, k int, c int, s text COLLATE "C", f float8, l int[]);
    INSERT INTO w SELECT i, i % 50, 7, 'same', i % 10, ARRAY[i % 5] FROM generate_series(1, 3000) i;
    INSERT INTO w SELECT i, i % 50, nullif(i % 2, 0) * 7, CASE WHEN i % 3 > 0 THEN 'same' END,
      CASE WHEN i % 1000 = 0 THEN 'NaN'::float8 ELSE 1 END, '{}' FROM generate_series(3001, 6000) i;
    INSERT INTO w (id) SELECT generate_series(6001, 9000);
    INSERT INTO w SELECT i, i % 50, 8, 'é' || i, '-0' FROM generate_series(9001, 12000) i;
    ANALYZE t, u, e, w;"""

IN_THE_ENGINE = {
    "a subquery over an aggregate of no rows (4753, 12582)": """
        SELECT id, (SELECT (SELECT count(*) FROM u y WHERE y.a = x.c) FROM (SELECT count(*) c FROM u WHERE u.a = t.a)
          x) FROM t;
        SELECT id, (SELECT EXISTS (SELECT FROM u y WHERE y.a < x.c + 1) FROM (SELECT count(*) c FROM u WHERE u.a = t.a)
          x) FROM t;
        SELECT t.id, z.* FROM t, LATERAL (SELECT * FROM (SELECT count(*) c FROM u WHERE u.a = t.a) x, LATERAL (SELECT
          max(id) m FROM u WHERE u.a = x.c) y OFFSET 0) z;
        SELECT id, (SELECT count(*) FROM (SELECT max(b) m FROM u WHERE u.a = t.a) x WHERE m IS NULL) FROM t;
        SELECT id, (SELECT row_number() OVER (ORDER BY m) FROM (SELECT max(b) m FROM u WHERE u.a = t.a) x) FROM t;
        SELECT id, (SELECT max(y.id) FROM (SELECT max(b) m FROM u WHERE u.a = t.a) x, u y) FROM t;
        SELECT id, (SELECT m FROM (SELECT max(b) m FROM u WHERE u.a = t.a UNION ALL SELECT min(b) FROM u WHERE u.a =
          t.b) x ORDER BY m DESC LIMIT 1) FROM t;
        SELECT t.id, x.* FROM t, LATERAL (SELECT max(b) m FROM u WHERE u.a = t.a UNION ALL SELECT min(b) FROM u WHERE
          u.a = t.b) x;
        SELECT t.id, x.* FROM t, LATERAL (SELECT b FROM u WHERE u.a = t.b EXCEPT SELECT max(b) m FROM u WHERE u.a =
          t.a) x;
        SELECT t.id, x.* FROM t LEFT JOIN LATERAL (SELECT m, y.id FROM (SELECT max(b) m FROM u WHERE u.a = t.a) x, u y
          WHERE y.id < 3 OFFSET 0) x ON true;
        SELECT t.id, x.* FROM t LEFT JOIN LATERAL (SELECT m, rank() OVER (ORDER BY m) FROM (SELECT max(b) m FROM u
          WHERE u.a = t.a) x) x ON true;
        SELECT id, (SELECT concat(max(s), 'x') FROM u WHERE u.a = t.a) FROM t;
        SELECT id, (SELECT max(b) IS NULL FROM u WHERE u.a = t.a), (SELECT max(b) IN (1, 2) IS NOT TRUE FROM u WHERE
          u.a = t.a) FROM t;
        SELECT id, (SELECT count(*) FROM u WHERE u.a = t.a HAVING count(*) < 4) FROM t;
        SELECT id, EXISTS (SELECT max(b) FROM u WHERE u.a = t.a), b IN (SELECT count(*) FROM u WHERE u.a = t.a), b IN
          (SELECT max(b) FROM u WHERE u.a = t.a) FROM t;""",
    "ANY and ALL with NULLs (15275, 22683)": """
        SELECT id, b IN (SELECT b FROM u WHERE u.a = t.a), b NOT IN (SELECT b FROM u WHERE u.a < t.a) FROM t;
        SELECT id, b > ALL (SELECT b FROM u WHERE u.a = t.a), b <> ANY (SELECT b FROM u WHERE u.a < t.a), b = ALL
          (SELECT b FROM u WHERE u.id = t.a) FROM t;
        SELECT id, b > ALL (SELECT b FROM u), b <> ANY (SELECT b FROM u), b <= ANY (SELECT a FROM e), b = ALL (SELECT b
          FROM u WHERE b IS NULL) FROM t;
        SELECT id, (SELECT count(*) FROM u WHERE u.b IN (SELECT y.b FROM u y WHERE y.a = t.a) IS NULL) FROM t;
        SELECT id, (SELECT count(*) FROM u WHERE t.b NOT IN (SELECT y.b FROM u y WHERE y.a = 1)) FROM t;
        SELECT id, b = ANY (SELECT (SELECT count(*) FROM (SELECT max(id) FROM u y WHERE y.a = u.a) x) FROM u WHERE u.a
          < t.b) FROM t;
        SELECT id, f = ANY (SELECT coalesce(f, '-0') FROM u WHERE u.a = t.a) FROM t;""",
    "joins and limits in a subquery (22267, 24921)": """
        SELECT id, EXISTS (SELECT FROM (SELECT t.id, u.b FROM u WHERE t.a > u.a OFFSET 0) x WHERE x.b <> t.a) FROM t;
        SELECT t.id, x.* FROM t, LATERAL (SELECT y.id, z.id FROM (SELECT * FROM u WHERE a = t.a) y FULL JOIN (SELECT *
          FROM u WHERE a = t.b) z ON y.b = z.b) x;
        SELECT t.id, x.* FROM t, LATERAL (SELECT y.id, z.id FROM u y LEFT JOIN u z ON y.b = z.b AND y.a = t.a OFFSET 0)
          x;
        SELECT t.id, x.* FROM t, LATERAL (SELECT y.id FROM u y WHERE NOT EXISTS (SELECT FROM u z WHERE y.b = z.b AND
          y.a + z.a = t.a) OFFSET 0) x;
        SELECT t.id, x.* FROM t, LATERAL (SELECT id FROM u WHERE u.a = t.a ORDER BY b DESC, id LIMIT 2 OFFSET 1) x;
        SELECT t.id, x.* FROM t, LATERAL (SELECT id FROM u WHERE u.a = t.a ORDER BY u.b + t.b, id OFFSET 2) x;
        SELECT t.id, x.* FROM t, LATERAL (SELECT DISTINCT ON (s) s, id FROM u WHERE u.a = t.a ORDER BY s, id DESC) x;
        WITH c AS MATERIALIZED (SELECT * FROM u) SELECT id, (SELECT count(*) FROM c WHERE c.a = t.a AND EXISTS (SELECT
          FROM c y WHERE y.b = c.b AND y.id > t.b)) FROM t;""",
    "a subquery in the condition of an outer join (23599)": """
        SELECT t.id, y.c FROM t LEFT JOIN (SELECT (SELECT count(*)::int FROM u v WHERE v.a = u.b OR u.a > 0) c FROM u
          OFFSET 0) y ON y.c <> t.b AND NOT EXISTS (SELECT FROM u WHERE u.a = y.c OR u.b >= t.b);
        SELECT t.id, u.id FROM t LEFT JOIN u ON t.a = u.a AND EXISTS (SELECT FROM u y WHERE y.b = t.b AND y.id > u.id);
        SELECT t.id, u.id FROM t FULL JOIN u ON t.a = u.a AND t.b > (SELECT count(*) FROM u y WHERE y.b = u.b);
        SELECT t.id FROM t WHERE NOT EXISTS (SELECT FROM u WHERE t.a = u.a AND t.b > (SELECT count(*) FROM u y WHERE
          y.b = u.b AND y.id < t.id));
        SELECT t.id, x.* FROM t LEFT JOIN LATERAL (SELECT count(*) c FROM u WHERE u.a = t.a) x ON x.c + t.b = 4 OR
          t.ok;
        SELECT t.id, x.c FROM t LEFT JOIN LATERAL (SELECT count(*) c FROM u WHERE u.a = t.a) x ON t.b <> ALL (SELECT b
          FROM u WHERE u.a = x.c - 3 AND u.id > t.id);""",
    "a subquery that gives an outer value (22727)": """
        SELECT (SELECT t.a FROM u WHERE u.id = 1) FROM t;
        SELECT id, (SELECT t.v FROM u WHERE u.id = t.a) FROM t;""",
    "the sign of zero (12767, 25417)": """
        SELECT id, f, r FROM t ORDER BY f, r, id;
        SELECT id, f FROM t ORDER BY f, id LIMIT 30;
        SELECT id, f, lag(f) OVER (ORDER BY f, id), r, first_value(r) OVER (PARTITION BY r ORDER BY id) FROM t;
        SELECT t.id, u.id, u.f FROM t JOIN u ON t.f = u.f;
        SELECT t.id, u.id, t.f, u.f FROM t JOIN u ON t.f <= u.f AND t.a >= u.a;
        SELECT id, f * 0::float8, f * '-0'::float8 FROM t;
        SELECT id, CASE WHEN ok THEN 0::float8 ELSE '-0' END, CASE WHEN ok THEN '-0'::float8 ELSE 0 END FROM t;
        SELECT id, f + 0, f + '-0', r + 0::real, r + '-0'::real FROM t;
        SELECT id, min(coalesce(f, 0)), min(coalesce(f, '-0')) FROM t GROUP BY id;
        SELECT id, lag(f, 1, 0::float8) OVER (ORDER BY id), lag(f, 1, '-0'::float8) OVER (ORDER BY id) FROM t;""",
    "a comparison through a cast (23687)": """
        SELECT id FROM t WHERE big::float8 = 9007199254740992;
        SELECT id FROM t WHERE (id + 16777210)::real = 16777216::real;
        SELECT id FROM t WHERE r::float8 = 0.1;
        SELECT id FROM t WHERE a = 1.5 OR a::numeric < 0.5 OR a::bigint > 3000000000;
        SELECT id FROM t WHERE n::numeric(12,4) > 1.2499 AND n::numeric(12,4) <> 2.5001;
        SELECT id FROM t WHERE ok::int <> 2;
        SELECT id FROM t WHERE id::text = '01';
        SELECT id FROM t WHERE n * n > 1.5624999 AND big + n > 9007199254740993.1;""",
    "text and arrays (23559, 25355)": """
        SELECT id FROM t WHERE s LIKE 'a' || chr(1114111) || '%';
        SELECT id FROM t WHERE s LIKE chr(127) || '%_';
        SELECT id, s LIKE '', s LIKE '%', s LIKE '_', s LIKE '%%é', s NOT LIKE 'a%b%', s LIKE 'a_%', starts_with(s,
          ''), strpos(s, '') FROM t;
        SELECT id, a = ANY (l), a <> ALL (l), l @> '{}', l && '{3,NULL}', l <@ '{1,2,3}', l @> l, l && l FROM t;
        SELECT id, (a + 1) IN (1, 2, NULL), (a + 1) = ANY ('{}'), a NOT IN (1, 2, 3, 4, 5, 9, NULL), a = ANY ('{}')
          FROM t;""",
    "conditions around joins (17338, 23688, 24288, 24623, 25046, 25992)": """
        SELECT t.id, u.id FROM t LEFT JOIN u ON t.id = u.id WHERE t.b IS NOT DISTINCT FROM u.b;
        SELECT t.id, u.id FROM t JOIN u ON t.a >= t.a AND u.b <= u.b AND t.id = u.id;
        SELECT t.id, u.id FROM t, u WHERE t.a < u.a AND u.a < t.b AND t.b <= 4 AND t.a <> 1 AND u.a >= 1;
        SELECT t.id, u.id FROM t FULL JOIN u USING (a) WHERE a IS DISTINCT FROM 1;
        SELECT t.id, u.id FROM t LEFT JOIN u ON t.a = u.a WHERE (t.b = 1 AND u.b IS NULL) OR (t.b = 2 AND u.b = 3);
        SELECT id FROM t WHERE EXISTS (SELECT FROM u WHERE t.a <> u.a AND t.b + u.b = 7);
        SELECT id FROM t WHERE NOT EXISTS (SELECT FROM u WHERE t.a < u.a AND t.b + u.b = 7);
        SELECT id FROM t WHERE EXISTS (SELECT FROM u WHERE t.a = u.a AND t.b + u.b = 7) AND NOT EXISTS (SELECT FROM t y
          WHERE y.a = t.b AND y.id + t.id = 20);
        SELECT t.id, u.id FROM t LEFT JOIN u ON t.a < u.a AND t.b <> u.b AND t.id + u.id < 14;
        SELECT t.id, y.id FROM t JOIN u y ON t.a = y.a WHERE EXISTS (SELECT FROM u WHERE t.b > 1) AND coalesce(t.s,
          y.s) < y.s;
        SELECT count(*) FROM t FULL JOIN u ON t.a = u.a;
        SELECT id FROM t WHERE NOT (ok IS TRUE) OR NOT (ok < true);""",
    "grouping sets, set operations and limits (3722, 7219, 17175, 22963)": """
        SELECT a, b, count(DISTINCT a), count(DISTINCT s) FILTER (WHERE ok), grouping(a, b) FROM t GROUP BY GROUPING
          SETS (a, b, (), (), (a, b, a));
        SELECT t.a, u.a, count(*) FROM t JOIN u ON t.a = u.a GROUP BY ROLLUP (t.a, u.a);
        SELECT a, count(*) FROM t GROUP BY ROLLUP (a) HAVING a <> 1 OR a IS NULL;
        SELECT a, count(*), grouping(a) FROM e GROUP BY GROUPING SETS ((), a, ());
        SELECT * FROM (SELECT a, b, count(*) FROM t GROUP BY CUBE (a, b)) x JOIN u ON x.a = u.a AND u.id < 3;
        SELECT count(*) FROM (SELECT DISTINCT k FROM w LIMIT 20 OFFSET 40) x;
        SELECT count(*) FROM (SELECT a, b FROM t EXCEPT ALL SELECT a, b FROM u) x WHERE a > 0;
        SELECT * FROM (SELECT id FROM w ORDER BY id DESC LIMIT 5) x JOIN u ON x.id = u.id;""",
    "windows (8217, 24307, 24458, 25306, 25701)": """
        SELECT id, count(*) OVER (ORDER BY id ROWS BETWEEN 2147483647 FOLLOWING AND 2147483647 FOLLOWING), count(*)
          OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 4 PRECEDING), lead(a, 2) OVER (ORDER BY id ROWS BETWEEN 2
          PRECEDING AND 4 PRECEDING), rank() OVER (ORDER BY id ROWS BETWEEN 4 FOLLOWING AND 2 FOLLOWING), ntile(3) OVER
          (ORDER BY id ROWS 1 PRECEDING) FROM t;
        SELECT id, first_value(a) OVER (ROWS CURRENT ROW), last_value(a) OVER (ROWS CURRENT ROW), nth_value(a, 1) OVER
          (ROWS CURRENT ROW) FROM t;
        SELECT count(*), count(x) FROM (SELECT lead(id) OVER () x FROM (SELECT id FROM t UNION ALL SELECT id FROM u) y)
          z;
        SELECT count(*), count(x) FROM (SELECT lead(t.id) OVER () x FROM u FULL JOIN t ON t.id = u.id + 30) z;
        SELECT count(*), sum(x) FROM (SELECT x FROM (SELECT lead(id, 1, 7) OVER () x FROM u WHERE id = 1) y, w LIMIT
          20000) z;
        SELECT count(*), sum(x), sum(y) FROM (SELECT count(*) OVER (PARTITION BY c) x, sum(id) OVER (PARTITION BY k) y
          FROM w) z;""",
    "the bounds of row groups (16962, 24046)": """
        SELECT sum(id) FROM w WHERE s IS NULL OR s <> 'same';
        SELECT sum(id) FROM w WHERE length(s) < 6;
        SELECT sum(id) FROM w WHERE c IS DISTINCT FROM 7;
        SELECT sum(id) FROM w WHERE floor(f) > 100;
        SELECT sum(id) FROM w WHERE f <> 1;
        SELECT sum(id) FROM w WHERE f > id;
        SELECT sum(id) FROM w WHERE l[1] IS NULL;
        SELECT count(*), sum(w.id) FROM w JOIN u ON w.f = u.f;
        SELECT count(*), sum(w.id) FROM w JOIN u ON w.f > u.f;""",
    "a sort with a limit (19744)": """
        SELECT id, f FROM w ORDER BY f DESC NULLS LAST, id LIMIT 5;
        SELECT id, c FROM w ORDER BY c NULLS FIRST, id DESC LIMIT 5;
        SELECT w.id, y.id FROM w FULL JOIN (SELECT id * 700 id FROM u) y ON w.id = y.id ORDER BY w.id NULLS FIRST LIMIT
          3;
        SELECT w.id FROM (SELECT id * 700 id FROM u) y LEFT JOIN w ON w.id = y.id ORDER BY w.id NULLS FIRST LIMIT 3;
        SELECT id, m FROM (SELECT id, 0::bigint m FROM u UNION ALL SELECT id, count(*) FROM w GROUP BY ROLLUP (id)) x
          ORDER BY id NULLS FIRST, m LIMIT 3;""",
}

# DuckDB would get these wrong.
LEFT_TO_POSTGRESQL = """
    SELECT t.id, x.* FROM t, LATERAL (SELECT b, grouping(b), count(*) FROM u WHERE u.a = t.a GROUP BY ROLLUP (b)) x;
    SELECT t.id, x.* FROM t, LATERAL (SELECT count(*) FROM u WHERE u.a = t.a GROUP BY GROUPING SETS ((), (), (b))) x;
    SELECT t.id, x.* FROM t, LATERAL (SELECT t.r, count(*) FROM u WHERE u.a = t.a) x;
    SELECT (SELECT sum(x) FROM (SELECT t.b x FROM u) y) FROM t;
    SELECT t.id, z.* FROM t, LATERAL (SELECT x.b FROM (SELECT * FROM u WHERE b = t.b) x LEFT JOIN (SELECT (SELECT
      count(*)::int FROM u v WHERE v.a = t.a OR u.a > 0) c FROM u WHERE u.b <> t.b OFFSET 0) y ON y.c <> x.b AND NOT
      EXISTS (SELECT FROM u WHERE u.a = y.c OR u.b >= x.a) OFFSET 0) z WHERE t.id < 4;"""


def statements(script):
    return script.split(";")[:-1]


@pytest.fixture(scope="module")
def tables(cluster):
    log_start = len(cluster.log())
    twins = Twins(Database(cluster, "reported_shapes"))
    twins.run(*statements(TABLES))
    yield twins
    twins.db.drop()
    assert_no_engine_fault(cluster.log()[log_start:])


@pytest.mark.parametrize("kind", IN_THE_ENGINE)
def test_the_engine_answers_as_heap_does(tables, kind):
    for sql in statements(IN_THE_ENGINE[kind]):
        assert "Not Pushed Down" not in tables.ice.plan(sql, "VERBOSE"), sql
        tables.pushed(sql)


@pytest.mark.parametrize("sql", statements(LEFT_TO_POSTGRESQL), ids=["grouping", "totals", "zero", "aggregate", "join"])
def test_what_the_engine_would_get_wrong_is_right(tables, sql):
    tables.run(sql)


def test_parameters_of_either_zero_stay_apart(tables):
    tables.run("SET plan_cache_mode = force_generic_plan")
    tables.run("PREPARE zeros (float8, float8) AS SELECT id, f * $1, f * $2 FROM t")
    tables.pushed("EXECUTE zeros ('0', '-0')")


def test_a_join_of_many_tables_with_anti_joins(tables):
    """From 12 tables on, DuckDB orders them by another search (25999, 26000)."""
    joins = "".join(f" {'LEFT' * (i % 3 == 0)} JOIN u u{i} ON u{i}.id = t.{'ab'[i % 2]} + {i % 4}" for i in range(12))
    absent = " AND ".join(f"NOT EXISTS (SELECT FROM w WHERE w.id = u{i}.b - 4)" for i in (1, 6))
    tables.pushed(f"SELECT count(*), count(DISTINCT u3.b) FROM t {joins} WHERE {absent}")


def test_the_bounds_of_an_int96_hide_no_row(db, tmp_path):
    path = write_int96_with_bounds_of_bytes(tmp_path / "a.parquet")
    db.run("CREATE FOREIGN TABLE plain () SERVER firn OPTIONS (path %s)", path)
    db.run("CREATE TABLE added (at timestamp) USING iceberg; SELECT firn.add_files('added', %s)", path)
    for table in ("plain", "added"):
        assert db.column(f"SELECT at::date::text FROM {table} WHERE at > '2021-01-01'") == ["2022-09-27"]
