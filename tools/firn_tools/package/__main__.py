import argparse
import os
import subprocess

from firn_tools.cluster import ROOT
from firn_tools.package.archives import write_deb, write_tarball
from firn_tools.package.bundle import make_bundle
from firn_tools.package.server import debians_server, server_of

BUNDLE = ROOT / "build/package/bundle"
DIST = ROOT / "dist"


def package(pg_config: str | None, major: str | None) -> None:
    bundle = make_bundle(server_of(pg_config) if pg_config else debians_server(major), BUNDLE)
    DIST.mkdir(exist_ok=True)
    for write in [write_tarball] if pg_config else [write_tarball, write_deb]:
        print(f"Wrote {write(bundle, DIST).relative_to(ROOT)}")


def install(pg_config: str) -> None:
    bundle = make_bundle(server_of(pg_config), BUNDLE)
    os.execv(bundle.folder / "install.sh", ["install.sh", pg_config])


def main() -> None:
    parser = argparse.ArgumentParser(description="Packages or installs pg_firn.")
    parser.add_argument("action", choices=["package", "install"])
    parser.add_argument("--pg-config", help="that of the server; without it, package is for Debian's")
    parser.add_argument("--major", help="the version of Debian's server, if not the distribution's own")
    arguments = parser.parse_args()
    try:
        if arguments.action == "package":
            package(arguments.pg_config, arguments.major)
        elif arguments.pg_config:
            install(arguments.pg_config)
        else:
            raise SystemExit("There is no pg_config on PATH. Run: make install PG_CONFIG=/path/to/pg_config")
    except subprocess.CalledProcessError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
