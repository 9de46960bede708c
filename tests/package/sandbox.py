"""This machine's Debian, in namespaces where changes to it are private and the clone is out of reach."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from firn_tools.cluster import ROOT, Session

SET_UP = """
layers=$1; shift
for folder in usr etc var; do
  mkdir -p "$layers/$folder/upper" "$layers/$folder/work"
  mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$layers/$folder/upper,workdir=$layers/$folder/work" "/$folder"
done
mount -t tmpfs tmpfs /run
for hidden in "$@"; do mount -t tmpfs tmpfs "$hidden"; done
printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d  # No package starts a service.
chmod +x /usr/sbin/policy-rc.d
echo ready
read -r _ || true
"""
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")},
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
}


class Debian:
    def __init__(self, holder, folder):
        self.folder = folder  # Seen from both sides.
        namespaces = f"/proc/{holder.pid}/ns"
        self.enter = ["nsenter", f"--mount={namespaces}/mnt", f"--pid={namespaces}/pid_for_children"]

    def attempt(self, script, *arguments):
        command = [*self.enter, "sh", "-ec", script, "sh", *map(str, arguments)]
        return subprocess.run(command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def run(self, script, *arguments):
        result = self.attempt(script, *arguments)
        assert result.returncode == 0, f"{script}\n{result.stdout}\n{result.stderr}"
        return result.stdout

    def install(self, *packages):
        install = 'apt-get install -y --no-install-recommends "$@"'
        self.run(f"{install} || {{ apt-get update || true; {install}; }}", *packages)

    @contextmanager
    def cluster(self, major, settings):
        cluster = DebianCluster(self, major, settings)
        try:
            yield cluster
            assert "terminated by signal" not in cluster.log()
        finally:
            print(cluster.log())
            self.run("pg_dropcluster --stop $1 firn", major)


class DebianCluster:
    """Made and run by Debian's own tools, on a private socket."""

    def __init__(self, debian, major, settings):
        self.debian, self.major, self.settings = debian, major, {}
        self.socket = debian.folder / "socket"
        self.dsn = f"host={self.socket} port=5499 user=postgres dbname=postgres"
        debian.run('install -d -o postgres -m 700 "$1"', self.socket)
        debian.run('pg_createcluster $1 firn --port 5499 --socketdir "$2" -- --auth=trust', major, self.socket)
        debian.run("echo \"AWS_EC2_METADATA_DISABLED = 'true'\" >>/etc/postgresql/$1/firn/environment", major)
        self.configure({"listen_addresses": "", "fsync": "off", "timezone": "UTC", **settings})

    def configure(self, settings):
        self.settings |= settings
        for name, value in settings.items():
            self.debian.run('pg_conftool $1 firn set "$2" "$3"', self.major, name, value)
        self.debian.run("pg_ctlcluster $1 firn restart", self.major)

    def connect(self):
        return Session(self.dsn)

    def log(self):
        return self.debian.run("cat /var/log/postgresql/postgresql-$1-firn.log", self.major)


@contextmanager
def private_debian(layers):
    """Every process in it ends with it."""
    hidden = [(ROOT / ".env").resolve(), ROOT]
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with (
        tempfile.TemporaryDirectory(prefix="pg_firn.", dir="/tmp") as folder,
        subprocess.Popen(
            [*unshare, "sh", "-ec", SET_UP, "sh", layers, *hidden],
            cwd="/",
            env=ENVIRONMENT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as holder,
    ):
        assert holder.stdout.readline() == b"ready\n"
        os.chmod(folder, 0o755)
        debian = Debian(holder, Path(folder))
        for path in hidden:
            assert debian.run('ls -A "$1" 2>/dev/null || true', path) == ""
        yield debian
