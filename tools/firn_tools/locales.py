"""A linguistic locale of the C library's, which many machines have not compiled. Every cluster can find it."""

import fcntl
import subprocess
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "build/locales"
DEFINITION = Path("/usr/share/i18n/locales/en_US")
WHY_ABSENT = f"{DEFINITION} is absent: it comes with Debian's package locales"


def libc_en_us() -> str:
    """Its name. It is compiled on first use."""
    name = "en_US.UTF-8"
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (FOLDER / name).exists():
            subprocess.run(["localedef", "-i", DEFINITION, "-f", "UTF-8", FOLDER / "draft"], check=True)
            (FOLDER / "draft").rename(FOLDER / name)
    return name
