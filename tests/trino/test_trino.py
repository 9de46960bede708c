"""Real Trino, through our REST catalog and through JDBC on iceberg_tables. A heap twin gets the same changes."""

import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
import trino
from servers import serving

from firn_tools.cluster import free_port, running_cluster
from firn_tools.rest import rest_port, rest_settings
from firn_tools.waiting import wait_until
from sharing_guide import SharingGuide

INSTALLED = Path(sys.prefix) / "opt/trino-server"
CHANGES = [
    ("trino", "INSERT INTO {t} VALUES (2000, 'trino')"),
    ("postgres", "DELETE FROM {t} WHERE id % 20 = 0"),
    ("trino", "DELETE FROM {t} WHERE id % 30 = 1"),
    ("postgres", "UPDATE {t} SET k = 'ours' WHERE id % 50 = 2"),
    ("trino", "UPDATE {t} SET k = 'theirs' WHERE id % 40 = 2"),
    (
        "trino",
        """MERGE INTO {t} USING (VALUES (7), (5000)) s (i) ON id = i
           WHEN MATCHED THEN UPDATE SET k = 'merged' WHEN NOT MATCHED THEN INSERT (id, k) VALUES (i, 'new')""",
    ),
    ("trino", "ALTER TABLE {t} ADD COLUMN n int"),
    ("postgres", "UPDATE {t} SET n = -1 WHERE id IN (3, 501)"),
    ("trino", "ALTER TABLE {t} RENAME COLUMN k TO kind"),
]


def write_properties(path, properties):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # As anywhere in Iceberg, a compaction fails a concurrent DELETE of the rows that it moves.
    settings = {"autovacuum": "off", "listen_addresses": "127.0.0.1", "port": str(free_port()), **rest_settings()}
    with running_cluster(tmp_path_factory.mktemp("cluster"), settings) as started:
        yield started


def write_catalogs(folder, cluster):
    secret = cluster.connect().value("SELECT firn.create_rest_secret('postgres')")
    rest = {
        "uri": f"http://127.0.0.1:{rest_port(cluster)}",
        "warehouse": "postgres",
        "security": "OAUTH2",
        "oauth2.credential": f"postgres:{secret}",
    }
    jdbc = {
        "catalog-name": "postgres",
        "driver-class": "org.postgresql.Driver",
        "connection-url": f"jdbc:postgresql://127.0.0.1:{cluster.settings['port']}/postgres",
        "connection-user": "postgres",
        "default-warehouse-dir": folder,
    }
    for kind, own in (("rest", rest), ("jdbc", jdbc)):
        properties = {f"iceberg.{kind}-catalog.{name}": value for name, value in own.items()}
        write_properties(
            folder / f"{kind}.properties", {"connector.name": "iceberg", "iceberg.catalog.type": kind, **properties}
        )


@pytest.fixture(scope="module")
def guide(cluster):
    return SharingGuide(cluster.connect(), rest_port(cluster))


@pytest.fixture(scope="module")
def ask(cluster, guide, tmp_path_factory):
    """Runs a statement in Trino, and returns its rows."""
    folder, port = tmp_path_factory.mktemp("trino"), free_port()
    write_catalogs(folder / "etc/catalog", cluster)
    (folder / "etc/catalog/pg.properties").write_text(*guide.blocks("properties"))
    (folder / "plugin").mkdir()
    (folder / "plugin/iceberg").symlink_to(INSTALLED / "plugin/iceberg")
    configuration = {
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "discovery.uri": f"http://127.0.0.1:{port}",
    }
    write_properties(folder / "etc/config.properties", configuration)
    command = [
        "java",
        "-Xmx2g",
        "-cp",
        f"{INSTALLED}/lib/*",
        "-Dconfig=etc/config.properties",
        "io.trino.server.TrinoServer",
    ]

    def run(sql):
        with trino.dbapi.connect(host="127.0.0.1", port=port, user="test") as connection:
            return [tuple(row) for row in connection.cursor().execute(sql).fetchall()]

    def has_started():
        """Trino takes queries a few seconds before it knows that its node can read a catalog's files."""
        try:
            return run("TABLE rest.public.probe") == run("TABLE jdbc.public.probe") == [(1,)] and run(
                "TABLE pg.public.visits"
            )
        except trino.exceptions.Error:
            return False

    cluster.connect().run("CREATE TABLE probe USING iceberg AS SELECT 1 AS id")
    with serving(command, port, folder):
        wait_until(lambda: "SERVER STARTED" in (folder / "log").read_text())
        wait_until(has_started)
        yield run


@pytest.fixture
def db(cluster):
    session = cluster.connect()
    yield session
    session.run("DROP TABLE IF EXISTS t")
    session.close()


@pytest.mark.parametrize("catalog", ["rest", "jdbc"])
def test_each_kind_of_change(db, ask, catalog):
    table = f"{catalog}.public.t"
    db.run(
        """CREATE TEMP TABLE twin AS SELECT i AS id, 'k' || i % 3 AS k FROM generate_series(1, 1000) i;
           CREATE TABLE t USING iceberg WITH (partition_by = 'bucket(2, id)') AS TABLE twin"""
    )
    for engine, sql in CHANGES:
        ask(sql.format(t=table)) if engine == "trino" else db.run(sql.format(t="t"))
        db.run(sql.format(t="twin"))
        assert (
            db.rows("TABLE t ORDER BY id") == ask(f"TABLE {table} ORDER BY id") == db.rows("TABLE twin ORDER BY id")
        ), sql
    ask(f"ALTER TABLE {table} EXECUTE optimize")
    assert db.rows("TABLE t ORDER BY id") == db.rows("TABLE twin ORDER BY id")


def test_trino_makes_renames_and_drops(db, ask):
    ask("CREATE SCHEMA rest.sales")
    ask(
        """CREATE TABLE rest.sales.made WITH (partitioning = ARRAY['month(day)'])
           AS SELECT DATE '2025-01-31' AS day, DECIMAL '1.50' AS price, ARRAY['a'] AS tags"""
    )
    db.run("INSERT INTO sales.made VALUES ('2025-02-01', 2.25, '{}')")
    ask("ALTER TABLE rest.sales.made RENAME TO rest.sales.t")
    expected = [(date(2025, 1, 31), Decimal("1.50"), ["a"]), (date(2025, 2, 1), Decimal("2.25"), [])]
    assert db.rows("TABLE sales.t ORDER BY 1") == ask("TABLE rest.sales.t ORDER BY 1") == expected
    assert ask("SHOW TABLES FROM rest.sales") == [("t",)]
    ask("DROP TABLE rest.sales.t")
    ask("DROP SCHEMA rest.sales")
    assert db.value("SELECT to_regnamespace('sales')") is None


def test_trino_sees_buffered_rows_and_is_held_to_keys(db, ask):
    db.run("CREATE TABLE t (id int PRIMARY KEY) USING iceberg; INSERT INTO t VALUES (1)")
    ask("INSERT INTO rest.public.t VALUES (2)")
    with pytest.raises(trino.exceptions.TrinoQueryError, match="23505"):
        ask("INSERT INTO rest.public.t VALUES (1)")
    assert ask("TABLE rest.public.t ORDER BY 1") == db.rows("TABLE t ORDER BY 1") == [(1,), (2,)]


def test_the_guide_to_sharing_tables(ask, guide):
    insert, select = guide.statements("trino-sql")
    ask(insert)
    assert ask(select) == [("/home",), ("/blog",)]
    assert guide.ids_in_postgres() == [1, 2, 5]
