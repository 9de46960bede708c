"""PostgreSQL's JDBC driver, driven by Batches.java."""

import subprocess
from pathlib import Path

import pytest

from firn_tools.cluster import ROOT
from harness import in_any_order

JARS = ROOT / "build/jdbc-jars"


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    copy = ["mvn", "--quiet", "dependency:copy", "-Dartifact=org.postgresql:postgresql:42.7.4"]
    subprocess.run([*copy, f"-DoutputDirectory={JARS}"], cwd=tmp_path_factory.mktemp("maven"), check=True)
    return ["java", "-cp", f"{JARS}/*", Path(__file__).with_name("Batches.java")]


@pytest.mark.parametrize("rewrites", ["false", "true"])
def test_batches_give_what_heap_gives_and_one_snapshot_a_commit(db, java, rewrites):
    columns = "id bigserial, n int NOT NULL, name text, price numeric(10,2), at timestamptz, data bytea"
    db.run(f"CREATE TABLE t ({columns}) USING iceberg; CREATE TABLE h ({columns})")
    address = f"127.0.0.1:{db.cluster.settings['port']}/{db.name}"
    url = f"jdbc:postgresql://{address}?user=postgres&reWriteBatchedInserts={rewrites}"
    iceberg, heap = (subprocess.check_output([*java, url, table], text=True).splitlines() for table in "th")
    assert iceberg == heap and len(iceberg) > 20_000 and "failed with 23502" in iceberg
    first, _ = db.iceberg("t").snapshots()
    assert (first.summary["added-records"], first.summary["added-data-files"]) == ("20000", "1")
    assert db.iceberg_rows("t") == in_any_order((*row[:-1], row[-1] and bytes(row[-1])) for row in db.rows("TABLE h"))
