"""The forms in which the suite runs, and how they change its statements. Both sides get the same text."""

from dataclasses import dataclass

from firn_tools.regress.servers import BYTE_ORDER
from firn_tools.regress.sql_text import NAME, code, pattern, replace, split, top_level


@dataclass(frozen=True)
class Form:
    name: str
    locale: str = BYTE_ORDER
    alternates: bool = False  # Whether every second table of the Iceberg side is a heap table.
    strips_keys: bool = False
    buffers: bool = False  # Whether the Iceberg tables have write buffers.
    flushes: bool = False  # Whether those are flushed and compacted after each statement that may have written.

    def rewrite(self, file: str, sql: str) -> str:
        """Returns blank text if nothing is left."""
        if not DDL.search(sql):
            return sql
        parts = [part if file == ABOUT_TEMPORARY_TABLES else _permanent(part) for part in split(sql, ";")]
        return ";".join(map(without_keys, parts) if self.strips_keys else parts)


FORMS = {
    form.name: form
    for form in [
        Form("iceberg"),
        Form("alternate", alternates=True),
        Form("icu", locale="LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"),
        Form("keyless", strips_keys=True),
        Form("buffered", buffers=True),
        Form("flushed", buffers=True, flushes=True),
    ]
}

ABOUT_TEMPORARY_TABLES = "temp"  # With permanent ones, this file waits for its own prepared transaction.
DDL = pattern(r"\b(create|alter|drop|into|reindex|cluster)\b")
TEMPORARY = pattern(r"\b(create|into) ((global|local) )?temp(orary)?(?= table\b)")
UNLOGGED = pattern(r"\b(create|into) unlogged\b")
ABOUT_AN_INDEX = pattern(r"\s*((create (unique )?|alter |drop )index|reindex|cluster)\b")
CREATE_TABLE = pattern(rf"\s*create (\w+ )*?table (if not exists )?{NAME}\s*((partition )?of {NAME}\s*)?\((\s*)\)")
ALTER_TABLE = pattern(rf"\s*alter table (if exists )?(only )?{NAME}")
CONSTRAINT_NAME = rf"(constraint {NAME} )?"
TABLE_KEY = pattern(rf"\s*(add )?{CONSTRAINT_NAME}(primary key|unique|foreign key|exclude)\b")
LIST = r"\s*\([^()]*\)"
INDEX_OPTIONS = rf"( with{LIST})?( using index tablespace {NAME})?"
TIMING = r"( (not )?(deferrable|enforced)| initially \w+)*"
ACTIONS = rf"(\s*match \w+|\s*on (update|delete) (no action|restrict|cascade|set \w+({LIST})?))*"
COLUMN_PRIMARY_KEY = pattern(rf"\b{CONSTRAINT_NAME}primary key\b{INDEX_OPTIONS}{TIMING}")
COLUMN_KEY = pattern(
    rf"\b{CONSTRAINT_NAME}"
    rf"(unique\b( nulls (not )?distinct)?{INDEX_OPTIONS}|references {NAME}({LIST})?{ACTIONS}){TIMING}"
)
HEAP_OPTIONS = r"\s*\((\s*(fillfactor|parallel_workers|toast_tuple_target|autovacuum_\w+)(\s*=\s*\w*)?\s*,?)+\)"
WITH_HEAP_OPTIONS = pattern(rf"\bwith{HEAP_OPTIONS}")
SETS_HEAP_OPTIONS = pattern(rf"\s*(re)?set{HEAP_OPTIONS}")


def _permanent(sql: str) -> str:
    """A temporary table would stay in heap, and many files make no other kind."""
    return sql if pattern(r"\bon commit\b").search(code(sql)) else replace(TEMPORARY, r"\1", sql)


def without_keys(sql: str) -> str:
    """Takes out keys and indexes, which give a table a write buffer, and heap's storage options."""
    outline = top_level(sql)
    if ABOUT_AN_INDEX.match(outline):
        return ""
    if head := ALTER_TABLE.match(outline):
        actions = _elements_without_keys(sql[head.end() :])
        return f"{sql[: head.end()]} {actions}" if actions else ""
    if head := CREATE_TABLE.match(outline):
        start, end = head.span(5)
        elements = _elements_without_keys(sql[start:end])
        is_list_optional = head[3] is not None  # In a partition or a typed table it must not be empty.
        sql = sql[: start - 1] + (" " if is_list_optional and not elements else f"({elements})") + sql[end + 1 :]
    if pattern(r"\s*create (\w+ )*?table\b").match(outline):
        return replace(WITH_HEAP_OPTIONS, "", replace(UNLOGGED, r"\1", sql))
    return sql


def _elements_without_keys(listed: str) -> str:
    """For the list of CREATE TABLE, or the actions of ALTER TABLE."""
    unwanted = (TABLE_KEY, SETS_HEAP_OPTIONS)
    kept = ",".join(element for element in split(listed, ",") if not any(u.match(code(element)) for u in unwanted))
    return replace(COLUMN_KEY, "", replace(COLUMN_PRIMARY_KEY, "NOT NULL", kept))
