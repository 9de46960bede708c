"""Runs generated queries on twins, and collects the differences."""

import functools

from .expressions import Expressions, allowed_functions
from .queries import Queries
from .values import COLUMNS, TYPES, ZONES, random_rows

ROWS = 48
LAYOUTS = [
    "compression = 'zstd'",
    "partition_by = 'truncate(2, k), b'",
    "partition_by = 'bucket(3, t)', sort_by = 'z'",
    "partition_by = 'g', format_version = 3",
]


class Tester:
    __test__ = False

    def __init__(self, twins, rng):
        self.twins, self.rng = twins, rng
        self.count, self.answered, self.differences = 0, 0, []
        self.functions = allowed_functions(twins.db)
        self.expressions = Expressions(rng, self.functions)
        self.queries = Queries(self.expressions, self.functions, functools.cache(self.is_total))
        self.fill()

    def fill(self):
        twins, rng = self.twins, self.rng
        twins.db.run("CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy')")
        columns = ", ".join(f"{name} {column.declared}" for name, column in COLUMNS.items())
        twins.create("t", f"id serial, {columns}", rng.choice(LAYOUTS))
        for _ in range(2):
            twins.run(f"INSERT INTO t ({', '.join(COLUMNS)}) VALUES {random_rows(rng, ROWS // 2)}")
        twins.run(
            "CREATE TABLE hot (LIKE t) USING heap",
            "INSERT INTO hot SELECT * FROM t WHERE id % 3 = 0",
            "CREATE VIEW both_kinds AS TABLE hot UNION ALL SELECT * FROM t WHERE id % 3 <> 0",
        )

    def shuffle_settings(self):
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

    def compare(self, sql, ids=()):
        tail = sql[max(sql.rfind("ORDER BY"), 0) :]
        ordered = tail.startswith("ORDER BY") and tail.count("(") == tail.count(")")
        expected, heap_message = self.twins.outcome(self.twins.heap, sql, ordered)
        actual, ice_message = self.twins.outcome(self.twins.ice, sql, ordered)
        self.count += 1
        self.answered += "error" not in expected
        both_fail = "error" in expected and "error" in actual
        # PostgreSQL does not promise to compute an operand whose partner is a constant NULL.
        skips_fault = "error" in expected and "error" not in actual and "(SELECT NULL" in sql
        if actual != expected and not skips_fault and not (both_fail and self.heap_can_raise(actual["error"], ids)):
            pairs = zip(expected.get("rows", []), actual.get("rows", []), strict=False)
            first = next(((a, b) for a, b in pairs if a != b), (expected.get("count"), actual.get("count")))
            self.differences.append(f"{sql}\n  heap: {heap_message or first[0]}\n  iceberg: {ice_message or first[1]}")
        return "error" not in expected

    def compare_expression(self, make):
        """Over few rows more often than all, since one row that fails hides the others' values."""
        self.expressions.parts.clear()
        expression = make()
        size = self.rng.choice([1, 3, 8, ROWS]) if not self.is_total(expression, "t") else ROWS
        start = self.rng.randrange(1, ROWS - size + 2)
        ids = range(start, start + size)
        answered = self.compare(f"SELECT id, {expression} FROM t WHERE id BETWEEN {ids[0]} AND {ids[-1]}", ids)
        return expression, answered

    def is_pushed(self, sql):
        return "Not Pushed Down" not in self.twins.ice.plan(sql, "VERBOSE")

    def compare_function(self, function):
        """Returns whether the engine computed it, and gave rows."""
        if function.kind != "f":
            sql = self.queries.aggregated(function) if function.kind == "a" else self.queries.windowed(function)
            return self.compare(sql) and "Custom Scan (Query Pushdown)" in self.twins.ice.plan(sql)
        expression, answered = self.compare_expression(lambda: self.expressions.call(function, 0))
        return answered and self.is_pushed(f"SELECT count({expression}) FROM t")

    def compare_random(self):
        rng = self.rng
        if self.count % 100 == 0:
            self.shuffle_settings()
        draw = rng.random()
        if draw < 0.2:
            function = rng.choice(rng.choice(list(self.expressions.by_result.values())))
            self.compare_expression(lambda: self.expressions.call(function, 0))
        elif draw < 0.45:
            self.compare_expression(lambda: self.expressions.of(rng.choice(TYPES), rng.choice([2, 3])))
        elif draw < 0.6:
            self.compare(f"SELECT id FROM t WHERE {self.queries.value('bool')}")
        else:
            self.compare(self.queries.any())
