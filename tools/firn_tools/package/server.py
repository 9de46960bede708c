"""The PostgreSQL server that a package is built for."""

import hashlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from firn_tools.apt import Apt
from firn_tools.cluster import ROOT

MAJOR_VERSIONS = range(15, 19)


@dataclass(frozen=True)
class Server:
    name: str
    headers: Path

    @property
    def version(self) -> str:
        """Such as 15.18. The library may use what that minor version added."""
        number = int(re.findall(r"#define PG_VERSION_NUM (\d+)", (self.headers / "pg_config.h").read_text())[0])
        return f"{number // 10000}.{number % 10000}"

    @property
    def major(self) -> int:
        return int(self.version.split(".")[0])

    def build(self) -> Path:
        """Returns the folder with the library and the engine."""
        if self.major not in MAJOR_VERSIONS:
            raise SystemExit(f"pg_firn supports PostgreSQL 15 to 18, not {self.version}.")
        is_default = self.headers.resolve().is_relative_to((ROOT / ".env").resolve())
        arguments = [] if is_default else ["--server", self.name, str(self.headers)]
        subprocess.run([ROOT / "scripts/build", *arguments], check=True)
        return ROOT / ("build/stage/lib" if is_default else f"build/servers/{self.name}/lib")


def server_of(pg_config: str) -> Server:
    if not shutil.which(pg_config):
        raise SystemExit(f"There is no program {pg_config}. Set PG_CONFIG to the server's pg_config.")
    headers = Path(subprocess.check_output([pg_config, "--includedir-server"], text=True).strip())
    if not (headers / "postgres.h").is_file():
        raise SystemExit(f"{headers} lacks the server's headers. Install its package for development.")
    return Server("at-" + hashlib.sha256(bytes(headers)).hexdigest()[:8], headers)


def debians_server(major: str | None) -> Server:
    """That of the system's apt sources: the distribution's own, unless a major version is named."""
    if not shutil.which("apt-get"):
        raise SystemExit(
            "A .deb is built on Debian. For a tarball alone, run: make package PG_CONFIG=/path/to/pg_config"
        )
    folder = ROOT / "build/debian"
    apt = Apt(folder / "apt")
    try:
        major = major or re.findall(r"postgresql-(\d+)", " ".join(apt.dependencies("postgresql")))[0]
        unpacked = folder / major
        if not unpacked.exists():
            unpack_headers(apt, major, unpacked)
    except LookupError as error:
        raise SystemExit(f"apt has no headers of that PostgreSQL: {error}") from None
    return Server(f"debian-{major}", unpacked / f"usr/include/postgresql/{major}/server")


def unpack_headers(apt: Apt, major: str, into: Path) -> None:
    """Those of the installed server, while apt has them, so that the package does not force an upgrade of it."""
    package = f"postgresql-server-dev-{major}"
    query = ["dpkg-query", "--show", "--showformat=${Version}", f"postgresql-{major}"]
    installed = subprocess.run(query, capture_output=True, text=True).stdout
    try:
        apt.unpack(f"{package}={installed}" if installed else package, into)
    except LookupError:
        apt.unpack(package, into)
