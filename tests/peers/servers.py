"""Other projects' servers, on loopback."""

import functools
import subprocess
from contextlib import contextmanager
from pathlib import Path

from firn_tools.cluster import ROOT, free_port
from firn_tools.waiting import is_listening, wait_until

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
    def is_up():
        assert process.poll() is None, (folder / "log").read_text()
        return is_listening(port)

    with open(folder / "log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(is_up)
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def java_rest_server(folder):
    """Yields its URL."""
    port = free_port()
    with serving([*java_command("RestServer.java"), str(port), folder], port, folder):
        yield f"http://127.0.0.1:{port}"
