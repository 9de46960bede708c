"""Tables and files on Azurite, Microsoft's emulator of Azure Storage."""

import base64
import subprocess

import pyarrow.parquet as pq
from pyarrow import fs
from servers import serving

from firn_tools.cluster import ROOT, free_port, running_cluster
from harness import Database, fails

PACKAGES = ROOT / "build/azurite"
ACCOUNT, KEY = "firn", base64.b64encode(b"a key for tests").decode()


def test_tables_and_files(tmp_path):
    install = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", PACKAGES]
    subprocess.run([*install, "azurite@3.35.0"], check=True)
    port = free_port()
    azurite = ["env", f"AZURITE_ACCOUNTS={ACCOUNT}:{KEY}", PACKAGES / "node_modules/.bin/azurite-blob", "--silent"]
    azurite += ["--blobHost", "127.0.0.1", "--blobPort", str(port), "--disableTelemetry", "--skipApiVersionCheck"]
    connection = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint=http://127.0.0.1:{port}/{ACCOUNT}"
    with (
        serving(azurite, port, tmp_path),
        running_cluster(tmp_path / "cluster", environment={"AZURE_STORAGE_CONNECTION_STRING": connection}) as cluster,
    ):
        address = {f"{api}_storage_authority": f"127.0.0.1:{port}" for api in ("blob", "dfs")}
        files = fs.AzureFileSystem(
            ACCOUNT, account_key=KEY, blob_storage_scheme="http", dfs_storage_scheme="http", **address
        )
        files.create_dir("lake")
        db = Database(cluster, "azure")
        db.run(
            f"""CREATE TABLE t USING iceberg WITH (location = 'abfss://lake@{ACCOUNT}.dfs.core.windows.net/w')
                AS SELECT generate_series(1, 20000) AS i"""
        )
        db.run("DELETE FROM t WHERE i % 10 = 0")
        db.run("COPY t TO 'az://lake/out/a.parquet'; COPY t TO 'az://lake/out/b.csv.gz'")
        kept = [i for i in range(1, 20001) if i % 10]
        assert pq.read_table("lake/out/a.parquet", filesystem=files)["i"].to_pylist() == kept
        db.run("CREATE TABLE u () WITH (load_from = 'az://lake/out/*.csv.gz'); COPY u FROM 'az://lake/*/a.parquet'")
        assert db.value("SELECT sum(i) FROM u") == 2 * sum(kept)

        db.tidy("t")
        stored = files.get_file_info(fs.FileSelector("lake/w", recursive=True))
        assert sum(info.extension in ("parquet", "json") for info in stored) == 2

        fails(db, "COPY (SELECT 1 / (19999 - i) FROM t) TO 'az://lake/out/a.parquet'", "22012")
        assert pq.read_table("lake/out/a.parquet", filesystem=files).num_rows == len(kept)
        fails(db, "COPY u FROM 'az://lake/absent.csv'", "58P01")
        db.run("CREATE SERVER lake FOREIGN DATA WRAPPER firn_store OPTIONS (location 'az://lake/out')")
        db.run("CREATE USER MAPPING FOR PUBLIC SERVER lake OPTIONS (account_key 'd3Jvbmc=')")
        assert '"lake"' in fails(db, "COPY t TO 'az://lake/out/c.parquet'", "42501").message_hint
        db.run("ALTER USER MAPPING FOR PUBLIC SERVER lake OPTIONS (SET account_key %s)", KEY)
        assert db.run("COPY t TO 'az://lake/out/c.parquet'") == len(kept)
        db.drop()
