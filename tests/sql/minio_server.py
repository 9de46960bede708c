"""A real MinIO on loopback."""

import os
import subprocess
import urllib.request
from contextlib import contextmanager

from pyarrow import fs

from firn_tools.cluster import free_port
from harness import wait_until

USER, PASSWORD, REGION = "firn-test", "firn-test-password", "us-east-1"


class Minio:
    def __init__(self, port, bucket):
        self.url, self.bucket = f"http://127.0.0.1:{port}", bucket
        self.environment = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_REGION": REGION,
        }
        self.pyiceberg_properties = {
            "s3.endpoint": self.url,
            "s3.access-key-id": USER,
            "s3.secret-access-key": PASSWORD,
            "s3.region": REGION,
            "s3.resolve-region": "false",
        }
        self.files = fs.S3FileSystem(
            access_key=USER, secret_key=PASSWORD, region=REGION, endpoint_override=self.url, allow_bucket_creation=True
        )

    def is_ready(self):
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return direct.open(f"{self.url}/minio/health/cluster", timeout=1).status == 200
        except OSError:
            return False

    def objects(self):
        return {info.path for info in self.files.get_file_info(fs.FileSelector(self.bucket, recursive=True))}


@contextmanager
def running_minio(folder, bucket):
    port = free_port()
    (folder / "data").mkdir(parents=True)
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            ["minio", "server", "--address", f"127.0.0.1:{port}", folder / "data"],
            env={"PATH": os.environ["PATH"], "HOME": str(folder), **settings},
            stdout=log,
            stderr=log,
        )
    try:
        minio = Minio(port, bucket)
        wait_until(minio.is_ready)
        minio.files.create_dir(bucket)
        yield minio
    finally:
        process.kill()
        process.wait()
