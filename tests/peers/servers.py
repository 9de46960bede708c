"""Other projects' servers, on loopback."""

import functools
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from firn_tools.cluster import ROOT
from harness import wait_until

HERE = Path(__file__).parent


@functools.cache
def class_path(folder=HERE):
    """The libraries of that folder's pom.xml."""
    jars = ROOT / f"build/{folder.name}-jars"
    subprocess.run(
        ["mvn", "--quiet", "dependency:copy-dependencies", f"-DoutputDirectory={jars}"], cwd=folder, check=True
    )
    return f"{jars}/*"


def java_command(source):
    """Runs a program of this folder."""
    return ("java", "-cp", class_path(), HERE / source)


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
