"""Runs files in a form, each in a new database, and keeps their outcomes under build/."""

import pickle
from pathlib import Path

from firn_tools.regress import suite
from firn_tools.regress.forms import Form
from firn_tools.regress.recording import Recorder, Session
from firn_tools.regress.servers import Server
from firn_tools.regress.twins import Outcome, Twins
from firn_tools.regress.wire import Reply


def outcomes_path(form: Form, file: str) -> Path:
    return suite.FOLDER / "outcomes" / form.name / f"{file}.pickle"


def kept_outcomes(form: Form, file: str) -> list[Outcome] | None:
    path = outcomes_path(form, file)
    return pickle.loads(path.read_bytes()) if path.exists() else None


class Runner:
    def __init__(self, recorder: Recorder, heap: Server, iceberg: Server, skipped: set[str]) -> None:
        self.recorder, self.heap, self.iceberg, self.skipped = recorder, heap, iceberg, skipped
        self.setups: dict[Form, list[Outcome]] = {}

    def run(self, form: Form, file: str) -> list[Outcome]:
        if form not in self.setups:
            self.setups[form] = self._make_templates(form)
        outcomes = self.setups[form] if file == suite.SETUP else self._run_after_setup(form, file)
        path = outcomes_path(form, file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(outcomes))
        return outcomes

    def _make_templates(self, form: Form) -> list[Outcome]:
        for server in (self.heap, self.iceberg):
            server.start_empty(form.locale)
        outcomes = self._replay(form, suite.SETUP)
        for server in (self.heap, self.iceberg):
            server.keep_as(form.name)
        return outcomes

    def _run_after_setup(self, form: Form, file: str) -> list[Outcome]:
        for server in (self.heap, self.iceberg):
            server.start_from(form.name)
        for prerequisite in suite.PREREQUISITES.get(file, []):
            self._replay(form, prerequisite)
        return self._replay(form, file)

    def _sessions(self, file: str) -> list[Session]:
        return [
            [statement for statement in session if f"{file}:{statement.key}" not in self.skipped]
            for session in self.recorder.sessions(file)
        ]

    def _replay(self, form: Form, file: str) -> list[Outcome]:
        return list(map(_compact, Twins(self.heap, self.iceberg, form, file).run(self._sessions(file))))


def _compact(outcome: Outcome) -> Outcome:
    """Rows that are the same on both sides need not be kept."""
    if outcome.heap == outcome.iceberg:
        outcome.heap = outcome.iceberg = Reply(error=outcome.heap.error, status=outcome.heap.status)
    return outcome
