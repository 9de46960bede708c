"""A bundle as a tarball, and as a Debian package."""

import platform
import shutil
import subprocess
from pathlib import Path

from firn_tools.package.bundle import Bundle, release

CONTROL = """\
Package: {name}
Version: {version}
Architecture: {architecture}
Maintainer: The pg_firn project
Installed-Size: {kilobytes}
Depends: postgresql-{major} (>= {server}), libc6 (>= {glibc}), ca-certificates
Section: database
Priority: optional
Description: Apache Iceberg tables for PostgreSQL {major}, queried on DuckDB
 CREATE TABLE ... USING iceberg gives an ordinary transactional table whose rows
 live as Apache Iceberg in a folder or a bucket.
 .
 Add pg_firn to shared_preload_libraries, and restart the server.
"""

COPYRIGHT = """\
pg_firn is under the Apache License, Version 2.0: see /usr/share/common-licenses/Apache-2.0.
The folder licences/ has those of the libraries that it carries.
"""


def write_tarball(bundle: Bundle, destination: Path) -> Path:
    name = f"pg_firn-{release()}-pg{bundle.server.major}-linux-{platform.machine()}"
    tarball = destination / f"{name}.tar.gz"
    options = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", f"--transform=s,^\\.,{name},"]
    subprocess.run(["tar", "-czf", tarball, *options, "-C", bundle.folder, "."], check=True)
    return tarball


def write_deb(bundle: Bundle, destination: Path) -> Path:
    major = bundle.server.major
    name, version = f"postgresql-{major}-pg-firn", f"{release()}-1"
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    root = bundle.folder.with_name("deb")
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(bundle.folder / "lib", root / f"usr/lib/postgresql/{major}/lib")
    shutil.copytree(bundle.folder / "extension", root / f"usr/share/postgresql/{major}/extension")
    shutil.copytree(bundle.folder / "doc", root / f"usr/share/doc/{name}")
    (root / f"usr/share/doc/{name}/copyright").write_text(COPYRIGHT)

    kilobytes = sum(path.stat().st_size for path in root.rglob("*")) // 1024
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN/control").write_text(
        CONTROL.format(
            name=name,
            version=version,
            architecture=architecture,
            kilobytes=kilobytes,
            major=major,
            server=bundle.server.version,
            glibc=bundle.glibc,
        )
    )
    subprocess.run(["chmod", "-R", "u=rwX,go=rX", root], check=True)
    deb = destination / f"{name}_{version}_{architecture}.deb"
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Zzstd", "-z9", "--build", root, deb], check=True)
    shutil.rmtree(root)
    return deb
