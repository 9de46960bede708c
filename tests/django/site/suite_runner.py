"""Runs inside Django's runtests.py, and writes each test's outcome to a file."""

import json
import os
from pathlib import Path

import committing
from django.db import connections
from django.test.runner import DiscoverRunner

ACCESS_METHODS = """SELECT DISTINCT amname FROM pg_class JOIN pg_am ON pg_am.oid = relam
                    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace"""


def name_of(test):
    return getattr(test, "test_case", test).id()  # A subtest counts for its test.


class Runner(DiscoverRunner):
    def run_suite(self, suite, **options):
        outcomes = {test.id(): "passed" for test in suite}
        with connections["default"].cursor() as cursor:
            cursor.execute(ACCESS_METHODS)
            access_methods = [name for (name,) in cursor.fetchall()]
        writes = committing.install() if os.environ["SUITE_FORM"] == "files" else None

        result = super().run_suite(suite, **options)

        skips = [(test, "skipped") for test, _ in result.skipped + result.expectedFailures]
        for test, outcome in skips + (result.errors + result.failures)[::-1]:  # Of several subtests, the first counts.
            # What ends a setUpClass is reported once, as "setUpClass (module.Class)", and its tests do not run.
            prefix = name_of(test).partition("setUpClass (")[2].replace(")", ".")
            names = [name for name in outcomes if name.startswith(prefix)] if prefix else [name_of(test)]
            outcomes |= dict.fromkeys(names, outcome)
        report = {"outcomes": outcomes, "access_methods": access_methods, "flushes": writes.flushes if writes else 0}
        Path(os.environ["SUITE_REPORT"]).write_text(json.dumps(report))
        return result

    def get_databases(self, suite):
        return {"default": False} | super().get_databases(suite)
