"""A table's expressions run as PostgreSQL's own maintenance runs them, whoever commits, moves or checks its rows."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import LongType

from firn_tools.cluster import running_cluster
from harness import assert_nothing_crashed, fails, wait_until

# It logs the role, whether the operation is security-restricted, and the search path.
SPY = """
CREATE FUNCTION report() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  restricted bool := false;
BEGIN
  BEGIN
    UNLISTEN nothing;
  EXCEPTION WHEN insufficient_privilege THEN
    restricted := true;
  END;
  RAISE LOG 'spy in %: <%|%>', current_database(), current_user, restricted;
END $$;
CREATE FUNCTION spy(n bigint) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM public.report(); RETURN 7; END';
CREATE FUNCTION spy_trigger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.report(); RETURN NULL; END';
CREATE DOMAIN watched AS int CHECK (spy(VALUE) > 0);
"""
CHECK = "CHECK (spy(n) = spy(0))"  # One call for each row, and one that planning folds.
PARENT = """
CREATE TABLE p (at date NOT NULL, n int {}) PARTITION BY RANGE (at);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('2001-01-01') TO ('2002-01-01');
CREATE TABLE p2 PARTITION OF p FOR VALUES FROM ('2002-01-01') TO ('2003-01-01');
CREATE TABLE rest PARTITION OF p DEFAULT;
INSERT INTO p VALUES ('2000-06-01', 0), ('2001-06-01', 1), ('2002-06-01', 2);
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"fsync": "off", "autovacuum": "off", "autovacuum_naptime": "1"}
    with running_cluster(tmp_path_factory.mktemp("owners"), settings) as started:
        yield started
        assert_nothing_crashed(started)


class Owner:
    """An ordinary role with the functions above. The session `db` is a superuser's."""

    def __init__(self, db):
        self.db, self.seen = db, 0
        db.run(f"CREATE ROLE {db.name}; GRANT CREATE ON SCHEMA public TO {db.name}")
        self.session = db.session()
        self.session.run(f"SET ROLE {db.name}")
        self.run(SPY)
        self.as_in_maintenance = {(db.name, "t")}

    def run(self, sql):
        self.session.run(sql)
        self.calls()

    def calls(self):
        """The ways in which the spy has been called since the last look."""
        log = self.db.cluster.log()
        new, self.seen = log[self.seen :], len(log)
        return set(re.findall(rf"spy in {self.db.name}: <(.*)\|(.*)>", new))

    def assert_only_it_ran(self):
        assert self.calls() == self.as_in_maintenance


@pytest.fixture
def owner(db):
    return Owner(db)


def test_what_is_expected_here_is_what_analyze_does_on_heap(db, owner):
    owner.run("CREATE TABLE h AS SELECT 1 AS n; CREATE STATISTICS s ON (spy(n)) FROM h")
    db.run("ANALYZE h")
    owner.assert_only_it_ran()


def test_a_default_is_folded_as_the_owner(db, owner):
    owner.run(
        """CREATE TYPE pair AS (x int); CREATE DOMAIN filled AS int DEFAULT spy(1);
           CREATE TABLE t (a int DEFAULT spy(0), b filled, c pair) USING iceberg"""
    )
    for sql in (
        f"BEGIN; SET ROLE {db.name}; COMMENT ON TABLE t IS 'x'; RESET ROLE; COMMIT",
        "ALTER TABLE t ADD d int",
        "ALTER TYPE pair ADD ATTRIBUTE y int",
    ):
        db.run(sql)
        owner.assert_only_it_ran()
    assert [field.write_default for field in db.iceberg("t").schema().fields[:2]] == [7, 7]
    assert db.rows("SELECT current_user::text, current_setting('search_path')") == [("postgres", '"$user", public')]


def test_a_default_that_cannot_be_folded_fails_only_where_it_does_on_heap(twins):
    twins.run(
        """CREATE FUNCTION inner_one() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
           CREATE FUNCTION unqualified() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN inner_one(); END'""",
        "CREATE TABLE t (a int DEFAULT 1 / 0, b int DEFAULT unqualified(), c int DEFAULT 1 + 2)",
    )
    twins.run("BEGIN", "INSERT INTO t (a) VALUES (5)", "COMMENT ON TABLE t IS 'x'", "COMMIT", "TABLE t")
    twins.fail("INSERT INTO t DEFAULT VALUES", "22012")
    assert [field.write_default for field in twins.db.iceberg("ice.t").schema().fields] == [None, 1, 3]


def test_only_a_caller_with_the_owners_privileges_keeps_its_search_path(db, owner):
    owner.run(
        """CREATE FUNCTION path() RETURNS text IMMUTABLE LANGUAGE plpgsql
               AS $$ BEGIN RETURN current_setting('search_path'); END $$;
           CREATE TABLE t (a text DEFAULT path()) USING iceberg"""
    )
    db.run(f"CREATE ROLE {db.name}_other; SET search_path = public")
    for committer, path in [("postgres", "public"), (db.name, "public"), (f"{db.name}_other", "pg_catalog, pg_temp")]:
        db.run(f"BEGIN; COMMENT ON TABLE t IS '{committer}'; SET LOCAL ROLE {committer}; COMMIT")
        assert db.iceberg("t").schema().fields[0].write_default == path


def test_rows_from_outside_are_checked_as_the_owner(db, owner, tmp_path):
    owner.run(
        f"""CREATE TABLE p (n int {CHECK}, w watched) PARTITION BY LIST ((spy(n) + spy(1)));
            CREATE TABLE t PARTITION OF p FOR VALUES IN (14) USING iceberg; INSERT INTO t VALUES (1, 1)"""
    )
    first = db.iceberg("t").current_snapshot().snapshot_id
    rows = pa.table({"n": pa.array([2], pa.int32()), "w": pa.array([2], pa.int32())})
    db.iceberg("t").append(rows)
    owner.assert_only_it_ran()
    pq.write_table(rows, tmp_path / "a.parquet")
    db.run("SELECT firn.add_files('t', %s)", str(tmp_path / "a.parquet"))
    owner.assert_only_it_ran()
    owner.run("DELETE FROM t")
    db.run("SELECT firn.rollback_to('t', %s)", first)
    owner.assert_only_it_ran()


def test_another_engines_schema_change_is_followed_as_the_owner(db, owner):
    owner.run(f"CREATE TABLE t (n int {CHECK}, d int DEFAULT spy(0)) USING iceberg; INSERT INTO t VALUES (1)")
    with db.iceberg("t").update_schema() as schema:
        schema.update_column("n", LongType())
    owner.assert_only_it_ran()
    assert db.value("SELECT pg_typeof(n)::text FROM t") == "bigint"


def test_reading_and_maintenance_run_no_domains_constraint(db, owner):
    db.run("CREATE DOMAIN administered AS watched; CREATE TYPE outer_span AS RANGE (subtype = administered)")
    owner.run(
        f"""CREATE TYPE span AS RANGE (subtype = watched);
            CREATE TABLE t (n int {CHECK}, w watched, s span, m span_multirange[], o outer_span) USING iceberg;
            INSERT INTO t VALUES (1, 1, '[1,3)', ARRAY['{{[4,5)}}'::span_multirange], '[6,7]')"""
    )
    assert db.rows("SELECT s::text, m::text, o::text FROM t") == [("[1,3)", '{"{[4,5)}"}', "[6,7]")]
    db.dump()
    assert owner.calls() == set()
    db.run("VACUUM (FULL, ANALYZE) t")
    assert owner.calls() <= owner.as_in_maintenance


@pytest.mark.parametrize("attach", [False, True])
def test_an_administrator_moves_partitions_as_their_owner(db, owner, attach):
    owner.run(PARENT.format(CHECK) + "CREATE INDEX ON p ((spy(n) + spy(0)))")
    owner.run(f"CREATE TABLE a (LIKE p, CONSTRAINT own {CHECK}) USING iceberg")
    owner.run("ALTER TABLE a ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    db.run("CALL firn.archive_partitions('p', 'a', '2003-01-01', %s)", attach)
    owner.assert_only_it_ran()
    db.run("SELECT firn.restore_partition('p', '2002-01-01', '2003-01-01')")
    owner.assert_only_it_ran()
    assert db.column("SELECT n FROM a ORDER BY n") == [0, 1]


def test_tables_of_different_owners_are_joined_only_if_nobody_gains_by_it(db, owner):
    owner.run(PARENT.format(""))
    db.run("CREATE TABLE a (LIKE p) USING iceberg")
    move = "CALL firn.archive_partitions('p', 'a', '2003-01-01', attach => true)"
    restore = "SELECT firn.restore_partition('p', '2002-01-01', '2003-01-01')"
    for sql in (move, restore):
        for add, drop in (
            (f"ALTER TABLE rest ADD CONSTRAINT c {CHECK}", "ALTER TABLE rest DROP CONSTRAINT c"),
            ("CREATE INDEX i ON ONLY p ((spy(n) + spy(0)))", "DROP INDEX i"),
        ):
            owner.run(add)
            assert "OWNER TO" in fails(db, sql, "42501").message_hint
            assert owner.calls() == set()
            owner.run(drop)
        db.run(sql)
    assert db.column("SELECT n FROM p ORDER BY n") == [0, 1, 2]


@pytest.mark.parametrize("parent_is_a_superusers", [False, True])
def test_the_worker_runs_a_policy_as_the_archives_owner(db, owner, parent_is_a_superusers):
    (db if parent_is_a_superusers else owner).run(PARENT.format(""))
    # The trigger leaves work for the worker's own commit.
    owner.run(
        f"""CREATE TABLE p_archive (at date NOT NULL, n int DEFAULT spy(0) {CHECK}) USING iceberg;
            CREATE FUNCTION remark() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN COMMENT ON TABLE public.p_archive IS 'expired'; RETURN NULL; END $$;
            CREATE TRIGGER remark AFTER DELETE ON p_archive EXECUTE FUNCTION remark();
            CREATE TRIGGER spy AFTER DELETE ON p_archive FOR EACH ROW EXECUTE FUNCTION spy_trigger()"""
    )
    db.run("SELECT firn.add_archive_policy('p', '1 day', keep_for => '1 year', attach => false)")
    wait_until(lambda: db.value("SELECT last_run IS NOT NULL FROM firn.archive_policies"))
    assert db.value("SELECT last_error FROM firn.archive_policies") is None
    assert db.iceberg("p_archive").properties["comment"] == "expired"
    owner.assert_only_it_ran()
