"""Tables of Iceberg's own REST server, written by pyiceberg."""

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.types import LongType
from servers import java_rest_server

from firn_tools.cluster import running_cluster
from harness import Database, fails


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with java_rest_server(tmp_path_factory.mktemp("rest")) as url:
        yield url


@pytest.mark.parametrize("credentials", ["client_id 'me', client_secret 'secret'", "token 'token'"])
def test_each_transaction_sees_the_latest_commit(endpoint, tmp_path, credentials):
    level = credentials.split()[0]
    catalog = RestCatalog("rest", uri=endpoint)
    catalog.create_namespace(("sales", level))
    table = catalog.create_table(("sales", level, "my orders"), pa.schema({"id": pa.int64(), "k": pa.string()}))
    table.append(pa.table({"id": [1, 2], "k": ["a", "b"]}))
    with running_cluster(tmp_path) as cluster:
        db = Database(cluster, "rest")
        db.run(
            f"""CREATE SERVER lake FOREIGN DATA WRAPPER iceberg_catalog OPTIONS (rest_endpoint '{endpoint}');
                CREATE USER MAPPING FOR PUBLIC SERVER lake OPTIONS ({credentials});
                CREATE TABLE t () USING iceberg WITH (catalog = 'lake', read_only = true, catalog_name = 'rest',
                    catalog_namespace = 'sales.{level}', catalog_table_name = 'my orders')"""
        )
        assert db.rows("BEGIN; TABLE t") == [(1, "a"), (2, "b")]
        table.append(pa.table({"id": [3], "k": ["c"]}))
        table.delete("id = 1")
        assert db.value("SELECT sum(id) FROM t") == 3
        assert db.value("COMMIT; SELECT sum(id) FROM t") == 5
        assert db.files_scanned("SELECT * FROM t WHERE id = 3") == 1

        table.update_schema().rename_column("k", "kind").add_column("n", LongType()).commit()
        assert db.column("SELECT k FROM t ORDER BY id") == ["b", "c"]
        db.run("ALTER TABLE t OPTIONS (SET catalog_table_name 'my orders')")
        assert db.rows("SELECT kind, n FROM t ORDER BY id") == [("b", None), ("c", None)]

        for write in ("INSERT INTO t VALUES (9)", "UPDATE t SET id = 0", "DELETE FROM t", "TRUNCATE t"):
            fails(db, write, "0A000")
        fails(db, "CREATE TABLE absent () USING iceberg WITH (catalog = 'lake', read_only = true)", "42P01")
        db.run("COMMENT ON TABLE t IS 'theirs'; CREATE TABLE ours (); DROP TABLE t, ours")
        assert table.scan().count() == 2
        db.drop()
