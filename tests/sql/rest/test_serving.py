"""What clients can do through our REST catalog. tests/peers runs Iceberg's own compatibility kit."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from pyiceberg.exceptions import BadRequestError, CommitFailedException, NamespaceNotEmptyError
from pyiceberg.schema import Schema
from pyiceberg.transforms import DayTransform, IdentityTransform
from pyiceberg.types import DecimalType, ListType, LongType, MapType, NestedField, StringType, StructType

from harness import BUFFERED, Database, fails, in_parallel, wait_until
from rest_client import RestClient, table_path

IDS = pa.schema([pa.field("id", pa.int64(), nullable=False), ("v", pa.string())])
ID_SCHEMA = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}


def rows(*ids, v="a"):
    return pa.table({"id": ids, "v": [v] * len(ids)}, IDS)


def set_property(name, value="x", **more):
    return {"requirements": [], "updates": [{"action": "set-properties", "updates": {name: value}}], **more}


def test_a_table_made_there_is_an_ordinary_one(db, client):
    schema = Schema(
        NestedField(7, "id", LongType(), required=True, doc="the key"),
        NestedField(8, "Price", DecimalType(9, 2)),
        NestedField(9, "tags", ListType(11, StringType(), element_required=False)),
        NestedField(10, "place", StructType(NestedField(12, "city", StringType()))),
    )
    catalog = client.catalog()
    catalog.create_namespace("my sales")
    table = catalog.create_table(("my sales", "t/1"), schema, properties={"format-version": "3", "comment": "sold"})
    with table.update_spec() as spec:
        spec.add_identity("id")
    name = '"my sales"."t/1"'
    db.run(f"ALTER TABLE {name} ADD PRIMARY KEY (id); INSERT INTO {name} VALUES (1, 1.5, '{{a}}', ROW('Oslo'))")
    fails(db, f"INSERT INTO {name} VALUES (1)", "23505")
    assert db.rows(f"SELECT obj_description('{name}'::regclass), col_description('{name}'::regclass, 1)") == [
        ("sold", "the key")
    ]
    assert {"format_version=3", "partition_by=id"} < set(
        db.value("SELECT reloptions FROM pg_class WHERE relname = 't/1'")
    )
    assert table.refresh().scan().to_arrow().to_pylist() == [
        {"id": 1, "Price": Decimal("1.50"), "tags": ["a"], "place": {"city": "Oslo"}}
    ]
    with pytest.raises(NamespaceNotEmptyError):
        catalog.drop_namespace("my sales")


def test_a_staged_table_appears_with_its_rows_or_not_at_all(db, client):
    creation = client.catalog().create_table_transaction("public.t", IDS)
    creation.append(rows(1, 2))
    assert db.value("SELECT to_regclass('t')") is None
    creation.commit_transaction()
    assert db.rows("TABLE t ORDER BY 1") == [(1, "a"), (2, "a")]
    db.assert_no_stray_file("t")


def test_a_staged_commit_cannot_take_the_folder_of_another_table(db, client, user):
    db.run(f"CREATE TABLE t USING iceberg AS SELECT 1::int8 AS id; GRANT CREATE ON SCHEMA public TO {user.role}")
    theirs = client.ok("GET", table_path("t"))["metadata"]
    db.run("ALTER TABLE t RENAME TO renamed")

    def creation(location):
        updates = [
            {"action": "assign-uuid", "uuid": theirs["table-uuid"]},
            {"action": "add-schema", "schema": ID_SCHEMA},
            {"action": "set-current-schema", "schema-id": -1},
            {"action": "set-location", "location": location},
        ]
        return user.refused("POST", table_path("t"), {"requirements": [{"type": "assert-create"}], "updates": updates})

    assert creation(theirs["location"])[0] == 400
    assert creation("/elsewhere")[0] == 403
    db.assert_no_stray_file("renamed")


@pytest.mark.parametrize(
    "kind",
    [
        MapType(2, StringType(), 3, LongType()),
        ListType(2, LongType(), element_required=True),
        ListType(2, ListType(3, LongType(), element_required=False), element_required=False),
    ],
)
def test_a_column_that_postgresql_cannot_keep_is_refused(db, client, kind):
    with pytest.raises(BadRequestError, match="0A000"):
        client.catalog().create_table("public.t", Schema(NestedField(1, "c", kind)))
    assert db.value("SELECT to_regclass('t')") is None
    db.wait_for_stored_files(set())


def test_constraints_and_keys_hold_and_a_load_sees_buffered_rows(db, client):
    db.run(f"CREATE TABLE t (id int8 PRIMARY KEY, v text CHECK (v <> 'bad')) USING iceberg WITH ({BUFFERED})")
    db.run("INSERT INTO t VALUES (1, 'a')")
    table = client.catalog().load_table("public.t")
    assert table.scan().to_arrow()["id"].to_pylist() == [1]
    db.run("INSERT INTO t VALUES (2, 'a')")
    for new, code in ((rows(1), "23505"), (rows(2), "23505"), (rows(3, 3), "23505"), (rows(3, v="bad"), "23514")):
        with pytest.raises(BadRequestError, match=code):
            table.append(new)
    table.append(rows(3))
    assert db.column("SELECT id FROM t ORDER BY 1") == [1, 2, 3]


def test_an_unchanged_table_is_not_sent_again(db, client):
    db.run(f"CREATE TABLE t (id int) USING iceberg WITH ({BUFFERED})")
    for i in range(3):
        db.run(f"INSERT INTO t VALUES ({i})")
        whole = client.send("GET", table_path("t"))
    condition = {"If-None-Match": whole.headers["ETag"]}
    assert client.send("GET", table_path("t"), headers=condition)[:2] == (304, None)
    named = client.send("GET", table_path("t") + "?snapshots=refs", headers=condition).body["metadata"]
    assert named == {**whole.body["metadata"], "snapshots": whole.body["metadata"]["snapshots"][-1:]}
    assert whole.body["metadata"] == json.loads(Path(whole.body["metadata-location"][7:]).read_text())
    assert whole.body["config"] == {}
    db.run("INSERT INTO t VALUES (9)")
    assert client.send("GET", table_path("t"), headers=condition).status == 200


def test_a_commit_to_several_tables_is_all_or_nothing(db, client):
    db.run("CREATE TABLE a (id int) USING iceberg; CREATE TABLE b (id int) USING iceberg")

    def change(table, **more):
        return set_property("comment", identifier={"namespace": ["public"], "name": table}, **more)

    comments = "SELECT obj_description('a'::regclass), obj_description('b'::regclass)"
    stale = change("b", requirements=[{"type": "assert-current-schema-id", "current-schema-id": 5}])
    assert client.refused("POST", "transactions/commit", {"table-changes": [change("a"), stale]}) == (
        409,
        "CommitFailedException",
    )
    assert db.rows(comments) == [(None, None)]
    db.assert_no_stray_file("a", "b")
    client.ok("POST", "transactions/commit", {"table-changes": [change("b"), change("a")]})
    assert db.rows(comments) == [("x", "x")]


def test_writers_on_both_sides_lose_no_row(db, client):
    db.run("CREATE TABLE t (id int8 NOT NULL, v text) USING iceberg")

    def append(ids):
        catalog = client.catalog()
        while ids:
            try:
                catalog.load_table("public.t").append(rows(ids[-1]))
                ids.pop()
            except CommitFailedException:
                continue

    def insert():
        session = db.session()
        for i in range(20, 30):
            session.run(f"INSERT INTO t VALUES ({i})")

    in_parallel(lambda: append([*range(10)]), lambda: append([*range(10, 20)]), insert)
    assert db.column("SELECT id FROM t ORDER BY 1") == [*range(30)]


def test_a_replacement_may_change_what_alter_table_could_not(db, client):
    db.run(
        "CREATE TABLE t (day date, n text) USING iceberg WITH (partition_by = 'day'); INSERT INTO t VALUES (now(), 'x')"
    )
    fields = [
        {"id": 2, "name": "n", "type": "long", "required": False},
        {"id": 3, "name": "new", "type": "int", "required": True},
    ]
    design = [
        {"action": "add-schema", "schema": {"type": "struct", "fields": fields}},
        {"action": "set-current-schema", "schema-id": -1},
        {"action": "add-spec", "spec": {"fields": []}},
        {"action": "set-default-spec", "spec-id": -1},
    ]
    assert client.refused("POST", table_path("t"), {"requirements": [], "updates": design})[0] == 400
    emptying = {"action": "remove-snapshot-ref", "ref-name": "main"}
    client.ok("POST", table_path("t"), {"requirements": [], "updates": [emptying, *design]})
    db.run("INSERT INTO t VALUES (5, 6); ALTER TABLE t ADD more int")
    fails(db, "INSERT INTO t VALUES (5)", "23502")
    assert db.rows("TABLE t") == db.iceberg_rows("t") == [(5, 6, None)]


@pytest.mark.parametrize(("kind", "status"), [("long", 200), ("string", 400)])
def test_a_new_type_costs_a_table_with_no_snapshot_neither_its_key_nor_its_buffered_rows(db, client, kind, status):
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, n int) USING iceberg WITH ({BUFFERED}); INSERT INTO t VALUES (1, 2)")
    fields = [
        {"id": 1, "name": "id", "type": "long", "required": True},
        {"id": 2, "name": "n", "type": kind, "required": False},
    ]
    updates = [
        {"action": "add-schema", "schema": {"type": "struct", "fields": fields}},
        {"action": "set-current-schema", "schema-id": -1},
    ]
    assert client.send("POST", table_path("t"), {"requirements": [], "updates": updates}).status == status
    assert db.rows("TABLE t") == [(1, 2)]
    fails(db, "INSERT INTO t VALUES (1)", "23505")


def test_a_default_and_an_order_of_another_engines_are_kept(db, client):
    db.run(f"CREATE TABLE t (id int8, at timestamp) USING iceberg WITH (format_version = 3, {BUFFERED})")
    db.run("INSERT INTO t VALUES (1)")
    schema = client.ok("GET", table_path("t"))["metadata"]["schemas"][-1]
    db.run("INSERT INTO t VALUES (2)")
    added = {
        "id": 3,
        "name": "kind",
        "type": "string",
        "required": True,
        "initial-default": "o'ld",
        "write-default": "new",
    }
    order = [
        {"source-id": source, "transform": transform, "direction": "asc", "null-order": "nulls-first"}
        for source, transform in ((2, "day"), (1, "identity"))
    ]
    updates = [
        {"action": "add-schema", "schema": {"type": "struct", "fields": [*schema["fields"], added]}},
        {"action": "set-current-schema", "schema-id": -1},
        {"action": "add-sort-order", "sort-order": {"order-id": 1, "fields": order}},
        {"action": "set-default-sort-order", "sort-order-id": -1},
    ]
    client.ok("POST", table_path("t"), {"requirements": [], "updates": updates})
    db.run("INSERT INTO t VALUES (3); ALTER TABLE t ADD more int")
    assert db.column("SELECT kind FROM t ORDER BY id") == ["o'ld", "o'ld", "new"]
    table = client.catalog().load_table("public.t")
    assert (table.schema().find_field("kind").initial_default, table.schema().find_field("kind").write_default) == (
        "o'ld",
        "new",
    )
    assert [field.transform for field in table.sort_order().fields] == [DayTransform(), IdentityTransform()]
    db.run("ALTER TABLE t DROP at")
    assert table.refresh().sort_order().is_unsorted


def test_lists_come_in_pages(db, client):
    names = ["a", "B", "c d", "é", "z"]
    for name in names:
        db.run(f'CREATE SCHEMA "{name}"; CREATE TABLE "{name}" (id int) USING iceberg')
    db.run("CREATE TABLE heap (id int)")

    def pages(path, member):
        token = ""
        while token is not None:
            page = client.ok("GET", f"{path}?pageSize=2&pageToken={token}")
            token = page["next-page-token"]
            yield page[member]

    tables = list(pages("namespaces/public/tables", "identifiers"))
    assert [len(page) for page in tables] == [2, 2, 1]
    assert {table["name"] for page in tables for table in page} == set(names)
    assert sorted(one for page in pages("namespaces", "namespaces") for (one,) in page) == sorted([*names, "public"])
    assert len(client.ok("GET", "namespaces/public/tables?pageSize=2")["identifiers"]) == 5
    assert client.refused("GET", "namespaces?pageToken=&pageSize=0")[0] == 400


def test_a_namespace_is_a_schema(db, client):
    catalog = client.catalog()
    catalog.create_namespace("n", {"comment": "ours", "team": "é"})
    assert db.value("SELECT obj_description('n'::regnamespace)") == "ours"
    changes = catalog.update_namespace_properties("n", {"team", "absent"}, {"a": "b"})
    assert (changes.removed, changes.missing, changes.updated) == (["team"], ["absent"], ["a"])
    db.run("COMMENT ON SCHEMA n IS 'changed'; ALTER SCHEMA n RENAME TO m")
    assert catalog.load_namespace_properties("m").items() > {("comment", "changed"), ("a", "b")}
    assert client.refused("POST", "namespaces/m/properties", {"removals": ["a"], "updates": {"a": "c"}})[0] == 422
    for name in (["a", "b"], [], ["x" * 64], ["pg_mine"]):
        assert client.refused("POST", "namespaces", {"namespace": name})[0] == 400
    for name in ("firn", "pg_catalog"):
        assert client.refused("DELETE", f"namespaces/{name}") == (404, "NoSuchNamespaceException")
    db.run("DROP SCHEMA m")
    assert db.rows("TABLE firn.namespace_properties") == []


def test_rename_and_drop(db, client):
    db.run("CREATE SCHEMA n; CREATE TABLE n.a (id int); CREATE TABLE b (id int)")
    db.run(f"CREATE TABLE a (id int) USING iceberg WITH ({BUFFERED})")
    db.run("CREATE TABLE purged USING iceberg AS SELECT 1 AS id; INSERT INTO a VALUES (1)")
    catalog, kept, purged = client.catalog(), db.table_folder("a"), db.table_folder("purged")
    catalog.rename_table("public.a", "n.b")
    db.run("INSERT INTO n.b VALUES (2); CREATE VIEW v AS TABLE n.b")
    assert client.refused("DELETE", table_path("b", "n"))[0] == 400
    db.run("DROP VIEW v; INSERT INTO n.b VALUES (3)")
    catalog.drop_table("n.b")
    catalog.purge_table("public.purged")
    wait_until(lambda: db.tidy() or not purged.exists())
    assert db.rows("TABLE firn.dropped_tables") == []
    table = catalog.register_table("n.again", f"file://{max(kept.glob('metadata/*.metadata.json'))}")
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == db.column("TABLE n.again ORDER BY 1") == [1, 2, 3]


def test_names_stay_data(db, client):
    name = "t\"; DROP TABLE kept; --'%+ é/.."
    db.run("CREATE TABLE kept (id int)")
    client.ok("POST", "namespaces", {"namespace": [name], "properties": {"comment": name}})
    schema = {
        "type": "struct",
        "fields": [{"id": 1, "name": name, "type": "string", "required": False, "doc": name, "write-default": name}],
    }
    created = client.ok("POST", table_path("", name), {"name": name, "schema": schema})
    assert client.ok("GET", table_path(name, name)) == created
    assert ".." not in created["metadata-location"]
    quoted = '"' + name.replace('"', '""') + '"'
    assert db.value(f"INSERT INTO {quoted}.{quoted} DEFAULT VALUES RETURNING {quoted}") == name
    db.run(f"CREATE TABLE {'x' * 63} (id int) USING iceberg; TABLE kept")
    for absent in ("x" * 64, "a\0b", "kept"):
        assert client.refused("DELETE", table_path(absent)) == (404, "NoSuchTableException")
    assert client.refused("GET", "namespaces/%ff")[0] == 400


@pytest.mark.parametrize(
    "update",
    [
        {},
        {"action": "no-such"},
        {"action": "assign-uuid", "uuid": "other"},
        {"action": "set-location", "location": "/elsewhere"},
        {"action": "upgrade-format-version", "format-version": 4},
        {"action": "set-current-schema", "schema-id": 9},
        {"action": "add-schema", "schema": {"type": "struct", "fields": ID_SCHEMA["fields"] * 2}},
        {"action": "add-spec", "spec": {"fields": [{"source-id": 9, "name": "p", "transform": "identity"}]}},
        {"action": "remove-schemas", "schema-ids": [0]},
        {"action": "set-properties", "updates": {"a": 1}},
        {"action": "set-properties", "updates": {"write.target-file-size-bytes": "1GB"}},
        {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 1},
        {"action": "add-snapshot", "snapshot": {"snapshot-id": 1}},
        {"action": "set-statistics", "statistics": {"snapshot-id": 1}},
    ],
)
def test_a_bad_update_changes_nothing(db, client, update):
    db.run("CREATE TABLE t (id int8) USING iceberg")
    before = client.ok("GET", table_path("t"))
    assert client.refused("POST", table_path("t"), {"requirements": [], "updates": [update]}) == (
        400,
        "BadRequestException",
    )
    assert client.ok("GET", table_path("t")) == before
    db.assert_no_stray_file("t")


def test_the_configuration_lists_what_works(db, client):
    endpoints = client.ok("GET", f"config?warehouse={db.name}")["endpoints"]
    assert len(endpoints) == 15
    for endpoint in endpoints:
        method, path = endpoint.split(" /v1/{prefix}/")
        assert client.send(method, path, "{}" if method == "POST" else None).status in (200, 400, 404), endpoint
    assert client.refused("GET", "namespaces/public/views") == (406, "UnsupportedOperationException")
    assert client.refused("GET", "config?warehouse=postgres") == (404, "NoSuchWarehouseException")


def test_files_stay_while_gc_is_off(db, client):
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS id")
    client.ok("POST", table_path("t"), set_property("gc.enabled", "false"))
    db.run("UPDATE t SET id = 2")
    files = db.stored_files()
    db.tidy()
    fails(db, "CALL firn.purge('t')", "55000")
    assert len(db.iceberg("t").snapshots()) >= 2
    db.run("DROP TABLE t")
    wait_until(lambda: db.tidy() or not db.rows("TABLE firn.dropped_tables"))
    assert files <= db.stored_files()


@pytest.mark.parametrize("codec", ["lz4", "brotli"])
def test_another_engines_codec_is_used(db, client, codec):
    table = client.catalog().create_table("public.t", IDS)
    table.transaction().set_properties({"write.parquet.compression-codec": codec}).commit_transaction()
    table.append(rows(1))
    db.run("ALTER TABLE t ADD more int; INSERT INTO t VALUES (2); ALTER TABLE t ADD PRIMARY KEY (id)")
    assert db.rows("TABLE t ORDER BY 1") == db.iceberg_rows("t") == [(1, "a", None), (2, None, None)]
    codecs = {pa.parquet.read_metadata(file).row_group(0).column(0).compression for file in db.parquet_files()}
    assert codecs == {codec.upper()}


def test_a_table_that_is_taken_away_has_all_its_rows_for_good(db, cluster):
    leaving = Database(cluster, f"{db.name}_leaving")
    client, writer = RestClient(leaving), leaving.session()
    leaving.run("CREATE TABLE t (id int PRIMARY KEY) USING iceberg; INSERT INTO t VALUES (1)")
    folder = leaving.table_folder("t")
    writer.run("BEGIN; INSERT INTO t VALUES (2)")
    dropping = ThreadPoolExecutor(1).submit(client.ok, "DELETE", table_path("t"))
    wait_until(lambda: leaving.value("SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"))
    writer.run("COMMIT")
    dropping.result()
    leaving.drop()
    assert db.rows("SET firn.file_retention = 0; SELECT * FROM firn.delete_abandoned_tables(%s)", str(folder)) == []
    db.run("CREATE TABLE t () USING iceberg WITH (register_from = %s)", str(max(folder.glob("*/*.metadata.json"))))
    assert db.column("SELECT id FROM t ORDER BY 1") == [1, 2]


def test_only_the_owner_says_how_long_history_is_kept(db, user):
    db.run(f"CREATE TABLE t USING iceberg AS SELECT 1 AS id; GRANT SELECT, INSERT ON t TO {user.role}")
    main = {"ref-name": "main", "type": "branch", "snapshot-id": db.iceberg("t").current_snapshot().snapshot_id}
    update = {"action": "set-snapshot-ref", "max-snapshot-age-ms": 1, **main}
    assert user.refused("POST", table_path("t"), {"requirements": [], "updates": [update]})[0] == 403
