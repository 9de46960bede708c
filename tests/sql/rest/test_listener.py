"""The REST catalog's port: TLS, limits, bad clients, and a standby's."""

import http.client
import os
import re
import select
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from firn_tools.cluster import free_port
from firn_tools.minio_server import make_certificate
from firn_tools.rest import rest_settings
from firn_tools.waiting import is_listening
from harness import BUFFERED, Database, checked_cluster, fails, in_parallel, wait_until
from rest_client import RestClient, table_path

COMMENT = {"requirements": [], "updates": [{"action": "set-properties", "updates": {"comment": "x"}}]}
WAITING_WORKERS = (
    "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pg_firn REST worker' AND wait_event_type = 'Lock'"
)


def status_for(client, raw):
    with socket.create_connection(("127.0.0.1", client.port)) as connection:
        connection.sendall(raw)
        return int(connection.makefile("rb").readline().split()[1])


def test_requests_past_the_limits_are_refused_before_they_are_read(client):
    post = f"POST /v1/namespaces HTTP/1.1\r\nAuthorization: Bearer {client.secret}\r\n".encode()
    assert status_for(client, post + b"Content-Length: 8388609\r\n\r\n") == 413
    assert status_for(client, post + b"Transfer-Encoding: chunked\r\n\r\n900000\r\n") == 413
    assert status_for(client, post + b"X: " + b"x" * 20_000) == 431
    assert status_for(client, b"POST /v1/namespaces HTTP/1.1\r\nContent-Length: 8000000\r\n\r\n") == 401
    assert status_for(client, b"POST /v1/oauth/tokens HTTP/1.1\r\nContent-Length: 9000\r\n\r\n") == 413
    assert status_for(client, b"\x16\x03\x01 is not HTTP\r\n\r\n") == 400
    assert status_for(client, post + b"Content-Length: 2\r\nExpect: 100-continue\r\n\r\n") == 100
    for body in (
        "[" * 1_000_000,
        "[" + "0," * 600_000 + "0]",
        "{",
        "[]",
        '{"namespace": 1}',
        b'{"namespace": ["\xff"]}',
    ):
        assert client.refused("POST", "namespaces", body) == (400, "BadRequestException")
    client.ok("GET", "config")


def test_a_client_that_drips_its_header_is_cut_off_and_delays_nobody(client):
    def is_cut_off():
        client.ok("GET", "config")
        try:
            slow.sendall(b"x")
            return bool(select.select([slow], [], [], 0.2)[0]) and slow.recv(1) == b""
        except ConnectionError:
            return True

    with socket.create_connection(("127.0.0.1", client.port)) as slow:
        slow.sendall(b"GET /v1/config HTTP/1.1\r\nX: ")
        wait_until(is_cut_off)


def test_strangers_who_say_nothing_keep_nobody_out(client):
    known = http.client.HTTPConnection("127.0.0.1", client.port)

    def ask():
        known.request("GET", "/v1/config", headers={"Authorization": f"Bearer {client.secret}"})
        return known.getresponse().read()

    first = ask()
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", client.port))) for _ in range(300)]
        client.ok("GET", "config")
        assert silent[0].recv(1) == b""
        assert ask() == first


def test_a_role_that_waits_for_locks_leaves_a_worker_for_others(db, client, user):
    db.run("CREATE TABLE t (id int) USING iceberg")
    db.run("BEGIN; LOCK t")
    client.ok("GET", "config")
    observer = db.session()
    with ThreadPoolExecutor(4) as pool:
        commits = [pool.submit(client.send, "POST", table_path("t"), COMMENT) for _ in range(4)]
        wait_until(lambda: observer.value(WAITING_WORKERS) == 2)
        user.ok("GET", "config")
        assert observer.value(WAITING_WORKERS) == 2
        db.run("COMMIT")
        assert {commit.result().status for commit in commits} <= {200, 409}
    assert db.value("SELECT obj_description('t'::regclass)") == "x"


@pytest.mark.parametrize(("setting", "status"), [("firn.rest_timeout = 1", 503), ("lock_timeout = 10", 409)])
def test_a_request_that_takes_too_long_is_cancelled(db, user, setting, status):
    db.run(f"CREATE TABLE t (id int) USING iceberg; ALTER TABLE t OWNER TO {user.role}")
    db.run(f"ALTER ROLE {user.role} SET {setting}")
    db.run("BEGIN; LOCK t")
    assert user.refused("POST", table_path("t"), COMMENT)[0] == status
    db.run("COMMIT")
    user.ok("POST", table_path("t"), COMMENT)


def test_more_roles_than_workers(db):
    for i in range(6):
        db.run(f"CREATE ROLE {db.name}_{i} LOGIN; CREATE SCHEMA s{i} AUTHORIZATION {db.name}_{i}")

    def lists(i, client):
        return all(client.ok("GET", "namespaces")["namespaces"] == [["public"], [f"s{i}"]] for _ in range(10))

    clients = [RestClient(db, f"{db.name}_{i}") for i in range(6)]
    assert all(in_parallel(*(lambda i=i: lists(i, clients[i]) for i in range(6))))


def test_the_listener_and_its_workers_may_be_killed(db, client):
    def pid():
        return int(re.findall(r"started firn-rest with process id (\d+)", db.cluster.log())[-1])

    client.ok("GET", "config")
    killed = pid()
    os.kill(killed, signal.SIGKILL)
    wait_until(lambda: pid() != killed and is_listening(client.port))
    client.ok("GET", "config")
    db.run("CREATE TABLE t (id int) USING iceberg")
    db.run("BEGIN; LOCK t")
    commit, observer = ThreadPoolExecutor(1).submit(client.refused, "POST", table_path("t"), COMMENT), db.session()
    wait_until(lambda: observer.value(WAITING_WORKERS) == 1)
    observer.run(WAITING_WORKERS.replace("count(*)", "pg_terminate_backend(pid)"))
    assert commit.result() == (500, "CommitStateUnknownException")
    db.run("COMMIT")
    client.ok("POST", table_path("t"), COMMENT)


def test_it_is_off_at_first_and_needs_tls_beyond_loopback(tmp_path):
    def configure(**settings):
        for name, value in settings.items():
            db.run(f"ALTER SYSTEM SET firn.rest_{name} = %s", str(value))
        db.run("SELECT pg_reload_conf()")

    def status_over_tls(certificate):
        trust = ssl.create_default_context(cafile=certificate)
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=trust)
        try:
            connection.request("GET", "/v1/config", headers={"Authorization": f"Bearer {secret}"})
            return connection.getresponse().status
        except OSError:
            return None

    with checked_cluster(tmp_path / "cluster", {"fsync": "off"}) as cluster:
        db, port = cluster.connect(), free_port()
        secret = db.value("SELECT firn.create_rest_secret('postgres')")
        assert "firn-rest" not in cluster.log()
        for address in ("8181", "localhost:0", "http://localhost:8181"):
            fails(db, "ALTER SYSTEM SET firn.rest_listen = %s", "22023", address)
        # This address is set aside for documentation, so no machine has it, and nothing could listen there.
        configure(listen=f"192.0.2.1:{port}")
        wait_until(lambda: "without TLS" in cluster.log())
        configure(allow_plain_http="on")
        wait_until(lambda: "could not listen on 192.0.2.1" in cluster.log())
        configure(
            listen=f"127.0.0.1:{port}", cert_file=tmp_path / "tls/public.crt", key_file=tmp_path / "tls/private.key"
        )
        wait_until(lambda: "could not load the certificate" in cluster.log())
        for name in ("old", "renewed"):
            certificate = make_certificate(tmp_path / "tls")
            configure()
            wait_until(lambda certificate=certificate: status_over_tls(certificate) == 200)
            (tmp_path / "tls").rename(tmp_path / name)
        configure(listen="")
        wait_until(lambda: not is_listening(port))


def test_a_standby_serves_reads(db, client, tmp_path):
    db.run(f"CREATE TABLE t (id int8) USING iceberg WITH ({BUFFERED}); INSERT INTO t VALUES (1)")
    db.flush("t")
    backup = ["pg_basebackup", "-d", db.cluster.dsn, "-D", tmp_path / "data", "-c", "fast", "-N", "-R"]
    subprocess.run(backup, check=True)
    with checked_cluster(tmp_path, {"fsync": "off", **rest_settings()}) as standby:
        reader = RestClient(db, secret=client.secret, cluster=standby)
        assert reader.catalog().load_table("public.t").scan().count() == 1
        assert {endpoint.split()[0] for endpoint in reader.ok("GET", "config")["endpoints"]} == {"GET", "HEAD"}
        assert reader.refused("POST", table_path("t"), COMMENT) == (403, "ForbiddenException")
        assert Database(standby, db.name, exists=True).value("SELECT pg_promote()")
        reader.ok("POST", table_path("t"), COMMENT)
