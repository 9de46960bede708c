"""Conditions that compare columns with constants, which a scan may decide by a file's statistics. None can fail."""

from .expressions import COMPARISONS
from .values import COLUMNS, ZONES, literal

TRUTH_TESTS = ["IS TRUE", "IS NOT TRUE", "IS FALSE", "IS NOT FALSE", "IS UNKNOWN", "IS NOT UNKNOWN"]
# Text has the most kinds of test, and a boolean is a test itself.
NAMES = [*COLUMNS, "b", "b", "k", "k", "k", "ws", "ws", "ws", "x", "d", "a", "z", "z"]


def escaped(text):
    return text.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")


class Conditions:
    def __init__(self, rng):
        self.rng = rng

    def any(self, alias):
        """Mostly on one column, since only such a condition reaches the scan whole."""
        return self.tree(alias, self.rng.sample(NAMES, self.rng.choice([1, 1, 1, 2])), self.rng.choice([0, 1, 1, 2]))

    def tree(self, alias, names, depth):
        rng = self.rng
        if depth == 0:
            sql = self.test(alias, rng.choice(names))
        else:
            parts = [self.tree(alias, names, rng.randrange(depth)) for _ in range(rng.choice([2, 2, 3]))]
            sql = rng.choice([" AND ", " OR ", " OR "]).join(parts)
        return rng.choice([f"({sql})"] * 5 + [f"(NOT ({sql}))", f"(({sql}) {rng.choice(TRUTH_TESTS)})"])

    def constant(self, column):
        value = None if self.rng.random() < 0.03 else self.rng.choice(column.stored)
        return literal(value, column.type)

    def pattern(self, column):
        """One that a stored value matches, or nearly."""
        text = self.rng.choice(column.stored)
        cut = self.rng.randint(0, len(text))
        head, tail = escaped(text[:cut]), escaped(text[cut:])
        return literal(self.rng.choice([head + "%", head + "_" * (len(text) - cut), head + "_%", "%" + tail]), "text")

    def derived_time(self, value, type):
        """Something computed from a column of times, against what a stored value would give, or nearly."""
        rng = self.rng
        steps = [
            "({})::date",
            "({})::timestamp",
            "({})::timestamptz",
            f"date_trunc('{rng.choice(['minute', 'hour', 'day', 'week', 'month', 'quarter', 'year'])}', {{}})",
            f"date_trunc('day', ({{}})::timestamptz, '{rng.choice(ZONES)}')",
            f"(({{}})::{rng.choice(['timestamp', 'timestamptz'])} AT TIME ZONE '{rng.choice(ZONES)}')",
        ]
        computed = rng.choice(steps).format(rng.choice(["{}", *steps]))
        if rng.random() < 0.25:
            computed = rng.choice(
                ["extract(year FROM {})", "date_part('year', {})", "extract(year FROM {})::int"]
            ).format(computed)
            nearly = rng.choice(["", "", " + 1", " - 0.5"])
        else:
            nearly = rng.choice(["", "", " + interval '1 us'", " - interval '1 hour'", "::date", "::timestamptz"])
        stored = [literal(text, type) for text in rng.sample(COLUMNS["a"].stored, 2)]
        one, other = (f"({computed.format(constant)}){nearly}" for constant in stored)
        subject = computed.format(value)
        test = rng.choice([f"{subject} {rng.choice(COMPARISONS)} {one}"] * 4 + [f"{subject} IN ({one}, {other})"])
        # The latest date is no timestamp.
        return test if type != "date" else f"CASE WHEN {value} < '250000-01-01' THEN {test} END"

    def test(self, alias, name):
        rng, column, value = self.rng, COLUMNS[name], f"{alias}.{name}"
        negation = rng.choice(["", "NOT "])
        forms = [
            lambda: f"{value} {rng.choice(COMPARISONS)} {self.constant(column)}",
            lambda: f"{self.constant(column)} {rng.choice(COMPARISONS)} {value}",
            lambda: f"{value} IS {negation}NULL",
            lambda: f"{value} IS {negation}DISTINCT FROM {self.constant(column)}",
            lambda: f"{value} {negation}IN ({', '.join(self.constant(column) for _ in range(rng.choice([2, 7])))})",
            lambda: f"{value} {negation}BETWEEN {self.constant(column)} AND {self.constant(column)}",
            lambda: f"coalesce({value}, {self.constant(column)}) {rng.choice(COMPARISONS)} {self.constant(column)}",
        ]
        if column.type == "bool":
            forms += [lambda: negation + value, *[lambda: f"{value} {rng.choice(TRUTH_TESTS)}"] * 4]
        if column.type in ("date", "timestamp", "timestamptz"):
            forms += [lambda: self.derived_time(value, column.type)] * 7
        if column.type in ("text", "varchar", "bpchar"):
            forms += [lambda: f"{value} {negation}{rng.choice(['LIKE', 'LIKE', 'ILIKE'])} {self.pattern(column)}"] * 4
            forms.append(lambda: f"starts_with({value}, {literal(rng.choice(column.stored)[:2], 'text')})")
        return rng.choice(forms)()
