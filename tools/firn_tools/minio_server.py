"""A real MinIO on loopback."""

import os
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyarrow import fs

from firn_tools.cluster import free_port

USER, PASSWORD, REGION = "firn-test", "firn-test-password", "us-east-1"


class Minio:
    def __init__(self, port: int, bucket: str, certificate: Path | None) -> None:
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{port}"
        self.bucket, self.certificate = bucket, certificate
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
            access_key=USER,
            secret_key=PASSWORD,
            region=REGION,
            endpoint_override=self.url,
            allow_bucket_creation=True,
            tls_ca_file_path=certificate and str(certificate),
        )

    def is_ready(self) -> bool:
        try:
            trust = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.certificate))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), trust)
            return bool(direct.open(f"{self.url}/minio/health/cluster", timeout=1).status == 200)
        except OSError:
            return False

    def objects(self) -> set[str]:
        return {info.path for info in self.files.get_file_info(fs.FileSelector(self.bucket, recursive=True))}


def make_certificate(folder: Path) -> Path:
    """Signed by itself, under the names that MinIO looks for."""
    folder.mkdir(parents=True)
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=minio -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", "private.key", "-out", "public.crt"]
    subprocess.run(["openssl", *request.split(), *files], cwd=folder, check=True, capture_output=True)
    return folder / "public.crt"


@contextmanager
def running_minio(folder: Path, bucket: str, uses_tls: bool = False) -> Iterator[Minio]:
    port = free_port()
    (folder / "data").mkdir(parents=True)
    certificate = make_certificate(folder / ".minio/certs") if uses_tls else None
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(
            ["minio", "server", "--address", f"127.0.0.1:{port}", folder / "data"],
            env={"PATH": os.environ["PATH"], "HOME": str(folder), **settings},
            stdout=log,
            stderr=log,
        )
    try:
        minio = Minio(port, bucket, certificate)
        deadline = time.monotonic() + 60
        while not minio.is_ready():
            if time.monotonic() > deadline:
                raise RuntimeError(f"MinIO did not start: see {folder}/log")
            time.sleep(0.01)
        minio.files.create_dir(bucket)
        yield minio
    finally:
        process.kill()
        process.wait()
