"""Turns a file of the suite into statements, by listening while psql runs it on heap.

The files are psql scripts, with variables, conditions and COPY data. So psql reads them, and talks to the server
through a relay of ours. A recording does not depend on pg_firn, and is kept under build/.
"""

import contextlib
import hashlib
import pickle
import re
import shutil
import socketserver
import subprocess
import tempfile
import threading
from collections import Counter
from contextlib import closing
from socket import SHUT_RDWR, SHUT_WR, socket

from firn_tools.regress import suite, wire
from firn_tools.regress.confinement import confined_script, is_withheld
from firn_tools.regress.servers import DATABASE, Server
from firn_tools.regress.statement import TEMP_SCHEMA_MARK, Statement, without_paths

FOLDER = suite.FOLDER / "recordings"
TEMPLATE = "recorder"
# psql writes OIDs that it has read into later statements. If a replay ever gave out one of those, the statement would
# find an object on that side alone. So recording has its own server, whose OIDs no replay reaches.
FIRST_OID = 1_000_000_000

Session = list[Statement]  # \connect starts another.


class Recorder:
    def __init__(self, heap: Server) -> None:
        heap.skip_to_oid(FIRST_OID)
        self.heap = heap
        self.has_template = False

    def sessions(self, file: str) -> list[Session]:
        path = FOLDER / f"{file}.pickle"
        if not path.exists():
            self._prepare_database(file)
            recorded = _run_psql(suite.script(file), self.heap)
            _give_keys([statement for session in recorded for statement in session])
            FOLDER.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps(recorded))
        sessions: list[Session] = pickle.loads(path.read_bytes())
        return sessions

    def _prepare_database(self, file: str) -> None:
        if file == suite.SETUP:
            return self.heap.start_empty()
        if not self.has_template:
            self.heap.start_empty()
            _run_psql(suite.script(suite.SETUP), self.heap)
            self.heap.keep_as(TEMPLATE)
            self.has_template = True
        self.heap.start_from(TEMPLATE)
        for prerequisite in suite.PREREQUISITES.get(file, []):
            _run_psql(suite.script(prerequisite), self.heap)


def _give_keys(statements: list[Statement]) -> None:
    """A digest of the text, and a count for repeats. What psql may have filled in is left out: OIDs and times."""
    seen: Counter[str] = Counter()
    for statement in statements:
        words = re.sub(r"\d{5,}|'[^']*'(?= [<=] last_(?:seq|idx)_scan)", "0", statement.sql).split()
        digest = hashlib.sha256(wire.encode(" ".join(words))).hexdigest()[:6]
        seen[digest] += 1
        statement.key = digest if seen[digest] == 1 else f"{digest}.{seen[digest]}"


def _run_psql(script: bytes, server: Server) -> list[Session]:
    sessions: list[Session] = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            session: Session = []
            sessions.append(session)
            _relay(self.request, server, session)

    with (
        tempfile.TemporaryDirectory(prefix="relay.") as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/.s.PGSQL.5432", Handler) as relay,
    ):
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        environment = {
            "PATH": folder,  # No program is there.
            "PGHOST": folder,
            "PGCLIENTENCODING": "UTF8",
            "PG_ABS_SRCDIR": str(suite.SUITE),
            "PG_ABS_BUILDDIR": str(server.work_folder),
            "PG_LIBDIR": str(suite.SUITE),
            "PG_DLSUFFIX": ".so",
        }
        # With noexec, \d and its kin send nothing. Their queries hold OIDs, which mean nothing in another database.
        psql = [str(shutil.which("psql")), "-Xq", "--set=ECHO_HIDDEN=noexec", DATABASE, "postgres"]
        ended = subprocess.run(psql, input=confined_script(script), env=environment, cwd=folder, capture_output=True)
        relay.shutdown()
    if ended.returncode != 0:
        raise RuntimeError(f"psql failed:\n{wire.decode(ended.stderr[-1000:])}")
    return sessions


def _relay(client: socket, server: Server, session: Session) -> None:
    with closing(wire.open_socket(server.socket_path)) as backend:
        replies = threading.Thread(target=_relay_replies, args=[backend, client, session])
        replies.start()
        with contextlib.suppress(ConnectionError):
            _relay_requests(client, backend, server, session)
        backend.shutdown(SHUT_WR)
        replies.join()


def _relay_requests(client: socket, backend: socket, server: Server, session: Session) -> None:
    stream = client.makefile("rb")
    backend.sendall(wire.message(b"", wire.read_body(stream)))  # The startup message has no kind.
    pending, copied = Statement(), bytearray()
    for kind, body in wire.messages(stream):
        request = wire.message(kind, body)
        match kind:
            case b"Q":  # Query
                sql = without_paths(wire.decode(body[:-1]), server)
                session.append(Statement(re.sub(r"\bpg_temp_\d+\b", TEMP_SCHEMA_MARK, sql)))
                if is_withheld(session[-1].sql):
                    request = wire.query("")
            case b"d":  # CopyData
                copied += body
            case b"c" | b"f":  # CopyDone, CopyFail
                session[-1].copy_inputs.append(bytes(copied))
                copied.clear()
            case _:  # The extended protocol, up to a Sync; or a FunctionCall.
                pending.extended += request
                if kind == b"P":  # Parse
                    pending.sql += wire.decode(body.split(b"\0")[1]) + ";"
                    if is_withheld(pending.sql):
                        continue
                if kind in (b"S", b"F"):
                    session.append(pending)
                    pending = Statement()
        backend.sendall(request)


def _relay_replies(backend: socket, client: socket, session: Session) -> None:
    """Each statement's reply ends in ReadyForQuery, and so does the startup."""
    answering, sqlstate = -1, None
    with contextlib.suppress(OSError):
        for kind, body in wire.messages(backend.makefile("rb")):
            if kind == b"E":
                sqlstate = wire.parse_report(body).sqlstate
            elif kind == b"Z":
                if answering >= 0:
                    session[answering].sqlstate = sqlstate
                answering, sqlstate = answering + 1, None
            client.sendall(wire.message(kind, body))
        client.shutdown(SHUT_RDWR)
