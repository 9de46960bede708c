"""An HTTP proxy on loopback, in front of a MinIO or a catalog of our own."""

import re
import socket
import socketserver
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

Chooser = Callable[[str], str | None]

REFUSALS = {
    "500": (500, "InternalError"),
    "503": (503, "SlowDown"),
    "expired": (400, "ExpiredToken"),
    "denied": (403, "AccessDenied"),
}
DELAY_SECONDS = 0.03


class Handler(socketserver.StreamRequestHandler):
    server: "FaultyProxy"

    def handle(self) -> None:
        with suppress(ConnectionError):
            head = b"".join(iter(lambda: self.rfile.readline().removeprefix(b"\r\n"), b"")).decode()
            if head:
                self.serve(head)

    def serve(self, head: str) -> None:
        if re.search(r"(?im)^expect: 100", head):
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        length = re.search(r"(?im)^content-length: (\d+)", head)
        body = self.rfile.read(int(length[1]) if length else 0)
        if re.search(r"(?im)^transfer-encoding: chunked", head):
            body = self.read_chunks()
        fault = self.server.fault_for(head.split(" HTTP/")[0])
        if fault in REFUSALS:
            status, code = REFUSALS[fault]
            text = f"<Error><Code>{code}</Code><Message>On purpose.</Message></Error>"
            reply = f"HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: {len(text)}\r\n\r\n"
            self.wfile.write((reply if head.startswith("HEAD") else reply + text).encode())
        elif fault == "stall":
            self.rfile.read()  # Until the client gives up.
        elif fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        else:
            time.sleep(DELAY_SECONDS if fault == "delay" else 0)
            send = partial(self.forward, re.sub(r"(?im)^(expect|connection):.*\n", "", head), body)
            if fault == "held":
                self.server.held.append(send)
                return
            if fault == "repeated":
                send()
            answer = send()
            if fault == "held reply":
                self.server.has_answered.set()
                self.rfile.read()
            elif fault != "lost reply":
                self.wfile.write(answer[:-3] if fault == "short body" else answer)

    def read_chunks(self) -> bytes:
        body, size = b"", -1
        while size != 0:
            line = self.rfile.readline()
            size = int(line or b"0", 16)
            body += line + self.rfile.read(size + 2)
        return body

    def forward(self, head: str, body: bytes) -> bytes:
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            target.sendall(head.encode() + b"Connection: close\r\n\r\n" + body)
            return b"".join(iter(lambda: target.recv(1 << 20), b""))


class FaultyProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target_port: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.target_port, self.url = target_port, f"http://127.0.0.1:{self.server_address[1]}"
        self.requests: list[tuple[str, str | None]] = []
        self.held: list[Callable[[], bytes]] = []  # Calling one delivers a request whose client got no answer.
        self.has_answered = threading.Event()  # The target has, but the reply is held until the client gives up.
        self.choose: Chooser | None = None
        self.lock = threading.Lock()

    def fault_for(self, request: str) -> str | None:
        with self.lock:
            fault = self.choose(request) if self.choose else None
            self.requests.append((request, fault))
        return fault

    @contextmanager
    def faults(self, choose: Chooser | None) -> Iterator[list[tuple[str, str | None]]]:
        """`choose` gets a request's method and path, and returns a fault or None. Yields the list of both."""
        self.requests, self.choose = [], choose
        try:
            yield self.requests
        finally:
            self.requests, self.choose = [], None


@contextmanager
def running_proxy(url: str) -> Iterator[FaultyProxy]:
    with FaultyProxy(int(url.rpartition(":")[2])) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy
        proxy.shutdown()
