import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from sandbox import private_debian

from firn_tools.cluster import ROOT

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


class Packages(NamedTuple):
    tarball: Path
    deb: Path
    major: str


def pytest_addoption(parser):
    parser.addoption("--from-clone", action="store_true", help="build the packages in a new clone of the last commit")


@pytest.fixture(scope="session")
def packages(request, tmp_path_factory):
    if not shutil.which("apt-get"):
        pytest.skip("the packages are for Debian, and there is no apt-get")
    source = ROOT
    if request.config.getoption("from_clone"):
        source = tmp_path_factory.mktemp("clone")
        subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), source], check=True)
    # As in a newcomer's shell.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("FIRN_", "MAKE"))}
    environment["PATH"] = ":".join(part for part in os.environ["PATH"].split(":") if not part.startswith(f"{ROOT}/"))
    output = subprocess.check_output(["make", "package"], cwd=source, env=environment, text=True)
    kept = tmp_path_factory.mktemp("dist")
    tarball, deb = (Path(shutil.copy(source / name, kept)) for name in re.findall(r"^Wrote (dist/.*)", output, re.M))
    if source != ROOT:
        shutil.rmtree(source)
    return Packages(tarball, deb, deb.name.split("-")[1])


@pytest.fixture(scope="module")
def debian(packages, tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("installing into a private copy of the system needs root")
    with private_debian(tmp_path_factory.mktemp("layers")) as system:
        system.run("install -d -m 1777 /var/lib/warehouse")
        yield system
