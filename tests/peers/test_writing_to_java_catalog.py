"""The cases of remote_cases.py, against Iceberg's own REST server behind the faulty proxy."""

import itertools

import pytest
from pyiceberg.catalog.rest import RestCatalog
from servers import java_rest_server

from firn_tools.faulty_proxy import running_proxy
from harness import Database, Twins, checked_cluster, wait_until
from remote_cases import *  # noqa: F403
from remote_cases import Lake

names = (f"db{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        java_rest_server(tmp_path_factory.mktemp("rest")) as url,
        checked_cluster(tmp_path_factory.mktemp("cluster"), {"statement_timeout": "2min"}) as cluster,
    ):
        yield url, cluster


@pytest.fixture
def lake(servers):
    url, cluster = servers
    db = Database(cluster, next(names))
    with running_proxy(url) as proxy:
        yield Lake(db, RestCatalog("java", uri=url), proxy)
    db.drop()


@pytest.fixture
def twins(lake):
    return Twins(lake.db)


def test_no_draft_of_ours_stays_in_the_catalogs_folder(lake):
    lake.db.run(f"CREATE TABLE t (id int) USING iceberg WITH ({lake.options}); ALTER TABLE t ADD n int")
    lake.db.run("ALTER TABLE t ADD m int; INSERT INTO t VALUES (1); ALTER TABLE t DROP n")
    wait_until(lambda: not any("draft" in path.name for path in lake.files()))
    assert lake.rows() == [(1, None)]
