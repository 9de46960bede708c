"""TPC-H and TPC-DS against a heap twin, in an en-US database."""

import json
import os

import pytest

from firn_tools.cluster import running_cluster
from firn_tools.tpc import Suite
from harness import Database, Twins

SCALE = 0.1
HEAVY_NODES = {"Nested Loop", "Hash Join", "Merge Join", "Aggregate", "Group", "SetOp"}
# Without them, PostgreSQL takes minutes over the correlated subqueries.
HEAP_INDEXES = {
    "tpch": ["lineitem (l_partkey)", "lineitem (l_orderkey)", "orders (o_custkey)", "partsupp (ps_partkey)"],
    "tpcds": ["item (i_category)", "item (i_manufact)"],
}


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with running_cluster(tmp_path_factory.mktemp("cluster"), {"fsync": "off", "work_mem": "256MB"}) as started:
        yield started


def nodes(plan):
    yield plan
    for child in plan.get("Plans", []):
        yield from nodes(child)


def what_stays(twins, sql):
    (root,) = json.loads(twins.ice.plan(sql, "VERBOSE, FORMAT JSON"))
    heavy = [node["Node Type"] for node in nodes(root["Plan"]) if node["Node Type"] in HEAVY_NODES]
    return heavy and {node.get("Not Pushed Down") for node in nodes(root["Plan"])} - {None} | set(heavy)


@pytest.mark.parametrize(("suite", "total", "least"), [("tpch", 22, 22), ("tpcds", 99, 90)])
def test_queries_run_in_the_engine_and_match_heap(cluster, tmp_path, suite, total, least):
    twins = Twins(Database(cluster, suite, "LOCALE_PROVIDER icu ICU_LOCALE 'en-US' TEMPLATE template0"))
    generated = Suite(suite, SCALE)
    for table, columns in generated.tables(tmp_path / "rows.csv"):
        twins.create(table, columns)
        twins.run(f"COPY {table} FROM '{tmp_path}/rows.csv' (FORMAT csv)", f"ANALYZE {table}")
    for index in HEAP_INDEXES[suite]:
        twins.heap.run(f"CREATE INDEX ON {index}")
    twins.heap.run("SET jit = off; SET enable_nestloop = off")

    stays, differ = {}, []
    queries = generated.queries
    for number, sql in queries:
        expected, actual = (twins.outcome(side, sql, ordered=True) for side in (twins.heap, twins.ice))
        assert "error" not in expected[0], f"query {number}: {expected[1]}"
        if actual != expected:
            differ.append((number, actual[1]))
        if reasons := what_stays(twins, sql):
            stays[number] = reasons
            print(f"{suite} {number}: {sorted(reasons)}")
    print(f"{suite}: {len(queries) - len(stays)} of {len(queries)} do every scan, join and aggregate in the engine")
    assert (len(queries), differ) == (total, [])
    assert total - len(stays) >= least
