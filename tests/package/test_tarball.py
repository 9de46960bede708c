"""The tarball, and `make install`."""

import subprocess

import pytest
from archive_job import SETTINGS, files_of_engine, run_archive_job

from firn_tools.cluster import ROOT, running_cluster


@pytest.fixture(scope="module")
def unpacked(debian, packages):
    debian.install(f"postgresql-{packages.major}")
    folder = debian.folder / "any folder"
    folder.mkdir()
    subprocess.run(["tar", "-xzf", packages.tarball, "-C", folder, "--strip-components=1"], check=True)
    return folder


def test_its_libraries_run_where_they_are_unpacked(debian, packages, unpacked):
    debian.run('cp "$1"/extension/* /usr/share/postgresql/$2/extension', unpacked, packages.major)
    with debian.cluster(packages.major, SETTINGS | {"dynamic_library_path": f"{unpacked}/lib:$libdir"}) as cluster:
        db = cluster.connect()
        run_archive_job(db)
        assert f"{unpacked}/lib/firn-engine.libs/libduckdb.so" in files_of_engine(debian, db)
    debian.run("rm /usr/share/postgresql/$1/extension/pg_firn*", packages.major)


def test_its_script_installs_it_also_under_a_running_server(debian, packages, unpacked):
    install = ['"$1/install.sh" /usr/lib/postgresql/$2/bin/pg_config', unpacked, packages.major]
    refused = debian.attempt("runuser -u nobody -- " + install[0], *install[1:])
    assert refused.returncode == 1 and "Run this with sudo" in refused.stderr
    assert "shared_preload_libraries" in debian.run(*install)
    with debian.cluster(packages.major, SETTINGS) as cluster:
        db = cluster.connect()
        db.run("CREATE EXTENSION pg_firn")
        debian.run(*install)
        run_archive_job(db)


@pytest.mark.parametrize(("version", "advice"), [("14.9", "get another package"), ("{}.0", "Update the server")])
def test_its_script_refuses_another_server(packages, unpacked, tmp_path, version, advice):
    (tmp_path / "pg_config").write_text(f"#!/bin/sh\necho 'PostgreSQL {version.format(packages.major)} (Debian)'\n")
    (tmp_path / "pg_config").chmod(0o755)
    result = subprocess.run([unpacked / "install.sh", tmp_path / "pg_config"], capture_output=True, text=True)
    assert result.returncode == 1 and advice in result.stderr


def test_make_install_serves_the_server_of_a_pg_config(tmp_path):
    pg_config = ROOT / ".env/bin/pg_config"
    subprocess.run(["make", "install", f"PG_CONFIG={pg_config}", f"DESTDIR={tmp_path}/root"], cwd=ROOT, check=True)
    lib, share = subprocess.check_output([pg_config, "--pkglibdir", "--sharedir"], text=True).splitlines()
    settings = {
        "dynamic_library_path": f"{tmp_path}/root{lib}:$libdir",
        "extension_control_path": f"{tmp_path}/root{share}:$system",
    }
    with running_cluster(tmp_path / "cluster", settings, {"FIRN_PG": "18"}) as cluster:
        run_archive_job(cluster.connect())
        with open(f"/proc/{cluster.engine_pid()}/maps") as maps:
            assert f"{tmp_path}/root{lib}/firn-engine.libs/libduckdb.so" in maps.read()


def test_make_install_says_what_is_missing():
    result = subprocess.run(
        ["make", "install", "PG_CONFIG=/absent/pg_config"], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode != 0 and "Set PG_CONFIG to the server's pg_config" in result.stderr
