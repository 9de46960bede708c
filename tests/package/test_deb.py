"""The .deb on Debian's own server, with the clone and its environment out of reach."""

import re
import shutil
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pytest
from archive_job import SETTINGS, files_of_engine, run_archive_job
from pyiceberg.catalog.rest import RestCatalog

from firn_tools import demo
from firn_tools.cluster import ROOT
from firn_tools.minio_server import PASSWORD, REGION, USER, running_minio
from firn_tools.partman import partman_share
from firn_tools.rest import rest_port, rest_settings
from harness import Database, Twins, fails
from versions import EN_US

REFERENCE = ROOT.parent / "shared/reference/archive-partitions.txt"
GLIBC = re.compile(r"/(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|nss_\w+))\.so")


@pytest.fixture(scope="module", autouse=True)
def installed(debian, packages):
    debian.install(shutil.copy(packages.deb, debian.folder))


def test_the_archive_job(debian, packages):
    with debian.cluster(packages.major, SETTINGS) as cluster:
        db = cluster.connect()
        assert "Debian" in db.value("SELECT version()")
        run_archive_job(db)
        carried = {file for file in files_of_engine(debian, db) if not GLIBC.search(file)}
        assert any(file.endswith("/libduckdb.so") for file in carried)
        assert all(file.startswith(f"/usr/lib/postgresql/{packages.major}/lib/firn-engine") for file in carried)


def shared_warehouse(debian):
    """One that programs outside the private system can read."""
    debian.run('install -d -o postgres "$1"', debian.folder / "warehouse")
    return {"firn.default_location_prefix": debian.folder / "warehouse"}


def test_the_demo(debian, packages, capfd):
    with debian.cluster(packages.major, SETTINGS | shared_warehouse(debian)) as cluster:
        db = cluster.connect()
        db.run("CREATE EXTENSION pg_firn")
        demo.tier_partitions(cluster, db)
        demo.tier_in_place(cluster, db)
        for kind in capfd.readouterr().out.split("tiered in place"):
            assert "Moved" in kind and "duplicate key value" in kind and "UPDATE 1" in kind


def test_pyiceberg_reads_writes_and_creates_tables_through_the_rest_catalog(debian, packages):
    with debian.cluster(packages.major, SETTINGS | shared_warehouse(debian) | rest_settings()) as cluster:
        db = cluster.connect()
        db.run(
            "CREATE EXTENSION pg_firn; CREATE TABLE t (id bigint PRIMARY KEY) USING iceberg; INSERT INTO t VALUES (1)"
        )
        secret = db.value("SELECT firn.create_rest_secret('postgres')")
        catalog = RestCatalog("pg", uri=f"http://127.0.0.1:{rest_port(cluster)}", warehouse="postgres", token=secret)
        table = catalog.load_table("public.t")
        table.append(pa.table({"id": [2]}, schema=table.schema().as_arrow()))
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == db.column("TABLE t ORDER BY 1") == [1, 2]
        catalog.create_table("public.made", table.schema())
        assert db.rows("TABLE made") == []


def test_letter_case_under_icu_is_that_of_heap(debian, packages):
    """conda-forge's builds of the older versions have no ICU."""
    with debian.cluster(packages.major, SETTINGS) as cluster:
        twins = Twins(Database(cluster, "icu", EN_US))
        twins.run("""CREATE TABLE t AS SELECT chr(i) AS c FROM generate_series(1, 918100) i
                   WHERE i < 55296 OR i BETWEEN 57344 AND 131072 OR i > 917000""")
        twins.pushed("SELECT c, upper(c), lower(c), lower('A' || c || 'Σ'), lower(c || 'Σ'), lower('AΣ' || c) FROM t")


def test_the_manuals_commands_lead_to_a_table(debian, packages):
    manual = (ROOT / "docs/install.md").read_text()
    commands = re.findall(r"```sh\n(.*?)```", manual[manual.index("## Set up") :], re.S)[0]
    commands = commands.replace("15 main", f"{packages.major} firn").replace(
        "sudo -u postgres", "runuser -u postgres --"
    )
    with debian.cluster(packages.major, {}) as cluster:
        db = cluster.connect()
        assert "shared_preload_libraries" in fails(db, "CREATE EXTENSION pg_firn", "55000").message_hint
        output = debian.run(f"export PGCLUSTER={packages.major}/firn\n" + commands.replace("sudo ", ""))
        assert output.count("| t  |") == 7
        db = cluster.connect()
        db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS i")
        assert db.rows("TABLE t") == [(1,)]


def test_https_trusts_the_systems_authorities(debian, packages, tmp_path):
    with running_minio(tmp_path, "lake", uses_tls=True) as minio, debian.cluster(packages.major, SETTINGS) as cluster:
        db = cluster.connect()
        db.run(
            """CREATE EXTENSION pg_firn;
               CREATE SERVER lake FOREIGN DATA WRAPPER firn_store
                 OPTIONS (location 's3://lake', endpoint %s, region %s);
               CREATE USER MAPPING FOR PUBLIC SERVER lake OPTIONS (access_key_id %s, secret_access_key %s)""",
            *(minio.url, REGION, USER, PASSWORD),
        )
        create = "CREATE TABLE t USING iceberg WITH (location = 's3://lake/w') AS SELECT 1 AS i"
        assert "certificate" in fails(db, create, "58030").message_detail
        debian.run('cp "$1" /usr/local/share/ca-certificates; update-ca-certificates', minio.certificate)
        cluster.configure({})
        db = cluster.connect()
        db.run(create)
        debian.run(
            "mkdir -p /etc/pki/tls/certs; mv /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt"
        )
        cluster.configure({})
        db = cluster.connect()
        db.run("UPDATE t SET i = 1")  # As on Red Hat.
        assert db.rows("TABLE t") == [(1,)] and any(name.endswith(".parquet") for name in minio.objects())


def test_each_library_has_its_licence_and_no_path_of_the_build(packages, tmp_path):
    subprocess.run(["dpkg-deb", "--extract", packages.deb, tmp_path], check=True)
    (licences,) = tmp_path.glob("usr/share/doc/*/licences")
    for name, words in {
        "libduckdb": "Permission is hereby granted",
        "libarrow": "Apache License",
        "openssl": "Apache License",
        "libcurl": "COPYRIGHT AND PERMISSION NOTICE",
        "libstdcxx": "GNU GENERAL PUBLIC LICENSE",
        "libiconv": "GNU LESSER GENERAL PUBLIC LICENSE",
        "libboost-headers": "Boost Software License",
    }.items():
        assert any(words in text.read_text() for text in (licences / name).iterdir()), name
    (lib,) = tmp_path.glob("usr/lib/postgresql/*/lib")
    for library in (lib / "firn-engine.libs").iterdir():
        assert b"/.env/" not in library.read_bytes(), library.name
    headers = subprocess.check_output(["readelf", "--dynamic", lib / "pg_firn.so", lib / "firn-engine"], text=True)
    assert re.findall(r"path: \[(.*)\]", headers) == ["$ORIGIN/firn-engine.libs"]


@pytest.mark.skipif(not REFERENCE.is_file(), reason="../shared/reference is absent")
def test_pg_cron_runs_pg_lakes_archive_procedure(debian, packages):
    text = REFERENCE.read_text()

    def statement(start, end=";"):
        first = text.index(start)
        return text[first : text.index(end, first) + len(end)]

    if not (share := partman_share()):
        pytest.skip("apt has no Debian mirror to get pg_partman from")
    partman = shutil.copytree(share / "extension", debian.folder / "partman")
    debian.run('cp "$1"/* /usr/share/postgresql/$2/extension', partman, packages.major)
    debian.install(f"postgresql-{packages.major}-cron")
    cron = {"shared_preload_libraries": "pg_firn,pg_cron", "cron.host": Path(debian.folder, "socket")}
    with debian.cluster(packages.major, SETTINGS | cron) as cluster:
        db = cluster.connect()
        db.run("CREATE EXTENSION pg_firn; CREATE EXTENSION pg_cron")
        for start in ["CREATE SCHEMA", "CREATE EXTENSION", "CREATE TABLE app_events (", "SELECT partman.create_parent",
                      "CREATE INDEX", "CREATE TABLE app_events_archive"]:  # fmt: skip
            db.run(statement(start))
        db.run(statement("CREATE PROCEDURE", "$$;"))
        db.run(
            """INSERT INTO app_events (event_time, user_id)
               SELECT m + i * interval '1 day', i
               FROM generate_series('2026-07-01', now(), '1 month') m, generate_series(0, 3) i;
               INSERT INTO app_events (event_time, user_id) VALUES ('2020-01-01', 9);
               CREATE TABLE twin AS TABLE app_events"""
        )
        for job in ("partman-maintenance", "archive-app-events"):
            db.run(statement(f"SELECT cron.schedule('{job}'"))
        assert db.column("SELECT schedule FROM cron.job ORDER BY jobid") == ["@hourly", "0 3 1 * *"]

        # The first of the month may be far off.
        db.run("SELECT cron.alter_job(jobid, '@reboot') FROM cron.job WHERE jobname = 'archive-app-events'")
        cluster.configure({})
        db = cluster.connect()
        ended = """SELECT status, return_message FROM cron.job_run_details
                   WHERE command ~ 'archive_app_events' AND status IN ('succeeded', 'failed')"""
        deadline = time.monotonic() + 150
        while not db.rows(ended) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert db.rows(ended) == [("succeeded", "CALL")]
        old = "event_time < date_trunc('month', now() - interval '2 months')"
        assert db.rows("TABLE app_events_archive ORDER BY 1") == db.rows(f"SELECT * FROM twin WHERE {old} ORDER BY 1")
        assert db.rows("TABLE app_events ORDER BY 1") == db.rows(f"SELECT * FROM twin WHERE NOT {old} ORDER BY 1")


def test_installing_again_keeps_tables_and_removing_leaves_no_file(debian, packages):
    deb = debian.folder / packages.deb.name
    with debian.cluster(packages.major, SETTINGS) as cluster:
        db = cluster.connect()
        db.run("CREATE EXTENSION pg_firn; CREATE TABLE t USING iceberg AS SELECT 1 AS i")
        debian.run('dpkg --install "$1"', deb)
        db.run("INSERT INTO t VALUES (2)")
        cluster.configure({})
        assert cluster.connect().value("SELECT sum(i) FROM t") == 3
    debian.run("dpkg --purge $1", deb.name.split("_")[0])
    assert debian.run("find /usr/lib/postgresql /usr/share/postgresql -name '*firn*'") == ""
    debian.run('dpkg --install "$1"', deb)
