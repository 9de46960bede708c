"""What docs/pg-lake.md promises beyond its examples, which test_manual.py runs. test_reference.py has pg_lake's own."""

import pytest

from harness import fails


def test_tables_can_be_declared_as_pg_dump_writes_pg_lakes(db, tmp_path):
    db.psql(
        input=f"""CREATE EXTENSION IF NOT EXISTS pg_firn CASCADE;
        SELECT pg_catalog.set_config('search_path', '', false);
        CREATE FOREIGN TABLE public.t (a integer NOT NULL, b text DEFAULT 'x')
        SERVER pg_lake_iceberg OPTIONS (catalog 'postgres', location '{tmp_path}', partition_by 'a');
        ALTER FOREIGN TABLE public.t OWNER TO postgres;
        COMMENT ON FOREIGN TABLE public.t IS 'words';
        CREATE TABLE public.p (a integer) PARTITION BY LIST (a);
        CREATE FOREIGN TABLE public.p1 PARTITION OF public.p DEFAULT SERVER pg_lake_iceberg;
        INSERT INTO public.t VALUES (1), (2);
        INSERT INTO public.p VALUES (3);"""
    )
    assert (db.iceberg_rows("t"), db.row_counts("t"), db.iceberg_rows("p1")) == ([(1, "x"), (2, "x")], [1, 1], [(3,)])
    assert db.iceberg("t").properties["comment"] == "words" and db.table_folder("t").is_relative_to(tmp_path)
    db.run("DROP FOREIGN TABLE t, p1")
    assert db.rows("TABLE iceberg_tables") == []


@pytest.mark.parametrize(
    ("role", "may"), [("lake_read", (True, False)), ("lake_write", (False, True)), ("lake_read_write", (True, True))]
)
def test_its_roles_give_ours_and_no_more(db, role, may):
    db.run(f"BEGIN; CREATE ROLE application IN ROLE {role}")
    ours = ("firn_read", "firn_write", "pg_read_server_files")
    assert tuple(db.value("SELECT pg_has_role('application', %s, 'USAGE')", name) for name in ours) == (*may, False)


def test_what_is_missing_is_an_error(db, save):
    path = save("a\n1\n")
    for statement, code in [
        ("SELECT lake_iceberg.table_size('pg_class')", "42883"),
        ("SELECT lake_file.list('x')", "3F000"),
        ("CREATE TABLE t (a int) USING iceberg WITH (column_stats_mode = 'full')", "22023"),
        ("CREATE FOREIGN TABLE t (a int) SERVER pg_lake_iceberg OPTIONS (compatibility_mode 'snowflake')", "22023"),
        ("CREATE TABLE t (a int) USING iceberg WITH (catalog = 'rest')", "42704"),
        (f"CREATE FOREIGN TABLE t () SERVER pg_lake OPTIONS (path '{path}', writable 'true')", "22023"),
        (f"CREATE FOREIGN TABLE t () SERVER pg_lake OPTIONS (path '{path}', format 'delta')", "22023"),
    ]:
        fails(db, statement, code)
