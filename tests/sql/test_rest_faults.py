"""A mock REST catalog, for what a real one does not do on demand. tests/peers has the real one."""

import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import IntegerType, LongType

from firn_tools.cluster import running_cluster
from firn_tools.faulty_proxy import running_proxy
from firn_tools.minio_server import make_certificate, running_minio
from firn_tools.rest import rest_settings
from harness import Database, fails, wait_until
from rest_client import RestClient

SECRET = "s3cr3t&more"
ATTACH = """CREATE TABLE t () USING iceberg WITH (catalog = 'lake', read_only = true, catalog_name = 'ware house',
            catalog_namespace = 'a.b', catalog_table_name = 'x/y')"""


class Catalog(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if status == 304 else json.dumps(body).encode())
        self.server.statuses.append(status)

    def redirects(self):
        if self.path.startswith("/old/"):
            self.answer(307, {}, Location=self.server.moved_to + self.path.removeprefix("/old"))
        return self.path.startswith("/old/")

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.redirects():
            return None
        if (form["grant_type"], form["client_id"], form["client_secret"]) != (["client_credentials"], ["me"], [SECRET]):
            return self.answer(401, {"error": "invalid_client", "error_description": f"not {form['client_secret']}"})
        self.server.tokens.append(f"token-{len(self.server.tokens)}")
        self.answer(200, {"access_token": self.server.tokens[-1], "expires_in": self.server.lifetime})

    def do_GET(self):
        server = self.server
        if self.redirects():
            return None
        if server.faults:
            fault = server.faults.pop()
            return self.answer(fault, {}) if fault else self.connection.close()
        if self.headers["Authorization"] != f"Bearer {server.tokens[-1]}":
            return self.answer(401, {"error": {"message": "who are you"}})
        if self.path == "/v1/config?warehouse=ware%20house":
            return self.answer(200, {"defaults": {"prefix": "no"}, "overrides": {"prefix": "in/here"}})
        if self.path != "/v1/in/here/namespaces/a%1Fb/tables/x%2Fy?snapshots=refs":
            return self.answer(404, {"error": {"message": f"no {self.path}"}})
        etag = {"ETag": f'"{server.table.metadata_location}"'} if server.has_etags else {}
        if etag and self.headers["If-None-Match"] == etag["ETag"]:
            return self.answer(304, None)
        extra = server.leases.pop(0) if len(server.leases) > 1 else server.leases[0]
        assert self.headers["X-Iceberg-Access-Delegation"] == "vended-credentials"
        metadata = json.loads(server.table.metadata.model_dump_json())
        self.answer(200, {"metadata-location": server.table.metadata_location, "metadata": metadata, **extra}, **etag)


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
        server.statuses, server.moved_to, server.has_etags = [], "", False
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


def test_redirects_are_followed_but_credentials_stay_with_their_host(db, catalog):
    connect(db, catalog)
    db.run(f"ALTER SERVER lake OPTIONS (SET rest_endpoint 'http://127.0.0.1:{catalog.server_port}/old'); {ATTACH}")
    assert db.value("SELECT sum(id) FROM t") == 3
    assert catalog.statuses == [307, 200] * (len(catalog.statuses) // 2)
    with running_proxy(f"http://127.0.0.1:{catalog.server_port}") as elsewhere, elsewhere.faults(None) as seen:
        catalog.moved_to = elsewhere.url
        assert "307" in fails(db, "TABLE t", "58030").message_detail
    assert 401 in catalog.statuses and all(request.startswith("GET") for request, _ in seen)


def test_an_unchanged_table_is_not_sent_again(db, catalog):
    catalog.has_etags = True
    connect(db, catalog, "token 'fixed'")
    db.run(ATTACH)
    for total, status in ((3, 304), (10, 200), (10, 304)):
        if status == 200:
            catalog.table.append(pa.table({"id": [7]}))
        assert (db.value("SELECT sum(id) FROM t"), catalog.statuses[-1]) == (total, status)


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


def test_vended_credentials_write_a_remote_table(tmp_path):
    """The catalog is our own, behind a gateway that adds the credentials. The writer's server has none."""

    class Vending(Catalog):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, answer, _ = client.send(self.command, self.path.removeprefix("/v1/"), body or None)
            self.answer(status, {**answer, "config": minio.pyiceberg_properties})

        do_POST = do_GET

    settings = {**rest_settings(), "firn.default_location_prefix": "s3://lake/w"}
    with (
        running_minio(tmp_path / "minio", "lake") as minio,
        running_cluster(tmp_path / "theirs", settings, minio.environment) as theirs,
        running_cluster(tmp_path / "ours", environment={**minio.environment, "AWS_SECRET_ACCESS_KEY": "none"}) as ours,
        ThreadingHTTPServer(("127.0.0.1", 0), Vending) as gateway,
    ):
        gateway.statuses, other, db = [], Database(theirs, "other"), Database(ours, "vended")
        client = RestClient(other)
        threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        connect(db, gateway, "token 'unused'")
        db.run("CREATE TABLE t USING iceberg WITH (catalog = 'lake') AS SELECT generate_series(1, 20000) AS id")
        db.run("ALTER TABLE t ADD n int; DELETE FROM t WHERE id > 2")
        assert db.rows("TABLE t ORDER BY 1") == other.rows("TABLE t ORDER BY 1") == [(1, None), (2, None)]
        stored = {name for name in minio.objects() if name.endswith(".parquet")}
        db.run("BEGIN; INSERT INTO t SELECT generate_series(1, 20000); ROLLBACK")
        wait_until(lambda: {name for name in minio.objects() if name.endswith(".parquet")} == stored)
        gateway.shutdown()


def test_a_vended_azure_token_is_sent(catalog, tmp_path):
    class Azure(Catalog):
        def do_GET(self):
            tokens.add(self.headers["Authorization"])
            self.answer(403, {})

        do_HEAD = do_GET

    tokens, certificate = set(), make_certificate(tmp_path / "tls")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_name("private.key"))
    folder = "abfss://box@acme.dfs.core.windows.net/t"
    catalog.table.metadata = catalog.table.metadata.model_copy(update={"location": folder})
    for snapshot in catalog.table.metadata.snapshots:
        snapshot.__dict__["manifest_list"] = f"{folder}/metadata/list.avro"
    catalog.table.metadata_location, catalog.leases = (
        f"{folder}/metadata/1.metadata.json",
        [{"config": {"adls.token": "vended"}}],
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Azure) as azure:
        azure.socket, azure.statuses = tls.wrap_socket(azure.socket, server_side=True), []
        threading.Thread(target=azure.serve_forever, args=[0.01], daemon=True).start()
        connection = f"AccountName=acme;AccountKey=b3du;BlobEndpoint=https://127.0.0.1:{azure.server_port}/acme"
        environment = {"AZURE_STORAGE_CONNECTION_STRING": connection, "SSL_CERT_FILE": str(certificate)}
        with running_cluster(tmp_path / "cluster", environment=environment) as cluster:
            db = Database(cluster, "azure")
            connect(db, catalog, "token 'fixed'")
            fails(db, f"{ATTACH}; TABLE t", "42501")
        azure.shutdown()
    assert tokens == {"Bearer vended"}
