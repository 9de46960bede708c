"""Whatever is pushed down answers as a heap twin does. `make fuzz` runs this for long."""

import random

import pytest

from differential.tester import Tester
from harness import Twins, libc_database
from versions import C_UTF8

# The first two are linguistic: the cluster's own, and one of the C library's.
LOCALES = [lambda: "", libc_database, lambda: C_UTF8, lambda: "LOCALE_PROVIDER libc LOCALE 'C' TEMPLATE template0"]
ENOUGH_FOR_EVERY_SHAPE = 4000
# The allow-list has aggregates by name. These share a name with one, but the engine lacks them for these types.
NEVER_PUSHED = {
    *((name, "any") for name in ("rank", "dense_rank", "percent_rank", "cume_dist")),
    *((name, type) for name in ("min", "max", "mode", "array_agg") for type in ("_int4", "_text")),
    *(("percentile_disc", "float8", type) for type in ("_int4", "_text", "jsonb")),
    *(("mode", type) for type in ("jsonb", "interval", "inet")),
    ("string_agg", "bytea", "bytea"),
    ("percentile_cont", "float8", "interval"),
}


@pytest.fixture
def cluster(probed_cluster):
    return probed_cluster


def assert_no_difference(tester):
    if tester.differences:
        pytest.fail(f"{len(tester.differences)} differ:\n" + "\n".join(tester.differences[:200]), pytrace=False)


def run_queries(tester, count):
    while tester.count < count:
        tester.compare_random()
    assert_no_difference(tester)
    assert tester.answered > 0.8 * count


def test_every_function_on_the_allow_list_runs_in_the_engine_and_agrees(new_database):
    tester = Tester(Twins(new_database(C_UTF8)), random.Random(0))
    tester.shuffle_settings()
    for function in tester.functions_to_try:
        any(function in tester.exercised or tester.compare_function(function) for _ in range(30))
    assert_no_difference(tester)
    assert {(each.name, *each.arguments) for each in set(tester.functions_to_try) - tester.exercised} == NEVER_PUSHED


def test_generated_queries_agree_and_reach_every_enabled_optimizer(new_database, optimizer_probe, seed, request):
    tester = Tester(Twins(new_database(LOCALES[seed % len(LOCALES)]())), random.Random(seed))
    optimizer_probe.forget(tester.twins.db)
    run_queries(tester, request.config.getoption("queries"))
    enabled = optimizer_probe.optimizers("enabled")
    # A short run may miss a rare shape by chance, but a generator that lacks the shape never gets there.
    while (used := optimizer_probe.optimizers("used")) != enabled and tester.count < ENOUGH_FOR_EVERY_SHAPE:
        run_queries(tester, tester.count + 100)
    print(
        f"{tester.count} queries exercised {len(used)} of {len(enabled)} enabled optimizers and rules, and "
        f"{len(tester.exercised)} of {len(tester.functions_to_try)} signatures on the allow-list."
    )
    assert used == enabled and bool(enabled) == optimizer_probe.is_present


def test_generated_queries_agree_on_buffered_rows(new_database, seed, request):
    tester = Tester(Twins(new_database()), random.Random(f"buffered {seed}"), buffers=True)
    run_queries(tester, request.config.getoption("queries") // 3)
