"""Keys as S3 has them, which MinIO does not: with two slashes in a row, and with no folders."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq

from firn_tools.cluster import running_cluster
from firn_tools.faulty_proxy import running_proxy
from firn_tools.minio_server import running_minio
from harness import Database, fails, wait_until


class Bucket(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        content = self.server.objects.get(self.path)
        status, body = (404, b"") if content is None else (200, content)
        if content and self.headers["Range"]:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            status, body = 206, content[first : last + 1]
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


def test_a_key_with_two_slashes_is_read_as_it_is(db, tmp_path):
    pq.write_table(pa.table({"id": [1, 2]}), tmp_path / "a.parquet")
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as bucket:
        bucket.objects = {"/slashes/t//data/a.parquet": (tmp_path / "a.parquet").read_bytes()}
        threading.Thread(target=bucket.serve_forever, args=[0.01], daemon=True).start()
        db.run(
            f"""CREATE SERVER lake FOREIGN DATA WRAPPER firn_store
                    OPTIONS (location 's3://slashes', region 'us-east-1', endpoint 'http://127.0.0.1:{bucket.server_port}');
                CREATE USER MAPPING FOR PUBLIC SERVER lake OPTIONS (access_key_id 'a', secret_access_key 'b');
                CREATE TABLE t () WITH (load_from = 's3://slashes/t//data/a.parquet')"""
        )
        assert db.column("TABLE t") == [1, 2]
        fails(db, "COPY t FROM 's3://slashes/t//data/b.parquet'", "58P01")
        fails(db, "COPY t TO 's3://slashes/t//data/b.parquet'", "22023")
        fails(db, "CREATE TABLE u (id int) USING iceberg WITH (location = 's3://slashes/a//b')", "22023")
        bucket.shutdown()


def test_a_dropped_table_leaves_no_marker_for_its_folders(tmp_path):
    with (
        running_minio(tmp_path / "minio", "lake") as minio,
        running_proxy(minio.url) as proxy,
        running_cluster(
            tmp_path / "cluster", environment={**minio.environment, "AWS_ENDPOINT_URL": proxy.url}
        ) as cluster,
        proxy.faults(None) as seen,
    ):
        db = Database(cluster, "markers")
        db.run("CREATE TABLE t USING iceberg WITH (location = 's3://lake/w') AS SELECT 1 AS id")
        folder = db.value("SELECT folder FROM firn.storage")
        minio.files.create_dir(f"{folder.removeprefix('s3://')}/data", recursive=False)  # As release 0.2 left one.
        db.run("DROP TABLE t")
        wait_until(lambda: db.tidy() or not db.rows("TABLE firn.dropped_tables"))
        assert minio.objects() == set()
        assert [request for request, _ in seen if request.startswith("PUT") and request.endswith("/")] == []
