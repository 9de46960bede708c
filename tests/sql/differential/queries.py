"""Query shapes. Their expressions fail on no row, since PostgreSQL leaves open which rows reach them."""

from .conditions import Conditions
from .expressions import COMPARISONS
from .tables import SOURCES
from .values import COLUMNS, HASHES, TYPES

DIRECTIONS = ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
FRAMES = [
    "",
    "ROWS BETWEEN 2 PRECEDING AND CURRENT ROW",
    "ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING",
    "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
]
# Columns with few values, so that their groups have several rows. Equal values of each print alike.
KEYS = ["k", "b", "e", "s", "o", "u", "h", "n4"]
ADDITIVE = ("sum", "avg", "var", "stddev", "covar", "corr")
ORDERED = ("string_agg", "array_agg", "percentile_cont", "percentile_disc", "mode")


def canonical(sql, type):
    return f"{HASHES[type]}({sql})" if type in HASHES else sql


class Queries:
    """`is_total` says whether an expression over `t` has a value for every row."""

    def __init__(self, expressions, functions, is_total):
        self.expressions, self.rng, self.is_total = expressions, expressions.rng, is_total
        self.conditions = Conditions(self.rng)
        # PostgreSQL has these aggregates for types that no Iceberg column has, too.
        usable = [function for function in functions if set(function.arguments) <= {*TYPES, "any"}]
        self.aggregates = [function for function in usable if function.kind == "a"]
        self.sets = [function for function in usable if function.kind == "s"]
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
        forms = [
            lambda: "true",
            lambda: f"{alias}.id > {self.rng.randrange(50)}",
            lambda: self.value("bool", alias),
            lambda: self.conditions.any(alias),
        ]
        return self.rng.choice(forms)()

    def condition(self):
        return self.conditions.any("t") if self.rng.random() < 0.7 else self.value("bool")

    def source(self):
        return self.rng.choice(["t", "t", "t", *SOURCES])

    def some_columns(self, names=tuple(COLUMNS), most=4):
        """In any order."""
        return self.rng.sample(names, self.rng.randint(1, most))

    def aggregate(self, function=None, over=""):
        rng = self.rng
        function = function or rng.choice(self.aggregates)
        if function.name in ORDERED:
            return f"count(*){over}" if over else self.ordered_aggregate(function)
        types = [self.any_type() if type == "any" else type for type in function.arguments]
        adds_floats = function.name.startswith(ADDITIVE) and types[0].startswith("float")
        tame = ["t.g", "t.k", "t.g", "(CASE WHEN t.id = 9 THEN 'NaN' WHEN t.id = 20 THEN 'inf' ELSE t.g END)"]
        arguments = [f"{rng.choice(tame)}::{type}" if adds_floats else self.value(type) for type in types]
        if function.name.startswith(ADDITIVE) and types == ["interval"]:
            # With both signs, whether a partial sum overflows depends on the order of the rows.
            arguments = [f"(CASE WHEN {arguments[0]} {rng.choice(['>', '<'])} '0' THEN {arguments[0]} END)"]
        may_be_distinct = len(types) == 1 and not over and (function.name == "count" or types[0] not in HASHES)
        sql = f"{function.name}({'DISTINCT ' if may_be_distinct and rng.random() < 0.2 else ''}"
        sql += (", ".join(arguments) or "*") + ")"
        sql += (f" FILTER (WHERE {self.where()})" if rng.random() < 0.2 else "") + over
        self.expressions.calls.append((function, sql))
        if adds_floats and function.name not in ("sum", "avg"):  # The order of the rows shows in the last digits.
            return f"(({sql} + 1.0123456789)::float4)"
        return canonical(sql, function.result) if function.name in ("min", "max") else sql

    def ordered_aggregate(self, function):
        rng, name, type = self.rng, function.name, function.arguments[-1]
        value, direction = self.value(type), rng.choice(DIRECTIONS)
        if name in ("string_agg", "array_agg"):
            arguments = value if name == "array_agg" else f"{value}, {rng.choice(["','", "''", "'a'"])}"
            forms = [f"{arguments} ORDER BY {self.order()}, t.id", f"{arguments} ORDER BY t.id{direction}"]
            if type not in HASHES:
                forms += [
                    f"DISTINCT {arguments}",
                    f"{rng.choice(['', 'DISTINCT '])}{arguments} ORDER BY {value}{direction}",
                ]
            sql = f"{name}({rng.choice(forms)})"
        else:
            several = ["ARRAY[0.9, 0, 0.25]"] if type not in HASHES and not type.startswith("_") else []
            fraction = "" if name == "mode" else rng.choice(["0", "0.1", "0.5", "0.5", "0.95", "1", *several])
            if (name, type) == ("percentile_cont", "interval"):
                # '1 mon' ties with '30 days', but a step towards each rounds differently. So give equal ones one form.
                value = f"justify_interval({value})"
            sql = f"{name}({fraction}) WITHIN GROUP (ORDER BY {value}{direction})"
        sql += f" FILTER (WHERE {self.where()})" if rng.random() < 0.2 else ""
        self.expressions.calls.append((function, sql))
        if name == "array_agg" and rng.random() < 0.3:
            return f"({sql})[{rng.choice([1, 1, 2])}]"
        return sql if name.endswith("_agg") else canonical(sql, type)

    def summarized(self):
        """What metadata may answer."""
        rng = self.rng
        names = ["s", "i", "l", "n", "w", "p", "d", "h", "a", "z", "id", "t"]
        calls = [f"{rng.choice(['min', 'max', 'count'])}({name})" for name in self.some_columns(names)]
        where = rng.choice(["true", self.where(), self.conditions.any("t")])
        return f"SELECT {', '.join(calls)}, count(*) FROM {rng.choice(['t', 't', 'adopted'])} t WHERE {where}"

    def shifted_sums(self):
        rng = self.rng
        name, keys = rng.choice(["s", "s", "k", "i", "l"]), rng.choice(["", " GROUP BY b"])
        shifts = [f"{rng.choice('+-')} {rng.choice([0, 1, 7, 3000000000, '1::int2'])}" for _ in range(5)]
        return f"SELECT {', '.join(f'sum({name} {shift})' for shift in shifts)} FROM t WHERE {self.where()}{keys}"

    def unnested(self, function=None):
        rng = self.rng
        function = function or rng.choice(self.sets)
        whole = self.value(function.arguments[0])
        if function.name != "unnest":
            whole = f"CASE WHEN jsonb_typeof({whole}) = 'array' THEN {whole} END"
        call = f"{function.name}({whole})"
        self.expressions.calls.append((function, call))
        rows, counted = f"{self.source()} t", f"{call} WITH ORDINALITY x (one, place)"
        forms = [
            f"SELECT k, count(one), max(one::text) FROM {rows}, {call} x (one) WHERE {self.where()} GROUP BY 1",
            f"SELECT id, one, place FROM {rows}, {counted} WHERE place + k > 1",
            f"SELECT id, count(one), sum(place) FROM {rows} LEFT JOIN {counted} ON true GROUP BY 1",
            f"SELECT one::text, count(two) FROM (SELECT {call} one, unnest(ia) two FROM {rows}) x GROUP BY 1",
            f"SELECT id FROM {rows} WHERE EXISTS (SELECT FROM {call} x (one) WHERE one::text > '1')",
            f"SELECT id, (SELECT count(*) FROM {call} x (one) WHERE one IS NOT NULL) FROM {rows}",
        ]
        return rng.choice(forms)

    def first_wide_rows(self):
        rng = self.rng
        key = rng.choice(["id", "i", "l", "n", "p", "d", "z", "h", "t", "ws", "c"]) + rng.choice(DIRECTIONS)
        limit = rng.choice(["LIMIT 1", "LIMIT 4", "LIMIT 3 OFFSET 9"])
        return f"SELECT * FROM {self.source()} t WHERE {self.where()} ORDER BY {key}, id {limit}"

    def for_each_heap_row(self):
        """PostgreSQL runs the subquery again and again."""
        test = f"{self.link(self.rng.choice(['=', '=', *COMPARISONS]))} AND {self.where('b')}"
        subquery = self.rng.choice(["sum(b.id)", "count(*)", "b.id"])
        order = " ORDER BY b.id LIMIT 1" if subquery == "b.id" else ""
        return f"SELECT a.id, (SELECT {subquery} FROM t b WHERE {test}{order}) FROM hot a, generate_series(1, 2)"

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

    def first_few(self):
        """The scans below a sort with a limit skip rows as it learns what it needs. Rows that tie show alike."""
        rng = self.rng
        key, other = rng.sample(["id", *KEYS], 2)
        rows = f"{self.source()} a {rng.choice(['', 'LEFT', 'RIGHT', 'FULL'])} JOIN t b ON a.id = b.id + b.k * 9"
        first, tail = f"1{rng.choice(DIRECTIONS)}", f"{rng.choice(DIRECTIONS)} LIMIT {rng.choice([1, 3, 8])}"
        grouping = rng.choice(["1", "ROLLUP (1)"])
        forms = [
            f"SELECT {rng.choice('ab')}.{key} FROM {rows} ORDER BY 1{tail}",
            f"SELECT a.{key}, count(*) FROM {rows} GROUP BY {grouping} ORDER BY {first}, 2{tail}",
            f"SELECT {key}, {other}, sum(id) FROM t GROUP BY CUBE (1, 2) ORDER BY {first}, 2, 3{tail}",
            f"SELECT {key}, rank() OVER (ORDER BY {other}) FROM t ORDER BY {first}, 2{tail}",
            f"SELECT {key} FROM t WHERE {self.where()} EXCEPT SELECT {key} FROM t WHERE id > 40 ORDER BY 1{tail}",
        ]
        return rng.choice(forms)

    def distinct(self):
        type = self.any_type()
        key = self.value(type)
        if self.rng.random() < 0.5:
            return f"SELECT {canonical('x', type)} FROM (SELECT DISTINCT {key} x FROM t WHERE {self.where()}) s"
        return f"SELECT DISTINCT ON ({key}) id, {key} FROM t ORDER BY {key}{self.rng.choice(DIRECTIONS)}, t.k, id DESC"

    def windowed(self, function=None):
        rng = self.rng
        function = function or rng.choice([*self.windows, *(one for one in self.aggregates if one.name not in ORDERED)])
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
        self.expressions.calls.append((function, over))
        return f"SELECT id, {function.name}({', '.join(arguments)}){over} FROM t WHERE {self.where()}"

    def filtered_window(self):
        """Such as the first row for each key."""
        rng = self.rng
        keys = self.some_columns(KEYS, 3)
        shown = rng.choice([["*"], rng.sample([*keys, "id"], len(keys) + 1), self.some_columns()])
        order = rng.choice(["id", "id DESC", f"{self.order()}, id"])
        function = rng.choice(["row_number()", "row_number()", "rank()", "dense_rank()", "count(*)", "ntile(3)"])
        test = rng.choice(["rn = 1", "rn = 1", "rn <= 2", "rn < 3", "rn = 2", "rn > 1", "2 >= rn", "rn + 1 = 2"])
        window = f"{function} OVER (PARTITION BY {', '.join(keys)} ORDER BY {order}) AS rn"
        rows = f"SELECT {', '.join(shown)}, {window} FROM {self.source()} t WHERE {self.where()}"
        outer = f" AND {keys[0]} IS NOT NULL" if shown == ["*"] and rng.random() < 0.3 else ""
        return f"SELECT * FROM ({rows}) x WHERE {test}{outer}"

    def unordered_window(self):
        """Which row comes first is open, so only what all rows of a partition share is used and shown."""
        rng = self.rng
        keys = ", ".join(rng.choice([["k"], ["k", rng.choice(KEYS[1:])], [rng.choice(KEYS[1:]), "k"]]))
        whole = ["", "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING", "RANGE UNBOUNDED PRECEDING"]
        partial = ["ROWS UNBOUNDED PRECEDING", "ROWS CURRENT ROW", *FRAMES[1:3]]
        frame = rng.choice([*whole, *partial, *partial])
        over = f" OVER (PARTITION BY {keys} {frame})"
        if frame in whole and rng.random() < 0.7:
            return f"SELECT id, {self.aggregate(over=over)} FROM t WHERE {self.where()}"
        function = rng.choice(["count(*)", "sum(k)", "count(k)", "min(k)", "avg(k)", "row_number()", "lag(k)"])
        return f"SELECT {keys}, {function}{over} FROM {self.source()} t WHERE {self.where()}"

    def permuted(self):
        """The same keys, in one order where they are shown and in another where they are used."""
        rng = self.rng
        keys = self.some_columns(KEYS)
        shown, used, ordered = (", ".join(rng.sample(keys, len(keys))) for _ in range(3))
        rows = f"FROM {self.source()} t WHERE {self.where()}"
        forms = [
            lambda: f"SELECT {shown}, {self.aggregate()}, count(*) {rows} GROUP BY {used}, {keys[0]}",
            lambda: f"SELECT {shown}, sum(id), sum(id) + 1, avg(id) {rows} GROUP BY {used} ORDER BY {ordered} LIMIT 9",
            lambda: f"SELECT {shown}, count(*) {rows} GROUP BY GROUPING SETS (({used}), ({keys[-1]}), (), ({ordered}))",
            lambda: f"SELECT DISTINCT ON ({used}) {shown}, id {rows} ORDER BY {ordered}, id",
            lambda: f"SELECT {shown} FROM (SELECT DISTINCT {used} {rows}) x",
            lambda: f"SELECT {shown}, x.id FROM (SELECT {used} {rows}) y JOIN t x USING ({ordered})",
            lambda: f"SELECT id FROM t x WHERE ({shown}) IN (SELECT {shown} {rows})",
        ]
        return rng.choice(forms)()

    def whole_row(self):
        rng = self.rng
        source = self.source()
        columns = ", ".join(["id", *self.some_columns()][:: rng.choice([1, -1])])
        fence = rng.choice(["OFFSET 0", "OFFSET 0", "ORDER BY id LIMIT 30", ""])
        rows = rng.choice([f"(SELECT {columns} FROM {source} t WHERE {self.where()} {fence})"] * 2 + [source])
        forms = [
            f"SELECT r FROM {rows} r",
            f"SELECT to_json(r)::text FROM {rows} r WHERE r.id % 3 = 0",
            f"SELECT count(r), count(*) FILTER (WHERE r IS NOT NULL) FROM {rows} r",
            f"SELECT a.id, r FROM t a LEFT JOIN {rows} r ON r.id = a.k",
            f"WITH r AS MATERIALIZED (SELECT * FROM {rows} x) SELECT r::text FROM r ORDER BY id LIMIT 5",
        ]
        return rng.choice(forms)

    def other_table(self):
        return self.rng.choice(["t", "t", "t", "hot", "hot", *SOURCES])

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

    def range_joined(self):
        """Joins with no equality have operators of their own, which go by the number of comparisons."""
        rng = self.rng
        numbers = ["id", "k", "s", "g", "n4"]
        parts = [f"a.{rng.choice(numbers)} {rng.choice(COMPARISONS[1:])} b.{rng.choice(numbers)}" for _ in range(3)]
        others = ["a.k + b.id > 20", "a.k * b.k <> 1", self.where("a"), self.where("b")]
        on = " AND ".join([*parts[: rng.choice([1, 2, 3, 3])], *rng.sample(others, rng.choice([0, 1, 1]))])
        if rng.random() < 0.5:
            return f"SELECT id FROM t a WHERE {rng.choice(['', 'NOT '])}EXISTS (SELECT FROM t b WHERE {on})"
        return f"SELECT a.id, count(b.id), sum(b.id) FROM t a {rng.choice(['', 'LEFT'])} JOIN t b ON {on} GROUP BY 1"

    def chained(self):
        """Three tables, for the engine to put in an order."""
        rng = self.rng
        joins = [rng.choice(["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]) for _ in range(2)]
        first, second = rng.sample(["id", "k", "k", "s"], 2), rng.sample(["id", "id", "k", "i"], 2)
        either = f"({self.where('a')} AND {self.where('b')}) OR ({self.where('a')} AND {self.where('c')})"
        shared = self.conditions.any("c")
        factored = f"({shared} AND {self.where('a')}) OR ({shared} AND {self.where('b')})"
        # PostgreSQL factors only what is spelt alike, and leaves this to the engine.
        mirrored = f"(c.k = 1 AND a.id > {rng.randrange(50)}) OR (1 = c.k AND b.id < 20)"
        outputs = rng.choice(["a.id, b.id, c.id", "count(*), sum(a.id), sum(b.id), count(c.id)"])
        return (
            f"SELECT {outputs} FROM t a {joins[0]} {self.other_table()} b ON a.{first[0]} = b.{first[1]} "
            f"{joins[1]} t c ON {rng.choice('ab')}.{second[0]} = c.{second[1]} "
            f"WHERE {rng.choice([either, factored, mirrored, self.where('b'), 'true'])}"
        )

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
                f"a.k {negation}IN (SELECT b.k {correlated} AND b.id > (SELECT c.k FROM t c WHERE c.id = a.id))",
                f"(SELECT a.k + 1 {rows} AND b.id = a.id + 1) = 1",
                f"{negation}EXISTS (SELECT count(*) {correlated} GROUP BY {rng.choice(['b.k', 'ROLLUP (b.k)', '()'])})",
                f"a.k IN (SELECT count(b.i) {correlated} GROUP BY {rng.choice(['b.b', 'CUBE (b.b, b.e)'])})",
                f"a.k IN (SELECT row_number() OVER (ORDER BY b.id) {correlated})",
                f"(SELECT (SELECT count(*) FROM t c WHERE c.id <= x.n) FROM (SELECT count(*) n {correlated}) x) = a.k",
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

    def over_other_source(self):
        sql = self.rng.choice([self.grouped, self.aggregated, self.sorted, self.distinct, self.windowed])()
        return sql.replace("FROM t ", f"FROM {self.rng.choice(SOURCES)} t ")

    def any(self):
        groups = [self.grouped, self.aggregated, self.sorted, self.first_few, self.distinct, self.permuted]
        windows = [self.windowed, self.filtered_window, self.unordered_window]
        joins = [self.joined, self.range_joined, self.chained, self.nested, self.nested]
        shortcuts = [self.summarized, self.shifted_sums, self.first_wide_rows, self.for_each_heap_row]
        others = [self.combined, self.over_other_source, self.whole_row, self.unnested]
        return self.rng.choice([*groups, *windows, *joins, *shortcuts, *others])()
