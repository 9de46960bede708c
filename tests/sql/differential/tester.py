"""Runs generated queries on twins, and collects the differences."""

import functools
import re

from harness import Twins

from .expressions import Expressions, allowed_functions
from .queries import Queries
from .tables import ROWS, create_tables
from .values import TYPES, ZONES


class Tester:
    __test__ = False

    def __init__(self, twins, rng, buffers=False):
        self.twins, self.rng = twins, rng
        self.draws, self.count, self.answered, self.differences = 0, 0, 0, []
        self.functions = allowed_functions(twins.db)
        self.expressions = Expressions(rng, self.functions)
        self.queries = Queries(self.expressions, self.functions, functools.cache(self.is_total))
        scalars = [function for function in self.functions if function.kind == "f"]
        self.functions_to_try = scalars + self.queries.aggregates + self.queries.windows + self.queries.sets
        self.exercised = set()  # The functions that the engine has computed, in a query that gave rows.
        create_tables(twins, rng, buffers)

    def shuffle_settings(self, may_turn_off=False):
        rng = self.rng
        self.twins.run(
            f"SET TimeZone = '{rng.choice(ZONES)}'",
            f"SET DateStyle = '{rng.choice(['ISO, MDY', 'ISO, DMY'])}'",
            f"SET IntervalStyle = {rng.choice(['postgres', 'iso_8601', 'sql_standard'])}",
        )
        self.queries.is_total.cache_clear()
        # Each of PostgreSQL's plans has a translation of its own.
        for method in ("hashjoin", "mergejoin", "hashagg", "sort"):
            self.twins.ice.run(f"SET enable_{method} = {rng.random() < 0.7}")
        self.twins.ice.run(f"SET firn.enable_pushdown = {not may_turn_off or rng.random() < 0.92}")

    def heap_error(self, sql):
        return self.twins.outcome(self.twins.heap, sql, ordered=True)[0].get("error")

    def is_total(self, expression, alias):
        return self.heap_error(f"SELECT count({expression}) FROM t {alias}") is None

    def heap_can_raise(self, code, ids):
        """With several faults in a query, which is met first is open."""
        return any(
            self.heap_error(f"SELECT {part} FROM t WHERE id = {id}") == code
            for part in self.expressions.parts
            for id in ids
        )

    def on_iceberg(self, sql, ordered):
        """A crash is one more difference, and the run goes on."""
        try:
            return self.twins.outcome(self.twins.ice, sql, ordered)
        except AssertionError:
            if not self.twins.ice.connection.closed:
                raise
        self.twins.db.reconnect_when_up()
        self.twins = Twins(self.twins.db)
        return {"error": "crash"}, "The server has crashed."

    def note_calls(self, sql):
        """Asks for the plan only while that may show something new."""
        calls = {function for function, text in self.expressions.calls if text in sql} - self.exercised
        if calls and self.is_pushed(sql):
            self.exercised |= calls

    def compare(self, sql, ids=()):
        tail = sql[max(sql.rfind("ORDER BY"), 0) :]
        ordered = tail.startswith("ORDER BY") and tail.count("(") == tail.count(")")
        expected, heap_message = self.twins.outcome(self.twins.heap, sql, ordered)
        actual, ice_message = self.on_iceberg(sql, ordered)
        self.count += 1
        self.answered += "error" not in expected
        both_fail = "error" in expected and "error" in actual
        # PostgreSQL does not promise to compute an operand whose partner is a constant NULL.
        skips_fault = "error" in expected and "error" not in actual and "(SELECT NULL" in sql
        if actual != expected and not skips_fault and not (both_fail and self.heap_can_raise(actual["error"], ids)):
            pairs = zip(expected.get("rows", []), actual.get("rows", []), strict=False)
            first = next(((a, b) for a, b in pairs if a != b), (expected.get("count"), actual.get("count")))
            self.differences.append(f"{sql}\n  heap: {heap_message or first[0]}\n  iceberg: {ice_message or first[1]}")
        elif "error" not in expected:
            self.note_calls(sql)
        return "error" not in expected

    def compare_change(self):
        """A change whose rows are chosen by a condition, with what it leaves. It is then undone."""
        table, condition = self.rng.choice(["t", "t", "parent"]), self.queries.condition()
        change = self.rng.choice([f"DELETE FROM {table} t", f"UPDATE {table} t SET id = id + 100"])
        # Without RETURNING, a DELETE may drop whole files unread.
        returning = self.rng.choice(["", "", " RETURNING id, ws, n39"])
        self.twins.run("BEGIN")
        if self.compare(f"{change} WHERE {condition}{returning}"):
            self.compare(f"SELECT id, k FROM {table} /* after {change} WHERE {condition} */")
        self.twins.run("ROLLBACK")

    def compare_joined_change(self):
        """The same through a join, to a table that is large enough for the engine to filter by it."""
        source = f"(SELECT * FROM {self.queries.other_table()} b WHERE {self.queries.where('b')}) b"
        on = f"a.id = b.id AND {self.queries.link()}"
        changes = [
            f"DELETE FROM copies a USING {source} WHERE {on}",
            f"UPDATE copies a SET copy = -copy FROM {source} WHERE {on}",
            f"MERGE INTO copies a USING {source} ON {on} WHEN MATCHED THEN UPDATE SET copy = b.id "
            "WHEN NOT MATCHED THEN INSERT (id, copy) VALUES (b.id, 0)",
        ]
        self.twins.run("BEGIN")
        if self.compare(change := self.rng.choice(changes)):
            self.compare(f"SELECT id, count(*), sum(copy) FROM copies GROUP BY 1 /* after {change} */")
        self.twins.run("ROLLBACK")

    def compare_expression(self, make):
        """Over few rows more often than all, since one row that fails hides the others' values."""
        self.expressions.parts.clear()
        expression = make()
        size = self.rng.choice([1, 3, 8, ROWS]) if not self.is_total(expression, "t") else ROWS
        start = self.rng.randrange(1, ROWS - size + 2)
        ids = range(start, start + size)
        self.compare(f"SELECT id, {expression} FROM t WHERE id BETWEEN {ids[0]} AND {ids[-1]}", ids)

    def is_pushed(self, sql):
        plan = self.twins.ice.plan(sql, "VERBOSE")
        # A hash that only makes equal results print alike is computed from the engine's result.
        refusals = re.findall(r"Not Pushed Down: (?!Output: function \w*hash)", plan)
        # A translation may leave some values to PostgreSQL.
        calls = re.findall(r"Asks PostgreSQL For: (?!.*(?:hash|is not ASCII|is not ISO))", plan)
        return "Query Pushdown" in plan and not refusals and not calls

    def compare_function(self, function):
        """Returns whether the engine has computed it by now."""
        self.expressions.calls.clear()
        if function.kind == "f":
            self.compare_expression(lambda: self.expressions.call(function, 0))
        else:
            shapes = {"a": self.queries.aggregated, "w": self.queries.windowed, "s": self.queries.unnested}
            self.compare(shapes[function.kind](function))
        return function in self.exercised

    def compare_random(self):
        rng = self.rng
        self.draws += 1
        if self.draws % 50 == 1:
            self.shuffle_settings(may_turn_off=True)
        self.expressions.calls.clear()
        draw = rng.random()
        if draw < 0.12:
            # Some can never run in the engine, such as min of an array.
            unseen = [function for function in self.functions_to_try if function not in self.exercised]
            self.compare_function(rng.choice(unseen if unseen and rng.random() < 0.8 else self.functions_to_try))
        elif draw < 0.27:
            self.compare_expression(lambda: self.expressions.of(rng.choice(TYPES), rng.choice([2, 3])))
        elif draw < 0.47:
            outputs = rng.choice(["id", "id", "count(*)"])
            self.compare(f"SELECT {outputs} FROM {self.queries.source()} t WHERE {self.queries.condition()}")
        elif draw < 0.51:
            self.compare_change()
        elif draw < 0.52:
            self.compare_joined_change()
        else:
            self.compare(self.queries.any())
