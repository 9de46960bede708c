"""A mock REST catalog, for what a real one does not do on demand. tests/peers has the real one."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import IntegerType, LongType

from firn_tools.cluster import running_cluster
from firn_tools.minio_server import running_minio
from harness import Database, fails

SECRET = "s3cr3t&more"
ATTACH = """CREATE TABLE t () USING iceberg WITH (catalog = 'lake', read_only = true, catalog_name = 'ware house',
            catalog_namespace = 'a.b', catalog_table_name = 'x/y')"""


class Catalog(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if (form["grant_type"], form["client_id"], form["client_secret"]) != (["client_credentials"], ["me"], [SECRET]):
            return self.answer(401, {"error": "invalid_client", "error_description": f"not {form['client_secret']}"})
        self.server.tokens.append(f"token-{len(self.server.tokens)}")
        self.answer(200, {"access_token": self.server.tokens[-1], "expires_in": self.server.lifetime})

    def do_GET(self):
        server = self.server
        if server.faults:
            fault = server.faults.pop()
            return self.answer(fault, {}) if fault else self.connection.close()
        if self.headers["Authorization"] != f"Bearer {server.tokens[-1]}":
            return self.answer(401, {"error": {"message": "who are you"}})
        if self.path == "/v1/config?warehouse=ware%20house":
            return self.answer(200, {"defaults": {"prefix": "no"}, "overrides": {"prefix": "in/here"}})
        if self.path != "/v1/in/here/namespaces/a%1Fb/tables/x%2Fy":
            return self.answer(404, {"error": {"message": f"no {self.path}"}})
        extra = server.leases.pop(0) if len(server.leases) > 1 else server.leases[0]
        assert self.headers["X-Iceberg-Access-Delegation"] == "vended-credentials"
        metadata = json.loads(server.table.metadata.model_dump_json())
        self.answer(200, {"metadata-location": server.table.metadata_location, "metadata": metadata, **extra})


def new_table(folder, warehouse, **properties):
    catalog = SqlCatalog("mock", uri=f"sqlite:///{folder}/catalog.db", warehouse=warehouse, **properties)
    catalog.create_namespace("a")
    table = catalog.create_table("a.t", pa.schema({"id": pa.int64()}))
    table.append(pa.table({"id": [1, 2]}))
    return table


@pytest.fixture
def catalog(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Catalog) as server:
        server.tokens, server.faults, server.leases, server.lifetime = ["fixed"], [], [{}], 3600
        server.table = new_table(tmp_path, f"file://{tmp_path}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def connect(db, catalog, credentials=f"client_id 'me', client_secret '{SECRET}'"):
    db.run(
        f"""CREATE SERVER lake TYPE 'rest' FOREIGN DATA WRAPPER iceberg_catalog
                OPTIONS (rest_endpoint 'http://127.0.0.1:{catalog.server_port}');
            CREATE USER MAPPING FOR CURRENT_USER SERVER lake OPTIONS ({credentials})"""
    )


def test_a_token_is_reused_and_renewed(db, catalog):
    connect(db, catalog)
    db.run(ATTACH)
    assert db.value("SELECT sum(id) FROM t") == 3
    assert len(catalog.tokens) == 2
    catalog.tokens.append("revokes the last")
    catalog.lifetime = 0
    for issued in (4, 5):  # For the refusal, and then because it has run out.
        assert db.value("SELECT sum(id) FROM t") == 3
        assert len(catalog.tokens) == issued


def test_passing_faults_are_retried_and_lasting_ones_reported(db, catalog):
    connect(db, catalog, "token 'fixed'")
    catalog.faults = [503, 429, None]
    db.run(ATTACH)
    for faults, code in (([403], "42501"), ([404], "42P01"), ([401], "28000"), ([500] * 5, "58030"), ([200], "58030")):
        catalog.faults = faults
        fails(db, "TABLE t", code)
        assert db.value("SELECT sum(id) FROM t") == 3


def test_a_widened_column_names_an_option_that_the_table_has(db, catalog):
    connect(db, catalog, "token 'fixed'")
    with catalog.table.update_schema() as schema:
        schema.add_column("n", IntegerType())
    db.run(ATTACH)
    with catalog.table.update_schema() as schema:
        schema.update_column("n", LongType())
    assert "(SET catalog_table_name" in fails(db, "TABLE t", "42804").message_hint
    db.run("ALTER FOREIGN TABLE t OPTIONS (SET catalog_table_name 'x/y')")
    assert db.rows("TABLE t ORDER BY 1") == [(1, None), (2, None)]


def test_no_secret_shows_in_an_error(db, catalog):
    connect(db, catalog, "client_id 'me', client_secret 'wrong-secret'")
    error = fails(db, ATTACH, "28000")
    assert "user mapping" in error.message_hint
    assert "wrong-secret" not in f"{error.message_primary} {error.message_detail} {db.cluster.log()}"


def test_mistakes_and_privileges(db, catalog):
    connect(db, catalog, "token 'fixed'")
    fails(db, ATTACH.replace("'lake'", "'lack'"), "42704")
    fails(db, ATTACH.replace("true", "false"), "0A000")
    fails(db, ATTACH.replace("catalog_name ", "catalog_nam "), "22023")
    fails(db, "CREATE SERVER s FOREIGN DATA WRAPPER iceberg_catalog OPTIONS (rest_endpoint 'file:///x')", "22023")
    fails(db, "ALTER SERVER lake OPTIONS (ADD client_secret 'x')", "22023")
    role = f"{db.name}_reader"
    db.run(f"CREATE ROLE {role}; GRANT ALL ON SCHEMA public TO {role}; SET ROLE {role}")
    fails(db, ATTACH, "42501")
    fails(
        db, "CREATE SERVER s FOREIGN DATA WRAPPER iceberg_catalog OPTIONS (rest_endpoint 'http://127.0.0.1')", "42501"
    )
    db.run(f"RESET ROLE; DROP SERVER lake CASCADE; GRANT firn_read TO {role}; SET ROLE {role}")
    connect(db, catalog, "token 'fixed'")
    assert "pg_read_server_files" in fails(db, ATTACH, "42501").message_hint
    db.run(f"RESET ROLE; DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


def test_vended_credentials_serve_their_table_alone_and_are_renewed(catalog, tmp_path):
    with running_minio(tmp_path / "minio", "lake") as minio:
        catalog.table = new_table(tmp_path / "minio", "s3://lake/w", **minio.pyiceberg_properties)
        good, bad = minio.pyiceberg_properties, {**minio.pyiceberg_properties, "s3.secret-access-key": "revoked"}
        expired = {**bad, "s3.session-token-expires-at-ms": str(int(time.time() * 1000))}
        by_prefix = [{"prefix": "s3://", "config": bad}, {"prefix": "s3://lake/w", "config": good}]
        catalog.leases = [{"config": expired}, {"config": bad}, {"config": bad, "storage-credentials": by_prefix}]
        environment = {**minio.environment, "AWS_SECRET_ACCESS_KEY": "the server has none"}
        with running_cluster(tmp_path / "cluster", environment=environment) as cluster:
            db = Database(cluster, "vended")
            connect(db, catalog, "token 'fixed'")
            db.run(ATTACH)
            assert db.value("SELECT sum(id) FROM t") == 3
            assert len(catalog.leases) == 1
            fails(
                db, "CREATE FOREIGN TABLE f () SERVER firn OPTIONS (path %s)", "42501", catalog.table.metadata_location
            )
            db.drop()
