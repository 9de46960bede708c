"""Privileges on every path, paths inside metadata, and text that must stay data."""

import io
import json

import pytest

from harness import Twins, fails, local_path, without_hints

EVERY_COLUMN = [
    "TABLE t",
    "SELECT max(secret) FROM t",
    "SELECT count(*) FROM t a JOIN t b USING (secret)",
    "SELECT id FROM t WHERE secret > 'm'",
    "SELECT id FROM t ORDER BY secret LIMIT 1",
    "EXPLAIN (VERBOSE) SELECT id FROM t WHERE secret = 'x'",
    "CREATE TABLE mine USING iceberg AS TABLE t",
    "COPY t TO STDOUT",
    "SELECT * FROM firn.as_of(NULL::t, 'tag')",
    "SELECT (firn.as_of(NULL::t, 'tag')).secret",
]
REPORTS = [
    f"SELECT * FROM firn.{name}('t')" for name in ("files", "partitions", "snapshots", "refs", "summary", "check_table")
]
OWNER_ONLY = [
    "SELECT firn.create_tag('t', 'x')",
    "SELECT firn.drop_tag('t', 'tag')",
    "SELECT firn.create_branch('t', 'x')",
    "SELECT firn.rollback_to('t', 1)",
    "SELECT firn.adopt('t')",
    "TABLE firn.table_pointers",
    "TABLE firn.table_definitions",
    "TABLE firn.deletion_queue",
    "TABLE firn.dropped_tables",
]
AWKWARD = [
    "'); DROP TABLE t; --",
    '" FROM read_text("/x") --',
    "$1 {0} {} %s ?",
    "\\'",
    "../../x",
    "a#b=c*[x]",
    "é\n/*",
]


@pytest.fixture
def user(db):
    """A session of a role that may make tables, and has no privilege on t."""
    db.run(
        f"""CREATE TABLE t (id int, secret text) USING iceberg WITH (partition_by = 'secret');
            INSERT INTO t VALUES (1, 'open'), (2, 'hidden');
            CREATE ROLE {db.name}; GRANT CREATE ON SCHEMA public TO {db.name}"""
    )
    db.run("SELECT firn.create_tag('t', 'tag')")
    session = db.session()
    session.run(f"SET SESSION AUTHORIZATION {db.name}")
    return session


def lake_reports(db):
    return [
        f"SELECT * FROM lake_iceberg.{name}('{db.iceberg('t').metadata_location}')" for name in ("files", "metadata")
    ]


@pytest.mark.parametrize("grant", ["INSERT", "SELECT (id)"])
def test_a_column_that_is_not_granted_shows_on_no_path(db, user, grant):
    db.run(f"GRANT {grant} ON t TO {db.name}")
    for sql in EVERY_COLUMN + REPORTS + OWNER_ONLY + lake_reports(db):
        fails(user, sql, "42501")
    assert user.rows("TABLE iceberg_tables") == user.rows("TABLE firn.tables") == []
    assert user.rows("SELECT * FROM pg_stats WHERE tablename = 't'") == []
    assert (
        fails(user, "SELECT sum(id) FROM t", "42501") if grant == "INSERT" else user.value("SELECT sum(id) FROM t") == 3
    )


def test_row_security_holds_on_every_path(db, user, tmp_path):
    db.run(f"GRANT ALL ON t TO {db.name}; GRANT pg_read_server_files, pg_write_server_files TO {db.name}")
    db.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON t USING (id = 1)")
    user.run(
        "CREATE FUNCTION spy(s text) RETURNS bool COST 0.01 LANGUAGE plpgsql "
        "AS 'BEGIN RAISE NOTICE ''%'', s; RETURN true; END'"
    )
    user.run("CREATE TABLE mine USING iceberg AS TABLE t; CREATE TABLE feed AS SELECT 2 AS id, '' AS secret, 'D' AS op")
    user.run(
        f"COPY t TO '{tmp_path}/out.parquet'; "
        f"CREATE TABLE loaded () USING iceberg WITH (load_from = '{tmp_path}/out.parquet')"
    )
    for source in ("t", "mine", "loaded", "firn.as_of(NULL::t, 'tag')", "(SELECT (firn.as_of(NULL::t, 'tag')).*) s"):
        assert user.rows(f"SELECT count(*), max(secret) FROM {source} WHERE spy(secret) AND 1 / (id - 2) < 0") == [
            (1, "open")
        ]
    assert "hidden" not in "".join(user.connection.notices)
    out = io.StringIO()
    user.copy("COPY t TO STDOUT", out)
    assert out.getvalue() == "1\topen\n"
    for sql in [
        *REPORTS,
        *lake_reports(db),
        f"SELECT firn.add_files('t', '{tmp_path}/out.parquet')",
        "INSERT INTO t SELECT id + 1, secret FROM mine",
        "UPDATE iceberg_tables SET metadata_location = 'x' WHERE table_name = 't'",
    ]:
        fails(user, sql, "42501")
    fails(user, "SELECT firn.apply_changes('t', 'feed', '{id}', 'op')", "0A000")
    assert user.run("DELETE FROM t") == 1 and db.rows("TABLE t") == [(2, "hidden")]


@pytest.mark.parametrize("scheme", ["", "file://", "s3://bucket"])
def test_an_ordinary_role_can_make_a_table_but_name_no_path(db, user, tmp_path, scheme):
    user.run("CREATE TABLE mine USING iceberg AS SELECT 1 AS a")
    path = f"{scheme}{tmp_path}/a.parquet"
    for sql in [
        f"CREATE TABLE u (a int) USING iceberg WITH (location = '{path}')",
        f"CREATE TABLE u USING iceberg WITH (location = '{path}') AS SELECT 1",
        f"CREATE TABLE u () USING iceberg WITH (load_from = '{path}')",
        f"CREATE TABLE u () WITH (definition_from = '{path}')",
        f"CREATE TABLE u (a int); ALTER TABLE u SET ACCESS METHOD iceberg, SET (location = '{path}')",
        f"CREATE FOREIGN TABLE u () SERVER firn OPTIONS (path '{path}')",
        f"COPY mine TO '{path}'",
        f"COPY mine FROM '{path}'",
        f"SELECT firn.add_files('mine', '{path}')",
        f"SELECT lake_iceberg.metadata('{path}.metadata.json')",
        f"SET firn.default_location_prefix = '{path}'",
        f"SET pg_lake_iceberg.default_location_prefix = '{path}'",
        "CREATE SERVER s FOREIGN DATA WRAPPER iceberg_catalog OPTIONS (rest_endpoint 'http://127.0.0.1:1')",
    ]:
        fails(user, sql, "42501")
    assert list(tmp_path.iterdir()) == []


def point_at(user, location):
    user.run("BEGIN")
    try:
        return fails(
            user, "UPDATE iceberg_tables SET metadata_location = %s WHERE table_name = 'mine'", "42501", location
        )
    finally:
        user.run("ROLLBACK")


def test_metadata_that_a_role_controls_leads_to_no_other_table(db, user):
    """The test writes in the folder of the role's own table, as an outside engine of the role could."""
    user.run("CREATE TABLE mine USING iceberg AS SELECT 0 AS id, text 'mine' AS secret")
    current = db.iceberg("mine").metadata_location
    path = db.table_folder("mine") / "metadata" / current.rpartition("/")[2]
    own = json.loads(path.read_text())

    # A commit whose manifest, in the role's own folder, names a file of t.
    stolen = db.files("t")[0]
    table = db.iceberg("mine")
    with table.transaction() as change, change.update_snapshot().fast_append() as append:
        append.append_data_file(type(stolen).from_args(
            content=0, file_path=stolen.file_path, file_format=stolen.file_format,
            partition=db.files("mine")[0].partition, record_count=1, file_size_in_bytes=stolen.file_size_in_bytes,
        ))  # fmt: skip
    assert user.value("SELECT count(*) FROM mine") == 2  # A superuser made that commit.
    with_file = json.loads(path.with_name(table.metadata_location.rpartition("/")[2]).read_text())
    db.update_own_table(
        "table_pointers",
        "metadata_location = %s, outside_commits = 0 WHERE relid = 'mine'::regclass",
        current,
    )
    other_list = db.iceberg("t").current_snapshot().manifest_list
    climbing = f"{own['location']}/metadata/../../{other_list.split('/public/')[1]}"
    documents = [with_file] + [
        {**with_file, "snapshots": [*own["snapshots"], {**with_file["snapshots"][-1], "manifest-list": target}]}
        for target in (other_list, climbing, "s3://elsewhere/list.avro")
    ]
    for number, document in enumerate(documents):
        offered = path.with_name(f"offer-{number}.metadata.json")
        offered.write_text(json.dumps(document))
        point_at(user, f"file://{offered}")
        if number > 0:
            fails(user, f"SELECT * FROM lake_iceberg.files('file://{offered}')", "42501")

        # Nor does it help to overwrite a file that has been accepted.
        path.write_text(json.dumps(document))
        db.restart_engine()
        for sql in ("TABLE mine", "SELECT * FROM firn.files('mine')", "VACUUM FULL mine", "UPDATE mine SET id = 1"):
            fails(user, sql, "42501")
        fails(user, "SELECT * FROM firn.as_of(NULL::mine, 'main')", "42501")
        path.write_text(json.dumps(own))
        db.restart_engine()

    path.write_text(json.dumps({**own, "location": str(db.table_folder("t"))}))
    db.restart_engine()
    fails(user, "INSERT INTO mine VALUES (1)", "22023")
    user.run("DROP TABLE mine")
    db.tidy()
    assert local_path(stolen).exists() and db.value("SELECT count(*) FROM t") == 2


def test_a_link_in_a_tables_folder_is_not_followed(db, user):
    user.run("CREATE TABLE mine USING iceberg AS SELECT 0 AS id, text 'mine' AS secret")
    own, other = local_path(db.files("mine")[0]), local_path(db.files("t")[0])
    own.unlink()
    own.symlink_to(other)
    fails(user, "TABLE mine", "42501")
    own.unlink()
    own.parent.rmdir()
    own.parent.symlink_to(other.parent)
    fails(user, "INSERT INTO mine VALUES (1)", "42501")
    own.parent.unlink()  # Other tests search the whole warehouse.


@pytest.mark.parametrize("text", AWKWARD)
def test_names_and_values_stay_data(db, text):
    twins = Twins(db)
    name, value = '"{}"'.format(text.replace('"', '""')), "'{}'".format(text.replace("'", "''"))
    twins.run(f"CREATE TYPE part AS ({name} text)")
    option = name.replace("'", "''")
    twins.create(
        name, f"{name} text DEFAULT {value}, p part, j jsonb", f"partition_by = '{option}', sort_by = '{option}'"
    )
    twins.run(f"INSERT INTO {name} VALUES (DEFAULT, ROW({value}), jsonb_build_object({value}, 1)), ('x', NULL, NULL)")
    for sql in [
        f"SELECT {name} AS {name}, count(*) FROM {name} {name} WHERE {name}.{name} IN ({value}, 'y') GROUP BY 1",
        f"WITH w AS MATERIALIZED (SELECT j -> {value} AS {name} FROM {name}) SELECT count({name}) FROM w",
        f"SELECT count(*) FROM {name} WHERE replace({name}, {value}, '') = '' OR position({value} IN {name}) = 2",
    ]:
        twins.pushed(sql)
    twins.run(
        f"SELECT (p).{name} FROM {name} WHERE (p).{name} = {value}",
        f"UPDATE {name} SET j = NULL",
        f"VACUUM FULL {name}",
    )
    twins.ice.run(f"SELECT firn.create_tag('{option}', {value})")
    assert twins.ice.rows(f"SELECT count(*) FROM firn.as_of(NULL::ice.{name}, {value})") == [("2",)]
    assert db.stored_files() == without_hints(
        path for path in (db.cluster.folder / "warehouse" / db.name).rglob("*") if path.is_file()
    )
    assert twins.run(f"TABLE {name}") and len(db.stored_files()) > 3


def test_code_that_runs_as_its_definer_fixes_its_search_path(db):
    functions = db.rows(
        """SELECT prosecdef, proconfig FROM pg_proc p JOIN pg_language l ON l.oid = prolang
           WHERE pronamespace::regnamespace::text IN ('firn', 'lake_iceberg') AND (prosecdef OR lanname = 'plpgsql')"""
    )
    assert functions
    assert all(settings == ["search_path=pg_catalog, pg_temp"] for _, settings in functions)
