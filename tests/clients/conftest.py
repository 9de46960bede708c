import itertools

import pytest

from firn_tools.cluster import free_port, running_cluster
from harness import Database, assert_nothing_crashed

names = (f"db{number}" for number in itertools.count())


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    settings = {"fsync": "off", "autovacuum": "off", "listen_addresses": "127.0.0.1", "port": str(free_port())}
    with running_cluster(tmp_path_factory.mktemp("cluster"), settings) as started:
        yield started
        assert_nothing_crashed(started)


@pytest.fixture
def db(cluster):
    database = Database(cluster, next(names))
    yield database
    database.drop()
