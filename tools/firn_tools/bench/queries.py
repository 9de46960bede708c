"""Queries, against the duckdb program on the same files."""

from contextlib import closing
from functools import partial

from firn_tools.bench.base import BY_MONTH, GROUPED, Bench, medians
from firn_tools.bench.clients import DuckDb
from firn_tools.tpc import Suite

EVENT_QUERIES = {
    "Filter": "SELECT count(*), sum(event_id) FROM {} WHERE event_type = 'purchase' AND user_id < 5000",
    "Group": GROUPED,
    "Distinct": "SELECT count(DISTINCT user_id) FROM {}",
    "Top-N": "SELECT user_id, count(*) FROM {} GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    "A jsonb field": "SELECT sum((payload ->> 'ms')::int) FROM {} WHERE event_type = 'click'",
}


def event_queries(bench: Bench) -> None:
    bench.load("ice", BY_MONTH)
    files = bench.parquet_source("ice")
    with closing(DuckDb()) as duckdb:
        for name, query in EVENT_QUERIES.items():
            bench.check(query, "ice", "source")
            duckdb.check(query.format(files), bench.session.rows(query.format("ice")))
            ours, theirs = partial(bench.timed, query.format("ice")), partial(duckdb.timed, query.format(files))
            bench.compare(name, ours, "duckdb", theirs, quick=True, target=1.1)
    bench.compare(
        "Group", partial(bench.timed, GROUPED.format("ice")), "heap", partial(bench.timed, GROUPED.format("source"))
    )


def tpch(bench: Bench) -> None:
    scale, path = bench.rows / 5_000_000, bench.cluster.folder / "rows.csv"
    suite, times, tables = Suite("tpch", scale), {}, []
    with closing(DuckDb()) as duckdb:
        for table, columns in suite.tables(path):
            tables.append(table)
            bench.session.run(f"CREATE TABLE {table} ({columns}) USING iceberg")
            bench.session.run(f"COPY {table} FROM '{path}' (FORMAT csv); ANALYZE {table}")
            duckdb.run(f"CREATE VIEW {table} AS FROM {bench.parquet_source(table)}")
        for number, sql in suite.queries:
            duckdb.check(sql, bench.session.rows(sql))
            times[number] = medians(partial(bench.timed, sql), partial(duckdb.timed, sql), bench.runs)
    bench.session.run(f"DROP TABLE {', '.join(tables)}")  # A later part has its own `orders`.
    ours, theirs = map(sum, zip(*times.values(), strict=True))
    bench.report(f"TPC-H at scale {scale:g}, in total", "duckdb", ours, theirs, 1.0)
    slowest = sorted(times, key=lambda number: times[number][1] / times[number][0])
    for number in slowest[:1] + [number for number in slowest[1:] if times[number][0] > 1.5 * times[number][1]]:
        bench.report(f"TPC-H query {number}", "duckdb", *times[number], 1.5)
