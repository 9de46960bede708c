"""Real Spark, with three catalogs: JDBC on our iceberg_tables, our REST catalog, and Iceberg's own REST server."""

import os
import subprocess

import pytest
from pyspark.sql import SparkSession
from servers import java_rest_server

from firn_tools.cluster import ROOT, free_port, running_cluster
from firn_tools.rest import rest_port, rest_settings
from sharing_guide import SharingGuide

JARS = ROOT / "build/spark-jars"
ARTIFACTS = ["org.apache.iceberg:iceberg-spark-runtime-4.0_2.13:1.10.1", "org.postgresql:postgresql:42.7.4"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {"autovacuum": "off", "listen_addresses": "127.0.0.1", "port": str(free_port()), **rest_settings()}
    with running_cluster(tmp_path_factory.mktemp("cluster"), settings) as started:
        yield started


@pytest.fixture(scope="module")
def lake_url(tmp_path_factory):
    with java_rest_server(tmp_path_factory.mktemp("lake")) as url:
        yield url


def rest_catalog(name, **properties):
    prefix = f"spark.sql.catalog.{name}"
    properties |= {"type": "rest", "cache-enabled": "false"}
    return {prefix: "org.apache.iceberg.spark.SparkCatalog"} | {
        f"{prefix}.{key}": value for key, value in properties.items()
    }


@pytest.fixture(scope="module")
def guide(cluster):
    return SharingGuide(cluster.connect(), rest_port(cluster))


@pytest.fixture(scope="module")
def spark(cluster, lake_url, guide):
    for artifact in ARTIFACTS:
        copy = ["mvn", "--quiet", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={JARS}"]
        subprocess.run(copy, cwd=cluster.folder, check=True)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    secret = cluster.connect().value("SELECT firn.create_rest_secret('postgres')")
    catalog = "spark.sql.catalog.postgres"  # A catalog has its database's name.
    settings = {
        "spark.driver.extraClassPath": f"{JARS}/*",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(cluster.folder / "spark"),
        # That cache keeps equality deletes in the type that their key had when it first read them.
        "spark.sql.iceberg.executor-cache.enabled": "false",
        catalog: "org.apache.iceberg.spark.SparkCatalog",
        f"{catalog}.type": "jdbc",
        f"{catalog}.uri": f"jdbc:postgresql://127.0.0.1:{cluster.settings['port']}/postgres?user=postgres",
        f"{catalog}.warehouse": str(cluster.folder / "spark"),
        f"{catalog}.cache-enabled": "false",
        **rest_catalog(
            "served",
            uri=f"http://127.0.0.1:{rest_port(cluster)}",
            warehouse="postgres",
            credential=f"postgres:{secret}",
        ),
        **rest_catalog("lake", uri=lake_url),
        **dict(line.split() for line in guide.blocks("spark-defaults")[0].splitlines()),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def db(cluster):
    session = cluster.connect()
    session.run("DROP TABLE IF EXISTS t, feed; CREATE TEMP VIEW numbers AS SELECT generate_series(1, 1000) AS i")
    yield session
    session.close()
