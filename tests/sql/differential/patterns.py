"""Regular expressions, and formats for to_char. Not all are valid, or have a translation."""

ATOMS = [*"aaabbB1,_ .é", "[ab]", "[^a]", "[a-c1]", "[^,]", r"\d", r"\w", r"\S", "[[:alpha:]]", r"\.", r"[\w,]", "[пa]"]
ODD_ATOMS = [r"\1", r"\m", "(?=a)", "(?i)", "[]a]", "[^]]", r"\n", "{", "[", "\\", "^", "$", "()", "(|a)", "[a-]"]
QUANTIFIERS = ["", "", "", "", "*", "*", "+", "+", "?", "{2}", "{1,2}", "{0,}", "*?", "+?"]
REPLACEMENTS = ["", "-", r"<\&>", r"\1", r"\2:\1", "\\\\", r"\x", "é\\", r"\0"]
FLAGS = ["g", "g", "i", "gi", "", "n", "c"]
TIME_PATTERNS = [
    "YYYY",
    "YY",
    "IYYY",
    "Q",
    "MM",
    "IW",
    "DDD",
    "DD",
    "D",
    "ID",
    "HH24",
    "HH12",
    "HH",
    "MI",
    "SS",
    "MS",
    "US",
    "AM",
    "pm",
    "Month",
    "MONTH",
    "month",
    "Mon",
    "MON",
    "mon",
    "Day",
    "DAY",
    "day",
    "Dy",
    "DY",
    "dy",
    "yyyy",
    "mm",
    "dd",
    "hh24",
    "mi",
    "ss",
    "id",
    '"T"',
    '"week_DD"',
    "-",
    "-",
    "/",
    ":",
    ".",
    ",",
    "é",
]
ODD_TIME_PATTERNS = ["TZ", "OF", "J", "th", "TMMonth", "FX", "Y", "W", '"', "\\", "FM", "A.M.", "T", "RM", "FF3"]


def branch(rng, depth):
    def atom():
        if depth > 0 and rng.random() < 0.3:
            return f"({rng.choice(['', '', '?:'])}{alternatives(rng, depth - 1)})"
        return rng.choice(ODD_ATOMS if rng.random() < 0.03 else ATOMS)

    return "".join(atom() + rng.choice(QUANTIFIERS) for _ in range(rng.randint(1, 3)))


def alternatives(rng, depth):
    return "|".join(branch(rng, depth) for _ in range(rng.choice([1, 1, 1, 2])))


def regular_expression(rng):
    return rng.choice(["", "", "^"]) + alternatives(rng, 2) + rng.choice(["", "", "$", ".*"])


def time_format(rng):
    def part():
        pattern = rng.choice(ODD_TIME_PATTERNS if rng.random() < 0.04 else TIME_PATTERNS)
        return rng.choice(["", "", "", "FM"] if pattern.isalnum() else [""]) + pattern + rng.choice(["", " "])

    return "".join(part() for _ in range(rng.randint(1, 4)))
