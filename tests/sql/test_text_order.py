"""The order of text under a linguistic collation is computed in the engine, and is heap's."""

import pytest

from harness import Twins, libc_database
from versions import EN_US, HAS_ICU, since

needs_icu = pytest.mark.skipif(not HAS_ICU, reason="this build of PostgreSQL has no ICU")

# Some differ only in what a collation ignores at first, or altogether, so that their bytes decide.
WORDS = "a|A|á|Ä|b|B|ab|a b|a-b|a_b|aB|Ab|-|_||  |1|10|9|é|e\u0301|ß|ss|z|Z|ж|Ж|中|😀|a\u200bb|a\x01b|co-op|coop|ch|cz"


@pytest.fixture(params=[pytest.param(lambda: EN_US, marks=needs_icu, id="icu"), pytest.param(libc_database, id="libc")])
def words(request, new_database):
    twins = Twins(new_database(request.param()))
    twins.create("t", "id int, k int, w text, c char(6)", "partition_by = 'k'")
    values = f"string_to_array('{WORDS}', '|') || NULL::text"
    twins.run(
        f"""INSERT INTO t SELECT n * 3 + k, k, w, w
            FROM unnest({values}) WITH ORDINALITY x (w, n), generate_series(0, 2) k"""
    )
    return twins


def test_every_use_of_the_order_runs_in_the_engine(words):
    for sql in [
        "SELECT id, w FROM t ORDER BY w, id",
        "SELECT id FROM t ORDER BY k, w DESC NULLS LAST",
        "SELECT id FROM t ORDER BY c, id",
        "SELECT * FROM t ORDER BY w DESC, id LIMIT 7",
        "SELECT id FROM t ORDER BY k DESC, w, id LIMIT 9 OFFSET 30",
        "SELECT w, count(*) FROM t GROUP BY 1 ORDER BY 2, 1 LIMIT 20",
        "SELECT k, min(w), max(w), max(w) FILTER (WHERE w < 'b') FROM t GROUP BY 1 ORDER BY 1",
        "SELECT id, w < 'ab', c >= 'B', greatest(w, 'b', c), w BETWEEN 'A' AND 'Z' FROM t ORDER BY 1",
        "SELECT a.id, count(*) FROM t a JOIN t b ON a.w > b.w GROUP BY 1 ORDER BY 1",
        "SELECT id, rank() OVER (ORDER BY w), lag(w) OVER (PARTITION BY k ORDER BY w DESC) FROM t ORDER BY 1",
        "SELECT id, min(w) OVER (ORDER BY id ROWS 4 PRECEDING) FROM t ORDER BY 1",
        "SELECT DISTINCT ON (k) k, w FROM t ORDER BY k, w",
        "SELECT k, string_agg(w, '|' ORDER BY w), array_agg(DISTINCT w) FROM t GROUP BY 1 ORDER BY 1",
        "SELECT mode() WITHIN GROUP (ORDER BY w), percentile_disc(0.7) WITHIN GROUP (ORDER BY w DESC) FROM t",
        "SELECT id, (SELECT b.w FROM t b WHERE b.id < a.id ORDER BY b.w DESC LIMIT 1) FROM t a ORDER BY 1",
    ]:
        words.whole(sql, ordered=True)


def test_many_texts_keep_their_order_through_runs_and_limits(words):
    words.run(
        """CREATE TABLE many AS SELECT i, translate(md5((i % 9000)::text), '0123456', 'AÉ -éZß') AS w
           FROM generate_series(1, 20000) i"""
    )
    for tail in ["w, i", "w DESC, i LIMIT 50", "i / 100 DESC, w LIMIT 150", "left(w, 1), i DESC LIMIT 3000"]:
        words.whole(f"SELECT i FROM many ORDER BY {tail}", ordered=True)


def test_a_sort_that_is_only_for_grouping_is_not_done(words):
    words.ice.run("SET enable_hashagg = off")
    sql = "SELECT w, count(DISTINCT c) FROM t GROUP BY w"
    assert "Sort" in words.heap.plan(sql)
    plan = words.ice.plan(sql)
    assert "HASH_GROUP_BY" in plan and "ORDER_BY" not in plan and "Sort" not in plan
    words.whole(sql)


@needs_icu
def test_a_collations_options_and_rules_count(twins):
    collations = [
        "locale = 'sv'",
        "locale = 'cs'",
        "locale = 'und-u-kn-true-ka-shifted'",
        "locale = 'en-u-ks-level1'",
        *since(16, "locale = 'und', rules = '&z < a'"),
    ]
    twins.run(f"CREATE TABLE t AS SELECT unnest(string_to_array('{WORDS}', '|')) AS w")
    orders = set()
    for number, options in enumerate(collations):
        twins.run(f"CREATE COLLATION own{number} (provider = icu, {options})")
        orders.add(tuple(twins.whole(f"SELECT w FROM t ORDER BY w COLLATE own{number}", ordered=True)))
        twins.whole(f"SELECT w FROM t ORDER BY w COLLATE own{number} DESC LIMIT 20", ordered=True)
    assert len(orders) == len(collations)


@needs_icu
def test_a_nondeterministic_order_stays_in_postgres(twins):
    twins.run(
        "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
        "CREATE TABLE t AS SELECT * FROM (VALUES (1, 'b'), (2, 'a'), (3, 'A'), (4, 'a')) v (id, w)",
    )
    sql = "SELECT id FROM t ORDER BY w COLLATE loose, id"
    assert twins.run(sql, ordered=True) == [("2",), ("3",), ("4",), ("1",)]
    assert "Sort: text under a nondeterministic collation" in twins.ice.plan(sql, "VERBOSE")


def test_an_enum_has_the_order_that_it_has_when_the_query_runs(twins):
    twins.db.run("CREATE TYPE size AS ENUM ('small', 'large')")
    twins.run("CREATE TABLE t AS SELECT unnest('{large, small}'::size[]) AS s")
    twins.run("SET plan_cache_mode = force_generic_plan", "PREPARE q AS SELECT s FROM t ORDER BY s", "EXECUTE q")
    twins.db.run("ALTER TYPE size ADD VALUE 'medium' BEFORE 'large'")
    twins.run("INSERT INTO t VALUES ('medium')")
    assert twins.whole("EXECUTE q", ordered=True) == [("small",), ("medium",), ("large",)]
