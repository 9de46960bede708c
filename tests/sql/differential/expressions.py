"""Typed expressions over the functions that the server says it pushes down."""

import re
from dataclasses import dataclass

from .patterns import FLAGS, REPLACEMENTS, regular_expression, time_format
from .values import COLUMNS, TYPES, UNITS, ZONES, literal, values_of

SIGNATURES = """
    SELECT p.proname, p.prokind, r.typname,
           ARRAY(SELECT t.typname::text FROM unnest(p.proargtypes) WITH ORDINALITY a(id, n)
                 JOIN pg_type t ON t.oid = a.id ORDER BY n),
           (SELECT min(oprname) FROM pg_operator WHERE oprcode = p.oid)
    FROM firn.pushdown_functions f JOIN pg_proc p ON p.oid = f.function JOIN pg_type r ON r.oid = p.prorettype
    ORDER BY p.oid"""
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]
TYPMODS = {
    "numeric": ["numeric(5,1)", "numeric(38,4)", "numeric(3,-2)", "numeric(2,4)", "numeric(50,2)"],
    "varchar": ["varchar(1)", "varchar(2)"],
    "bpchar": ["char(1)", "char(3)", "char(4)"],
}
PATHS = ["{}", "{a}", "{a,a,1}", "{a,a,-1}", "{0}", "{2,0}", "{k,NULL}", '{" 1"}', "{k,+1}"]
INTERVAL_UNITS = ["epoch", "year", "month", "day", "hour", "minute", "second"]
SET_FUNCTIONS = ("unnest", "jsonb_array_elements", "jsonb_array_elements_text")
# What the engine asks PostgreSQL for, by the type of the result. Each {type} is an argument.
LACKING = {
    "text": ["initcap({text})", "host({inet})", "format('%s|%s', {float8}, {numeric})", "quote_nullable({interval})"],
    "bool": ["({inet} <<= {inet})", "({_int4} < {_int4})", "({jsonb} > {jsonb})", "(ROW({int4}, {text}) IS NULL)"],
    "int4": ["gcd({int4}, {int4})", "num_nulls({date}, {_text})", "scale({numeric})", "(ARRAY[{int4}, {int4}])[2]"],
    "float8": ["atan2({float8}, {float8})", "cbrt({float8})"],
    "numeric": ["trim_scale({numeric})", "div({numeric}, {numeric})"],
    "interval": ["justify_hours({interval})"],
    "inet": ["broadcast({inet})", "(network({inet}))::inet"],
    "jsonb": ["to_jsonb({mood})", "jsonb_build_array({timestamptz}, {bpchar})", "({jsonb} || {jsonb})"],
    "_text": ["string_to_array({text}, ',')"],
}


@dataclass(frozen=True)
class Function:
    name: str
    kind: str  # As pg_proc.prokind, or "s" if it returns a set.
    result: str
    arguments: tuple
    operator: str | None


def allowed_functions(session):
    """Each with plain types: a polymorphic one comes once for each type that it stands for."""
    instances = {"anyenum": ["mood"], "anyarray": ["_int4", "_text"], "anyelement": TYPES, "anycompatible": TYPES}
    instances["anynonarray"] = [type for type in TYPES if not type.startswith("_")]
    functions = []
    for name, kind, result, arguments, operator in session.rows(SIGNATURES):
        generic = next((type for type in arguments if type in instances), None)
        for plain in instances.get(generic, [None]):
            result_type, *types = (plain if type == generic else type for type in [result, *arguments])
            functions.append(
                Function(name, "s" if name in SET_FUNCTIONS else kind, result_type, tuple(types), operator)
            )
    return functions


def type_of(function):
    return "text" if function.result == "cstring" else function.result


class Expressions:
    def __init__(self, rng, functions):
        self.rng = rng
        self.aliases = ["t"]
        self.parts = []  # Every expression made so far.
        self.calls = []  # Every call made so far: its function, and its text.
        self.by_result = {}
        for function in functions:
            if function.kind == "f":
                self.by_result.setdefault(type_of(function), []).append(function)

    def column(self, type):
        names = [name for name, column in COLUMNS.items() if column.type == type]
        return f"{self.rng.choice(self.aliases)}.{self.rng.choice(names)}"

    def constant(self, type):
        value = literal(None if self.rng.random() < 0.03 else self.rng.choice(values_of(type)), type)
        # As a parameter, a timestamp after the year 294246 is an error: see docs/queries.md.
        return f"(SELECT {value})" if self.rng.random() < 0.15 and "294276" not in value else value

    def of(self, type, depth, may_be_constant=False):
        rng = self.rng
        if may_be_constant and rng.random() < 0.35:
            return self.constant(type)
        if depth == 0 or rng.random() < 0.25:
            return self.column(type)
        if type in LACKING and rng.random() < 0.12:
            self.parts.append(re.sub(r"{(\w+)}", lambda place: self.of(place[1], depth - 1), rng.choice(LACKING[type])))
            return self.parts[-1]
        if type in self.by_result and rng.random() < 0.7:
            return self.call(rng.choice(self.by_result[type]), depth - 1)
        self.parts.append(self.condition(depth - 1) if type == "bool" else self.choice(type, depth - 1))
        return self.parts[-1]

    def call(self, function, depth):
        self.parts.append(self.spell(function, depth))
        self.calls.append((function, self.parts[-1]))
        return self.parts[-1]

    def spell(self, function, depth):
        rng, name, types = self.rng, function.name, function.arguments
        if types == ("cstring",) or types[0] == "cstring":
            return f"({self.of('text', depth)})::{function.result}"
        if function.result == "cstring":
            return f"({self.of(types[0], depth)})::text"
        if name in TYPMODS and types[:2] == (name, "int4"):
            return f"({self.of(name, depth)})::{rng.choice(TYPMODS[name])}"
        if name == "concat":
            return f"concat({self.of(rng.choice(['text', 'int8']), depth)}, '-', {self.of('varchar', depth)})"
        varying = rng.randrange(len(types))
        arguments = [self.of(type, depth, may_be_constant=place != varying) for place, type in enumerate(types)]
        if name in ("extract", "date_part", "date_trunc", "timezone"):
            words = ZONES if name == "timezone" else INTERVAL_UNITS if types[1] == "interval" else UNITS
            zone = [literal(rng.choice(ZONES), "text") for _ in types[2:]]
            arguments = [literal(rng.choice(words), "text"), self.of(types[1], depth), *zone]
        if "regex" in name or (name, types) == ("substring", ("text", "text")):
            texts = [regular_expression(rng), rng.choice(REPLACEMENTS), rng.choice(FLAGS)]
            arguments = [self.of(types[0], depth), *(literal(text, "text") for text in texts[: len(types) - 1])]
        if name == "to_char":
            arguments = [self.of(types[0], depth), literal(time_format(rng), "text")]
        if name == "width_bucket":
            arguments[3] = rng.choice(["3", "10", "10", "0", "2147483647"])
        if name.startswith("jsonb_extract_path"):
            arguments = [self.of("jsonb", depth), literal(rng.choice(PATHS), "_text")]
        if name in ("round", "trunc") and len(types) == 2:  # Any count of digits would print for pages.
            arguments[1] = rng.choice([f"{rng.choice(self.aliases)}.k", "-3", "0", "2", "45"])
        if function.operator:
            return f"({' '.join([*arguments[:-1], function.operator, arguments[-1]])})"
        return f'pg_catalog."{name}"({", ".join(arguments)})'

    def choice(self, type, depth):
        rng = self.rng
        first, second = self.of(type, depth), self.of(type, depth, may_be_constant=True)
        forms = [
            lambda: f"(CASE WHEN {self.of('bool', depth)} THEN {first} ELSE {second} END)",
            lambda: f"(CASE {self.of('int4', depth)} WHEN 0 THEN {second} WHEN 1 THEN {first} END)",
            lambda: f"coalesce({first}, {second})",
            lambda: f"{rng.choice(['greatest', 'least'])}({first}, {second})",
            lambda: f"nullif({first}, {second})::{type}",
        ]
        if "_" + type in TYPES:
            forms.append(lambda: f"({self.of('_' + type, depth)})[{self.of('int4', 0, may_be_constant=True)}]")
        return rng.choice(forms)()

    def condition(self, depth):
        rng = self.rng
        type = rng.choice(TYPES)
        value, negation = self.of(type, depth), rng.choice(["", "NOT "])
        forms = [
            lambda: f"{value} {rng.choice(COMPARISONS)} {self.constant(type)}",
            lambda: f"{value} IS {negation}NULL",
            lambda: f"{value} IS {negation}DISTINCT FROM {self.of(type, depth, may_be_constant=True)}",
            lambda: f"{value} {negation}IN ({', '.join(self.constant(type) for _ in range(rng.choice([3, 3, 7])))})",
            lambda: f"{value} {negation}BETWEEN {self.constant(type)} AND {self.constant(type)}",
            lambda: f"{self.of('bool', depth)} IS {negation}{rng.choice(['TRUE', 'FALSE', 'UNKNOWN'])}",
            lambda: f"{negation}({self.of('bool', depth + 1)} {rng.choice(['AND', 'OR'])} {self.of('bool', depth)})",
        ]
        if "_" + type in TYPES:
            quantifier = rng.choice(["= ANY", "<> ALL", "< ANY"])
            forms.append(lambda: f"{value} {quantifier} (({self.of('_' + type, depth, True)})::_{type})")
        return f"({rng.choice(forms)()})"
