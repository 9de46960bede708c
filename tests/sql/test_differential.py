"""Whatever is pushed down answers as a heap twin does. `make fuzz` runs this for long."""

import random

import pytest

from differential.tester import Tester
from harness import Twins
from versions import C_UTF8, LINGUISTIC

LOCALES = [LINGUISTIC, "LOCALE_PROVIDER libc LOCALE 'C' TEMPLATE template0", C_UTF8]


def assert_no_difference(tester):
    assert not tester.differences, f"{len(tester.differences)} differ:\n" + "\n".join(tester.differences[:40])


def test_every_function_on_the_allow_list_runs_in_the_engine_and_agrees(new_database):
    tester = Tester(Twins(new_database(LOCALES[2])), random.Random(0))
    tester.shuffle_settings()
    scalars = [function for function in tester.functions if function.kind == "f"]
    others = tester.queries.aggregates + tester.queries.windows
    seen = {function for function in scalars + others if any(tester.compare_function(function) for _ in range(30))}
    assert_no_difference(tester)
    assert [function for function in scalars if function not in seen] == []
    assert {function.name for function in seen} == {function.name for function in tester.functions}


@pytest.fixture
def query_count(request):
    return request.config.getoption("queries")


def test_generated_queries_agree(new_database, seed, query_count):
    tester = Tester(Twins(new_database(LOCALES[seed % len(LOCALES)])), random.Random(seed))
    for _ in range(query_count):
        tester.compare_random()
    assert_no_difference(tester)
    assert tester.count == query_count and tester.answered > 0.8 * query_count
