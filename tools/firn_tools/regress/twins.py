"""Runs statements on both sides, and keeps the sides in step."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from firn_tools.regress.forms import Form
from firn_tools.regress.recording import Session
from firn_tools.regress.servers import Server
from firn_tools.regress.sql_text import NAME, code, pattern, top_level
from firn_tools.regress.statement import Statement
from firn_tools.regress.wire import CRASH, Connection, Reply, Report

CREATE_TABLE = pattern(r"\s*create (\w+ )*?(table|materialized view)\b")
DROP_TABLES = pattern(rf"\s*drop table (?:if exists )?({NAME}(?:\s*,\s*{NAME})*)")
COMMITS = pattern(r"(^|;)\s*(commit|end|prepare transaction)\b")
MAY_WRITE = pattern(r"\b(insert|update|delete|merge|copy|commit|end|execute|call|do)\b")
UNFLUSHED = "SELECT relid::regclass FROM firn.table_pointers, firn.buffer_status(relid) WHERE buffer_age IS NOT NULL"
NOT_SUPPORTED = "0A000"
UNIQUE_VIOLATION = "23505"
LOCK_NOT_AVAILABLE = "55P03"
NEEDS_ITS_OWN_TRANSACTION = ("25001", "2D000")  # Such as VACUUM, or a procedure that commits.


@dataclass
class Outcome:
    statement: Statement
    heap: Reply
    iceberg: Reply
    is_added: bool = False  # Whether the statement is ours, and not the suite's.


class Twins:
    """What fails on Iceberg is undone on heap too. So both sides always hold the same rows, and must always agree."""

    def __init__(self, heap: Server, iceberg: Server, form: Form, file: str) -> None:
        self.heap_server, self.iceberg_server, self.form, self.file = heap, iceberg, form, file
        self.tables_made = 0

    def run(self, sessions: list[Session]) -> Iterator[Outcome]:
        """Stops at a crash."""
        settings = {"default_table_access_method": "iceberg", "firn.write_buffer": str(self.form.buffers)}
        for session in sessions:
            with (
                closing(self.heap_server.connect()) as heap,
                closing(self.iceberg_server.connect(**settings)) as iceberg,
                closing(self.iceberg_server.connect(lock_timeout="1", event_triggers="off")) as flusher,
            ):
                for statement in session:
                    for outcome in self._run_in_form(statement, heap, iceberg):
                        yield outcome
                        if any(r.error and r.error.sqlstate == CRASH.sqlstate for r in (outcome.heap, outcome.iceberg)):
                            return
                    if self.form.flushes and MAY_WRITE.search(statement.sql):
                        _flush_and_compact(flusher)

    def _run_in_form(self, recorded: Statement, heap: Connection, iceberg: Connection) -> Iterator[Outcome]:
        statement = recorded if recorded.extended else replace(recorded, sql=self.form.rewrite(self.file, recorded.sql))
        text = code(statement.sql)
        if not text.strip("; \t\n") and not statement.extended:
            return
        if self.form.alternates and CREATE_TABLE.match(text):
            self.tables_made += 1
            iceberg.run(f"SET default_table_access_method = {'iceberg' if self.tables_made % 2 else 'heap'}")
        if "random" in statement.sql.lower():  # So that both sides draw the same numbers.
            for connection in (heap, iceberg):
                connection.run("SET seed = 0.5")
        # Many files change rows and never look at them. In a transaction, a failed look would abort it.
        if (dropped := DROP_TABLES.match(text)) and iceberg.status == "I":
            for number, table in enumerate(dropped[1].split(","), 1):
                look = Statement(f"TABLE {table.strip()}", f"{statement.key}+{number}")
                yield replace(self._run_on_both(look, heap, iceberg), is_added=True)
        yield self._run_on_both(statement, heap, iceberg)

    def _run_on_both(self, statement: Statement, heap: Connection, iceberg: Connection) -> Outcome:
        actual = statement.send(iceberg, self.iceberg_server)
        actual.fault = self.iceberg_server.new_fault()
        expected = None
        if actual.error and _heap_may_succeed(statement, actual.error):
            expected = self._run_and_undo(statement, heap, actual.status)
            if expected is None and actual.error.is_ours:
                # A refused COMMIT, say. Heap must not commit either, and is taken to have had no objection.
                heap.run("ROLLBACK")
                expected = Reply()
        expected = expected or statement.send(heap, self.heap_server)
        return Outcome(statement, expected, actual)

    def _run_and_undo(self, statement: Statement, heap: Connection, status: str) -> Reply | None:
        """Leaves the connection in `status`, as the error left the other side's. None if nothing can undo it."""
        if COMMITS.search(top_level(statement.sql)):
            return None
        was_idle = heap.status == "I"
        if was_idle:
            heap.run("BEGIN")
        reply = statement.send(heap, self.heap_server)
        if was_idle and not reply.error:
            reply.error = heap.run("SET CONSTRAINTS ALL IMMEDIATE").error
        heap.run("ROLLBACK" if status == "I" else "SELECT 1 / 0")
        if was_idle and reply.error and reply.error.sqlstate in NEEDS_ITS_OWN_TRANSACTION:
            return None
        return replace(reply, status=status)


def _flush_and_compact(flusher: Connection) -> None:
    """Passes over a table that the suite's open transaction has locked."""
    for table in flusher.column(UNFLUSHED):
        for sql in (f"SELECT firn.flush($name${table}$name$)", f"VACUUM (FULL, SKIP_LOCKED) {table}"):
            error = flusher.run(sql).error
            if error and error.sqlstate != LOCK_NOT_AVAILABLE:
                raise RuntimeError(f"{sql}: {error}")


def _heap_may_succeed(statement: Statement, error: Report) -> bool:
    """Otherwise it is an error that the suite means to get, and which a transaction around it might change."""
    may_be_refusal = error.is_ours and error.sqlstate != UNIQUE_VIOLATION
    return may_be_refusal or error.sqlstate == NOT_SUPPORTED or error.sqlstate != statement.sqlstate
