"""The engine's memory and temporary files, as docs/limits.md describes them.

The short forms check that work finishes with the right answer, under a limit that is small for it. The long forms run
at the limit of the manual, and also hold the engine's peak.
"""

import hashlib
import itertools
import os
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psycopg2
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from firn_tools import locales
from firn_tools.cluster import process_memory
from harness import Database, Twins, checked_cluster, fails, in_parallel, local_path

FALLBACK = "PostgreSQL runs a query for which the engine has too little memory"
names = (f"memory{number}" for number in itertools.count())
TINY_QUERIES = {
    "SELECT sum(a) FROM tiny": 5050,
    "SELECT count(*) FROM tiny x JOIN tiny y USING (s)": 100,
    "SELECT count(*) FROM (SELECT s FROM tiny GROUP BY s) g": 100,
    "SELECT sum(n) FROM (SELECT row_number() OVER (ORDER BY a) AS n FROM tiny) w": 5050,
}


@pytest.fixture(scope="module")
def limit_mb(request):
    return 256 if request.config.getoption("long") else 64


@pytest.fixture(scope="module")
def small_cluster(tmp_path_factory, limit_mb):
    settings = {"fsync": "off", "autovacuum": "off", "firn.memory_limit": f"{limit_mb}MB"}
    with checked_cluster(tmp_path_factory.mktemp("memory"), settings) as cluster:
        yield cluster


@pytest.fixture
def db(small_cluster):
    database = Database(small_cluster, next(names))
    database.run("CREATE TABLE tiny USING iceberg AS SELECT a, a::text AS s FROM generate_series(1, 100) a")
    yield database
    database.drop()


@dataclass
class Observed:
    peak_mb: int = 0
    spilled_mb: int = 0
    tiny_queries: int = 0
    tiny_failures: list = field(default_factory=list)
    fell_back: bool = False


def spilled_bytes(engine):
    total = 0
    for descriptor in Path(f"/proc/{engine}/fd").iterdir():
        with suppress(FileNotFoundError):
            if "/pgsql_tmp_firn/rows-" in os.readlink(descriptor):
                total += descriptor.stat().st_size
    return total


@pytest.fixture
def watched(db, limit_mb, is_long):
    """Runs tiny queries beside the block, none of which may fail, and holds the engine to its bound."""
    neighbour = db.session()

    @contextmanager
    def watch(name, may_fall_back=False, alone=False):
        engine, log_start = db.value("SELECT pid FROM firn.engine"), len(db.cluster.log())
        seen, done, start = Observed(), threading.Event(), time.monotonic()
        Path(f"/proc/{engine}/clear_refs").write_text("5")  # Resets VmHWM.
        program_bytes = {process_memory(engine, "RssFile")}

        def measure():
            while not done.wait(0.005):
                seen.peak_mb = max(seen.peak_mb, process_memory(engine, "RssAnon") >> 20)
                program_bytes.add(process_memory(engine, "RssFile"))
                seen.spilled_mb = max(seen.spilled_mb, spilled_bytes(engine) >> 20)

        def ask():
            while not alone and not done.wait(0.05):
                for sql, expected in TINY_QUERIES.items():
                    seen.tiny_queries += 1
                    try:
                        assert neighbour.value(sql) == expected
                    except (psycopg2.Error, AssertionError) as error:
                        seen.tiny_failures.append(error)

        threads = [threading.Thread(target=measure), threading.Thread(target=ask)]
        for thread in threads:
            thread.start()
        try:
            yield seen
        finally:
            done.set()
            for thread in threads:
                thread.join()
        # The kernel's own peak misses no spike between two polls, but it includes the program's pages. The kernel may
        # have reclaimed some of those since, so their count at the end can be too low.
        kernel_peak = process_memory(engine, "VmHWM") - max(process_memory(engine, "RssFile"), *program_bytes)
        seen.peak_mb = max(seen.peak_mb, kernel_peak >> 20)
        seen.fell_back = FALLBACK in db.cluster.log()[log_start:]
        print(
            f"{name}: peak {seen.peak_mb} MB, spilled {seen.spilled_mb} MB, {time.monotonic() - start:.1f} s,"
            f" {seen.tiny_queries} tiny queries beside" + (", run by PostgreSQL" if seen.fell_back else "")
        )
        assert not seen.tiny_failures
        assert may_fall_back or not seen.fell_back
        assert seen.peak_mb <= limit_mb * 1.25 or not is_long
        assert db.value("SELECT pid FROM firn.engine") == engine

    return watch


def streamed(session, sql):
    """The rows of a query, without holding them all."""
    session.run(f"BEGIN; SET LOCAL cursor_tuple_fraction = 1; DECLARE streamed NO SCROLL CURSOR FOR {sql}")
    try:
        while rows := session.rows("FETCH 200 FROM streamed"):
            yield from rows
    finally:
        session.run("COMMIT")


def pushed(session, sql):
    plan = session.plan(sql)
    assert plan.startswith("Custom Scan (Query Pushdown)"), plan
    return sql


@dataclass
class Texts:
    """Distinct texts of `width` bytes for the ids from 1. Each starts with the MD5 of its id."""

    rows: int
    width: int
    is_random: bool

    def query(self):
        rest = f"repeat(md5(i::text), {self.width // 32 - 1})"
        if self.is_random:
            digests = " || ".join(f"sha512(int4send(i) || int4send({n}))" for n in range(self.width // 84 + 1))
            rest = f"left(encode({digests}, 'base64'), {self.width - 32})"
        return f"SELECT i AS id, (md5(i::text) || {rest}) COLLATE ucs_basic AS s FROM generate_series(1, {self.rows}) i"

    def ids_in_order(self):
        return sorted(range(1, self.rows + 1), key=lambda i: hashlib.md5(b"%d" % i).digest())


def ids_by_file(db, table):
    """The files are in the order of their first texts. pyarrow reads them."""
    files = [pq.ParquetFile(local_path(file)) for file in db.files(table)]
    files.sort(key=lambda file: file.read_row_group(0, ["s"])["s"][0].as_py())
    return [file.read(["id"])["id"].to_pylist() for file in files]


def stored_ids(db, table):
    return [i for ids in ids_by_file(db, table) for i in ids]


@pytest.mark.parametrize("times", [1, 10])
@pytest.mark.parametrize("is_random", [False, True], ids=["repetitive", "random"])
@pytest.mark.parametrize("width", [256, 1024])
def test_work_beyond_the_memory_limit_finishes(db, watched, limit_mb, is_long, width, is_random, times):
    if not is_long and (times > 1 or is_random != (width == 1024)):
        pytest.skip("only in the long form")
    texts = Texts(times * (limit_mb << 20) // width, width, is_random)
    rows, in_order = texts.rows, texts.ids_in_order()

    db.run("CREATE TABLE digits AS SELECT generate_series(0, 9) AS digit; ANALYZE digits")
    with watched("load"):
        db.run(f"CREATE TABLE t USING iceberg WITH (partition_by = 'bucket(16, id)') AS {texts.query()}")
    with watched("sort"):
        result = streamed(db, pushed(db, "SELECT id, s FROM t ORDER BY s"))
        assert [i for i, s in result if len(s) == width] == in_order
    with watched("window", may_fall_back=True):
        numbered = "SELECT id, row_number() OVER (ORDER BY s) AS n FROM t"
        weighted = sum(i * n for n, i in enumerate(in_order, 1))
        assert db.value(pushed(db, f"SELECT sum(id * n) FROM ({numbered}) r")) == weighted
    with watched("join", may_fall_back=True):
        join = "SELECT count(*), sum(a.id + b.id) FROM t a JOIN t b USING (s)"
        assert db.rows(pushed(db, join)) == [(rows, rows * (rows + 1))]
    with watched("join with heap", may_fall_back=True):
        join = "SELECT count(*) FROM t a JOIN t b USING (s) JOIN digits ON digit = (a.id + b.id) % 10"
        assert db.rows(pushed(db, join)) == [(rows,)]
    with watched("join that returns its rows", may_fall_back=True):
        result = streamed(db, pushed(db, "SELECT a.id, b.s FROM t a JOIN t b USING (s)"))
        assert sum(i for i, s in result if s.startswith(hashlib.md5(b"%d" % i).hexdigest())) == sum(in_order)
    with watched("group"):
        groups = "SELECT count(*), sum(n) FROM (SELECT count(*) AS n FROM t GROUP BY s) g"
        assert db.rows(pushed(db, groups)) == [(rows, rows)]
    with watched("group with a wide aggregate", may_fall_back=True):
        groups = "SELECT sum(length(longest)) FROM (SELECT max(s) AS longest FROM t GROUP BY id) g"
        assert db.value(pushed(db, groups)) == rows * width
    with watched("sorted load"):
        db.run("CREATE TABLE u USING iceberg WITH (sort_by = 's') AS TABLE t")
    assert stored_ids(db, "u") == in_order
    db.run(f"INSERT INTO u SELECT * FROM t WHERE id = {in_order[0]}; DELETE FROM u WHERE id = {in_order[1]}")
    with watched("VACUUM FULL"):
        db.run("VACUUM FULL u")
    # Compaction sorts a few files at a time, so the new files may overlap.
    rank = {i: n for n, i in enumerate(in_order)}
    ranks = [[rank[i] for i in ids] for ids in ids_by_file(db, "u")]
    assert all(in_file == sorted(in_file) for in_file in ranks)
    assert sorted(itertools.chain(*ranks)) == [0, 0, *range(2, rows)]
    db.run("DROP TABLE t, u")


def test_orders_lists_and_calls_beyond_the_memory_limit_finish(db, watched, limit_mb):
    texts = Texts((limit_mb << 20) // 1024, 1024, is_random=False)
    db.run(f"CREATE TABLE t USING iceberg AS {texts.query()}")
    db.run("CREATE FUNCTION own(s text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN s; END'")
    collations = ['"default"']
    if locales.DEFINITION.exists():
        db.run(f"CREATE COLLATION of_libc (provider = libc, locale = '{locales.libc_en_us()}')")
        collations.append("of_libc")
    for collation in collations:
        with watched(f"sort under {collation}", may_fall_back=True):
            result = streamed(db, pushed(db, f"SELECT id FROM t ORDER BY s COLLATE {collation}"))
            assert [i for (i,) in result] == texts.ids_in_order()
    with watched("lists", may_fall_back=True):
        lists = "SELECT length(string_agg(s, '' ORDER BY id)) AS size FROM t GROUP BY id % 50"
        assert db.value(pushed(db, f"SELECT sum(size) FROM ({lists}) g")) == texts.rows * 1024
    with watched("calls"):
        assert db.value(pushed(db, "SELECT count(*) FROM t WHERE own(s) = s")) == texts.rows


def test_a_sort_of_our_own_keeps_every_type_and_order(db, watched, limit_mb):
    """The padding makes the rows too wide for DuckDB's sort."""
    twins = Twins(db)
    db.run("CREATE TYPE pair AS (n numeric(5, 1), words text[])")
    twins.run(
        """CREATE TABLE t AS SELECT i, nullif(i % 7, 3)::int2 AS small, i % 2 = 0 AS flag,
             (ARRAY['0', '-0', 'NaN', '-Infinity', '1.5', NULL])[i % 6 + 1]::float8 AS f,
             (i % 50 - 25)::numeric(4, 1) AS d4, (-i / 7.0)::numeric(9, 3) AS d9, (i * -1e9)::numeric(18, 2) AS d18,
             (i * -1e30)::numeric(38, 2) AS d38,
             md5((i % 90)::text)::uuid AS u, date '2000-01-01' - i % 40 AS day, i * interval '1 hour' AS span,
             nullif(repeat('é', i % 4), 'éé') COLLATE ucs_basic AS s, decode(repeat('00ff01', i % 3), 'hex') AS b,
             CASE WHEN i % 5 > 0 THEN array_fill(nullif(i % 3, 0), ARRAY[i % 4 * 300]) END AS list,
             CASE WHEN i % 4 > 0 THEN ARRAY[(i % 9, ARRAY['a', NULL, i::text])::pair, NULL] END AS pairs
           FROM generate_series(1, 3000) i""",
        f"CREATE TABLE padding AS SELECT repeat('x', {(limit_mb << 20) // 3000}) AS pad",
    )
    for order in ("s DESC, f NULLS FIRST, small DESC NULLS LAST", "u, d4 DESC", "b, flag, day DESC, d38"):
        sql = pushed(twins.ice, f"SELECT * FROM t, padding ORDER BY {order}, i")
        with watched(f"ORDER BY {order}"):
            for expected, actual in zip(streamed(twins.heap, sql), streamed(twins.ice, sql), strict=True):
                assert actual == expected


WIDE = "repeat('wide ', 60000)"
# Each query gives a row for each of `many`, with an id and a value of 300 kB. Beside it is what that value must be.
WIDE_QUERIES = {
    "join": ("SELECT id, w FROM many JOIN one USING (k)", WIDE),
    "cross join": ("SELECT id, w FROM many, one", WIDE),
    "join on an inequality": ("SELECT id, w FROM many JOIN one ON one.k <= id", WIDE),
    "join to heap": ("SELECT id, w FROM many JOIN one_in_heap USING (k)", WIDE),
    "function": ("SELECT id, rtrim(w || id) FROM many JOIN one USING (k)", f"{WIDE} || id"),
    "condition of a join": ("SELECT id, w FROM many JOIN one ON length(w || id) > 9", WIDE),
    "filter": ("SELECT id, w FROM many LEFT JOIN one USING (k) WHERE length(coalesce(w, '') || id) > 0", WIDE),
    "constant": (f"SELECT id, {WIDE} FROM many", WIDE),
    "function of a constant": (f"SELECT id, id || {WIDE} FROM many", f"id || {WIDE}"),
    "subquery": ("SELECT id, (SELECT w FROM one) FROM many", WIDE),
    "array": ("SELECT id, list FROM many JOIN one USING (k)", f"ARRAY['a', {WIDE}]"),
    "array of numbers": ("SELECT id, numbers FROM many JOIN one USING (k)", "array_fill(7::int8, ARRAY[37500])"),
    "composite": ("SELECT id, pair FROM many JOIN one USING (k)", f"(1, {WIDE})::pair"),
    "sort": ("SELECT id, w FROM many JOIN one USING (k) ORDER BY id DESC", WIDE),
    "sort by it": ("SELECT id, (id || w) COLLATE ucs_basic FROM many, one ORDER BY 2", f"id || {WIDE}"),
    "top": ("SELECT id, w FROM many, one ORDER BY id LIMIT 100000", WIDE),
    "group": ("SELECT min(id), id || w FROM many, one GROUP BY 2", f"id || {WIDE}"),
    "aggregate": ("SELECT id, max(w COLLATE ucs_basic) FROM many, one GROUP BY id", WIDE),
    "window": ("SELECT id, first_value(w) OVER (ORDER BY id) FROM many, one", WIDE),
    "column default": ("SELECT id, w FROM defaulted", WIDE),
    "Parquet dictionary": ("SELECT id, w || id FROM dictionary", f"{WIDE} || id"),
}
# In these, one of DuckDB's operators pins or copies 2,048 of the values before any leaves it.
LEFT_TO_POSTGRES = {"condition of a join", "array of numbers", "window"}


@pytest.mark.parametrize("times", [1, 10])
def test_a_wide_value_may_be_in_any_number_of_rows(db, watched, is_long, times, tmp_path):
    if not is_long and times > 1:
        pytest.skip("only in the long form")
    rows = 3000 * times if is_long else 250
    indexes = pa.array([0] * rows, pa.int32())
    repeated = {"id": range(1, rows + 1), "w": pa.DictionaryArray.from_arrays(indexes, ["wide " * 60000])}
    pq.write_table(pa.table(repeated), tmp_path / "dictionary.parquet", store_schema=False)
    db.run(
        f"""CREATE TYPE pair AS (n int, s text);
        CREATE TABLE many USING iceberg AS SELECT id, 1 AS k FROM generate_series(1, {rows}) id;
        CREATE TABLE one USING iceberg AS SELECT 1 AS k, {WIDE} AS w, ARRAY['a', {WIDE}] AS list,
          array_fill(7::int8, ARRAY[37500]) AS numbers, (1, {WIDE})::pair AS pair;
        CREATE TABLE one_in_heap AS SELECT k, w FROM one;
        CREATE TABLE defaulted USING iceberg AS SELECT id FROM many;
        ALTER TABLE defaulted ADD w text DEFAULT {WIDE};
        CREATE FOREIGN TABLE dictionary () SERVER firn OPTIONS (path '{tmp_path}/dictionary.parquet');
        SET jit = off"""
    )

    def check(source, value):
        # In a loop over the rows, PostgreSQL does the comparing, and the engine must return every value.
        query = pushed(db, f"SELECT * FROM ({source}) q (id, v)")
        db.run(
            f"""DO $$ #variable_conflict use_column
            DECLARE r record; id int; total int8 := 0;
            BEGIN
              FOR r IN {query} LOOP
                id := r.id;
                ASSERT r.v = {value};
                total := total + id;
              END LOOP;
              ASSERT total = {rows * (rows + 1) // 2};
            END $$"""
        )

    for name, (sql, value) in WIDE_QUERIES.items():
        thrashes = name == "aggregate" and times > 1
        with watched(f"{name}, returned", may_fall_back=name in LEFT_TO_POSTGRES or thrashes):
            check(sql, value)
        if name != "join" and (times > 1 or not is_long):
            continue  # Storing is slow, and the same for all.
        with watched(f"{name}, stored and read", may_fall_back=name in LEFT_TO_POSTGRES):
            db.run(f"CREATE TABLE stored (id, v) USING iceberg AS {sql}")
            check("SELECT * FROM stored", value)
        db.run("DROP TABLE stored")


def test_a_grouping_that_would_spill_the_same_values_over_and_over_is_left_to_postgres(db, watched, is_long):
    if not is_long:
        pytest.skip("only in the long form")
    rows = 6000
    db.run(f"CREATE TABLE many USING iceberg AS SELECT generate_series(1, {rows}) AS id")
    db.run(f"CREATE TABLE one USING iceberg AS SELECT {WIDE} AS w")
    with watched("wide aggregates", may_fall_back=True, alone=True) as seen:
        sql = pushed(db, f"SELECT sum(octet_length(v)) FROM ({WIDE_QUERIES['aggregate'][0]}) q (id, v)")
        assert db.value(sql) == rows * 300_000
    assert seen.fell_back and "too wide to be spilled" in db.cluster.log()


def test_a_query_that_cannot_be_served_fails_alone(db, watched, limit_mb, tmp_path):
    """DuckDB reads 2,048 rows of a row group at a time, however wide they are."""
    width = (limit_mb << 20) // 1000
    wide = pa.table({"s": [f"{i:09}".ljust(width) for i in range(2048)]})
    pq.write_table(wide, tmp_path / "wide.parquet", write_batch_size=8, use_dictionary=False)
    db.run(f"CREATE FOREIGN TABLE wide () SERVER firn OPTIONS (path '{tmp_path}/wide.parquet')")
    with watched("a row group of wide rows", may_fall_back=True):
        assert "firn.memory_limit" in fails(db, "SELECT max(length(s)) FROM wide", "53200").message_hint
    for share in (0.25, 2):
        with watched(f"a value of {share} times the limit"):
            size = min(int(limit_mb * share), 256) << 20
            fails(db, f"INSERT INTO tiny VALUES (0, repeat('x', {size}))", "53200")


def test_many_groups_of_our_own_aggregates_finish(db, watched, limit_mb):
    """Their states are outside DuckDB's budget."""
    rows = limit_mb * 12_000
    db.run(f"CREATE TABLE t USING iceberg AS SELECT i, i::numeric AS n FROM generate_series(1, {rows}) i")
    with watched("sum of numeric", may_fall_back=True):
        sql = pushed(db, "SELECT sum(s), count(v) FROM (SELECT sum(n) AS s, var_pop(n) AS v FROM t GROUP BY i) g")
        assert db.rows(sql) == [(rows * (rows + 1) // 2, rows)]


def test_large_queries_at_once_all_finish(db, watched, limit_mb, is_long):
    texts = Texts((limit_mb << 20) // 512 * (3 if is_long else 1), 512, is_random=False)
    rows, in_order = texts.rows, texts.ids_in_order()
    db.run(f"CREATE TABLE t USING iceberg AS {texts.query()}")
    sessions = [db.session() for _ in range(5)]
    with watched("five at once", may_fall_back=True):
        results = in_parallel(
            lambda: [i for i, _ in streamed(sessions[0], "SELECT id, s FROM t ORDER BY s")],
            lambda: sessions[1].value("SELECT count(*) FROM t a JOIN t b USING (s)"),
            lambda: sessions[2].value("SELECT count(*) FROM (SELECT DISTINCT s FROM t) d"),
            lambda: sessions[3].run("CREATE TABLE u USING iceberg WITH (sort_by = 's') AS TABLE t"),
            lambda: sessions[4].run("CREATE TABLE v USING iceberg AS SELECT id, b.s FROM t a JOIN t b USING (id)"),
        )
    assert results == [in_order, rows, rows, rows, rows]
    assert stored_ids(db, "u") == in_order and sorted(stored_ids(db, "v")) == sorted(in_order)
    db.tidy()
    db.assert_no_stray_file("tiny", "t", "u", "v")


def test_an_open_cursor_holds_up_no_other_large_query(db, limit_mb):
    texts = Texts((limit_mb << 20) // 1024, 1024, is_random=False)
    db.run(f"CREATE TABLE t USING iceberg AS {texts.query()}; SET statement_timeout = '2min'")
    paused = streamed(db.session(), "SELECT id, s FROM t ORDER BY s")
    ids = [next(paused)[0]]
    db.run("CREATE TABLE u USING iceberg WITH (sort_by = 's') AS TABLE t")
    assert ids + [i for i, _ in paused] == stored_ids(db, "u") == texts.ids_in_order()


SPILLS = {
    "sort": "SELECT id, s FROM t ORDER BY s",
    "join": "SELECT count(*) FROM t a JOIN t b USING (s)",
    "group": "SELECT count(*) FROM (SELECT DISTINCT s FROM t) d",
    "sorted load": "CREATE TABLE u USING iceberg WITH (sort_by = 's') AS TABLE t",
    "partitioned load": "CREATE TABLE u USING iceberg WITH (partition_by = 'bucket(200, id)') AS TABLE t",
    "heap rows": "SELECT count(*) FROM t JOIN in_heap USING (s)",
}


@pytest.mark.parametrize("times", [1, 10])
def test_spilling_stops_at_temp_file_limit(db, watched, limit_mb, is_long, times):
    if not is_long and times > 1:
        pytest.skip("only in the long form")
    texts, allowed_mb = Texts((limit_mb << 20) // 256 * times, 256, is_random=False), 10 * times
    db.run(f"CREATE TABLE t USING iceberg AS {texts.query()}")
    db.run(f"CREATE TABLE in_heap AS SELECT * FROM t WHERE id <= {texts.rows // 2}; ANALYZE in_heap")
    db.run(f"SET temp_file_limit = '{allowed_mb}MB'")
    for name, sql in SPILLS.items():
        with watched(name, alone=True) as seen:  # Or the files of other queries would be counted too.
            error = fails(db, sql, "53400")
        assert error.message_primary == f'temporary file size exceeds "temp_file_limit" ({allowed_mb << 10}kB)'
        assert "firn.memory_limit" in error.message_hint, "it is the engine's error, not PostgreSQL's"
        assert seen.spilled_mb <= allowed_mb
    db.run("SET temp_file_limit = 0")
    assert db.value("SELECT count(DISTINCT id % 1000) FROM t") == 1000


def test_one_sessions_temp_file_limit_fails_no_other(db, limit_mb):
    texts = Texts((limit_mb << 20) // 256, 256, is_random=False)
    db.run(f"CREATE TABLE t USING iceberg AS {texts.query()}")
    limited, small, done = db.session(), db.session(), threading.Event()
    for session in (limited, small):
        session.run("SET temp_file_limit = 0")

    def fail_repeatedly():
        while not done.is_set():
            fails(limited, SPILLS["group"], "53400")

    def ask_repeatedly():
        while not done.is_set():
            assert {sql: small.value(sql) for sql in TINY_QUERIES} == TINY_QUERIES

    def spill():
        try:
            return [db.value(SPILLS[name]) for name in ("group", "join")]
        finally:
            done.set()

    assert in_parallel(fail_repeatedly, ask_repeatedly, spill)[2] == [texts.rows] * 2
