"""How long the machine itself stands still, as a virtual one does when its host holds it back."""

import contextlib
import os
import select
import subprocess
import sys
import time

TICK_SECONDS = 0.002


class PauseWatch:
    """A process on each core that only sleeps, and notes how late it wakes."""

    def __init__(self) -> None:
        self.processes = [
            subprocess.Popen(
                [sys.executable, "-m", __name__, str(core)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            for core in os.sched_getaffinity(0)
        ]

    def finish(self) -> float:
        """The longest pause, in milliseconds."""
        return max(float(process.communicate()[0]) for process in self.processes)


def watch_core(core: int) -> float:
    """Until standard input ends."""
    os.sched_setaffinity(0, {core})
    with contextlib.suppress(PermissionError):  # Then waiting for a busy core counts as a pause too.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    longest, before = 0.0, time.perf_counter()
    while not select.select([sys.stdin], [], [], TICK_SECONDS)[0]:
        now = time.perf_counter()
        longest, before = max(longest, now - before - TICK_SECONDS), now
    return longest * 1000


if __name__ == "__main__":
    print(watch_core(int(sys.argv[1])))
