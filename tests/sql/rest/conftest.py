import pytest

from firn_tools.rest import rest_settings
from harness import checked_cluster
from rest_client import RestClient

SETTINGS = {"fsync": "off", "autovacuum": "off", "autovacuum_naptime": "1", "statement_timeout": "5min"}


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    with checked_cluster(tmp_path_factory.mktemp("rest"), SETTINGS | rest_settings()) as started:
        yield started


@pytest.fixture
def client(db):
    return RestClient(db)


@pytest.fixture
def user(db):
    """The client of a role that may log in, and nothing else."""
    role = f"{db.name}_user"
    db.run(f"CREATE ROLE {role} LOGIN")
    return RestClient(db, role)
