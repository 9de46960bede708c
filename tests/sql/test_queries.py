"""Pushdown and pruning, against a heap twin."""

import json
import random

import pytest

from harness import Twins, fails
from versions import C_UTF8, since

# Column: type, awkward values to store, more to compare with.
COLUMNS = {
    "s": ("int2", ["-32768", "-1", "0", "7", "32767"], ["40000"]),
    "i": ("int", ["-2147483648", "-2147483641", "-11", "0", "10", "34", "2147483647"], ["4294967301", "1.5"]),
    "l": ("bigint", ["-9223372036854775808", "-7", "2", "9007199254740993", "9223372036854775807"], ["1e30"]),
    "r": ("real", ["'NaN'::real", "'-0'::real", "0.1::real", "1", "'Infinity'::real"], ["0.1", "0"]),
    "f": ("float8", ["'NaN'::float8", "'-Infinity'::float8", "0", "0.5", "1", "8"], ["'-0'::float8", "5"]),
    "n": ("numeric(6,2)", ["-9999.99", "-0.01", "0", "1.5", "9999.99"], ["1.499", "-0.005", "1e9", "'NaN'::numeric"]),
    "w": ("numeric(38,3)", ["-" + "9" * 35, "0.001", "9" * 35 + ".999"], ["0.0005", "'-Infinity'::numeric", "1e36"]),
    "p": ("numeric", ["1.5", "2.5", "-0.000000001", "9" * 29], ["1.50000000001"]),
    "t": ("text", ["''", "'a'", "'B'", "'a_b'", "'ab '", "'é'", "repeat('z', 40) || 'a'"], ["repeat('z', 40)", "'ab'"]),
    "v": ("varchar(3)", ["'a'", "'B'", "'a '"], ["'abcd'"]),
    "c": ("char(3)", ["'a'", "'a  '", "'b'"], ["'a '"]),
    "y": ("bytea", ["''::bytea", r"'\x4142'::bytea", r"'\xff'::bytea"], [r"'\x41'::bytea"]),
    "u": ("uuid", ["'00000000-0000-0000-0000-000000000001'::uuid", "'f79c3e09677c4bbda4793f349cb785e7'::uuid"], []),
    "b": ("bool", ["true", "false"], []),
    "d": (
        "date",
        ["date '0001-01-01 BC'", "date '1969-12-31'", "date '2024-02-01'", "date '2024-02-29'"],
        [
            "date 'infinity'",
            "timestamp '2024-02-01 00:00:01'",
            "timestamp '2024-02-01'",
            "timestamptz '2024-02-01 03:00Z'",
        ],
    ),
    "h": ("time", ["time '00:00'", "time '23:59:59.999999'"], ["time '24:00'"]),
    "z": (
        "timestamptz",
        [
            "timestamptz '1969-12-31 23:59:59Z'",
            "timestamptz '2024-02-01 00:00Z'",
            "timestamptz '2024-01-31 23:59:59.999999Z'",
        ],
        ["timestamptz '-infinity'", "timestamptz '294276-01-01'", "date '2024-02-01'", "timestamp '2024-01-31 19:00'"],
    ),
    "e": ("mood", ["'sad'::mood", "'happy'::mood"], ["'ok'::mood"]),
}
LAYOUTS = [
    "partition_by = 'truncate(10, i), month(z)'",
    "partition_by = 'f, bucket(3, t), year(d)'",
    "partition_by = 'truncate(1, t), hour(z), b'",
    "partition_by = 'truncate(100, n), truncate(3, l), bucket(2, u)'",
    "partition_by = 'bucket(4, i), bucket(2, w), day(d)'",
    "partition_by = 'r, y, n'",
]
NUMBERS = "silnwp"


def fill(twins, rng, options):
    twins.db.run("CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy')")
    twins.create("t", "id serial, " + ", ".join(f"{name} {kind}" for name, (kind, _, _) in COLUMNS.items()), options)
    for _ in range(3):
        rows = [", ".join(rng.choice([*stored, "NULL"]) for _, stored, _ in COLUMNS.values()) for _ in range(12)]
        twins.run(f"INSERT INTO t ({', '.join(COLUMNS)}) VALUES ({'), ('.join(rows)})")


def condition(rng, depth=0):
    name = rng.choice(list(COLUMNS))
    values = [*COLUMNS[name][1], *COLUMNS[name][2]]
    operator = rng.choice(["=", "<>", "<", "<=", ">", ">="])
    forms = [
        lambda: f"{name} {operator} {rng.choice(values)}",
        lambda: f"{name} {operator} {rng.choice(values)}",
        lambda: f"{rng.choice(values)} {operator} {name}",
        lambda: f"{name} {operator} (SELECT {rng.choice([*values, 'NULL'])})",
        lambda: f"{name} {rng.choice(['IN', 'NOT IN'])} ({', '.join(rng.choices([*values, *values, 'NULL'], k=3))})",
        lambda: f"{name} IS {rng.choice(['', 'NOT '])}NULL",
        lambda: f"{rng.choice(NUMBERS + 'rf')} {operator} {rng.choice(NUMBERS + 'rf')}",
        lambda: f"{rng.choice('sil')} {rng.choice('/%')} {rng.choice([2, 7])} {operator} 0",
        lambda: (
            f"{rng.choice('tv')} {rng.choice(['LIKE', 'NOT LIKE'])} '{rng.choice(['a%', '_', '%b', 'a_b', 'a\\_b'])}'"
        ),
        lambda: rng.choice(["b", "NOT b", "b IS NOT TRUE", "b IS UNKNOWN", "coalesce(i, s, 3) > 2"]),
    ]
    if depth < 2 and rng.random() < 0.4:
        left, right = condition(rng, depth + 1), condition(rng, depth + 1)
        return f"{rng.choice(['', 'NOT '])}({left} {rng.choice(['AND', 'OR'])} {right})"
    return rng.choice(forms)()


def aggregate(rng):
    number = rng.choice(NUMBERS)
    call = rng.choice(
        [
            "count(*)",
            f"count({rng.choice(['', 'DISTINCT '])}{rng.choice(list(COLUMNS))})",
            f"{rng.choice(['sum', 'avg'])}({rng.choice(['', '', 'DISTINCT '])}{number})",
            f"{rng.choice(['sum', 'avg'])}(f)",
            f"{rng.choice(['min', 'max'])}({rng.choice(NUMBERS + 'ftvydhz')})",
            f"{rng.choice(['sum', 'max'])}({number} {rng.choice('+-*')} {rng.choice([*NUMBERS, '2', '0.25'])})",
            f"min({rng.choice('sil')} {rng.choice('/%')} {rng.choice(['-1', '3', 'id'])})",
            f"sum(CASE WHEN {condition(rng, 2)} THEN s ELSE 1 END)",
            rng.choice(["bool_and(b)", "bool_or(b)", "max(l::int)", "min(i::int2)", "sum(b::int)"]),
        ]
    )
    return call + (f" FILTER (WHERE {condition(rng, 2)})" if rng.random() < 0.2 else "")


def query(rng):
    where = f"WHERE {condition(rng)}"
    direction = rng.choice(["", "DESC", "NULLS FIRST", "DESC NULLS LAST"])
    key = rng.choice([name for name in COLUMNS if name != "r"])  # Which of -0 and 0 stands for a group is open.
    return rng.choice(
        [
            f"SELECT id FROM t {where} ORDER BY id",
            f"SELECT id FROM t {where} ORDER BY id",
            f"SELECT * FROM t {where} ORDER BY {key} {direction}, id LIMIT 5 OFFSET {rng.randrange(3)}",
            f"SELECT DISTINCT {key} FROM t {where} ORDER BY 1 {direction}",
            f"SELECT {aggregate(rng)} FROM t {where}",
            f"SELECT {key}, {aggregate(rng)} FROM t GROUP BY 1 HAVING count(*) > 1 ORDER BY 2 {direction}, 1",
        ]
    )


@pytest.mark.parametrize("locale", ["", C_UTF8], ids=["linguistic", "C"])
def test_random_queries_answer_as_on_heap(new_database, seed, locale):
    rng = random.Random(seed)
    twins = Twins(new_database(locale))
    fill(twins, rng, LAYOUTS[(2 * seed + bool(locale)) % len(LAYOUTS)])
    twins.run("SET TimeZone = 'America/New_York'")
    queries = [query(rng) for _ in range(250)]
    answered = [sql for sql in queries if "error" not in twins.compare(sql, ordered=True)]
    assert len(answered) > 200
    assert sum("Query Pushdown" in twins.ice.plan(sql) for sql in answered[:50]) > 30

    # A DELETE trusts the proof that all of a file's rows match.
    for _ in range(40):
        twins.run("BEGIN")
        if "error" not in twins.compare(f"DELETE FROM t WHERE {condition(rng)}"):
            twins.run("SELECT id FROM t")
        twins.run("ROLLBACK")


def test_where_duckdb_differs_the_answer_is_postgres(twins):
    twins.create("t", "i int, zero int, big bigint, f float8, r real, n numeric(10,0), a text, b text, j json, v int[]")
    twins.run(
        """INSERT INTO t VALUES
           (-7, 0, 9007199254740993, 1e308, 0.1, 9999999999, 'a', 'B', '{"a":1,"a":2}', '{1,NULL}'),
           (NULL, 0, 9007199254740993, 1e308, 0.1, 3, 'a_b', 'ß', '{}', '{}')"""
    )
    for expression in [
        "i / 2",
        "i / zero",
        "i % zero",
        "n / 3",
        "n * n",
        "f * 10",
        "f / zero",
        "r * 1e-45::real",
        "round(f)",
        "r = 0.1",
        "a < b",
        "upper(b)",
        "a LIKE 'a\\_b'",
        "a ~ '_'",
        "substr(a, -2)",
        "j ->> 'a'",
        "v[-1]",
        "array_length(v, 1)",
        "a::int",
        "i * big * big",
        "(i, zero) = (i, zero)",
    ]:
        twins.compare(f"SELECT {expression} FROM t")
        twins.compare(f"SELECT {expression}, count(*) FROM t GROUP BY 1")
        twins.compare(f"SELECT count(*) FROM t WHERE ({expression}) IS NOT NULL")
    for sql in [
        "SELECT avg(big), sum(big), sum(r), avg(r), min(b), max(a), string_agg(a, NULL ORDER BY a), stddev(n) FROM t",
        "SELECT sum(f) FROM t",
        "SELECT i FROM t ORDER BY i DESC",
        "SELECT x FROM t, LATERAL (VALUES (a), (b)) v(x) ORDER BY x",
        "SELECT count(*) FROM t WHERE zero <> 0 AND i / zero > 1",
        "SELECT sum(i / zero) FILTER (WHERE zero <> 0), sum(CASE WHEN zero <> 0 THEN 1 / zero END) FROM t",
        "SELECT generate_series(1, 2), count(*) FROM t",
        "SELECT count(DISTINCT (SELECT random() + zero)) FROM t",
        "SELECT i FROM t LIMIT -1",
        "SELECT zero FROM t ORDER BY zero FETCH FIRST 1 ROW WITH TIES",
        "SELECT i FROM t WHERE i <> ALL ('{}') ORDER BY 1",
        "SELECT i FROM t WHERE i = ANY ((SELECT NULL::int[])::int[])",
    ]:
        twins.compare(sql, ordered=True)


@pytest.fixture
def events(twins):
    twins.create(
        "t", 'id int, at timestamptz, kind text COLLATE "C", amount numeric(10,2)', "partition_by = 'month(at)'"
    )
    twins.run(
        """INSERT INTO t SELECT i, timestamptz '2024-01-01Z' + i * interval '1 hour', 'k' || i % 5, i % 100 / 4.0
           FROM generate_series(0, 4367) i"""  # Six months.
    )
    return twins


def test_common_queries_run_whole_in_the_engine(events):
    for sql in [
        "SELECT * FROM t WHERE kind = 'k1' AND id % 2 = 0 ORDER BY amount DESC, id LIMIT 3",
        "SELECT kind, count(*), sum(amount), avg(amount), avg(id), min(at), max(id) FROM t GROUP BY 1 ORDER BY 1",
        "SELECT count(DISTINCT kind), sum(amount * 2 + id), round(avg(amount), 1) FROM t WHERE at < now()",
        "SELECT id / 1000, sum(id) FROM t GROUP BY 1 HAVING max(amount) > 1 ORDER BY sum(id) DESC LIMIT 2 OFFSET 1",
        "SELECT kind FROM t GROUP BY 1 HAVING avg(amount) > 12.3 ORDER BY 1",
        "SELECT DISTINCT kind FROM t ORDER BY kind",
        "SELECT upper(kind) FROM t WHERE id = 7",
    ]:
        events.pushed(sql, ordered=True)


def test_long_lists_and_skipped_rows(events):
    for values in ("ARRAY(SELECT generate_series(1, 9000, 3))", "ARRAY(SELECT nullif(generate_series(1, 2000), 7))"):
        for test in (f"id = ANY ({values})", f"id <> ALL ({values})", f"amount = ANY ({values}::numeric[])"):
            events.run(f"SELECT count(*), sum(id) FROM t WHERE {test}")
    assert events.run("UPDATE t SET kind = 'x' WHERE id = ANY (ARRAY(SELECT generate_series(1, 4000, 2)))") == 2000
    events.run("CREATE SEQUENCE q", "SELECT id, nextval('q') FROM t ORDER BY id LIMIT 2 OFFSET 2", "TABLE t")


def test_explain_shows_the_engines_plan(events):
    sql = "SELECT kind, count(*) FROM t WHERE at < '2024-02-01' GROUP BY 1"
    lines = events.ice.plan(sql).splitlines()
    assert lines[:2] == ["Custom Scan (Query Pushdown)", "  Engine: DuckDB"]
    assert any(line.endswith("->  HASH_GROUP_BY") for line in lines)
    assert "Filters: (at < '2024-02-01 00:00:00+00'" in lines[-1]
    node = json.loads(events.ice.plan(sql, "ANALYZE, VERBOSE, FORMAT JSON"))[0]["Plan"]
    assert (node["Data Files Scanned"], node["Actual Rows"]) == (1, 5)
    for option in since(16, "GENERIC_PLAN"):
        assert "ICEBERG_SCAN" in events.ice.plan("SELECT count(*) FROM t WHERE id = $1 AND kind = $2", option)

    plan = events.ice.plan("SELECT id FROM t WHERE id > 5 AND length(kind) > random()")
    assert plan.startswith("Custom Scan (Iceberg Scan) on t\n  Filter: ((length(kind))::double precision > random())")
    assert "Filters: (id > 5)" in plan and "amount" not in plan


def test_files_are_pruned_by_partition_and_by_bounds(events):
    db = events.db
    for where, files in {
        "true": 6,
        "at >= '2024-02-01' AND at < '2024-03-01'": 1,
        "at > date '2024-05-15'": 2,
        "at < now() - interval '100 years'": 0,
        "id = 1000": 1,
        "id IN (1, 4000) OR amount > 100": 2,
        "kind IS NULL": 0,
        "kind = 'k1' AND md5(kind) > ''": 6,
    }.items():
        assert db.files_scanned(f"SELECT * FROM ice.t WHERE {where}") == files, where
    db.run("SET plan_cache_mode = force_generic_plan; PREPARE q(int) AS SELECT count(*) FROM ice.t WHERE id < $1")
    assert (db.files_scanned("EXECUTE q(10)"), db.value("EXECUTE q(10)"), db.value("EXECUTE q(800)")) == (1, 10, 800)

    db.run("CREATE TABLE b USING iceberg WITH (partition_by = 'bucket(8, kind), bucket(2, id)') AS TABLE ice.t")
    assert db.files_scanned("SELECT * FROM b WHERE kind = 'k1' AND id = 2001") == 1


def test_a_pruned_manifest_is_not_read(db):
    db.run("CREATE TABLE t (k int) USING iceberg WITH (partition_by = 'k'); INSERT INTO t VALUES (1)")
    (manifest,) = [path for path in db.stored_files() if path.name.endswith("-m.avro")]
    db.run("INSERT INTO t VALUES (2)")
    manifest.unlink()
    assert db.rows("SELECT * FROM t WHERE k = 2") == [(2,)]
    assert manifest.name in fails(db, "TABLE t", "58P01").message_primary


def test_other_query_shapes_go_through_scans(events):
    events.run("CREATE TABLE h USING heap AS SELECT generate_series(0, 5000, 700) AS id", "CREATE VIEW v AS TABLE t")
    queries = [
        "SELECT h.id, t.kind FROM h LEFT JOIN t ON t.id = h.id",
        "SELECT h.id, x.* FROM h FULL JOIN (SELECT id, 1 AS one FROM t WHERE id < 800 AND id % 100 = 0) x USING (id)",
        "SELECT id, (SELECT max(amount) FROM t WHERE t.id < h.id) FROM h",
        "SELECT h.id, x.id FROM h, LATERAL (SELECT id FROM t WHERE t.id > h.id ORDER BY id LIMIT 2) x",
        "SELECT * FROM h LEFT JOIN LATERAL (SELECT h.id + t.id AS total, kind FROM t WHERE t.id < 2) x ON kind = 'k1'",
        "SELECT id FROM h WHERE id NOT IN (SELECT id FROM t) OR EXISTS (SELECT FROM t WHERE t.id = h.id + 1)",
        "SELECT a.kind, count(*) FROM v a JOIN v b ON a.id = b.id + 1 WHERE a.id < 50 AND b.id < 50 GROUP BY 1",
        "SELECT * FROM h JOIN (SELECT id / 7 AS id, count(*) FROM t GROUP BY 1) g USING (id)",
        "SELECT kind, rank() OVER (ORDER BY sum(amount)) FROM t GROUP BY ROLLUP (kind)",
        "SELECT DISTINCT ON (kind) t FROM t ORDER BY kind, id DESC",
        "WITH RECURSIVE r(id) AS (SELECT 0 UNION SELECT t.id FROM r JOIN t ON t.id = r.id + 1500) TABLE r",
        "SELECT id FROM h EXCEPT SELECT id FROM t",
        "SELECT count(*) FROM t WHERE now() < '2000-01-01'",
        "SELECT 1 FROM t HAVING true",
    ]
    for method in ("hashjoin", "mergejoin", "nestloop"):
        events.run("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_nestloop = off")
        events.run(f"SET enable_{method} = on", "SET enable_material = off", *queries)
    events.run("CREATE FUNCTION mean() RETURNS numeric LANGUAGE sql AS 'SELECT avg(id) FROM t'", "SELECT mean()")


def test_privileges_and_row_security_hold_when_pushed_down(events):
    role = f"{events.db.name}_reader"
    events.db.run(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA heap, ice TO {role}")
    events.run("CREATE VIEW v WITH (security_invoker) AS TABLE t", f"GRANT SELECT ON v TO {role}", f"SET ROLE {role}")
    events.fail("SELECT count(*) FROM t", "42501")
    events.fail("SELECT (SELECT count(*) FROM v)", "42501")
    events.run(
        "RESET ROLE", f"GRANT SELECT (id, kind), DELETE ON t TO {role}", "ALTER TABLE t ENABLE ROW LEVEL SECURITY"
    )
    events.run("CREATE POLICY p ON t USING (kind = 'k2')", f"SET ROLE {role}")
    events.fail("SELECT sum(amount) FROM t", "42501")
    assert events.pushed("SELECT count(*) FROM t") == [("874",)]
    events.run("SELECT count(*) FROM t WHERE 1 / id > 0")  # The row with id 0 is hidden.
    assert events.run("DELETE FROM t") == 874
    events.run("RESET ROLE", "SELECT count(*) FROM t")


def test_a_small_table_gives_its_ties_in_one_order_on_every_run(db):
    db.run("CREATE TABLE t (id int, k int) USING iceberg")
    for id in range(40):
        db.run("INSERT INTO t VALUES (%s, %s)", id, id % 2)
    for query in ("SELECT id FROM t ORDER BY k", "SELECT DISTINCT ON (k) id FROM t ORDER BY k"):
        assert len({tuple(db.column(query)) for _ in range(50)}) == 1, query
