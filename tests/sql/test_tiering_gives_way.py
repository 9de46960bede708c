"""What others can do while the mover is at its long work: the vacuum, the copy, and a restore."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from crawling import HELD, let_go, mover_waits, slow_down, wait_for_mover
from harness import checked_cluster, fails, in_any_order, wait_until

MOVE = "CALL firn.archive_partitions('t', 'a', '2024-02-01', attach => true, give_up_after => '{}')"
RESTORE = "SELECT firn.restore_partition('t', '2024-01-01', '2024-02-01')"
ROWS = 20_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"fsync": "off", "autovacuum": "off", "autovacuum_naptime": "1", "deadlock_timeout": "400ms"}
    with checked_cluster(tmp_path_factory.mktemp("giving_way"), settings) as started:
        yield started


@pytest.fixture
def t(db):
    """With so many new pages that the mover vacuums them."""
    db.run(
        """CREATE TABLE t (id int, at date, v text) PARTITION BY RANGE (at); CREATE INDEX ON t (id);
            CREATE TABLE old PARTITION OF t FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
            CREATE TABLE hot PARTITION OF t FOR VALUES FROM ('2024-02-01') TO (MAXVALUE);
            CREATE TABLE a (LIKE t) USING iceberg"""
    )
    db.run(HELD)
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
    slow_down(t)


def start(t, run, *arguments):
    future = ThreadPoolExecutor(1).submit(run, *arguments)
    wait_until(lambda: future.done() or mover_waits(t))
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
        "DO $$ BEGIN ANALYZE t; END $$",
        "BEGIN; SELECT FROM t WHERE at > '2024-03-01'; ANALYZE old; COMMIT",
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
    if mode == "ACCESS EXCLUSIVE":
        fails(t, MOVE.format("0.1 s").replace("attach", "dry_run"), "55P03")
    other.run("COMMIT")
    assert_rows_are_in(t, "old")


def test_one_who_waits_for_the_mover_goes_first_once_another_waits_for_them(t):
    hold(t, "copy")
    move = start(t, t.session().run, MOVE.format("1 min"))
    first = t.session()
    first.run("BEGIN; SELECT pg_advisory_xact_lock(2)")
    analyze = t.start_blocked(first, "ANALYZE old; COMMIT")
    t.run("SET lock_timeout = '1 min'; SELECT pg_advisory_xact_lock(2)")
    analyze.result()
    let_go(t)
    move.result()
    assert_rows_are_in(t, "a")


def test_a_reader_of_a_referenced_table_costs_no_second_copy(t):
    t.run(
        f"""CREATE TABLE ids AS SELECT generate_series(1, {ROWS}) id; ALTER TABLE ids ADD PRIMARY KEY (id);
            ALTER TABLE old ADD FOREIGN KEY (id) REFERENCES ids;
            CREATE SEQUENCE copied; ALTER TABLE a ADD CHECK (nextval('copied') > 0)"""
    )
    fill(t)
    reader = t.session()
    reader.run("BEGIN; SELECT FROM ids LIMIT 1")
    move = ThreadPoolExecutor(1).submit(t.session().run, MOVE.format("1 min"))
    pause = "FirnArchiveDelay" if t.connection.server_version >= 170000 else "Extension"
    for event in ["relation", pause, "relation"]:
        wait_until(lambda: t.value("SELECT last_value FROM copied") >= ROWS)
        wait_for_mover(t, event)
    reader.run("COMMIT")
    move.result()
    assert t.value("SELECT last_value FROM copied") == ROWS
    assert_rows_are_in(t, "a")


@pytest.mark.parametrize("busy", ["rest", "ids", "old's TOAST table"])
def test_autovacuum_does_not_keep_the_mover_from_its_swap(t, busy):
    crawl = "{0}autovacuum_vacuum_cost_delay = 100, {0}autovacuum_vacuum_cost_limit = 1"
    t.run(
        f"""DROP TABLE hot; CREATE TABLE rest PARTITION OF t DEFAULT WITH ({crawl.format("")});
            CREATE TABLE ids (id int PRIMARY KEY) WITH ({crawl.format("")});
            ALTER TABLE old ADD FOREIGN KEY (id) REFERENCES ids, ALTER v SET STORAGE EXTERNAL,
                            SET ({crawl.format("toast.")})"""
    )
    t.run(
        {
            "rest": "INSERT INTO t SELECT NULL, '2024-03-01' FROM generate_series(1, 200000)",
            "ids": "INSERT INTO ids SELECT generate_series(1, 200000)",
        }.get(busy, "INSERT INTO t SELECT NULL, '2024-01-01', repeat('x', 20000) FROM generate_series(1, 500)")
    )
    t.run("INSERT INTO t VALUES (NULL, '2024-01-01'); SELECT pg_stat_force_next_flush()")
    rows = t.value("SELECT count(*) FROM old")
    with t.server_settings(autovacuum="on"):
        wait_for_mover(t, "VacuumDelay")
        t.run(MOVE.format("30 s"))
    assert t.value("SELECT count(*) FROM a") == rows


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
    with t.server_settings(autovacuum_vacuum_cost_delay=100, autovacuum_vacuum_cost_limit=1):
        mover = t.session()
        wait_until(lambda: mover.value("SHOW autovacuum_vacuum_cost_limit") == "1")
        move = ThreadPoolExecutor(1).submit(fails, mover, MOVE.format("1 min"), "57014")
        wait_for_mover(t, "VacuumDelay")
        mover.connection.cancel()
        move.result()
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


def test_a_policy_that_is_replaced_stops_trying_for_its_swap(t):
    fill(t)
    t.session().run("BEGIN; SELECT FROM t WHERE at > '2024-03-01'")
    t.run("SELECT firn.add_archive_policy('t', '1 day', archive => 'a')")
    wait_for_mover(t, "relation")
    t.run(
        """SELECT firn.remove_archive_policy('t');
           SELECT firn.add_archive_policy('t', '1000 years', archive => 'a', attach => false)"""
    )
    wait_until(lambda: t.value("SELECT last_run IS NOT NULL FROM firn.archive_policies"))
    assert t.value("SELECT last_error FROM firn.archive_policies") is None
    assert_rows_are_in(t, "old")


def test_a_client_that_waits_for_a_policys_swap_does_not_cancel_it(t):
    t.run("DROP TABLE hot; CREATE TABLE rest PARTITION OF t DEFAULT")
    t.run(
        "INSERT INTO t SELECT i, '2023-01-01' FROM generate_series(1, 50) i; ALTER TABLE a ADD CHECK (public.held(id))"
    )
    slow_down(t)
    t.run("SELECT firn.add_archive_policy('t', '1 day', archive => 'a')")
    wait_for_mover(t)
    logged = len(t.cluster.log())
    reader = t.session()
    reader.run("SET deadlock_timeout = 1")
    assert reader.column("SELECT tableoid::regclass::text FROM t GROUP BY 1") == ["a"]
    assert "an archive policy stopped" not in t.cluster.log()[logged:]


def test_one_who_was_waiting_already_is_no_deadlock_victim_of_the_swap(t):
    t.run(
        """CREATE TABLE ids (id int PRIMARY KEY); INSERT INTO ids VALUES (1);
           ALTER TABLE old ADD FOREIGN KEY (id) REFERENCES ids"""
    )
    # The mover keeps a quarter of this clear of each waiter's look for a deadlock, far more than a busy machine needs.
    t.run(f"ALTER DATABASE {t.name} SET deadlock_timeout = '2s'")
    first = t.session()
    first.run("BEGIN; UPDATE ids SET id = 1")
    move = t.start_blocked(t.session(), MOVE.format("1 min"))
    # Their looks come at all points of the mover's tries.
    update = "SET lock_timeout = '2100ms'; SELECT pg_sleep({}); UPDATE ids SET id = 1"
    with ThreadPoolExecutor(8) as pool:
        waits = [pool.submit(fails, t.session(), update.format(turn * 0.15), "55P03") for turn in range(8)]
        while not all(wait.done() for wait in waits):
            first.run("SAVEPOINT s; SELECT FROM t WHERE at > '2024-03-01'; ROLLBACK TO s")
    for wait in waits:
        wait.result()
    first.run("COMMIT")
    move.result()


def hold_restore(t):
    """Archives the rows. Until `let_go`, the copy of a restore crawls."""
    fill(t)
    t.run(MOVE.format("1 min"))
    t.run(
        """CREATE SEQUENCE copied; CREATE INDEX ON t (public.held(id));
           CREATE FUNCTION counted(v text) RETURNS bool IMMUTABLE LANGUAGE plpgsql
             AS $$ BEGIN RETURN v <> repeat('x', 50) OR nextval('public.copied') > 0; END $$;
           CREATE INDEX ON t (public.counted(v)); ALTER SEQUENCE copied RESTART"""
    )
    slow_down(t)
    return start(t, t.session().run, RESTORE)


def test_a_write_outside_the_range_costs_a_restore_no_second_copy(t):
    restore = hold_restore(t)
    t.run("INSERT INTO t VALUES (0, '2023-12-31', '')")
    let_go(t)
    restore.result()
    assert t.value("SELECT last_value FROM copied") == ROWS
    assert t.rows("SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM t_p20240101)") == [(1, ROWS)]


@pytest.mark.parametrize(
    "change",
    [
        "INSERT INTO {} VALUES (0, '2024-01-01', 'new')",
        "UPDATE {} SET v = 'new' WHERE id = 1",
        "DELETE FROM {} WHERE id = 1",
        "DELETE FROM {0} WHERE id = 1; INSERT INTO {0} VALUES (0, '2024-01-31', 'new')",
        "UPDATE {} SET at = '2023-12-31', v = 'new' WHERE id = 1",
        "ALTER TABLE {} ADD extra int DEFAULT 7",
    ],
)
@pytest.mark.parametrize("interruptions", [0, 3])
def test_a_restore_keeps_what_happens_during_its_copy(t, change, interruptions):
    restore = hold_restore(t)
    t.run("CREATE TABLE twin AS TABLE t")
    for _ in range(interruptions):
        t.run("SET lock_timeout = '1 min'; BEGIN; LOCK t; COMMIT")
        wait_for_mover(t)
    t.run(change.format("twin"))
    changed = ThreadPoolExecutor(1).submit(t.session().run, change.format("t"))
    wait_until(lambda: changed.done() or mover_waits(t, "relation"))
    let_go(t)
    restore.result()
    changed.result()
    assert in_any_order(t.rows("TABLE t")) == in_any_order(t.rows("TABLE twin"))
    assert t.value("SELECT count(*) FROM a WHERE at >= '2024-01-01'") == 0


def test_a_restore_lets_writers_through_while_it_waits_for_a_referenced_table(t):
    t.run("CREATE TABLE ids (id int PRIMARY KEY); INSERT INTO ids VALUES (1); INSERT INTO t VALUES (1, '2024-01-01')")
    t.run("ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES ids")
    t.run("CALL firn.archive_partitions('t', 'a', '2024-02-01')")
    writer = t.session()
    writer.run("BEGIN; INSERT INTO ids VALUES (2)")
    restore = t.start_blocked(t.session(), RESTORE)
    writer.run("INSERT INTO t VALUES (2, '2024-03-01'); COMMIT")
    restore.result()
    assert t.column("SELECT id FROM t ORDER BY 1") == [1, 2]
