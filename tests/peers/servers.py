"""Other projects' servers, on loopback."""

import socket
import subprocess
from contextlib import contextmanager

from harness import wait_until


@contextmanager
def serving(command, port, folder):
    def is_listening():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with open(folder / "log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(is_listening)
        yield
    finally:
        process.kill()
        process.wait()
