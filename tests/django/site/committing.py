"""The form `files`, in which each test finds its rows in Iceberg's files.

Django wraps a TestCase in a transaction that it rolls back, and only committed rows can be flushed. So we have it treat
each as it does on a database with no transactions, where it commits and then empties the tables. Every commit is
followed by a flush. The heap twin runs in the same way.
"""

import re
from collections import defaultdict

from django.db.backends.postgresql.base import DatabaseWrapper
from django.db.backends.postgresql.operations import DatabaseOperations
from django.db.backends.utils import CursorWrapper
from django.db.models.signals import post_migrate
from django.test import TestCase
from django.test.testcases import _AssertNumQueriesContext
from psycopg.pq import TransactionStatus

WRITE = re.compile(r'\b(?:INSERT INTO|UPDATE|DELETE FROM) "?([^\s"]+)', re.IGNORECASE)
FLUSH = """SELECT firn.flush(c.oid) FROM pg_class c JOIN pg_am ON pg_am.oid = relam
           WHERE relname = ANY(%s) AND amname = 'iceberg'"""


class Writes:
    """The tables that each database's statements have written."""

    def __init__(self):
        self.unflushed = defaultdict(set)
        self.filled = defaultdict(set)
        self.flushes = 0

    def note(self, db, sql):
        tables = WRITE.findall(sql) if isinstance(sql, str) else []
        self.unflushed[db.alias].update(tables)
        self.filled[db.alias].update(tables)

    def flush(self, db):
        # Through the driver, since many tests count the queries that Django sends.
        driver = db.connection
        if driver.autocommit and driver.info.transaction_status == TransactionStatus.IDLE and self.unflushed[db.alias]:
            self.flushes += driver.execute(FLUSH, [list(self.unflushed.pop(db.alias))]).rowcount


def after(owner, name, action):
    """Has a method call `action` with the same arguments when it has returned."""
    method = getattr(owner, name)

    def wrapped(*arguments, **options):
        result = method(*arguments, **options)
        action(*arguments)
        return result

    setattr(owner, name, wrapped)


def queries_as_in_a_transaction(context):
    """A TestCase counts its queries with no BEGIN or COMMIT, since it expects to be in a transaction already."""
    queries = super(_AssertNumQueriesContext, context).captured_queries
    unexpected = ("BEGIN", "COMMIT") if isinstance(context.test_case, TestCase) else ()
    return [query for query in queries if query["sql"] not in unexpected]


def install():
    writes = Writes()

    def on_statement(cursor, sql, *_):
        writes.note(cursor.db, sql)
        writes.flush(cursor.db)

    after(CursorWrapper, "_execute", on_statement)
    after(CursorWrapper, "_executemany", on_statement)
    after(DatabaseWrapper, "set_autocommit", lambda db, *_: writes.flush(db))  # The end of an atomic block.
    TestCase._databases_support_transactions = classmethod(lambda cls: False)
    TestCase._should_reload_connections = lambda test: False
    _AssertNumQueriesContext.captured_queries = property(queries_as_in_a_transaction)

    # Emptying hundreds of tables after each test would take most of the time. The content types and permissions that
    # Django then makes again can stay until a test changes them.
    sql_flush = DatabaseOperations.sql_flush

    def empty_filled_tables(operations, style, tables, *, allow_cascade=False, **options):
        filled = writes.filled.pop(operations.connection.alias, set())
        return sql_flush(operations, style, [name for name in tables if name in filled], allow_cascade=True, **options)

    DatabaseOperations.sql_flush = empty_filled_tables
    post_migrate.connect(lambda using, **_: writes.filled.pop(using, None), weak=False)
    return writes
