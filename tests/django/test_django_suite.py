"""Django's own tests, with Iceberg as the default access method. What passes on heap must pass, or be listed."""

import json
import os
import subprocess
import sys
import tarfile
from fnmatch import fnmatchcase
from importlib.metadata import version
from pathlib import Path

import pytest
import tomllib

from firn_tools.cluster import ROOT
from harness import checked_cluster

HERE = Path(__file__).parent
FOLDER = ROOT / "build/django"
SUITE = tomllib.loads((HERE / "suite.toml").read_text())
RUNS = [(module, form) for module in SUITE["modules"] for form in ("buffered", "files")]
RUNS += [(module, "buffered") for module in SUITE["modules_with_no_rows"]]
ON_ICEBERG = "-c default_table_access_method=iceberg -c firn.write_buffer=on -c firn.allow_rewrite=on"


@pytest.fixture(scope="session")
def suite(worker_id):
    """The wheel has no tests, so they come from the source package of the same version."""
    folder = FOLDER / worker_id
    wanted = f"django=={version('django')}"
    subprocess.run(["pip", "download", "-q", "--no-deps", "--no-binary=django", "-d", folder, wanted], check=True)
    source = folder / wanted.replace("==", "-")
    with tarfile.open(f"{source}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return source / "tests"


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    # Many of the tests expect an order that their query leaves open, and that an ANALYZE or a compaction would change.
    settings = {"fsync": "off", "autovacuum": "off"}
    with checked_cluster(tmp_path_factory.mktemp("cluster"), settings, {"FIRN_IN_TESTS": "1"}) as started:
        template = started.connect("template1")  # Django makes its own databases.
        template.run("CREATE EXTENSION pg_firn")
        template.close()
        yield started


def run(suite, cluster, module, form, storage):
    report = FOLDER / f"{module}.{form}.{storage}.json"
    report.unlink(missing_ok=True)
    environment = {
        "PYTHONPATH": str(HERE / "site"),
        "PGOPTIONS": ON_ICEBERG if storage == "iceberg" else "",
        "SUITE_SOCKET": str((cluster.folder / "socket").resolve()),
        "SUITE_DATABASE": f"{module}_{form}_{storage}",
        "SUITE_FORM": form,
        "SUITE_REPORT": str(report),
    }
    command = [sys.executable, "runtests.py", "--settings=suite_settings", "--parallel=1", "--noinput", module]
    result = subprocess.run(command, cwd=suite, env=os.environ | environment, capture_output=True, text=True)
    assert report.exists(), result.stderr[-5000:]
    return json.loads(report.read_text())


def is_listed(test, traceback):
    return any(
        difference["error"] in traceback and any(fnmatchcase(test, pattern) for pattern in difference["tests"])
        for difference in SUITE["difference"]
    )


@pytest.mark.parametrize(("module", "form"), RUNS)
def test_what_passes_on_heap_passes_on_iceberg(suite, cluster, module, form):
    heap, iceberg = (run(suite, cluster, module, form, storage) for storage in ("heap", "iceberg"))
    assert (heap["access_methods"], iceberg["access_methods"]) == (["heap"], ["iceberg"])
    assert (iceberg["flushes"] > 0) == (form == "files")

    passing = [test for test, outcome in heap["outcomes"].items() if outcome == "passed"]
    failing = {test: iceberg["outcomes"][test] for test in passing if iceberg["outcomes"][test] != "passed"}
    print(f"{len(passing)} of {len(heap['outcomes'])} pass on heap, and {len(failing)} of those fail on Iceberg")
    unlisted = [f"{test}\n{traceback}" for test, traceback in failing.items() if not is_listed(test, traceback)]
    assert passing and not unlisted, "\n".join(unlisted)
