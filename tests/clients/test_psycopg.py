"""psycopg 3, which binds on the server and can speak binary."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest
from psycopg.types.json import Jsonb

TYPES = ["int4", "int2", "int8", "bool", "float8", "numeric", "text", "bytea"]
TYPES += ["date", "time", "timestamptz", "interval", "uuid", "int4[]", "jsonb"]
ROWS = 30_000


def row(i):
    if i % 7 == 0:
        return (i, *[None] * (len(TYPES) - 1))
    at = datetime(1969, 12, 31, tzinfo=UTC) + timedelta(seconds=i * 1000, microseconds=i)
    numbers = (i, -i, i << 40, i % 2 == 0, i / 7, Decimal(i) / 8)
    times = (at.date(), time(i % 24, 0, 0, i), at, timedelta(days=i, microseconds=1))
    return (*numbers, f"é\t'{i}\\", bytes([0, i % 256]), *times, UUID(int=i << 100), [i, None], Jsonb({"i": [i]}))


def plain(values):
    return tuple(value.obj if isinstance(value, Jsonb) else value for value in values)


@pytest.fixture
def connection(db):
    columns = ", ".join(f"c{i} {name}" for i, name in enumerate(TYPES))
    db.run(f"CREATE TABLE t ({columns}) USING iceberg; CREATE TABLE h ({columns})")
    with psycopg.connect(db.connection.dsn) as opened:
        for table in ("t", "h"):
            with opened.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(TYPES)
                for i in range(ROWS):
                    copy.write_row(row(i))
        opened.commit()
        yield opened


def test_binary_copy_gives_back_what_it_took(db, connection):
    with connection.cursor().copy("COPY t TO STDOUT (FORMAT binary)") as copy:
        copy.set_types(TYPES)
        assert sorted(copy.rows(), key=lambda values: values[0]) == [plain(row(i)) for i in range(ROWS)]
    assert db.iceberg_rows("t", row_filter="c0 = 1", selected_fields=("c2", "c8")) == [(1 << 40, date(1969, 12, 31))]


def test_an_abandoned_copy_leaves_nothing(db, connection):
    before = db.stored_files()
    with pytest.raises(ZeroDivisionError), connection.cursor().copy("COPY t (c0) FROM STDIN") as copy:
        for i in range(200_000, -1, -1):
            copy.write_row([1 // i])
    connection.rollback()
    assert connection.execute("SELECT count(*) FROM t").fetchone() == (ROWS,)
    db.wait_for_stored_files(before)


@pytest.mark.parametrize("binary", [False, True])
def test_server_side_cursors_scroll_and_outlast_a_commit_and_a_vacuum(db, connection, binary):
    def read(table):
        query = f"SELECT * FROM {table} WHERE c0 >= %s ORDER BY c0"
        with (
            connection.cursor("held", binary=binary, scrollable=True, withhold=True) as held,
            connection.cursor("streamed", binary=binary) as streamed,
        ):
            seen = held.execute(query, [10]).fetchmany(3)
            seen += streamed.execute(query, [20]).fetchmany(3)
            db.run(f"DELETE FROM {table} WHERE c0 % 2 = 0")
            db.tidy(table)
            seen += streamed.fetchall()
            connection.commit()
            held.scroll(25_000)
            seen += held.fetchmany(2)
            held.scroll(-20_000)
            return seen + held.fetchmany(2)

    seen = read("t")
    assert seen == read("h") and len(seen) == ROWS - 20 + 7


def test_pipelines_and_prepared_statements(connection):
    def work(table):
        with connection.pipeline(), connection.cursor(binary=True) as cursor:
            marks = ", ".join(["%b"] * len(TYPES))
            cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", [row(ROWS + i) for i in range(300)])
            cursor.executemany(f"UPDATE {table} SET c6 = %s WHERE c0 = %s", [("new", ROWS - 5 + i) for i in range(10)])
        query = f"SELECT count(*), max(c2), sum(c5) FROM {table} WHERE c0 > %b AND c6 <> %b AND c8 > %b"
        results = [connection.execute(query, [i * 2500, "new", date(1970, 2, 1)]).fetchone() for i in range(13)]
        connection.commit()
        return results

    assert work("t") == work("h")
