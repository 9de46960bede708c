"""A program written for a release keeps working. The largest such program is that release's own SQL tests.

They come from git's history, and run against today's build. VERSION.toml lists those that may fail, with the reasons.
"""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tomllib

from firn_tools.cluster import ROOT

RELEASES = sorted(Path(__file__).parent.glob("*.toml"))
# In the place of the release's scripts/env. FIRN_ENV tells its other scripts that they are in the environment.
ENV_SCRIPT = """#!/bin/sh
exec '{root}/scripts/env' sh -c 'export FIRN_ENV="$0/.env:$FIRN_PG"; exec "$@"' '{tree}' "$@"
"""


def check_out(release, folder):
    """The release's tree, in which the environment, the build and ../shared are today's."""
    shutil.rmtree(folder, ignore_errors=True)
    tree = folder / "tree"
    tree.mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", release["commit"]], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    (tree / "build").symlink_to(ROOT / "build")
    (folder / "shared").symlink_to(ROOT.parent / "shared")
    (tree / "scripts/build").write_text("#!/bin/sh\n")
    (tree / "scripts/env").write_text(ENV_SCRIPT.format(root=ROOT, tree=tree))
    for edit in release["edit"]:
        text = (tree / edit["file"]).read_text()
        assert text.count(edit["old"]) == 1, edit
        (tree / edit["file"]).write_text(text.replace(edit["old"], edit["new"]))
    return tree


def outcomes(report):
    """Each test's name, with no parameters, and its error if it failed with any of them."""
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname').rpartition('.')[2]}::{case.get('name').partition('[')[0]}"
        errors = found.setdefault(name, [])
        errors += [problem.get("message") for problem in [*case.iter("failure"), *case.iter("error")]]
    return found


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_releases_tests_pass_but_for_those_listed(release):
    described = tomllib.loads(release.read_text())
    tree = check_out(described, ROOT / "build/releases" / release.stem)
    report = tree.parent / "report.xml"
    subprocess.run(
        [tree / "scripts/env", "pytest", "-n", "2", f"--junitxml={report}", "--tb=short"], cwd=tree, check=False
    )

    found = outcomes(report)
    failed = {name: errors for name, errors in found.items() if errors}
    listed = {name for group in described["may_fail"] for name in group["tests"]}
    print(f"{len(found) - len(failed)} of {len(found)} test functions pass. Listed, but passed: {listed - set(failed)}")
    assert len(found) == described["test_functions"] and listed <= set(found)
    assert {name: errors for name, errors in failed.items() if name not in listed} == {}
