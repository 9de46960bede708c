"""Credentials for a bucket, on a server whose own are wrong."""

import subprocess

import pytest

from firn_tools.cluster import running_cluster
from firn_tools.minio_server import PASSWORD, REGION, USER, running_minio
from harness import Database, assert_nothing_crashed, check_setup, fails, in_parallel, wait_until

# A wrong key id goes with it: this MinIO takes uploads whose secret alone is wrong.
WRONG = "not-the-password"
SETTINGS = {
    "fsync": "off",
    "firn.default_location_prefix": "s3://lake/warehouse",
    "firn.cache_size": "0",  # Or a read would need no credentials.
    "log_min_error_statement": "panic",
    "autovacuum_naptime": "1s",
    "autovacuum": "off",
}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio"), "lake") as started:
        yield started


@pytest.fixture(scope="module")
def server(minio, tmp_path_factory):
    environment = minio.environment | {"AWS_ACCESS_KEY_ID": "nobody", "AWS_SECRET_ACCESS_KEY": WRONG}
    with running_cluster(tmp_path_factory.mktemp("cluster"), SETTINGS, environment) as started:
        started.connect().run("CREATE ROLE alice; CREATE ROLE bob; CREATE ROLE carol")
        yield started
        assert_nothing_crashed(started)
        assert PASSWORD not in started.log() and WRONG not in started.log()


@pytest.fixture
def db(server, minio, request):
    database = Database(server, request.node.originalname[:40], catalog_properties=minio.pyiceberg_properties)
    yield database
    database.drop()


def add_server(db, minio, name="lake", location="s3://lake/"):
    db.run(
        f"CREATE SERVER {name} FOREIGN DATA WRAPPER firn_store OPTIONS (location %s, endpoint %s, region %s)",
        *(location, minio.url, REGION),
    )


def add_mapping(db, role, secret=PASSWORD, name="lake"):
    options = "OPTIONS (access_key_id %s, secret_access_key %s)"
    db.run(f"CREATE USER MAPPING FOR {role} SERVER {name} {options}", USER if secret == PASSWORD else "nobody", secret)


def test_wrong_credentials_say_where_they_came_from(db, minio):
    create = "CREATE TABLE t (i int) USING iceberg"
    error = fails(db, create, "42501")
    assert "AWS_REGION and credentials" in error.message_hint and "user mapping" in error.message_hint
    steps = check_setup(db)
    assert "server's environment" in steps["location"].detail
    assert (steps["write"].ok, steps["write"].hint, steps["read"].ok) == (False, error.message_hint, None)

    add_server(db, minio)
    assert "CREATE USER MAPPING" in fails(db, create, "42704").message_hint
    add_mapping(db, "PUBLIC", WRONG)
    error = fails(db, create, "42501")
    assert 'user mapping of server "lake"' in error.message_hint
    assert WRONG not in f"{error.message_primary} {error.message_detail} {check_setup(db)}"

    # Another connection's change counts at once.
    db.session().run("ALTER USER MAPPING FOR PUBLIC SERVER lake OPTIONS (SET access_key_id %s)", USER)
    assert [step.hint for step in check_setup(db).values() if step.ok is False] == [error.message_hint]
    stranded = {name for name in minio.objects() if "firn-check" in name}
    db.session().run("ALTER USER MAPPING FOR PUBLIC SERVER lake OPTIONS (SET secret_access_key %s)", PASSWORD)
    steps = check_setup(db)
    assert [step.ok for step in steps.values()] == [True] * 7 and '"lake"' in steps["location"].detail
    assert {name for name in minio.objects() if "firn-check" in name} == stranded
    db.run(create)
    assert "bucket exists" in fails(db, "COPY t TO 's3://absent/t.csv'", "42501").message_hint


def test_a_mapping_serves_every_kind_of_work(db, minio):
    add_server(db, minio)
    add_mapping(db, "PUBLIC")
    db.run("CREATE TABLE twin AS SELECT i, i % 12 AS k FROM generate_series(1, 60000) i")
    db.run("CREATE TABLE t (LIKE twin) USING iceberg WITH (partition_by = 'k'); INSERT INTO t TABLE twin")
    db.run("CREATE TABLE v3 USING iceberg WITH (format_version = 3, sort_by = 'i') AS TABLE t")
    for change in ("DELETE FROM {} WHERE i % 50 = 0", "UPDATE {} SET i = -i WHERE i % 7 = 0"):
        assert len({db.run(change.format(table)) for table in ("twin", "t", "v3")}) == 1
        db.restart_engine()
    db.run("COPY t TO 's3://lake/out/t.parquet'; COPY t TO 's3://lake/out/t.csv.gz'")
    db.run("CREATE TABLE loaded () USING iceberg WITH (load_from = 's3://lake/out/*.csv.gz')")
    db.run("CREATE FOREIGN TABLE files () SERVER firn OPTIONS (path 's3a://lake/out/*.parquet')")
    db.run("VACUUM (FULL, ANALYZE) t, v3")
    db.restart_engine()
    for table in ("t", "v3", "loaded", "files"):
        assert db.rows(f"TABLE {table} ORDER BY i") == db.rows("TABLE twin ORDER BY i")
    assert db.rows("SELECT * FROM firn.check_table('t')") == []
    db.assert_pyiceberg_agrees("t")

    def parquet_files():
        return {name for name in minio.objects() if f"/{db.name}/" in name and name.endswith(".parquet")}

    before = parquet_files()
    db.run("BEGIN; INSERT INTO t TABLE twin")
    assert parquet_files() > before
    db.run("ROLLBACK")
    wait_until(lambda: parquet_files() == before)
    db.run("DROP TABLE t, v3, loaded")
    db.tidy()
    assert parquet_files() == set()


def test_each_role_has_its_own_mapping_even_at_the_same_time(db, minio):
    add_server(db, minio)
    for role, secret in [("postgres", PASSWORD), ("alice", PASSWORD), ("bob", WRONG)]:
        add_mapping(db, role, secret)
    db.run("CREATE TABLE t USING iceberg WITH (partition_by = 'i') AS SELECT generate_series(1, 8) AS i")
    db.run("GRANT ALL ON t TO PUBLIC")

    def work_as(role, code):
        session = db.session()
        session.run(f"SET ROLE {role}")
        for _ in range(10):
            for sql in ("SELECT sum(i) FROM t WHERE i % 2 = 0", "INSERT INTO t VALUES (1)"):
                fails(session, sql, code) if code else session.run(sql)

    in_parallel(lambda: work_as("alice", None), lambda: work_as("bob", "42501"), lambda: work_as("carol", "42704"))
    assert db.value("SELECT count(*) FROM t") == 18

    db.run("SET ROLE bob")
    fails(db, "INSERT INTO t VALUES (1)", "42501")
    assert PASSWORD not in str(db.rows("TABLE pg_user_mappings")) + db.plan("TABLE t", "VERBOSE")
    fails(db, "CREATE SERVER mine FOREIGN DATA WRAPPER firn_store OPTIONS (location 's3://lake/warehouse')", "42501")
    db.run("SET ROLE alice; INSERT INTO t VALUES (1)")


def test_ddl_commits_with_the_mapping_of_the_role_that_ran_it(db, minio):
    add_server(db, minio)
    add_mapping(db, "alice")
    db.run("GRANT CREATE ON SCHEMA public TO alice; SET ROLE alice; CREATE TABLE t (i int) USING iceberg")
    db.run("BEGIN; ALTER TABLE t ADD n int; SET ROLE bob; COMMIT")
    assert db.value("SELECT current_user") == "bob"
    assert db.iceberg("t").metadata_location.endswith(".metadata.json")
    assert db.iceberg("t").schema().column_names == ["i", "n"]


def test_the_longest_location_counts_and_only_in_its_database(db, server, minio):
    for name, location, secret in [("wide", "s3://lake", WRONG), ("narrow", "s3://lake/a", PASSWORD)]:
        add_server(db, minio, name, location)
        add_mapping(db, "PUBLIC", secret, name)
    for location, works in {"s3://lake/a": True, "s3://lake/a/b": True, "s3://lake/ab": False}.items():
        assert check_setup(db, location)["write"].ok is works
    assert check_setup(server.connect(), "s3://lake/a")["write"].ok is False


def test_the_worker_uses_the_mapping_of_the_servers_owner(db, minio):
    add_server(db, minio)
    add_mapping(db, "alice")
    db.run("ALTER SERVER lake OWNER TO alice; GRANT CREATE ON SCHEMA public TO alice")
    alice = db.session()
    alice.run("SET ROLE alice; CREATE TABLE t (i int) USING iceberg")
    for i in range(20):
        alice.run("INSERT INTO t VALUES (%s)", i)
    with db.server_settings(autovacuum="on"):
        wait_until(lambda: alice.value("SELECT data_files FROM firn.tables") == 1)
    assert alice.value("SELECT sum(i) FROM t") == 190


def test_a_dump_brings_the_mapping_back_before_the_tables(db, server, minio):
    add_server(db, minio)
    add_mapping(db, "PUBLIC")
    db.run("CREATE TABLE t USING iceberg AS SELECT 7 AS i")
    db.as_admin("CREATE DATABASE restored")
    psql = ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", f"{server.dsn} dbname=restored"]
    subprocess.run(psql, input=db.dump(), text=True, check=True, stdout=subprocess.DEVNULL)
    assert server.connect("restored").rows("TABLE t") == [(7,)]


def test_bad_options_are_refused_without_their_values(db, minio):
    add_server(db, minio)
    server = "CREATE SERVER s FOREIGN DATA WRAPPER firn_store"
    mapping = "CREATE USER MAPPING FOR PUBLIC SERVER lake"
    for sql in [
        server,
        f"{server} OPTIONS (location '/srv/hush')",
        f"{server} OPTIONS (location 's3://')",
        f"{server} OPTIONS (location 's3://lake?hush')",
        f"{server} OPTIONS (location 'gs://lake', region 'hush')",
        f"{server} OPTIONS (location 's3://lake', endpoint 'http://me:hush@127.0.0.1')",
        f"{server} OPTIONS (location 's3://lake', secret_access_key 'hush')",
        mapping,
        f"{mapping} OPTIONS (secret_access_key 'hush')",
        f"{mapping} OPTIONS (access_key_id 'a', secret_access_key E'hush\\n')",
        f"{mapping} OPTIONS (access_key_id 'a', secret_access_key 'b', endpoint 'http://hush')",
    ]:
        error = fails(db, sql, "22023")
        assert error.message_hint and "hush" not in f"{error.message_primary} {error.message_hint}"
    fails(db, "CREATE FOREIGN TABLE f (i int) SERVER lake", "42809")
    db.run(f"{mapping} OPTIONS (oauth_token 'for another store')")
    fails(db, "CREATE TABLE t (i int) USING iceberg", "42704")


def test_an_owner_needs_no_mapping_for_what_others_do_as_that_role(db, minio):
    add_server(db, minio)
    add_mapping(db, "CURRENT_USER")
    db.run(
        """CREATE TABLE p (k int CHECK (k > 0)) PARTITION BY RANGE (k); CREATE TABLE a (k int) USING iceberg;
           CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (10); INSERT INTO p VALUES (1), (2);
           CREATE TABLE other (k int) USING iceberg; GRANT ALL ON other TO carol;
           GRANT CREATE ON SCHEMA public TO carol;
           ALTER TABLE p OWNER TO carol; ALTER TABLE p1 OWNER TO carol; ALTER TABLE a OWNER TO carol"""
    )
    # The caller's mapping is lent for the archive's folder only.
    db.run(
        """CREATE FUNCTION stray() RETURNS bool LANGUAGE sql
               AS 'INSERT INTO public.other SELECT generate_series(1, 99999); SELECT true';
           ALTER TABLE a ADD CONSTRAINT stray CHECK (stray())"""
    )
    move = "CALL firn.archive_partitions('p', 'a', 10, attach => true)"
    fails(db, move, "42704")
    db.run("ALTER TABLE a DROP CONSTRAINT stray")
    db.run(move)
    db.run("SELECT firn.restore_partition('p', 2, 10)")
    assert db.column("SELECT k FROM p ORDER BY k") == [1, 2]
    db.run("SET ROLE carol")
    fails(db, "INSERT INTO a VALUES (1)", "42704")
