import argparse
import os
import signal
import sys
import time
from pathlib import Path

from firn_tools.regress import report, suite
from firn_tools.regress.accepted import Accepted
from firn_tools.regress.forms import FORMS, Form
from firn_tools.regress.recording import Recorder
from firn_tools.regress.runner import Runner, kept_outcomes
from firn_tools.regress.servers import running_server
from firn_tools.regress.verdict import Verdict


def parse_arguments(all_files: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make test-regress")
    parser.add_argument("files", nargs="*", metavar="FILE", help="such as join; all files with tables if none is given")
    parser.add_argument("--form", action="append", choices=FORMS, help="all if none is given")
    parser.add_argument("--timeout", type=int, default=120, help="the seconds that a statement may take")
    kept = parser.add_mutually_exclusive_group()
    kept.add_argument("--failed", action="store_true", help="run only the files that failed or have never run")
    kept.add_argument("--report", action="store_true", help="run nothing, and judge the kept outcomes again")
    arguments = parser.parse_args()
    if unknown := set(arguments.files) - set(all_files):
        parser.error(f"the suite has no file with tables called {', '.join(sorted(unknown))}")
    return arguments


def has_passed(accepted: Accepted, form: Form, file: str) -> bool:
    outcomes, verdict = kept_outcomes(form, file), Verdict(accepted.in_form(form.name))
    verdict.add_file(file, outcomes or [])
    return outcomes is not None and not verdict.failures


def run(accepted: Accepted, work: list[tuple[Form, str]], timeout: int) -> None:
    with (
        running_server(False, timeout) as recording,
        running_server(False, timeout) as heap,
        running_server(True, timeout) as iceberg,
    ):
        runner = Runner(Recorder(recording), heap, iceberg, accepted.skipped)
        for form, file in work:
            started = time.monotonic()
            runner.run(form, file)
            result = "ok" if has_passed(accepted, form, file) else "FAILED"
            print(f"{form.name:10} {file:24} {time.monotonic() - started:5.1f} s  {result}", flush=True)


def judge(accepted: Accepted, form: Form, files: list[str]) -> Verdict:
    verdict = Verdict(accepted.in_form(form.name))
    for file in files:
        if (outcomes := kept_outcomes(form, file)) is not None:
            verdict.add_file(file, outcomes)
    return verdict


def main() -> int:
    if os.environ.get("FIRN_PG", "18") != "18":
        sys.exit("The suite is that of PostgreSQL 18, so it cannot run with PG set to another version.")
    suite.provide()
    all_files = suite.files_with_tables()
    arguments = parse_arguments(all_files)
    files = arguments.files or all_files
    forms = [FORMS[name] for name in arguments.form or FORMS]
    accepted = Accepted.parse(Path(__file__).with_name("accepted.toml").read_text())

    work = [(form, file) for form in forms for file in files]
    if arguments.failed:
        work = [(form, file) for form, file in work if not has_passed(accepted, form, file)]
    if work and not arguments.report:
        run(accepted, work, arguments.timeout)

    verdicts = {form.name: judge(accepted, form, files) for form in forms}
    for name, verdict in verdicts.items():
        for failure in verdict.failures:
            report.print_failure(name, failure)
    for name, verdict in verdicts.items():
        report.print_summary(name, verdict)
    is_complete = all(verdict.files == len(files) for verdict in verdicts.values())
    if not is_complete:
        print("Some files have never run.")
    elif len(verdicts) == len(FORMS):
        report.print_unused(accepted, list(verdicts.values()), files, is_whole_suite=not arguments.files)
    return 0 if is_complete and not any(verdict.failures for verdict in verdicts.values()) else 1


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the clusters are stopped, as after Ctrl-C.
    sys.exit(main())
