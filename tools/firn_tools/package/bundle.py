"""A folder with all that a server needs. It works wherever it is put, and with no conda.

lib/         pg_firn.so, firn-engine, firn-rest, and those programs' libraries in firn-engine.libs/
extension/   the control file and the scripts
doc/         the manual and the licences
install.sh   copies those three into a server's folders
"""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from firn_tools.cluster import ROOT
from firn_tools.package.licences import copy_licences, packages_of
from firn_tools.package.server import Server

ENVIRONMENT = (ROOT / ".env").resolve()
PROGRAMS = ("firn-engine", "firn-rest")
LIBRARIES = "firn-engine.libs"
# Conda writes the environment's path into libraries. On another machine, anyone might be able to create that folder.
SAFE_PREFIX = b"/etc/pg_firn"
SYSTEM_CERTIFICATES = b"/etc/ssl/certs/ca-certificates.crt"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    server: Server
    glibc: str  # The oldest that it runs on.


def release() -> str:
    return str(re.findall(r"default_version = '(.*)'", (ROOT / "src/postgres/sql/pg_firn.control").read_text())[0])


def libraries_of(program: Path) -> list[Path]:
    """Those from the environment, which is all but glibc's."""
    listing = subprocess.check_output(["ldd", program], text=True)
    if "not found" in listing:
        raise SystemExit(f"{program} lacks a library:\n{listing}")
    paths = [Path(path) for path in re.findall(r"=> (.*) \(0x", listing)]
    return [path for path in paths if path.resolve().is_relative_to(ENVIRONMENT)]


def without_environment(library: bytes) -> bytes:
    """Rewrites each C string that names the environment. Conda left room after it, filled with zeros."""
    prefix = bytes(ENVIRONMENT)

    def rewrite(found: re.Match[bytes]) -> bytes:
        text = found[1].replace(prefix + b"/ssl/cacert.pem", SYSTEM_CERTIFICATES).replace(prefix, SAFE_PREFIX)
        if len(text) >= len(found[0]):
            raise SystemExit(f"A library has no room for the path {text!r}.")
        return text.ljust(len(found[0]), b"\0")

    return re.sub(b"(" + re.escape(prefix) + b"[^\0]*)\0+", rewrite, library)


def patchelf(*arguments: str | Path) -> None:
    subprocess.run([ROOT / "scripts/env", "--package", "patchelf", *arguments], check=True)


def make_bundle(server: Server, folder: Path) -> Bundle:
    built = server.build()
    shutil.rmtree(folder, ignore_errors=True)
    lib = folder / "lib"
    (lib / LIBRARIES).mkdir(parents=True)
    for name in ("pg_firn.so", *PROGRAMS):
        shutil.copy(built / name, lib)
    patchelf("--remove-rpath", lib / "pg_firn.so")
    # Unlike RUNPATH, RPATH goes before the server's LD_LIBRARY_PATH.
    for program in PROGRAMS:
        patchelf("--force-rpath", "--set-rpath", f"$ORIGIN/{LIBRARIES}", lib / program)
    libraries = sorted({library for program in PROGRAMS for library in libraries_of(built / program)})
    for library in libraries:
        (lib / LIBRARIES / library.name).write_bytes(without_environment(library.read_bytes()))

    shutil.copytree(ROOT / "build/stage/share/extension", folder / "extension")
    shutil.copytree(ROOT / "docs", folder / "doc/docs")
    for file in [ROOT / "README.md", *ROOT.glob("LICENSE")]:
        shutil.copy(file, folder / "doc")
    packages = packages_of(ENVIRONMENT, libraries)
    copy_licences(ENVIRONMENT, packages, folder / "doc/licences")
    shutil.copy(Path(__file__).with_name("install.sh"), folder)
    (folder / "POSTGRESQL_VERSION").write_text(server.version + "\n")

    for path in [folder, *folder.rglob("*")]:  # Whatever the umask.
        path.chmod(0o755 if path.is_dir() or path.name in (*PROGRAMS, "install.sh") else 0o644)
    return Bundle(folder, server, max((package.glibc for package in packages), key=lambda v: int(v.split(".")[1])))
