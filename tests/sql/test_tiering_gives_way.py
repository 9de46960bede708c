"""What others can do while the mover is at its long work: the vacuum, and the copy."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from firn_tools.cluster import running_cluster
from harness import assert_nothing_crashed, fails, wait_until

MOVE = "CALL firn.archive_partitions('t', 'a', '2024-02-01', attach => true, give_up_after => '{}')"
ROWS = 20_000
MOVER_WAITS = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = %s"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"fsync": "off", "autovacuum": "off", "autovacuum_naptime": "1", "deadlock_timeout": "400ms"}
    with running_cluster(tmp_path_factory.mktemp("giving_way"), settings) as started:
        yield started
        assert_nothing_crashed(started)


@pytest.fixture
def t(db):
    """With so many new pages that the mover vacuums them."""
    db.run(
        """CREATE TABLE t (id int, at date, v text) PARTITION BY RANGE (at); CREATE INDEX ON t (id);
            CREATE TABLE old PARTITION OF t FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
            CREATE TABLE hot PARTITION OF t FOR VALUES FROM ('2024-02-01') TO (MAXVALUE);
            CREATE TABLE a (LIKE t) USING iceberg;
            CREATE FUNCTION held(id int) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
                IF pg_try_advisory_lock_shared(1) THEN RETURN pg_advisory_unlock_shared(1); END IF;
                PERFORM pg_sleep(0.02);
                RETURN true;
            END $$"""
    )
    return db


def fill(t):
    t.run(f"INSERT INTO t SELECT i, date '2024-01-01' + i % 31, repeat('x', 50) FROM generate_series(1, {ROWS}) i")


def hold(t, phase):
    """Fills the table. Until `let_go`, that phase of a move crawls."""
    if phase == "vacuum":
        t.run("CREATE INDEX ON old USING brin ((public.held(id)::int)) WITH (pages_per_range = 8)")
    else:
        t.run("ALTER TABLE a ADD CHECK (public.held(id))")
    fill(t)
    t.run("SELECT pg_advisory_lock(1)")


def let_go(t):
    t.run("SELECT pg_advisory_unlock(1)")


def wait_for_mover(t, event="PgSleep"):
    wait_until(lambda: t.value(MOVER_WAITS, event))


def start(t, run, *arguments):
    future = ThreadPoolExecutor(1).submit(run, *arguments)
    wait_until(lambda: future.done() or t.value(MOVER_WAITS, "PgSleep"))
    assert not future.done(), future.result()
    return future


def assert_rows_are_in(t, table):
    assert t.rows("SELECT tableoid::regclass::text, count(*), count(DISTINCT id) FROM t GROUP BY 1") == [
        (table, ROWS, ROWS)
    ]


@pytest.mark.parametrize("phase", ["vacuum", "copy"])
@pytest.mark.parametrize(
    "ddl",
    [
        "ALTER TABLE t ALTER v SET DEFAULT 'x'",
        "BEGIN; LOCK ONLY t; ALTER TABLE old SET (fillfactor = 90); COMMIT",
        "ALTER INDEX old_id_idx SET TABLESPACE pg_default",
    ],
)
def test_ddl_goes_first(t, phase, ddl):
    hold(t, phase)
    move = start(t, t.session().run, MOVE.format("1 min"))
    t.run(f"SET lock_timeout = '1 min'; {ddl}")
    let_go(t)
    move.result()
    assert_rows_are_in(t, "a")


@pytest.mark.parametrize("phase", ["vacuum", "copy"])
def test_a_transaction_that_went_first_can_go_on_to_the_parent(t, phase):
    hold(t, phase)
    move = start(t, t.session().run, MOVE.format("1 min"))
    other = t.session()
    other.run("BEGIN; LOCK old")
    wait_for_mover(t, "relation")
    other.run("LOCK t; COMMIT")
    let_go(t)
    move.result()
    assert_rows_are_in(t, "a")


@pytest.mark.parametrize("phase", ["vacuum", "copy"])
def test_only_waiting_counts_towards_giving_up(t, phase):
    hold(t, phase)
    move = start(t, t.session().run, MOVE.format("2 s"))
    t.run("BEGIN; DO $$ BEGIN WHILE clock_timestamp() < now() + '2.1 s' LOOP END LOOP; END $$; LOCK old; COMMIT")
    let_go(t)
    move.result()
    assert_rows_are_in(t, "a")


@pytest.mark.parametrize("table", ["t", "old", "a"])
@pytest.mark.parametrize("mode", ["SHARE UPDATE EXCLUSIVE", "ACCESS EXCLUSIVE"])
def test_no_lock_is_awaited_for_ever(t, table, mode):
    fill(t)
    other = t.session()
    other.run(f"BEGIN; LOCK ONLY {table} IN {mode} MODE")
    assert "give_up_after" in fails(t, MOVE.format("0.1 s"), "55P03").message_hint
    other.run("COMMIT")
    assert_rows_are_in(t, "old")


def test_the_vacuum_keeps_no_dead_rows_of_other_tables(t):
    hold(t, "vacuum")
    t.run("INSERT INTO hot VALUES (0, '2024-03-01')")
    move = start(t, t.session().run, MOVE.format("1 min"))
    t.run("DELETE FROM hot")
    t.run("VACUUM hot")
    assert t.value("SELECT pg_relation_size('hot')") == 0
    let_go(t)
    move.result()


def test_the_vacuum_runs_an_indexs_code_as_its_owner(t):
    t.run(
        f"""CREATE ROLE {t.name}; ALTER TABLE old OWNER TO {t.name};
            CREATE FUNCTION tell(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
                IF id = 5000 THEN RAISE NOTICE 'run by %', current_user; END IF; RETURN id;
            END $$;
            CREATE INDEX ON old USING brin (tell(id)) WITH (pages_per_range = 8)"""
    )
    fill(t)
    t.notices()
    t.run(MOVE.format("1 min"))
    assert f"run by {t.name}" in t.notices()


def test_the_vacuum_keeps_autovacuums_pace_and_can_be_cancelled(t):
    fill(t)
    t.run("ALTER SYSTEM SET autovacuum_vacuum_cost_delay = 100")
    t.run("ALTER SYSTEM SET autovacuum_vacuum_cost_limit = 1")
    try:
        t.run("SELECT pg_reload_conf()")
        mover = t.session()
        wait_until(lambda: mover.value("SHOW autovacuum_vacuum_cost_limit") == "1")
        move = ThreadPoolExecutor(1).submit(fails, mover, MOVE.format("1 min"), "57014")
        wait_for_mover(t, "VacuumDelay")
        mover.connection.cancel()
        move.result()
    finally:
        t.run("ALTER SYSTEM RESET autovacuum_vacuum_cost_delay")
        t.run("ALTER SYSTEM RESET autovacuum_vacuum_cost_limit")
        t.run("SELECT pg_reload_conf()")
    assert [mover.value(f"SHOW {name}") for name in ("vacuum_cost_delay", "vacuum_cost_limit")] == ["0", "200"]
    assert_rows_are_in(t, "old")


@pytest.mark.parametrize("phase", ["vacuum", "copy"])
def test_a_policy_that_is_replaced_while_it_runs_deletes_nothing(t, phase):
    hold(t, phase)
    t.run("SELECT firn.add_archive_policy('t', '1 day', keep_for => '2 days', archive => 'a')")
    wait_for_mover(t)
    t.run("SELECT firn.remove_archive_policy('t'); SELECT firn.add_archive_policy('t', '1000 years', archive => 'a')")
    let_go(t)
    wait_until(lambda: t.value("SELECT last_run IS NOT NULL FROM firn.archive_policies"))
    assert_rows_are_in(t, "old")
