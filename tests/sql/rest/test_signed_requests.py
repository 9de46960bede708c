"""A catalog like Glue's: it checks each request's SigV4 signature, and stages no table. Behind it is our own."""

import hashlib
import hmac
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote

import pytest

from harness import fails
from rest_client import RestClient

KEY_ID, SECRET_KEY, SESSION_TOKEN = "AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", "session/token+="


def signature(method, target, headers, body, scope):
    """By AWS's "Create a signed AWS API request". For every service but S3, the path is encoded a second time."""
    path, _, query = target.partition("?")
    pairs = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in parse_qsl(query))
    lines = [method, quote(path), "&".join(map("=".join, pairs))]
    lines += [*(f"{name}:{value}" for name, value in headers.items()), "", ";".join(headers)]
    canonical = "\n".join([*lines, hashlib.sha256(body).hexdigest()])
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"AWS4{SECRET_KEY}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


@pytest.mark.parametrize(
    ("method", "target", "expected"),
    [
        ("GET", "/", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"),
        ("POST", "/", "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"),
        ("GET", "/example space/", "652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741"),
        ("GET", "/?ሴ=bar", "2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04"),
    ],
)
def test_this_judge_agrees_with_the_test_vectors_of_aws(method, target, expected):
    headers = {"host": "example.amazonaws.com", "x-amz-date": "20150830T123600Z"}
    assert signature(method, target, headers, b"", "20150830/us-east-1/service/aws4_request") == expected


class Gateway(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def is_signed(self, body):
        credential = rf"{KEY_ID}/(\d+/eu-west-1/glue/aws4_request)"
        pattern = rf"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders=(.*), Signature=(.*)"
        scope, names, given = re.fullmatch(pattern, self.headers["Authorization"]).groups()
        signed = {name: self.headers[name] for name in names.split(";")}
        return signed["x-amz-security-token"] == SESSION_TOKEN and given == signature(
            self.command, self.path, signed, body, scope
        )

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if not self.is_signed(body):
            status, answer = 403, {"message": "The request signature we calculated does not match"}
        elif body and json.loads(body).get("stage-create"):
            status, answer = 400, {"error": {"message": "Stage create is not supported"}}
        else:
            status, answer, _ = self.server.client.send(self.command, self.path.removeprefix("/v1/"), body or None)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET


def test_a_catalog_that_wants_signatures(db, new_database):
    theirs = new_database()
    theirs.run('CREATE SCHEMA "my sales"')
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        gateway.client = RestClient(theirs)
        threading.Thread(target=gateway.serve_forever, args=[0.01], daemon=True).start()
        db.run(
            f"""CREATE SERVER glue FOREIGN DATA WRAPPER iceberg_catalog OPTIONS (
                    rest_endpoint 'http://127.0.0.1:{gateway.server_port}',
                    signing_name 'glue', signing_region 'eu-west-1')"""
        )
        create = f"""CREATE TABLE t (id int) USING iceberg WITH (catalog = 'glue', catalog_name = '{theirs.name}',
                     catalog_namespace = 'my sales', catalog_table_name = 'arn:é/1')"""
        assert "access_key_id" in fails(db, create, "42704").message_hint
        db.run(
            f"""CREATE USER MAPPING FOR PUBLIC SERVER glue OPTIONS (
                    access_key_id '{KEY_ID}', secret_access_key 'wrong', session_token '{SESSION_TOKEN}')"""
        )
        assert "signature" in fails(db, create, "42501").message_detail
        db.run(f"ALTER USER MAPPING FOR PUBLIC SERVER glue OPTIONS (SET secret_access_key '{SECRET_KEY}')")
        db.run(f"{create}; INSERT INTO t VALUES (1), (2)")
        db.run("DELETE FROM t WHERE id = 1")
        assert db.rows("TABLE t") == theirs.rows('TABLE "my sales"."arn:é/1"') == [(2,)]
        gateway.shutdown()
