"""Heap tables partitioned by month, to archive: real flights, or generated events."""

import gzip
from dataclasses import dataclass

from firn_tools.cluster import ROOT, Session

FLIGHTS_FOLDER = ROOT.parent / "shared/fixtures/flights"

FLIGHT_COLUMNS = """year int, month int, day int, dep_time int, sched_dep_time int, dep_delay int, arr_time int,
    sched_arr_time int, arr_delay int, carrier text, flight int, tailnum text, origin text, dest text, air_time int,
    distance int, hour int, minute int, time_hour timestamptz NOT NULL"""

EVENT_COLUMNS = (
    "event_id bigint NOT NULL, event_time timestamptz NOT NULL, user_id bigint NOT NULL, event_type text, payload jsonb"
)


@dataclass(frozen=True)
class Dataset:
    table: str
    time_column: str
    partitions: list[str]
    end: str  # Of the last partition.
    query: str  # With {table} for the table.


def events_query(count: int) -> str:
    """The same `count` events every time, in time order over the year 2025."""
    return f"""
        SELECT i AS event_id,
               timestamptz '2025-01-01 00:00Z' + (i - 1) * (interval '8760 hours' / {count}) AS event_time,
               abs(hashint8(i)::bigint) % 100000 AS user_id,
               (ARRAY['view', 'view', 'view', 'click', 'click', 'search', 'cart', 'purchase'])[1 + (hashint8(-i) & 7)]
                   AS event_type,
               jsonb_build_object('page', '/p/' || (hashint8(i * 3) & 1023), 'ms', hashint8(i * 5) & 4095) AS payload
        FROM generate_series(1::bigint, {count}) i"""


def create_monthly_table(session: Session, table: str, columns: str, key: str, year: int, months: int) -> list[str]:
    session.run(f"CREATE TABLE {table} ({columns}) PARTITION BY RANGE ({key})")
    starts = [(year + month // 12, month % 12 + 1) for month in range(months + 1)]
    bounds = [f"'{y}-{m:02}-01 00:00Z'" for y, m in starts]
    partitions = [f"{table}_{y}_{m:02}" for y, m in starts[:-1]]
    for i, partition in enumerate(partitions):
        session.run(f"CREATE TABLE {partition} PARTITION OF {table} FOR VALUES FROM ({bounds[i]}) TO ({bounds[i + 1]})")
    return partitions


def load_flights(session: Session) -> Dataset:
    partitions = create_monthly_table(session, "flights", FLIGHT_COLUMNS, "time_hour", 2013, 13)
    with gzip.open(FLIGHTS_FOLDER / "flights.csv.gz", "rt") as file:
        session.copy("COPY flights FROM STDIN (FORMAT csv, HEADER)", file)
    query = "SELECT origin, count(*), sum(distance), max(dep_delay) FROM {table} GROUP BY origin ORDER BY origin"
    return Dataset("flights", "time_hour", partitions, "2014-02-01 00:00Z", query)


def load_events(session: Session, count: int) -> Dataset:
    partitions = create_monthly_table(session, "events", EVENT_COLUMNS, "event_time", 2025, 12)
    session.run(f"INSERT INTO events {events_query(count)}")
    query = "SELECT event_type, count(*), max(event_time) FROM {table} GROUP BY event_type ORDER BY event_type"
    return Dataset("events", "event_time", partitions, "2026-01-01 00:00Z", query)
