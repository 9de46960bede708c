"""Iceberg's own tests of a REST catalog's tables and namespaces, against ours."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from servers import HERE, class_path

from firn_tools.rest import rest_settings
from harness import Database, checked_cluster
from rest_client import RestClient

VERSION_1 = "cannot have format version 1"
OWN_FOLDER = "cannot change the location of a table"
MADE_UP_FILE = r'data-[abc].parquet|locations of the kind ""'
ASKED_LOCATIONS = ["/tmp/newdb/newtable", "/tmp/ns/tbl"]  # Fixed in the kit.
# docs/rest-catalog.md gives the reasons.
REFUSED = {
    "createTableTransaction(int)[1]": VERSION_1,
    "replaceTableTransaction(int)[1]": VERSION_1,
    "testCompleteCreateOrReplaceTransactionReplace()": OWN_FOLDER,
    "testCompleteReplaceTransaction()": OWN_FOLDER,
}


def run_kit(folder, settings):
    """Returns the names of the tests that passed, and the messages of those that failed."""
    with checked_cluster(folder / "cluster", {"fsync": "off", **rest_settings(), **settings}) as cluster:
        db = Database(cluster, "kit")
        client = RestClient(db)
        properties = {
            "rck.local": "false",
            "rck.requires-namespace-create": "true",
            "rck.overrides-requested-location": "true",
            "rck.supports-names-with-dot": "true",
            "uri": client.url,
            "warehouse": "kit",
            "credential": f"postgres:{client.secret}",
        }
        command = [
            *("java", "-cp", class_path(HERE / "kit"), *(f"-D{name}={value}" for name, value in properties.items())),
            *("org.junit.platform.console.ConsoleLauncher", "execute", f"--reports-dir={folder}"),
            "--select-class=org.apache.iceberg.rest.RESTCompatibilityKitCatalogTests",
        ]
        (folder / "output").write_bytes(subprocess.run(command, cwd=folder, capture_output=True).stdout)
        db.close()
    for location in ASKED_LOCATIONS:
        shutil.rmtree(location, ignore_errors=True)
    passed, failed = [], {}
    for case in ElementTree.parse(folder / "TEST-junit-jupiter.xml").iter("testcase"):
        if problems := [part.text for part in case if part.tag in ("failure", "error")]:
            failed[case.get("name")] = problems[0].split("\n\tat ")[0]
        elif case.find("skipped") is None:
            passed.append(case.get("name"))
    print(f"{len(passed)} passed, {len(failed)} failed")
    return passed, failed


@pytest.mark.parametrize("checks_rows", ["off", "on"])
def test_kit(tmp_path, checks_rows):
    """The kit commits data files that do not exist, to columns that are NOT NULL. By default those are read."""
    passed, failed = run_kit(tmp_path, {"firn.check_outside_rows": checks_rows})
    if checks_rows == "on":
        failed = {name: text for name, text in failed.items() if name in REFUSED or not re.search(MADE_UP_FILE, text)}
    assert failed.keys() == REFUSED.keys(), failed
    assert all(REFUSED[name] in text for name, text in failed.items()), failed
    assert len(passed) == {"off": 93, "on": 65}[checks_rows]
