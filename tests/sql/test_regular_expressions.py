"""RE2 runs a pattern only where its answers are PostgreSQL's. Short texts of few letters match in many ways."""

import itertools
import random

from differential.patterns import FLAGS, REPLACEMENTS, regular_expression
from differential.values import literal

TEXTS = [
    *("".join(letters) for size in range(5) for letters in itertools.product("ab1,", repeat=size)),
    *["aB_", "a\n", "\na", "a b.", "é", "aéb", "É1", "пa", "٣", "a\u2003b", "aaaaabbbb,,11", "K\u212a"],
]


def test_random_patterns_match_and_replace_as_on_heap(twins, seed):
    rng, translated = random.Random(seed), 0
    twins.create("t", "w text")
    twins.run(f"INSERT INTO t VALUES {', '.join(f'({literal(text, 'text')})' for text in TEXTS)}, (NULL)")
    for _ in range(300):
        pattern, replacement = literal(regular_expression(rng), "text"), literal(rng.choice(REPLACEMENTS), "text")
        calls = [
            f"w {rng.choice(['~', '!~', '~*'])} {pattern}",
            f"substring(w FROM {pattern})",
            f"regexp_replace(w, {pattern}, {replacement}, '{rng.choice(FLAGS)}')",
        ]
        sql = f"SELECT DISTINCT w, {rng.choice(calls)} FROM t"
        twins.compare(sql)
        translated += "with this pattern" not in twins.ice.plan(sql, "VERBOSE")
    assert translated > 100


def test_a_pattern_whose_longest_match_is_not_its_first_goes_to_postgres(twins):
    twins.run("CREATE TABLE t AS SELECT 'abcd' AS w")
    for pattern, longest in [("a|ab", "ab"), ("(a|ab)(c|bcd)d?", "ab"), ("a?(?:ab)?", "ab"), ("ab*?c*", "a")]:
        sql = f"SELECT DISTINCT substring(w FROM '{pattern}') FROM t"
        assert twins.whole(sql) == [(longest,)]
        assert "with this pattern" in twins.ice.plan(sql, "VERBOSE")


def test_an_invalid_pattern_fails_only_for_a_row_that_reaches_it(twins):
    twins.run(
        "CREATE TABLE t AS SELECT 'a' AS w, 1 AS id",
        "SELECT count(*) FROM t WHERE id > 1 AND substring(w FROM '(') = ''",
    )
    twins.fail("SELECT count(*) FROM t WHERE substring(w FROM '(') = ''", "2201B")
