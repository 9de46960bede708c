import argparse
import difflib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from firn_tools.cluster import Cluster, running_cluster
from firn_tools.isolation.spec import FLUSHES_BETWEEN_STEPS, FORMS, Spec, in_form, results, with_notices_sorted
from firn_tools.regress import suite

# Those about row locks and rechecks. They run with their keys, and without.
LOCK_SPECS = [
    "aborted-keyrevoke",
    "delete-abort-savept",
    "delete-abort-savept-2",
    "eval-plan-qual",
    "eval-plan-qual-trigger",
    "freeze-the-dead",
    "lock-committed-keyupdate",
    "lock-committed-update",
    "lock-update-delete",
    "lock-update-traversal",
    "merge-delete",
    "merge-join",
    "merge-match-recheck",
    "merge-update",
    "multixact-no-deadlock",
    "multixact-no-forget",
    "nowait",
    "nowait-2",
    "nowait-3",
    "nowait-4",
    "nowait-5",
    "partition-key-update-1",
    "partition-key-update-2",
    "partition-key-update-4",
    "propagate-lock-delete",
    "skip-locked",
    "skip-locked-2",
    "skip-locked-3",
    "skip-locked-4",
    "tuplelock-conflict",
    "tuplelock-update",
    "tuplelock-upgrade-no-deadlock",
    "update-locked-tuple",
    "simple-write-skew",
    "total-cash",
    "two-ids",
    "read-only-anomaly",
    "read-only-anomaly-2",
    "update-conflict-out",
    "subxid-overflow",
]
KEY_SPECS = [
    "drop-index-concurrently-1",
    "fk-contention",
    "fk-deadlock",
    "fk-deadlock2",
    "fk-partitioned-1",
    "fk-partitioned-2",
    "fk-snapshot",
    "insert-conflict-do-nothing",
    "insert-conflict-do-nothing-2",
    "insert-conflict-do-update",
    "insert-conflict-do-update-2",
    "insert-conflict-do-update-3",
    "insert-conflict-do-update-4",
    "merge-insert-update",
    "multiple-cic",
    "partition-key-update-3",
    "read-write-unique",
    "read-write-unique-2",
    "read-write-unique-3",
    "read-write-unique-4",
    "referential-integrity",
    "reindex-concurrently",
    "ri-trigger",
    "tuplelock-partition",
]
# With its key, heap tracks single rows at SERIALIZABLE, and spares a transaction that fails here.
ALWAYS_KEYLESS = {"read-only-anomaly-2"}
SETTINGS = {"fsync": "off", "autovacuum": "off", "autovacuum_naptime": "1d"}
ON_ICEBERG = "-c default_table_access_method=iceberg -c firn.write_buffer=on"


def run(cluster: Cluster, spec: Spec, options: str) -> list[str]:
    admin = cluster.connect()
    admin.run("DROP DATABASE IF EXISTS isolation (FORCE)")
    admin.run("CREATE DATABASE isolation")
    admin.close()
    database = cluster.connect("isolation")
    database.run("CREATE EXTENSION pg_firn")
    database.close()
    pgxs = Path(subprocess.check_output(["pg_config", "--pgxs"], text=True))
    tester = subprocess.run(
        [pgxs.parents[1] / "test/isolation/isolationtester", f"{cluster.dsn} dbname=isolation"],
        input=spec.text(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "PGOPTIONS": options, "PG_TEST_TIMEOUT_DEFAULT": "10"},
        check=False,
    )
    return results(tester.stdout) if tester.returncode == 0 else [tester.stdout[-2000:]]


def count_differences(name: str, expected: list[str], actual: list[str]) -> int:
    if len(expected) != len(actual):
        print(f"{name} did not finish:\n{actual[-1]}")
        return len(expected)
    differing = [(heap, iceberg) for heap, iceberg in zip(expected, actual, strict=True) if heap != iceberg]
    for heap, iceberg in differing[:10]:
        print(f"{name}: {heap.splitlines()[0]}")
        print(*difflib.unified_diff(heap.splitlines(), iceberg.splitlines(), "heap", "iceberg", lineterm=""), sep="\n")
    return len(differing)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make test-isolation")
    parser.add_argument(
        "specs", nargs="*", metavar="SPEC", help="such as nowait-2; those about locks and keys by default"
    )
    parser.add_argument("--keyless", action="store_true", help="take keys and indexes out")
    parser.add_argument("--form", action="append", choices=FORMS, help="all if none is given")
    arguments = parser.parse_args()
    suite.provide()

    total = failed = 0
    with (
        tempfile.TemporaryDirectory(prefix="isolation.") as folder,
        running_cluster(Path(folder), SETTINGS, {"FIRN_IN_TESTS": "1"}) as cluster,
    ):
        for name in arguments.specs or (LOCK_SPECS if arguments.keyless else LOCK_SPECS + KEY_SPECS):
            whole = Spec.parse((suite.SPECS / f"{name}.spec").read_text(), arguments.keyless or name in ALWAYS_KEYLESS)
            on_heap = run(cluster, whole, "")
            if len(on_heap) != len(whole.permutations):
                sys.exit(f"{name} does not run on heap:\n{on_heap[-1]}")
            for form in arguments.form or FORMS:
                spec = whole.fit_for(form)
                pairs = zip(whole.permutations, on_heap, strict=True)
                expected = [printed for steps, printed in pairs if steps in spec.permutations]
                started = time.monotonic()
                sides = [expected, run(cluster, in_form(spec, form), ON_ICEBERG)]
                if form in FLUSHES_BETWEEN_STEPS:
                    sides = [list(map(with_notices_sorted, side)) for side in sides]
                differences = count_differences(name, *sides)
                verdict = f"{differences} of {len(expected)} FAILED" if differences else f"{len(expected)} ok"
                print(f"{form:10} {name:32} {time.monotonic() - started:5.1f} s  {verdict}", flush=True)
                total, failed = total + len(expected), failed + differences
    print(f"{total - failed} of {total} permutations give heap's results.")
    return 1 if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the cluster is stopped, as after Ctrl-C.
    sys.exit(main())
