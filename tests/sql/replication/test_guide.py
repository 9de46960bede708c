"""docs/guides/copy-a-server.md, followed from top to bottom."""

import subprocess

from harness import wait_until
from manual import blocks_in, words

PAGE = "docs/guides/copy-a-server.md"


def test_the_guide_leads_to_a_copy_that_follows_its_source(link):
    source, copy = link.source, link.target
    names = {"host=primary dbname=shop": source.connection.dsn, "dbname=reports": copy.connection.dsn}
    tables, publish, subscribe, is_copied, change, report, lag, stop = blocks_in(PAGE, "sql", names)
    (copy_definitions,), (shown,) = blocks_in(PAGE, "sh", names), blocks_in(PAGE, "", names)

    source.run(f"DROP EXTENSION pg_firn; {tables} {publish}")
    subprocess.run(["bash", "-eo", "pipefail", "-c", copy_definitions], check=True)
    copy.psql(input=subscribe)
    wait_until(lambda: copy.value(is_copied))
    source.run(change)
    link.catch_up()
    assert words(copy.psql("-P", "format=aligned", "-P", "tuples_only=off", input=report)) == words(shown)
    assert [row[:2] for row in source.rows(lag)] == [("reports", True)]

    copy.run(stop)
    assert link.slots() == []
    for table in ("customers", "orders"):
        assert sorted(copy.iceberg_rows(table)) == source.rows(f"TABLE {table} ORDER BY id")


def test_the_guides_remedies_set_a_stopped_copy_going(link):
    source, copy = link.source, link.target
    source.run("CREATE TABLE t (id int PRIMARY KEY, day date, grid int[]); CREATE PUBLICATION pub FOR TABLE t")
    copy.run("CREATE TABLE t (id int PRIMARY KEY, day date, grid int[]) USING iceberg")
    copy.run(link.subscribe)
    link.catch_up()

    def stop_and_mend(change, complaint, remedy):
        source.run(change)
        wait_until(lambda: complaint in link.log())
        copy.run(f"ALTER TABLE t {remedy}")
        wait_until(lambda: copy.column("SELECT id FROM t ORDER BY 1") == source.column("SELECT id FROM t ORDER BY 1"))

    stop_and_mend("ALTER TABLE t ADD n int; INSERT INTO t VALUES (0)", "missing replicated column", "ADD n int")
    stop_and_mend("INSERT INTO t VALUES (1, 'infinity')", 'column "day"', "SET (out_of_range_values = 'clamp')")
    stop_and_mend("INSERT INTO t VALUES (2, NULL, '{{1}}')", 'column "grid"', "SET ACCESS METHOD heap")
