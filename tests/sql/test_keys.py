"""Primary keys, unique indexes and ON CONFLICT, beside a heap twin, wherever the rows are."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy import Column as SqlColumn
from sqlalchemy import Integer, MetaData, Table, create_engine
from sqlalchemy.dialects.postgresql import insert

from harness import fails, in_parallel
from versions import HAS_ICU

LARGE = 12_000
CASELESS = "CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"

# Columns, the index, rows that fit, and rows that repeat a key of those.
KEYS = {
    "several columns": ("a int, b text", "(a, b)", "(1, 'x'), (1, 'y'), (1, NULL), (1, NULL)", ["(1, 'y')"]),
    "nulls not distinct": ("a int, b text", "(a, b) NULLS NOT DISTINCT", "(1, NULL), (NULL, NULL)",
                           ["(1, NULL)", "(NULL, NULL)"]),
    "partial": ("a int, b text", "(a) WHERE b <> 'old'", "(1, 'old'), (1, 'old'), (1, 'new')", ["(1, 'newer')"]),
    "expression": ("a int, b text", "(a, lower(b))", "(1, 'Ab'), (2, 'AB'), (1, NULL), (1, NULL)", ["(1, 'aB')"]),
    "nondeterministic": ("a int, b text COLLATE caseless", "(b)", "(1, 'Straße'), (2, 'x')", ["(3, 'STRAßE')"]),
    "descending, with a payload": ("a int, b text", "(a DESC) INCLUDE (b)", "(1, 'x'), (2, 'x')", ["(2, 'y')"]),
    "float": ("a float8, b text", "(a)", "(0, 'x'), ('NaN', 'x')", ["('-0', 'y')", "('NaN', 'y')"]),
    "numeric": ("a numeric, b text", "(a)", "(1.5, 'x'), (2, 'x')", ["(1.5, 'y')", "(2, 'y')"]),
    "interval": ("a interval, b text", "(a)", "('1 day', 'x'), ('2 days', 'x')", ["('24:00', 'y')"]),
    "jsonb": ("a jsonb, b text", "(a)", "('1.0', 'x'), ('[1]', 'x')", ["('1', 'y')"]),
    "no hash": ("a tsvector, b text", "(a)", "('a b', 'x'), ('a', 'x')", ["('b a', 'y')"]),
    "compared as padded": ("a int, b varchar", "(b bpchar_ops)", "(1, 'x'), (2, 'y')", ["(3, 'x ')"]),
    "padded": ("a bpchar, b char(3)", "(a, b)", "('x', 'y'), ('y', 'y')", ["('x ', 'y ')"]),
}  # fmt: skip


def assert_same_error(twins, sql, code="23505"):
    heap, ice = (fails(session, sql, code) for session in (twins.heap, twins.ice))
    for field in ("message_primary", "message_detail", "constraint_name", "table_name"):
        assert getattr(ice, field) == getattr(heap, field)


def to_files(twins, table="t"):
    twins.db.flush(f"ice.{table}")
    assert twins.db.value("SELECT buffered_rows FROM firn.buffer_status(%s)", f"ice.{table}") == 0


@pytest.fixture(params=["buffer", "files"])
def keyed(twins, request):
    twins.create("t", "id int PRIMARY KEY, u text UNIQUE, n int")
    twins.run("INSERT INTO t SELECT i, 'u' || i, 0 FROM generate_series(1, 20) i")
    if request.param == "files":
        to_files(twins)
    twins.other = twins.db.session()
    twins.other.run("SET search_path = ice")
    return twins


@pytest.fixture
def in_files(db):
    db.run("CREATE TABLE t (id int PRIMARY KEY, n int) USING iceberg; INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
    db.flush("t")
    return db


def options_of(db, table):
    return db.value("SELECT reloptions FROM pg_class WHERE oid = %s::regclass", table)


# Keys


@pytest.mark.parametrize("kind", KEYS)
def test_a_key_holds_over_the_buffer_files_and_loads(twins, kind):
    columns, key, rows, duplicates = KEYS[kind]
    if kind == "nondeterministic":
        if not HAS_ICU:
            pytest.skip("this build of PostgreSQL has no ICU")
        twins.db.run(CASELESS)
    twins.create("t", f"{columns}, filler int")
    twins.run(f"CREATE UNIQUE INDEX k ON t {key}", f"INSERT INTO t (a, b) VALUES {rows}")
    for _ in range(2):
        for row in duplicates:
            assert_same_error(twins, f"INSERT INTO t (a, b) VALUES {row}")
            assert twins.run(f"INSERT INTO t (a, b) VALUES {row} ON CONFLICT DO NOTHING") == 0
        to_files(twins)

    # Adding the key to filled tables, with the duplicate in the buffer, and then in a file.
    twins.run("DROP INDEX k", f"INSERT INTO t (a, b, filler) VALUES {duplicates[0][:-1]}, 1)")
    for _ in range(2):
        twins.fail(f"CREATE UNIQUE INDEX k ON t {key}", "23505")
        to_files(twins)
    twins.run("DELETE FROM t WHERE filler = 1")
    files = twins.db.parquet_files()
    twins.run(f"CREATE UNIQUE INDEX k ON t {key}")
    assert twins.db.parquet_files() == files

    twins.run("DELETE FROM t", f"INSERT INTO t (a, b) VALUES {rows}", "TABLE t")


def test_updates_and_deletes_free_and_take_keys(keyed):
    assert_same_error(keyed, "UPDATE t SET id = 2 WHERE id = 1")
    assert_same_error(keyed, "UPDATE t SET u = 'u3' WHERE id = 1")
    keyed.run("UPDATE t SET n = 1 WHERE id = 1", "UPDATE t SET id = 100 WHERE id = 2", "INSERT INTO t VALUES (2)")
    assert_same_error(keyed, "INSERT INTO t VALUES (1)")
    assert_same_error(keyed, "INSERT INTO t VALUES (100)")
    keyed.run("BEGIN", "DELETE FROM t WHERE id = 3", "SAVEPOINT s", "INSERT INTO t VALUES (3)", "ROLLBACK")
    assert_same_error(keyed, "INSERT INTO t VALUES (3)")
    keyed.run("TRUNCATE t", "INSERT INTO t VALUES (3)", "TABLE t")


def test_a_row_from_a_file_is_indexed_also_if_its_key_becomes_null(twins):
    twins.create("t", "a int UNIQUE NULLS NOT DISTINCT")
    twins.run("INSERT INTO t VALUES (1), (2)")
    to_files(twins)
    twins.run("UPDATE t SET a = NULL WHERE a = 1", "SELECT * FROM t WHERE a IS NULL")
    assert_same_error(twins, "UPDATE t SET a = NULL WHERE a = 2")


def test_a_primary_key_over_a_buffered_null_has_heaps_error(twins):
    twins.create("t", "a int UNIQUE")
    twins.run("INSERT INTO t VALUES (NULL)")
    assert_same_error(twins, "ALTER TABLE t ADD PRIMARY KEY (a)", "23502")


def test_a_deferrable_key_is_checked_when_it_is_due(twins):
    twins.create("t", "id int PRIMARY KEY DEFERRABLE, n int")
    twins.run(f"INSERT INTO t SELECT i, i FROM generate_series(1, {LARGE}) i")
    to_files(twins)
    twins.run("UPDATE t SET id = id + 1")
    to_files(twins)
    assert_same_error(twins, "INSERT INTO t VALUES (5, 0)")
    twins.run("BEGIN", "SET CONSTRAINTS ALL DEFERRED", "INSERT INTO t VALUES (5, 0)", "UPDATE t SET n = -1 WHERE n = 0")
    assert_same_error(twins, "COMMIT")
    twins.run("BEGIN", "SET CONSTRAINTS ALL DEFERRED", "INSERT INTO t VALUES (5, 0)", "SELECT * FROM t WHERE id = 5")
    twins.run("DELETE FROM t WHERE n = 4", "COMMIT", "TABLE t")


@pytest.mark.parametrize(("end", "succeeds"), [("COMMIT", True), ("ROLLBACK", False)])
def test_an_insert_waits_for_the_deletion_of_its_key(keyed, end, succeeds):
    keyed.ice.run("BEGIN; DELETE FROM t WHERE id = 1")
    waiting = keyed.db.start_blocked(keyed.other, "INSERT INTO t VALUES (1)")
    keyed.ice.run("INSERT INTO t VALUES (1); DELETE FROM t WHERE id = 1")  # The waiter has made no entry yet.
    keyed.db.flush("ice.t")
    keyed.ice.run(end)
    assert waiting.result() == 1 if succeeds else waiting.exception().pgcode == "23505"


def test_a_key_is_found_whose_row_a_flush_could_only_copy(keyed):
    keyed.ice.run("INSERT INTO t VALUES (100)")
    keyed.ice.run("BEGIN; SELECT FROM t WHERE id = 100 FOR KEY SHARE")
    keyed.db.flush("ice.t")
    fails(keyed.other, "INSERT INTO t VALUES (100)", "23505")
    keyed.ice.run("DELETE FROM t WHERE id = 100; COMMIT")
    keyed.other.run("INSERT INTO t VALUES (100)")


def test_a_row_that_compaction_has_moved_keeps_its_key_or_its_deletion(in_files):
    deleter = in_files.session()
    deleter.run("BEGIN; DELETE FROM t WHERE id = 1")
    in_files.run("INSERT INTO t VALUES (4, 0)")
    in_files.flush("t")
    in_files.run("VACUUM t")
    deleter.run("COMMIT")
    assert in_files.rows("SELECT * FROM t WHERE id = 1") == []
    in_files.run("INSERT INTO t VALUES (1, 1)")
    fails(in_files, "INSERT INTO t VALUES (2, 1)", "23505")


@pytest.mark.parametrize(
    ("columns", "key", "change", "row"),
    [
        ("k pair", "k", "ALTER TYPE pair ADD ATTRIBUTE b int", "ROW({})::pair"),
        ("k pair[]", "k", "ALTER TYPE pair ADD ATTRIBUTE b int", "ARRAY[ROW({})::pair]"),
        ("k int", "(t)", "ALTER TABLE t ADD b int", "{}"),
    ],
)
def test_a_composite_key_holds_after_its_type_has_grown(db, columns, key, change, row):
    db.run(f"CREATE TYPE pair AS (a int); CREATE TABLE t ({columns}) USING iceberg; CREATE UNIQUE INDEX ON t ({key})")
    db.run(f"INSERT INTO t VALUES ({row.format(1)})")
    db.flush("t")
    db.run(f"INSERT INTO t VALUES ({row.format(2)})")
    db.run(change)
    fails(db, f"INSERT INTO t VALUES ({row.format('1, NULL')})", "23505")


def test_a_deferred_key_waits_also_in_a_large_update_beside_a_cursor(twins):
    twins.create("t", "id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, n int")
    twins.run(f"INSERT INTO t SELECT i, i FROM generate_series(1, {LARGE}) i")
    to_files(twins)
    twins.run(
        f"""BEGIN; DECLARE c CURSOR FOR SELECT * FROM t;
        UPDATE t SET id = id + 1 WHERE n < {LARGE}; UPDATE t SET id = id + 1 WHERE n = {LARGE}; COMMIT"""
    )
    assert twins.db.rows("SELECT min(id), count(DISTINCT id) FROM ice.t") == [(2, LARGE)]


def test_a_clamped_value_is_the_key(db):
    db.run("CREATE TABLE t (d date PRIMARY KEY) USING iceberg WITH (out_of_range_values = 'clamp')")
    db.run("INSERT INTO t VALUES ('infinity')")
    for _ in range(2):
        fails(db, "INSERT INTO t VALUES ('infinity')", "23505")
        assert db.run("INSERT INTO t VALUES ('infinity') ON CONFLICT DO NOTHING") == 0
        db.flush("t")


def test_exclusion_constraints_are_refused(db):
    error = fails(db, "CREATE TABLE t (r int4range, EXCLUDE USING gist (r WITH &&)) USING iceberg", "0A000")
    assert "unique constraint" in error.message_hint
    db.run("CREATE TABLE h (r int4range, EXCLUDE USING gist (r WITH &&))")
    fails(db, "ALTER TABLE h SET ACCESS METHOD iceberg", "0A000")


def test_a_key_or_an_index_turns_the_buffer_on(db):
    db.run(
        "CREATE TABLE h (id int PRIMARY KEY); CREATE TABLE p (id int) PARTITION BY LIST (id); CREATE INDEX ON p (id)"
    )
    changes = [
        "ALTER TABLE {} ADD PRIMARY KEY (id)",
        "CREATE INDEX ON {} USING hash (id)",
        "CREATE UNIQUE INDEX CONCURRENTLY ON {} (id)",
        "ALTER TABLE {} ADD FOREIGN KEY (id) REFERENCES h",
    ]
    for number, change in enumerate(changes):
        db.run(f"CREATE TABLE t{number} (id int) USING iceberg")
        db.run(change.format(f"t{number}"))
        assert options_of(db, f"t{number}") == ["write_buffer=true"]
    for table in ("t0", "t3"):
        assert "keys need" in fails(db, f"ALTER TABLE {table} RESET (write_buffer)", "55000").message_detail
    db.run("ALTER TABLE h SET ACCESS METHOD iceberg")
    assert options_of(db, "h") == ["write_buffer=true"]

    db.run("CREATE TABLE inherits PARTITION OF p DEFAULT USING iceberg; CREATE INDEX ON p ((id + 1))")
    db.run("CREATE TABLE batch (id int) USING iceberg WITH (write_buffer = false); CREATE INDEX ON batch (id)")
    assert [options_of(db, "inherits"), options_of(db, "batch")] == [None, ["write_buffer=false"]]
    db.run("ALTER TABLE p ADD UNIQUE (id)")
    assert options_of(db, "inherits") == ["write_buffer=true"]


def test_keys_outlast_what_rewrites_a_table(keyed):
    changes = [
        "ALTER TABLE t ALTER id TYPE bigint",
        "REINDEX TABLE t",
        "REINDEX TABLE CONCURRENTLY t",
        "CLUSTER t USING t_pkey",
        "VACUUM FULL t",
        "ALTER TABLE t SET ACCESS METHOD heap",
    ]
    for number, change in enumerate(changes):
        keyed.run(f"INSERT INTO t VALUES ({100 + number})", f"DELETE FROM t WHERE id = {10 + number}", change)
        assert_same_error(keyed, f"INSERT INTO t VALUES ({100 + number})")
        assert_same_error(keyed, "INSERT INTO t VALUES (1)")
        keyed.run(f"INSERT INTO t VALUES ({10 + number})", "SELECT * FROM t WHERE id IN (1, 10, 100, 101)")
    keyed.ice.run("ALTER TABLE t SET ACCESS METHOD iceberg")
    assert_same_error(keyed, "INSERT INTO t VALUES (1)")


def test_a_dump_restores_keys(in_files, new_database):
    in_files.run("CREATE TABLE c (t int REFERENCES t) USING iceberg; INSERT INTO c VALUES (1)")
    copy = new_database()
    copy.psql(input=in_files.dump())
    fails(copy, "INSERT INTO t VALUES (1)", "23505")
    fails(copy, "DELETE FROM t", "23503")


# ON CONFLICT


def test_on_conflict_in_every_form(keyed):
    upsert = "INSERT INTO t VALUES (1, 'a', 5), (21, 'b', 5) ON CONFLICT"
    keyed.run(
        "INSERT INTO t VALUES (1, 'a'), (30, 'u2'), (31, 'c'), (31, 'd') ON CONFLICT DO NOTHING RETURNING *",
        f"{upsert} (id) DO UPDATE SET n = t.n + excluded.n RETURNING *, xmax = 0",
        f"{upsert} ON CONSTRAINT t_pkey DO UPDATE SET n = 0 WHERE t.id > 1 RETURNING *",
        "INSERT INTO t VALUES (40, 'u3') ON CONFLICT (u) DO UPDATE SET id = excluded.id RETURNING *",
        "WITH gone AS (DELETE FROM t WHERE id = 4 RETURNING id) INSERT INTO t TABLE gone ON CONFLICT DO NOTHING",
        "TABLE t",
    )
    assert_same_error(keyed, "INSERT INTO t VALUES (50, 'u5') ON CONFLICT (id) DO NOTHING")
    assert_same_error(keyed, "INSERT INTO t VALUES (6), (6) ON CONFLICT (id) DO UPDATE SET n = 1", "21000")
    assert_same_error(keyed, "INSERT INTO t VALUES (6) ON CONFLICT (n) DO NOTHING", "42P10")
    keyed.run(
        f"INSERT INTO t SELECT i FROM generate_series(1, {LARGE}) i ON CONFLICT (id) DO UPDATE SET n = 7", "TABLE t"
    )


def test_on_conflict_through_a_parent(twins):
    twins.run("CREATE TABLE p (id int PRIMARY KEY, n int) PARTITION BY RANGE (id)")
    twins.run("CREATE TABLE t (n int, id int NOT NULL)", "ALTER TABLE p ATTACH PARTITION t FOR VALUES FROM (0) TO (9)")
    twins.run("CREATE TABLE h PARTITION OF p DEFAULT USING heap", "INSERT INTO p VALUES (1, 1), (2, 2), (10, 10)")
    to_files(twins)
    twins.run(
        "INSERT INTO p VALUES (1, 5), (3, 5), (10, 5) ON CONFLICT (id) DO UPDATE SET n = p.n + excluded.n", "TABLE p"
    )
    assert_same_error(twins, "UPDATE p SET id = 2 WHERE id = 10")


def test_on_conflict_finds_rows_that_its_transaction_has_loaded(twins):
    twins.create("t", "id int PRIMARY KEY, n int")
    twins.run("BEGIN", f"INSERT INTO t SELECT i, 0 FROM generate_series(1, {LARGE}) i")
    for _ in range(2):
        twins.run(f"INSERT INTO t VALUES (1), ({LARGE}), (-1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING *")
    twins.run(f"UPDATE t SET id = -2 WHERE id = {LARGE - 1}", "SAVEPOINT s")
    for key in (-2, LARGE, LARGE - 2):
        assert_same_error(twins, f"INSERT INTO t VALUES ({key})")
        twins.run("ROLLBACK TO s")
    twins.run("COMMIT", "TABLE t")


def test_an_upsert_knows_its_own_update_of_a_row_that_its_transaction_has_loaded(twins):
    twins.create("t", "id int PRIMARY KEY, n int")
    upsert = "INSERT INTO t VALUES {} ON CONFLICT (id) DO UPDATE SET n = t.n + 1 RETURNING n, xmax = 0"
    for session in (twins.heap, twins.ice):
        session.run(f"BEGIN; INSERT INTO t SELECT generate_series(1, {LARGE}), 0")
        assert session.rows(upsert.format(f"({LARGE}, 0), (0, 0)")) == [("1", "f"), ("0", "t")]
        fails(session, upsert.format(f"({LARGE - 1}, 0), ({LARGE - 1}, 0)"), "21000")
        session.run("ROLLBACK")


def test_an_upsert_waits_for_a_writer_and_takes_its_version(keyed):
    keyed.ice.run("BEGIN; UPDATE t SET n = 10 WHERE id = 1")
    waiting = keyed.db.start_blocked(keyed.other, "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET n = t.n + 1")
    keyed.db.flush("ice.t")
    keyed.ice.run("COMMIT")
    waiting.result()
    assert keyed.ice.column("SELECT n FROM t WHERE id = 1") == ["11"]


def test_an_upsert_above_read_committed_fails_only_for_a_row_that_has_changed(keyed):
    upsert = "INSERT INTO t VALUES ({}) ON CONFLICT (id) DO UPDATE SET n = t.n + 1"
    for unseen in (2, 100):
        keyed.ice.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        keyed.other.run(upsert.format(unseen))
        keyed.db.flush("ice.t")
        keyed.db.run("VACUUM FULL ice.t")
        keyed.ice.run(upsert.format(1))
        assert keyed.ice.column("SELECT n FROM t WHERE id = 1") == ["1"]
        assert keyed.ice.value("SELECT count(*) FROM t") == "20"
        fails(keyed.ice, upsert.format(unseen), "40001")
        keyed.ice.run("ROLLBACK")


def test_sqlalchemy_upserts(in_files):
    table = Table("t", MetaData(), SqlColumn("id", Integer, primary_key=True), SqlColumn("n", Integer))
    statement = insert(table).values([(1, 5), (4, 5)])
    engine = create_engine(in_files.catalog().engine.url)
    with engine.begin() as connection:
        connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_={"n": statement.excluded.n}))
    engine.dispose()
    assert in_files.iceberg_rows("t") == [(1, 5), (2, 0), (3, 0), (4, 5)]


# Indexes


def test_indexes_of_every_kind_are_accepted_and_kept_up(twins):
    twins.create("t", "id int, tags int[], p point, s text", "write_buffer")
    twins.run("INSERT INTO t SELECT i, ARRAY[i], point(i, i), i FROM generate_series(1, 300) i")
    to_files(twins)
    twins.run(
        "INSERT INTO t VALUES (0, '{0}', '(0,0)', '0')", "CREATE INDEX ON t (id)", "UPDATE t SET s = 'x' WHERE id = 7"
    )
    for index in ("hash (s)", "gin (tags)", "gist (p)", "spgist (p)", "brin (id)", "btree ((1 / length(s)))"):
        twins.run(f"CREATE INDEX ON t USING {index}", f"CREATE INDEX CONCURRENTLY ON t USING {index}")
    twins.run("UPDATE t SET tags = '{7}' WHERE id < 9", "VACUUM ANALYZE t", "SELECT id FROM t WHERE tags @> '{7}'")
    twins.run("SELECT id FROM t WHERE s = '200' OR p <@ box '(0,0),(2,2)'", "SELECT min(id), max(id) FROM t")
    twins.ice.run("ALTER TABLE t SET (write_buffer = false)")
    twins.run("SELECT s FROM t WHERE id = 7", "INSERT INTO t (id) VALUES (7)")
    twins.ice.run("ALTER TABLE t SET (write_buffer = true)")
    twins.run("INSERT INTO t (id) VALUES (7)", "SELECT s FROM t WHERE id = 7")


def test_an_index_made_after_updates_of_rows_in_files_finds_them(db):
    db.run("CREATE TABLE t (id int, n int) USING iceberg WITH (write_buffer); INSERT INTO t VALUES (1, 0), (2, 0)")
    db.flush("t")
    db.run("UPDATE t SET n = 1 WHERE id = 1; SELECT FROM t FOR SHARE")
    db.run("ALTER TABLE t ADD UNIQUE NULLS NOT DISTINCT (id)")
    fails(db, "INSERT INTO t VALUES (1, 2)", "23505")
    db.run("INSERT INTO t VALUES (NULL, 2)")
    assert db.column("SELECT n FROM t WHERE id = 1") == [1]


@pytest.mark.parametrize("key", [3, 4])
def test_a_concurrent_index_has_the_rows_that_came_while_it_was_built(db, key):
    db.run("CREATE TABLE t (id int) USING iceberg WITH (write_buffer); INSERT INTO t VALUES (1), (2), (3)")
    db.flush("t")
    writer, builder = db.session(), db.session()
    writer.run(f"BEGIN; INSERT INTO t VALUES ({key})")
    building = db.start_blocked(builder, "CREATE UNIQUE INDEX CONCURRENTLY k ON t (id)")
    db.run("INSERT INTO t VALUES (5)")
    writer.run("COMMIT")
    if key == 3:
        assert building.exception().diag.message_detail == "Key (id)=(3) is duplicated."
        assert db.value("SELECT indisvalid FROM pg_index WHERE indexrelid = 'k'::regclass") is False
        return
    building.result()
    for existing in (1, 4, 5):
        fails(db, f"INSERT INTO t VALUES ({existing})", "23505")


def filtered_columns(db, table):
    """Those that have a bloom filter and a page index in every file."""
    found = []
    for path in db.paths(table):
        group = pq.read_metadata(path.removeprefix("file://")).row_group(0)
        chunks = map(group.column, range(group.num_columns))
        found.append({c.path_in_schema for c in chunks if c.bloom_filter_offset and c.has_offset_index})
    return set.intersection(*found)


def test_a_btree_gives_files_filters_under_icebergs_properties(db):
    db.run(
        "CREATE TABLE t USING iceberg AS SELECT i AS id, gen_random_uuid() AS u, i AS n FROM generate_series(1, 99) i"
    )
    with db.iceberg("t").transaction() as theirs:
        theirs.set_properties({"write.parquet.bloom-filter-enabled.column.n": "true"})
    db.run("ALTER TABLE t ADD PRIMARY KEY (id); CREATE INDEX by_u ON t (u, n); ALTER TABLE t RENAME u TO token")

    def enabled():
        return {name.rpartition(".")[2] for name in db.iceberg("t").properties if "bloom-filter-enabled" in name}

    assert enabled() == {"id", "token", "n"} and filtered_columns(db, "t") == set()
    db.run("VACUUM FULL t")
    assert filtered_columns(db, "t") == {"id", "token", "n"}
    assert db.iceberg("t").scan(row_filter="id = 7").to_arrow()["n"].to_pylist() == [7]
    db.run("DROP INDEX CONCURRENTLY by_u")
    assert enabled() == {"id", "n"}


def test_the_primary_key_identifies_rows_for_other_engines(db):
    db.run("CREATE TABLE t (a int, b text, f float8 NOT NULL, PRIMARY KEY (b, a)) USING iceberg")
    assert db.iceberg("t").schema().identifier_field_names() == {"a", "b"}
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert db.iceberg("t").schema().identifier_field_names() == set()
    db.run("ALTER TABLE t ADD PRIMARY KEY (a, f)")  # The specification allows no float.
    assert db.iceberg("t").schema().identifier_field_names() == set()
    db.run("ALTER TABLE t DROP CONSTRAINT t_pkey; CREATE UNIQUE INDEX k ON t (a)")
    db.run("ALTER TABLE t ADD PRIMARY KEY USING INDEX k")
    assert db.iceberg("t").schema().identifier_field_names() == {"a"}


def test_heaps_options_apply_to_the_buffer(twins):
    for session in (twins.heap, twins.ice):
        session.run("CREATE TABLE t (id int PRIMARY KEY) WITH (fillfactor = 10, autovacuum_vacuum_threshold = 5)")
    twins.run("INSERT INTO t SELECT generate_series(1, 500)", "SELECT max(ctid) FROM t")
    assert_same_error(twins, "ALTER TABLE t SET (fillfactor = 5)", "22023")
    twins.run("ALTER TABLE t RESET (fillfactor)")


def test_a_materialized_view_with_a_key_is_refreshed_concurrently(twins):
    twins.run("CREATE TABLE t (id int, n int) USING heap", "INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
    twins.run("CREATE MATERIALIZED VIEW v AS TABLE t", "CREATE UNIQUE INDEX ON v (id)")
    twins.run("UPDATE t SET id = 4 WHERE id = 1", "UPDATE t SET n = 0 WHERE id = 2")
    twins.run("REFRESH MATERIALIZED VIEW CONCURRENTLY v", "TABLE v", "INSERT INTO t VALUES (3, 0)")
    twins.fail("REFRESH MATERIALIZED VIEW CONCURRENTLY v", "23505")
    twins.fail("REFRESH MATERIALIZED VIEW v", "23505")


# The other ways in


@pytest.mark.parametrize("duplicate", [1, 20, 100, 100 + LARGE])
def test_a_large_load_is_checked(keyed, duplicate):
    rows = f"SELECT generate_series(100, {100 + LARGE}) AS id UNION ALL SELECT {duplicate}"
    keyed.run(f"CREATE TABLE source AS {rows}")
    assert_same_error(keyed, f"INSERT INTO t {rows}")
    assert_same_error(keyed, "INSERT INTO t SELECT id FROM source")
    lines = "".join(f"{key}\n" for key in [*range(100, 101 + LARGE), duplicate])
    with pytest.raises(Exception, match=rf"Key \(id\)=\({duplicate}\) already exists"):
        keyed.ice.copy("COPY t (id) FROM STDIN", io.StringIO(lines))
    keyed.run("INSERT INTO t SELECT DISTINCT id FROM source WHERE id > 20", "SELECT count(*) FROM t")
    assert keyed.db.value("SELECT buffered_rows FROM firn.buffer_status('ice.t')") == 0
    assert_same_error(keyed, f"UPDATE t SET u = CASE id WHEN {LARGE} THEN 'u1' ELSE id::text END WHERE id > 20")
    keyed.run("UPDATE t SET id = -id", "TABLE t")


def test_a_statement_inside_a_load_gets_its_own_error_and_sees_no_duplicate(twins):
    twins.create("t", "id int PRIMARY KEY")
    twins.run(
        """CREATE FUNCTION repeat_key() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO t VALUES (new.id - 1); RETURN new; EXCEPTION WHEN unique_violation THEN RETURN new; END $$;
        CREATE TRIGGER repeat_key BEFORE INSERT ON t FOR EACH ROW WHEN (new.id = 11000) EXECUTE FUNCTION repeat_key()"""
    )
    twins.run(f"INSERT INTO t SELECT generate_series(1, {LARGE})")
    assert twins.db.value("SELECT count(*) FROM ice.t") == LARGE
    twins.run(
        """CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            DELETE FROM t WHERE id = 1; RETURN NULL; END $$;
        CREATE TRIGGER tidy AFTER INSERT ON t EXECUTE FUNCTION tidy()"""
    )
    assert_same_error(twins, f"INSERT INTO t SELECT generate_series(-{LARGE}, 1)")


@pytest.mark.parametrize(("end", "count"), [("COMMIT", LARGE + 20), ("ROLLBACK", 20)])
def test_a_load_waits_for_the_deletion_of_its_key(keyed, end, count):
    keyed.other.run("BEGIN; DELETE FROM t WHERE id = 1")
    load = f"INSERT INTO ice.t SELECT generate_series(1 - {LARGE}, 1)"
    waiting = keyed.db.start_blocked(keyed.ice, load)
    keyed.other.run(end)
    assert waiting.result() == LARGE + 1 if end == "COMMIT" else waiting.exception().pgcode == "23505"
    assert keyed.db.value("SELECT count(*) FROM ice.t") == count


def test_a_load_is_checked_against_a_computed_key(twins):
    twins.create("t", "s text")
    twins.run("CREATE UNIQUE INDEX ON t (lower(s))", f"INSERT INTO t SELECT 'a' || generate_series(1, {LARGE})")
    assert_same_error(twins, f"INSERT INTO t SELECT 'b' || generate_series(1, {LARGE}) UNION ALL SELECT 'A7'")


def test_inserts_wait_for_a_load_and_a_load_goes_on_beside_inserts(in_files):
    loader, writer = in_files.session(), in_files.session()
    loader.run(f"BEGIN; INSERT INTO t SELECT generate_series(100, {100 + LARGE})")
    writer.run("UPDATE t SET n = 1 WHERE id = 1")
    waiting = in_files.start_blocked(writer, f"INSERT INTO t VALUES ({100 + LARGE})")
    loader.run("COMMIT")
    assert waiting.exception().pgcode == "23505"

    writer.run(f"BEGIN; INSERT INTO t VALUES (-{LARGE})")
    waiting = in_files.start_blocked(loader, f"INSERT INTO t SELECT -generate_series(1, {LARGE})")
    writer.run("COMMIT")
    assert waiting.exception().pgcode == "23505"


def test_large_statements_side_by_side_do_not_deadlock(in_files):
    sessions = [in_files.session() for _ in range(2)]
    for number, session in enumerate(sessions):
        session.run(f"BEGIN; INSERT INTO t VALUES (-1 - {number})")
    loads = [f"INSERT INTO t SELECT 10 + {number} + 2 * generate_series(1, {LARGE}); COMMIT" for number in range(2)]
    in_parallel(lambda: sessions[0].run(loads[0]), lambda: sessions[1].run(loads[1]))
    assert in_files.value("SELECT count(DISTINCT id) FROM t") == 5 + 2 * LARGE


def rows_of(*ids):
    schema = pa.schema([pa.field("id", pa.int32(), nullable=False), pa.field("n", pa.int32())])
    return pa.table({"id": ids, "n": [9] * len(ids)}, schema)


def test_added_files_are_checked(in_files, tmp_path):
    in_files.run("INSERT INTO t VALUES (4, 0)")
    for number, ids in enumerate([(9, 1), (9, 4), (9, 9), (8, 9)]):
        pq.write_table(rows_of(*ids), tmp_path / f"{number}.parquet")
    add = f"SELECT firn.add_files('t', '{tmp_path}/{{}}.parquet')"
    for number in range(3):
        fails(in_files, add.format(number), "23505")
    in_files.run(add.format(3))
    fails(in_files, "INSERT INTO t VALUES (8, 0)", "23505")
    assert in_files.rows("SELECT * FROM t WHERE id IN (2, 9) ORDER BY id") == [(2, 0), (9, 9)]


def test_applied_changes_are_checked(in_files):
    in_files.run("CREATE UNIQUE INDEX ON t (n) WHERE n > 0; INSERT INTO t VALUES (4, 0)")
    in_files.run(
        "CREATE TABLE feed (id int, n int, op text); INSERT INTO feed VALUES (1, 5, 'U'), (4, 6, 'U'), (2, 0, 'D')"
    )
    apply = "SELECT firn.apply_changes('t', 'feed', '{id}', 'op')"
    in_files.run(apply)
    in_files.run("TRUNCATE feed; INSERT INTO feed VALUES (3, 5, 'U')")
    fails(in_files, apply, "23505")
    fails(in_files, "INSERT INTO t VALUES (1, 0)", "23505")
    in_files.run("INSERT INTO t VALUES (2, 0)")
    assert in_files.rows("SELECT * FROM t ORDER BY id") == [(1, 5), (2, 0), (3, 0), (4, 6)]


def test_other_engines_commits_are_checked(in_files):
    for ids in [(9, 1), (9, 9)]:
        with pytest.raises(Exception, match=r"duplicate key value|has been updated by another process"):
            in_files.iceberg("t").append(rows_of(*ids))
    commit = in_files.outside_commit("t", lambda table: table.append(rows_of(4)))
    in_files.run("INSERT INTO t VALUES (4, 0)")
    fails(in_files, commit, "23505")
    in_files.iceberg("t").upsert(rows_of(1, 5))  # By the identifier fields.
    assert in_files.rows("SELECT * FROM t ORDER BY id") == [(1, 9), (2, 0), (3, 0), (4, 0), (5, 9)]
    fails(in_files, "INSERT INTO t VALUES (5, 0)", "23505")


def test_history_cannot_bring_a_duplicate_back(db):
    db.run("CREATE TABLE t (id int, n int) USING iceberg")
    db.run("INSERT INTO t VALUES (1, 1), (1, 2)")
    doubled = db.value("SELECT snapshot_id FROM firn.snapshots('t') WHERE is_current")
    db.run("SELECT firn.create_branch('t', 'old')")
    db.run("DELETE FROM t WHERE n = 2")
    assert 'on branch "old"' in fails(db, "ALTER TABLE t ADD PRIMARY KEY (id)", "23505").message_primary
    db.run("SELECT firn.drop_branch('t', 'old')")
    db.run("ALTER TABLE t ADD PRIMARY KEY (id)")
    fails(db, f"SELECT firn.rollback_to('t', {doubled})", "23505")
    fails(db, f"SELECT firn.create_branch('t', 'old', {doubled})", "23505")
    past = f"firn.as_of(NULL::t, snapshot_id => {doubled})"
    assert db.value(f"SELECT count(*) FROM t LEFT JOIN {past} old USING (id)") == 2
    assert len(db.rows(f"SELECT n FROM {past} GROUP BY id, n")) == 2


def test_a_rollback_that_waits_for_a_writer_lets_it_add_keys(in_files):
    snapshot = in_files.value("SELECT snapshot_id FROM firn.snapshots('t') WHERE is_current")
    before, writer = in_files.rows("TABLE t ORDER BY id"), in_files.session()
    writer.run("BEGIN; DELETE FROM t WHERE id = 1")
    rollback = in_files.start_blocked(in_files.session(), f"SELECT firn.rollback_to('t', {snapshot})")
    writer.run("INSERT INTO t VALUES (100, 0); COMMIT")
    rollback.result()
    assert in_files.rows("TABLE t ORDER BY id") == before


def test_a_key_holds_on_a_branch(in_files):
    in_files.run("SELECT firn.create_branch('t', 'work')")
    in_files.run("SET firn.branch = 'work'")
    fails(in_files, "INSERT INTO t VALUES (1, 0)", "23505")
    fails(in_files, "UPDATE t SET id = 2 WHERE id = 1", "23505")
    assert "MERGE" in fails(in_files, "INSERT INTO t VALUES (1, 0) ON CONFLICT DO NOTHING", "0A000").message_hint
    in_files.run("UPDATE t SET id = 7 WHERE id = 1; INSERT INTO t VALUES (1, 1)")
    assert in_files.rows("SELECT * FROM t WHERE id = 1") == [(1, 1)]
    in_files.run("RESET firn.branch")
    in_files.run("SELECT firn.fast_forward('t', 'main', 'work')")
    fails(in_files, "INSERT INTO t VALUES (7, 0)", "23505")


def test_an_archives_own_key_is_checked(db):
    db.run(
        """CREATE TABLE p (id int, day date NOT NULL) PARTITION BY RANGE (day);
           CREATE TABLE old PARTITION OF p FOR VALUES FROM ('2020-01-01') TO ('2020-02-01');
           CREATE TABLE archive (id int PRIMARY KEY, day date NOT NULL) USING iceberg;
           INSERT INTO archive VALUES (1, '2019-01-01'); INSERT INTO p VALUES (1, '2020-01-01')"""
    )
    fails(db, "CALL firn.archive_partitions('p', 'archive', '2021-01-01')", "23505")
    assert db.value("SELECT count(*) FROM p") == 1


def test_a_restore_leaves_no_orphan(db):
    db.run(
        """CREATE TABLE t (id int) PARTITION BY RANGE (id); CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE archive (id int PRIMARY KEY DEFERRABLE, UNIQUE (id)) USING iceberg; INSERT INTO t VALUES (1)"""
    )
    db.run("CALL firn.archive_partitions('t', 'archive', before => 10, attach => false)")
    db.run("CREATE TABLE notes (id int REFERENCES archive (id) ON DELETE CASCADE); INSERT INTO notes VALUES (1)")
    restore = "SELECT firn.restore_partition('t', 0, 10, 'archive')"
    assert "foreign key" in fails(db, restore, "0A000").message_primary
    db.run(f"DROP TABLE notes; {restore}")
    assert db.rows("SELECT (SELECT id FROM t), count(*) FROM archive") == [(1, 0)]
