"""Archiving by the worker."""

import subprocess

import pytest

from harness import checked_cluster, fails, wait_until

STATE = "SELECT last_run IS NOT NULL, next_run - last_run, last_error FROM firn.archive_policies"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"fsync": "off", "autovacuum": "off", "autovacuum_naptime": "1"}
    with checked_cluster(tmp_path_factory.mktemp("policies"), settings) as started:
        yield started


@pytest.fixture
def t(db):
    """Of an ordinary user, with ten rows in each of the last five spans of ten days."""
    db.run(f"CREATE ROLE {db.name}; GRANT CREATE ON SCHEMA public TO {db.name}; SET ROLE {db.name}")
    db.run('CREATE TABLE t ("At" date NOT NULL, n numeric) PARTITION BY RANGE ("At")')
    for age in range(0, 50, 10):
        bounds = f"FROM (current_date - {age + 9}) TO (current_date - {age - 1})"
        db.run(f"CREATE TABLE t{age} PARTITION OF t FOR VALUES {bounds}")
    db.run("INSERT INTO t SELECT current_date - i, i FROM generate_series(0, 49) i")
    return db


def wait_for_run(db):
    wait_until(lambda: db.rows(STATE)[0][0])
    return db.rows(STATE)[0]


def homes(db):
    return dict(db.rows("SELECT tableoid::regclass::text, count(*) FROM t GROUP BY 1"))


def test_a_policy_makes_the_archive_moves_and_expires(t):
    t.run("CREATE FUNCTION is_owner() RETURNS bool IMMUTABLE RETURN current_user = current_database()")
    t.run("ALTER TABLE t ADD CHECK (public.is_owner())")
    assert t.value("SELECT firn.add_archive_policy('t', '15 days', keep_for => '44 days')::text") == "t_archive"
    _, pause, error = wait_for_run(t)
    assert (pause.total_seconds(), error) == (3600, None)
    assert homes(t) == {"t0": 10, "t10": 10, "t_archive": 25}
    assert [str(field.transform) for field in t.iceberg("t_archive").spec().fields] == ["month"]
    fails(t, "SELECT firn.add_archive_policy('t', '1 day')", "42710")

    t.run("SELECT firn.remove_archive_policy('t')")
    assert t.rows(STATE) == []
    fails(t, "SELECT firn.remove_archive_policy('t')", "42704")
    t.run("SELECT firn.add_archive_policy('t', '5 days')")
    wait_for_run(t)
    assert homes(t) == {"t0": 10, "t_archive": 35}
    t.run("DROP TABLE t")
    assert t.rows("TABLE firn.archive_policy_records") == []


def test_a_failure_shows_and_the_next_run_goes_on(t):
    t.run("""UPDATE t SET n = 'NaN' WHERE n = 35; ALTER TABLE t ADD UNIQUE ("At")""")
    t.run("SELECT firn.add_archive_policy('t', '15 days', run_every => '1 ms')")
    notices = t.notices()
    assert "separate table" in notices and "WARNING" in notices and "attach => true" in notices
    assert 'Partition "t30" was not moved' in wait_for_run(t)[2]
    assert list(sorted(homes(t))) == ["t0", "t10", "t20", "t30"]
    t.run("UPDATE t SET n = 35 WHERE n = 'NaN'")
    wait_until(lambda: t.rows(STATE)[0][2] is None)
    assert t.rows("SELECT (SELECT count(*) FROM t), count(*) FROM t_archive") == [(20, 30)]


def test_a_policy_survives_a_dump(t, new_database):
    t.run("SELECT firn.add_archive_policy('t', '25 days', '10 years')")
    wait_for_run(t)
    copy = new_database()
    copy.psql(input=t.dump())
    columns = "SELECT parent::text, archive::text, older_than, keep_for, attach, run_every FROM firn.archive_policies"
    assert copy.rows(columns) == t.rows(columns)
    assert wait_for_run(copy)[2] is None and homes(copy) == homes(t)


@pytest.mark.parametrize("version", ["0.2", "0.3"])
def test_every_form_of_dump_brings_the_policies_back(db, new_database, version):
    db.run(
        f"""DROP EXTENSION pg_firn; CREATE EXTENSION pg_firn VERSION '{version}';
            CREATE TABLE a (at date) PARTITION BY RANGE (at); CREATE TABLE b (LIKE a) PARTITION BY RANGE (at);
            SELECT firn.add_archive_policy('a', '1 day');
            SELECT firn.add_archive_policy('b', '2 days', '1 year', NULL, false)"""
    )
    policies = "SELECT r::text FROM firn.archive_policy_records r ORDER BY 1"
    expected = ['(a,a_archive,"1 day",,t,01:00:00)', '(b,b_archive,"2 days","1 year",f,01:00:00)']

    def dump(source, *options):
        return subprocess.check_output(["pg_dump", *options, source.connection.dsn], text=True)

    copy = new_database()
    copy.psql(input=db.dump())
    assert copy.column(policies) == expected and copy.rows("TABLE firn.archive_policy_definitions") == []
    for options in (["--inserts"], ["--column-inserts", "--rows-per-insert=2"], ["--disable-triggers"]):
        copy.run("SELECT firn.remove_archive_policy(parent) FROM firn.archive_policies")
        copy.psql(input=dump(db, "--data-only", *options))
        assert copy.column(policies) == expected
    assert dump(copy).count("public.a\tpublic.a_archive") == 1


@pytest.mark.parametrize("triggers", ["ENABLE", "DISABLE"])
def test_a_restored_policy_waits_for_the_end_of_the_restore(t, triggers):
    t.run("CREATE TABLE a (LIKE t) USING iceberg; CREATE TABLE later (at date) PARTITION BY RANGE (at)")
    restorer = t.session()
    restorer.run(f"ALTER TABLE firn.archive_policy_definitions {triggers} TRIGGER ALL")
    restorer.run("INSERT INTO firn.archive_policy_definitions VALUES ('t', 'a', '25 days', NULL, true, '1 day')")
    t.run("SELECT firn.add_archive_policy('later', '1 day', run_every => '1 ms')")
    ran = "SELECT parent::text FROM firn.archive_policies WHERE last_run IS NOT NULL ORDER BY 1"
    wait_until(lambda: t.column(ran))
    assert t.column(ran) == ["later"] and len(homes(t)) == 5
    restorer.close()
    wait_until(lambda: t.column(ran) == ["later", "t"])
    assert homes(t)["a"] == 20


def test_only_the_owner_has_a_say_and_nonsense_is_refused(t):
    t.run("CREATE TABLE by_id (id int) PARTITION BY RANGE (id)")
    for arguments, code in {
        "'by_id', '1 day'": "42809",
        "'t0', '1 day'": "42809",
        "'t', NULL": "22023",
        "'t', '-1 day'": "22023",
        "'t', '1 year', '1 day'": "22023",
        "'t', '1 year', archive => 't0'": "42809",
        "'t', '1 year', time_column => 'n'": "22023",
        "'t0', '1 year', time_column => 'At'": "42809",
    }.items():
        fails(t, f"SELECT firn.add_archive_policy({arguments})", code)
    for intervals in ("'-1 day', NULL, true, '1 day'", "'1 day', '0', true, '1 day'", "'0', NULL, true, '1000 years'"):
        fails(t, f"INSERT INTO firn.archive_policy_definitions VALUES ('t', 't0', {intervals})", "22023")
    t.run("SELECT firn.add_archive_policy('t', '1 year', time_column => 'At', sort_by => 'n')")
    assert "WARNING" not in t.notices()
    assert "sort_by=n" in t.value("SELECT reloptions FROM pg_class WHERE oid = 't_archive'::regclass")
    fails(t, "INSERT INTO firn.archive_policy_definitions VALUES ('t', 't0', '0', NULL, true, '1 day')", "23505")
    t.run(f"RESET ROLE; CREATE ROLE {t.name}_other; SET ROLE {t.name}_other")
    assert t.rows(STATE) == []
    fails(t, "SELECT firn.remove_archive_policy('t')", "42501")
    fails(t, "SELECT firn.add_archive_policy('by_id', '1 day')", "42501")
    fails(t, "INSERT INTO firn.archive_policy_definitions VALUES ('by_id', 't', '0', NULL, true, '1 day')", "42501")


def test_an_archive_that_is_attached_already_needs_no_warning(t):
    t.run("CREATE TABLE a (LIKE t) USING iceberg")
    t.run("CALL firn.archive_partitions('t', 'a', current_date - 35, attach => true)")
    t.notices()
    t.run("SELECT firn.add_archive_policy('t', '1 year', attach => false)")
    assert "WARNING" not in t.notices()


def test_of_two_removals_at_once_the_second_finds_no_policy(t):
    t.run("SELECT firn.add_archive_policy('t', '1 year')")
    first = t.session()
    first.run("BEGIN; SELECT firn.remove_archive_policy('t')")
    second = t.start_blocked(t.session(), "SELECT firn.remove_archive_policy('t')")
    first.run("COMMIT")
    assert second.exception().pgcode == "42704"


def test_an_error_with_an_accent_is_recorded_in_any_encoding_and_stops_no_other_policy(new_database):
    db = new_database("ENCODING 'LATIN1' LOCALE 'C' LOCALE_PROVIDER libc TEMPLATE template0")
    db.run("BEGIN")
    for table in ("été", "later"):
        db.run(
            f"""CREATE TABLE {table} (at date) PARTITION BY RANGE (at);
                CREATE TABLE {table}_old PARTITION OF {table} FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
                SELECT firn.add_archive_policy('{table}', '1 day')"""
        )
    db.run("CREATE VIEW gêne AS TABLE été_old; COMMIT")
    wait_until(lambda: db.value("SELECT count(last_run) FROM firn.archive_policies") == 2)
    errors = dict(db.rows("SELECT parent::text, last_error FROM firn.archive_policies"))
    assert '"gêne" depends on table public."été_old"' in errors['"été"'] and errors["later"] is None
    assert db.value("SELECT to_regclass('later_old')") is None


def test_a_policy_in_place_moves_expires_and_gives_all_space_back(db):
    db.run(f"CREATE ROLE {db.name}; GRANT CREATE ON SCHEMA public TO {db.name}; SET ROLE {db.name}")
    db.run(
        """CREATE FUNCTION as_owner(v text) RETURNS text IMMUTABLE
           RETURN CASE WHEN current_user = current_database() THEN v END;
           CREATE TABLE t (id int PRIMARY KEY, "At" date, v text);
           INSERT INTO t SELECT i, current_date - (30000 - i) / 500, md5(i::text) FROM generate_series(1, 30000) i;
           CREATE INDEX t_v ON t (as_owner(v));
           CREATE TABLE rest (LIKE t INCLUDING ALL); INSERT INTO rest SELECT * FROM t WHERE "At" >= current_date - 3"""
    )
    fails(db, 'CREATE UNIQUE INDEX CONCURRENTLY t_v_ccnew ON t ("At")', "23505")  # As an interrupted rebuild leaves it.
    db.run("SELECT firn.add_archive_policy('t', '3 days', keep_for => '50 days', time_column => 'At')")
    assert wait_for_run(db)[2] is None
    assert db.rows('SELECT count(*), current_date - min("At") FROM t') == [(51 * 500, 50)]
    assert db.value("SELECT count(*) FROM rest") == 2000
    assert db.value("SELECT heap_bytes FROM firn.tiered_tables") <= db.value("SELECT pg_relation_size('rest')") + 8192
    assert db.value("SELECT pg_indexes_size('t') <= pg_indexes_size('rest') * 1.2")
    assert db.column("SELECT indisvalid FROM pg_index WHERE indrelid = 't'::regclass") == [True, True]
    assert db.column("SELECT id FROM t WHERE as_owner(v) = md5('29999')") == [29999]
    db.flush("t")
    assert len(db.iceberg_rows("t")) == 51 * 500 - 2000
    db.run("DROP TABLE t")
    assert db.rows("TABLE firn.archive_policy_records") == []
