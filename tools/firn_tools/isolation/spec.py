"""A spec of isolationtester's, and the forms in which it runs."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from firn_tools.regress.forms import without_keys
from firn_tools.regress.sql_text import NAME, pattern, split, top_level

COMMENT_OR_BLOCK = re.compile(r"#[^\n]*|\{(?P<sql>[^}]*)\}")
PERMUTATION = re.compile(r"^permutation\b", re.MULTILINE)
PERMUTED_STEP = re.compile(r'("[^"]*"|\w+)\s*(\([^)]*\))?')
# What a step cannot do in some forms: a ctid that is spelt out finds no row in a file, and a change to pg_class blocks
# any VACUUM FULL.
UNFIT_STEPS = {r"'\(\d+,\d+\)'": {"files", "compacting"}, "UPDATE pg_class": {"compacting", "both"}}
NEW_TABLE = pattern(rf"\s*create table ({NAME})")
# It passes over a table that DDL has closed to writers, since that transaction ends only in a later step.
FLUSH_ALL = (
    "SELECT firn.flush(oid) FROM pg_class WHERE 'write_buffer=true' = ANY (reloptions) AND oid NOT IN (SELECT relation"
    " FROM pg_locks WHERE locktype = 'relation' AND mode ~ '^(Share|ShareRowExclusive|(Access)?Exclusive)Lock')"
)
FLUSH_OR_PLAN = re.compile(r"^(flush|QUERY PLAN|explain_filter) *\n-+\n(.*\n)*?\(\d+ rows?\)\n\n", re.MULTILINE)
ADDED = "firn_added"  # Starts the name of each session and step of ours.


@dataclass(frozen=True)
class Spec:
    setup: str
    rest: str  # The teardown and the sessions.
    permutations: list[list[str]]
    tables: list[str]  # That the setup makes, and that hold rows.

    @staticmethod
    def parse(text: str, strips_keys: bool) -> "Spec":
        blocks: list[str] = []

        def put_aside(found: re.Match[str]) -> str:
            if found["sql"] is None:
                return ""
            blocks.append(";".join(map(without_keys, split(found["sql"], ";"))) if strips_keys else found["sql"])
            return f"{{{len(blocks) - 1}}}"

        def with_blocks(outline: str) -> str:
            return re.sub(r"\{(\d+)\}", lambda found: f"{{{blocks[int(found[1])]}}}", outline)

        outline, *listed = PERMUTATION.split(COMMENT_OR_BLOCK.sub(put_aside, text))
        setup, rest = re.split(r"(?=\b(?:teardown|session)\b)", outline, maxsplit=1)
        sessions = [re.findall(r'\bstep\s+("[^"]*"|\w+)', session) for session in re.split(r"\bsession\b", rest)]
        permutations = [[step[0] for step in PERMUTED_STEP.finditer(steps)] for steps in listed]
        statements = [top_level(sql) for block in blocks[: setup.count("{")] for sql in split(block, ";")]
        made = [NEW_TABLE.match(sql) for sql in statements if not pattern("partition by").search(sql)]
        tables = [found[1] for found in made if found]
        return Spec(with_blocks(setup), with_blocks(rest), permutations or list(_interleavings(sessions)), tables)

    def with_setup(self, *statements: str) -> "Spec":
        return replace(self, setup=self.setup + "".join(f"setup {{ {sql} }}\n" for sql in statements))

    def with_steps_between(self, *statements: str) -> "Spec":
        """A further session runs these between any two steps."""
        names = [f"{ADDED}_{number}" for number in range(len(statements))]
        session = f"session {ADDED}\n" + "".join(
            f"step {name} {{ {sql} }}\n" for name, sql in zip(names, statements, strict=True)
        )
        permutations = [[each for step in steps for each in (step, *names)] for steps in self.permutations]
        return replace(self, rest=f"{self.rest}\n{session}", permutations=permutations)

    def fit_for(self, form: str) -> "Spec":
        unfit = [sql for sql, forms in UNFIT_STEPS.items() if form in forms]
        unwanted = {name for sql in unfit for name in re.findall(rf"\bstep\s+(\w+)\s*\{{[^}}]*{sql}", self.rest)}
        kept = [steps for steps in self.permutations if unwanted.isdisjoint(map(str.strip, steps))]
        return replace(self, permutations=kept)

    def text(self) -> str:
        return self.setup + self.rest + "".join(f"\npermutation {' '.join(steps)}" for steps in self.permutations)


def _interleavings(sessions: list[list[str]]) -> Iterator[list[str]]:
    """What isolationtester runs for a spec that lists no permutation."""
    if not any(sessions):
        yield []
    for index, steps in enumerate(sessions):
        rest = [*sessions[:index], steps[1:], *sessions[index + 1 :]]
        for later in _interleavings(rest) if steps else []:
            yield [steps[0], *later]


def in_form(spec: Spec, form: str) -> Spec:
    compact = [f"VACUUM (FULL, SKIP_LOCKED) {', '.join(spec.tables)}"] if spec.tables else []
    forms = {
        "buffered": spec,
        "files": spec.with_setup(FLUSH_ALL),
        "flushing": spec.with_steps_between(FLUSH_ALL),
        "compacting": spec.with_setup(FLUSH_ALL).with_steps_between(*compact),
        "both": spec.with_steps_between(FLUSH_ALL, *compact),
    }
    return forms[form]


FORMS = ["buffered", "files", "flushing", "compacting", "both"]
FLUSHES_BETWEEN_STEPS = {"flushing", "both"}


def results(output: str) -> list[str]:
    """What each permutation has printed, less what may differ. Our own steps stay only if they waited or failed."""
    output = re.sub(rf"^step {ADDED}_\d: [^<\n]*\n", "", output, flags=re.MULTILINE)
    output = re.sub(rf"^{ADDED}: WARNING:  skipping vacuum of .*\n", "", output, flags=re.MULTILINE)
    output = re.sub(rf" {ADDED}_\d", "", output)
    output = FLUSH_OR_PLAN.sub("", output)
    output = re.sub(r"\(\d+,\d+\) *(?=\|)|(?<=ctid) +", "", output)  # The value of a ctid column.
    return [_with_rows_sorted(part) for part in output.split("\nstarting permutation: ")[1:]]


def with_notices_sorted(printed: str) -> str:
    """Some conditions report each row that they test. They meet the rows in another order once some are flushed."""
    lines = printed.splitlines()
    notices = sorted(line for line in lines if ": NOTICE: " in line)
    return "\n".join([*(line for line in lines if ": NOTICE: " not in line), *notices])


def _with_rows_sorted(printed: str) -> str:
    """A row's place changes when it is flushed, and with it the order of a query that asks for none."""
    lines = iter(printed.splitlines())
    kept = []
    for line in lines:
        if not re.fullmatch(r"-[-+]*", line):
            kept.append(line)
        else:
            kept += sorted(itertools.takewhile(lambda row: not re.fullmatch(r"\(\d+ rows?\)", row), lines))
    return "\n".join(kept).strip()
