"""Query shapes. Their expressions fail on no row, since PostgreSQL leaves open which rows reach them."""

from .expressions import COMPARISONS
from .values import HASHES, TYPES

DIRECTIONS = ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
FRAMES = [
    "",
    "ROWS BETWEEN 2 PRECEDING AND CURRENT ROW",
    "ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING",
    "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
]
ADDITIVE = ("sum", "avg", "var", "stddev", "covar", "corr")


def canonical(sql, type):
    return f"{HASHES[type]}({sql})" if type in HASHES else sql


class Queries:
    """`is_total` says whether an expression over `t` has a value for every row."""

    def __init__(self, expressions, functions, is_total):
        self.expressions, self.rng, self.is_total = expressions, expressions.rng, is_total
        # PostgreSQL has these aggregates for types that no Iceberg column has, too.
        usable = [function for function in functions if set(function.arguments) <= {*TYPES, "any"}]
        self.aggregates = [function for function in usable if function.kind == "a"]
        self.windows = [function for function in usable if function.kind == "w"]

    def value(self, type, alias="t"):
        while True:
            self.expressions.aliases = [alias]
            sql = self.expressions.of(type, self.rng.choice([0, 0, 1, 2] if type != "bool" else [1, 2]))
            self.expressions.aliases = ["t"]
            # In WHERE, PostgreSQL orders the parts of an AND by cost, so one no longer guards the next.
            in_where = f"(SELECT 1 WHERE {sql})" if type == "bool" and " AND " in sql else sql
            if self.is_total(sql, alias) and self.is_total(in_where, alias):
                return sql

    def any_type(self):
        return self.rng.choice([*TYPES, "int4", "int4", "text", "numeric"])

    def where(self, alias="t"):
        return self.rng.choice(["true", f"{alias}.id > {self.rng.randrange(50)}", self.value("bool", alias)])

    def aggregate(self, function=None, over=""):
        rng = self.rng
        function = function or rng.choice(self.aggregates)
        types = [self.any_type() if type == "any" else type for type in function.arguments]
        adds_floats = function.name.startswith(ADDITIVE) and types[0].startswith("float")
        tame = ["t.g", "t.k", "t.g", "(CASE WHEN t.id = 9 THEN 'NaN' WHEN t.id = 20 THEN 'inf' ELSE t.g END)"]
        arguments = [f"{rng.choice(tame)}::{type}" if adds_floats else self.value(type) for type in types]
        may_be_distinct = len(types) == 1 and not over and (function.name == "count" or types[0] not in HASHES)
        sql = f"{function.name}({'DISTINCT ' if may_be_distinct and rng.random() < 0.2 else ''}"
        sql += (", ".join(arguments) or "*") + ")"
        sql += (f" FILTER (WHERE {self.where()})" if rng.random() < 0.2 else "") + over
        if adds_floats and function.name not in ("sum", "avg"):  # The order of the rows shows in the last digits.
            return f"(({sql} + 1.0123456789)::float4)"
        return canonical(sql, function.result) if function.name in ("min", "max") else sql

    def grouped(self):
        types = [self.any_type() for _ in range(self.rng.choice([1, 1, 2]))]
        keys = [f"key{place}" for place in range(len(types))]
        source = ", ".join(f"{self.value(type)} AS {key}" for type, key in zip(types, keys, strict=True))
        listed = ", ".join(keys)
        grouping = self.rng.choice([listed, listed, f"ROLLUP ({listed})", f"CUBE ({listed})"])
        return (
            f"SELECT {', '.join(map(canonical, keys, types))}, grouping({listed}), {self.aggregate()} "
            f"FROM (SELECT *, {source} FROM t WHERE {self.where()}) t GROUP BY {grouping}"
            + self.rng.choice(["", " HAVING count(*) > 1"])
        )

    def aggregated(self, function=None):
        return f"SELECT {self.aggregate(function)} FROM t WHERE {self.where()}"

    def order(self, alias="t"):
        return self.value(self.any_type(), alias) + self.rng.choice(DIRECTIONS)

    def sorted(self):
        limit = self.rng.choice(["", "LIMIT 5", "LIMIT 3 OFFSET 4", "LIMIT 0"])
        key = self.rng.choice([self.order(), "2", "2 DESC"])
        return f"SELECT id, {self.value(self.any_type())} FROM t WHERE {self.where()} ORDER BY {key}, id {limit}"

    def distinct(self):
        type = self.any_type()
        key = self.value(type)
        if self.rng.random() < 0.5:
            return f"SELECT {canonical('x', type)} FROM (SELECT DISTINCT {key} x FROM t WHERE {self.where()}) s"
        return f"SELECT DISTINCT ON ({key}) id, {key} FROM t ORDER BY {key}{self.rng.choice(DIRECTIONS)}, t.k, id DESC"

    def windowed(self, function=None):
        rng = self.rng
        function = function or rng.choice([*self.windows, *self.aggregates])
        frame = rng.choice(FRAMES)
        sees_ties = "rank" in function.name or function.name == "cume_dist"
        sees_ties |= function.kind == "a" and not frame.startswith("ROWS")
        partition = rng.choice(["", f"PARTITION BY {self.value(self.any_type())}"])
        over = f" OVER ({partition} ORDER BY {self.order()}{'' if sees_ties else ', id'} {frame})"
        if function.kind == "a":
            return f"SELECT id, {self.aggregate(function, over)} FROM t WHERE {self.where()}"
        count_place = 0 if function.name == "ntile" else 1
        arguments = [
            rng.choice(["1", "2", "7"]) if place == count_place else self.value(type)
            for place, type in enumerate(function.arguments)
        ]
        return f"SELECT id, {function.name}({', '.join(arguments)}){over} FROM t WHERE {self.where()}"

    def other_table(self):
        return self.rng.choice(["t", "t", "hot", "both_kinds"])

    def link(self, operator="="):
        type = self.any_type()
        return f"{self.value(type, 'a')} {operator} {self.value(type, 'b')}"

    def joined(self):
        rng = self.rng
        kind = rng.choice(["", "", "LEFT", "RIGHT", "FULL"])
        extra = rng.choice(["true", self.link(rng.choice(COMPARISONS)), self.where("a"), self.where("b")])
        on = f"{self.link() if kind == 'FULL' or rng.random() < 0.8 else 'a.id < 9'} AND {extra}"
        if kind == "FULL":
            on = f"a.k = b.k AND {on}"
        right = f"(SELECT *, {self.value(self.any_type(), 'b')} AS made FROM {self.other_table()} b) b"
        outputs = rng.choice(["a.id, b.id, b.made, a.f, b.f, b.r", "count(*), sum(a.id), sum(b.id), count(b.made)"])
        return f"SELECT {outputs} FROM t a {kind} JOIN {right} ON {on} WHERE {self.where('a')}"

    def nested(self):
        rng, type = self.rng, self.any_type()
        rows = f"FROM {self.other_table()} b WHERE {self.where('b')}"
        correlated = f"{rows} AND {self.link(rng.choice(['=', '=', *COMPARISONS]))}"
        outer, inner, negation = self.value(type, "a"), self.value(type, "b"), rng.choice(["", "NOT "])
        test = rng.choice(
            [
                f"{negation}EXISTS (SELECT {correlated})",
                f"{outer} {negation}IN (SELECT {inner} {rng.choice([rows, correlated])})",
                f"{outer} {rng.choice(COMPARISONS)} {rng.choice(['ANY', 'ALL'])} (SELECT {inner} {rows})",
                f"(SELECT count(*) {correlated}) < 3",
                f"(SELECT max(b.id) {correlated}) > a.id",
                f"(SELECT b.k {correlated} ORDER BY b.id LIMIT 1) = a.k",
                f"(SELECT {inner} {rows} AND b.id = a.id + 1) IS NULL",
            ]
        )
        return rng.choice(
            [
                f"SELECT id FROM t a WHERE {test}",
                f"SELECT id FROM t a WHERE a.b OR {test}",
                f"SELECT id, {test} FROM t a",
                f"SELECT a.id, x.id FROM t a LEFT JOIN LATERAL (SELECT id {correlated} ORDER BY id LIMIT 2) x ON true",
            ]
        )

    def combined(self):
        rng, type = self.rng, self.any_type()
        operation = rng.choice(["UNION", "INTERSECT", "EXCEPT"]) + rng.choice(["", " ALL"])
        tables = rng.sample(["t", self.other_table()], 2)
        arms = [f"SELECT {self.value(type)} FROM {table} t WHERE {self.where()}" for table in tables]
        body = f"WITH s(x) AS {rng.choice(['', 'MATERIALIZED '])}({f' {operation} '.join(arms)})"
        outputs = rng.choice([f"{canonical('x', type)} FROM s", "count(*), count(s.x) FROM s JOIN s r USING (x)"])
        return f"{body} SELECT {outputs}"

    def over_both_kinds(self):
        return self.rng.choice([self.grouped, self.aggregated, self.sorted])().replace("FROM t ", "FROM both_kinds t ")

    def any(self):
        shapes = [self.grouped, self.aggregated, self.sorted, self.distinct, self.windowed, self.joined, self.nested]
        return self.rng.choice([*shapes, self.combined, self.over_both_kinds])()
