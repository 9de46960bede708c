"""The real pg_partman, from Debian 13. But for its optional worker it is plain SQL, so it runs on any server."""

import shutil
import subprocess
from pathlib import Path

from firn_tools.apt import Apt
from firn_tools.cluster import ROOT

FOLDER = ROOT / "build/partman"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def partman_share() -> Path | None:
    """The folder above its extension/, from the mirror that this machine's apt uses. None if there is no such."""
    unpacked = FOLDER / "unpacked"
    if not unpacked.exists():
        if not shutil.which("apt-get"):
            return None
        targets = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
        mirrors = [url for url in subprocess.check_output(targets, text=True).split() if url.endswith("/debian/")]
        if not mirrors:
            return None
        Apt(FOLDER, f"deb [signed-by={KEYRING}] {mirrors[0]} trixie main").unpack("postgresql-17-partman", unpacked)
    return unpacked / "usr/share/postgresql/17"
