import itertools
import os
import subprocess

import pytest

from firn_tools.cluster import ROOT, assert_no_engine_fault
from harness import Database, Twins, checked_cluster
from optimizer_probe import OptimizerProbe

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

SETTINGS = {
    "fsync": "off",
    "statement_timeout": "5min",  # So that an endless query fails its test.
    "max_prepared_transactions": "2",
    "deadlock_timeout": "200ms",
    "autovacuum": "off",
    "autovacuum_naptime": "1d",
}
names = (f"db{number}" for number in itertools.count())


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=3, help="how many seeds each property test runs")
    parser.addoption("--first-seed", type=int, default=0, help="for a run that goes on where another has ended")
    parser.addoption("--queries", type=int, default=700, help="how many queries the differential test runs per seed")
    parser.addoption("--long", action="store_true", help="run the long forms of the tests in safety/")


def pytest_configure(config):
    """Builds once, before the workers of pytest-xdist start. They inherit the environment."""
    if "FIRN_IN_TESTS" not in os.environ:
        subprocess.run([ROOT / "scripts/build", "product", "test_libraries"], check=True)
        os.environ["FIRN_IN_TESTS"] = "1"


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("first_seed")
        metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("seeds")))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with checked_cluster(tmp_path_factory.mktemp("cluster"), SETTINGS) as started:
        yield started


@pytest.fixture(scope="session")
def optimizer_probe(tmp_path_factory):
    return OptimizerProbe(tmp_path_factory.mktemp("probe"))


@pytest.fixture(scope="session")
def probed_cluster(tmp_path_factory, optimizer_probe):
    with checked_cluster(tmp_path_factory.mktemp("probed"), SETTINGS, optimizer_probe.environment) as started:
        yield started


@pytest.fixture
def new_database(cluster):
    """Makes databases with the extension, given the rest of CREATE DATABASE."""
    made = []

    def make(clauses=""):
        made.append(Database(cluster, next(names), clauses))
        return made[-1]

    log_start = len(cluster.log())
    yield make
    for database in made:
        database.drop()
    log = cluster.log()[log_start:]
    assert "was not closed" not in log and "still active" not in log, "PostgreSQL reported a leak"
    assert_no_engine_fault(log)


@pytest.fixture
def db(new_database):
    return new_database()


@pytest.fixture
def twins(db):
    return Twins(db)


@pytest.fixture
def save(tmp_path):
    def write(content, name="a.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return write
