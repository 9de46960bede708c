"""The manual's SQL runs as it is written, its reference is complete, and its links lead somewhere."""

import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from firn_tools.cluster import ROOT, running_cluster
from firn_tools.rest import rest_settings
from harness import Database, fails
from manual import PAGES, blocks_of, text_of, with_real_names, words
from rest_client import RestClient

EVENTS = """CREATE TABLE events (event_time timestamptz, user_id int) USING iceberg;
    INSERT INTO events VALUES ('2025-01-01', 7), ('2025-01-02', 8)"""
# These need a second server or the REST catalog, and are run by a file that has one.
RUN_ELSEWHERE = {
    "docs/replication.md": "replication/test_subscriptions.py",
    "docs/guides/copy-a-server.md": "replication/test_guide.py",
    "docs/guides/share-tables.md": "rest/test_guide.py",
}


# What a page's examples take for granted. Each yields the text to put in the place of made-up names.


def given_nothing(db, folder):
    yield {}


def given_events(db, folder):
    db.run(EVENTS)
    yield {}


def given_orders(db, folder):
    db.run("CREATE TABLE orders_2024 AS SELECT 1 AS id; CREATE TABLE orders_archive (id int) USING iceberg")
    yield {}
    assert db.iceberg_rows("orders_archive") == [(1,)]


def given_a_lost_table(db, folder):
    lost = Database(db.cluster, f"{db.name}_lost")
    lost.run("CREATE TABLE orders USING iceberg AS SELECT 1 AS id, jsonb '{}' AS note")
    location = lost.iceberg("orders").metadata_location
    lost.drop()
    yield {"/srv/warehouse/.../00042-....metadata.json": location}
    assert db.rows("TABLE orders") == [(1, {})]


def given_files(db, folder):
    for name in ("lake/trips", "data/prices/2025", "logs", "lake/old"):
        (folder / name).mkdir(parents=True)
    pyarrow.parquet.write_table(pa.table({"fare": [50, 150]}), folder / "lake/trips/2025-01.parquet")
    pyarrow.parquet.write_table(pa.table({"fare": [20]}), folder / "lake/old/2024.parquet")
    (folder / "data/prices.csv").write_text("day,price\n2025-01-31,1.5\n")
    with pa.output_stream(folder / "data/prices/2025/02.csv.gz") as stream:
        stream.write(b"day,price\n01/02/2025,2.5\n")
    (folder / "logs/a.jsonl").write_text('{"level": "info"}\n')
    yield {"'/data/": f"'{folder}/data/", "/var/log/app": folder / "logs"}
    assert db.value("SELECT sum(fare) FROM trips") == 220


def other_engines_table(folder, rows):
    catalog = SqlCatalog("other", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}/other")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", rows.schema)
    table.append(rows)
    return table


def given_tables_of_others(db, folder):
    def table(name, columns):
        (folder / name).mkdir()
        return other_engines_table(folder / name, pa.table(columns))

    trips, rides = table("trips", {"id": [1]}), table("rides", {"id": [1, 2]})
    yield {
        "s3://lake/trips/metadata/v15.metadata.json": trips.metadata.metadata_log[0].metadata_file,
        "s3://lake/trips/metadata/v16.metadata.json": trips.metadata_location,
        "s3://lake/rides/metadata/00042.metadata.json": rides.metadata_location,
        "s3://lake/sessions/metadata/00007.metadata.json": table(
            "sessions", {"details": ["[1]"], "id": [1]}
        ).metadata_location,
    }
    assert db.rows("SELECT * FROM trips, rides, sessions") == [(1, 2, 1, [1])]


def given_another_catalog(db, folder):
    with running_cluster(folder / "other", rest_settings()) as cluster:
        other = Database(cluster, "other")
        other.run("CREATE SCHEMA sales; CREATE TABLE sales.orders USING iceberg AS SELECT 7 AS id, 'new' AS state")
        client = RestClient(other)
        yield {"https://example.com/api/catalog": client.url, "'me'": "'postgres'", "'...'": f"'{client.secret}'"}
        assert other.rows("SELECT state FROM sales.orders JOIN sales.refunds USING (id)") == [("sent",)]
        assert db.rows("TABLE seen_orders") == [(7, "sent")]


def given_pg_lakes_table(db, folder):
    """In the Iceberg types that pg_lake's manual gives for the example's columns."""
    started = datetime(2025, 1, 1, tzinfo=UTC)
    rows = pa.table(
        {
            "id": [1, 2, 3],
            "started": [started, None, started],
            "length": [{"months": 0, "days": 2, "microseconds": 1}, None, None],
            "rating": pa.array([5, None, 1], pa.int32()),
            "details": ['{"a": [1]}', None, "{}"],
        }
    )
    table = other_engines_table(folder, rows)
    table.delete("id = 3")
    yield {"s3://lake/old/sessions/metadata/00007.metadata.json": table.metadata_location}
    assert db.rows("TABLE sessions ORDER BY id") == [(1, started, timedelta(2, 0, 1), 5, {"a": [1]}), (2, *[None] * 4)]
    assert db.iceberg("readings").location().startswith(f"file://{folder}/lake/warehouse/")
    assert db.rows("TABLE exported") == db.rows("TABLE readings") == db.iceberg_rows("readings")


GIVEN = {
    "docs/backups.md": given_a_lost_table,
    "docs/erasing.md": given_events,
    "docs/files.md": given_files,
    "docs/foreign-tables.md": given_tables_of_others,
    "docs/functions.md": given_events,
    "docs/guarantees.md": given_events,
    "docs/maintenance.md": given_events,
    "docs/pg-lake.md": given_pg_lakes_table,
    "docs/remote-tables.md": given_another_catalog,
    "docs/tiering.md": given_orders,
}


@pytest.mark.parametrize("page", [page for page in PAGES if "```sql" in text_of(page) and page not in RUN_ELSEWHERE])
def test_a_pages_sql_runs_and_prints_what_the_page_shows(db, tmp_path, page):
    with contextmanager(GIVEN.get(page, given_nothing))(db, tmp_path) as names:
        script = []
        blocks = blocks_of(page)
        for (language, sql), (next_language, shown) in zip(blocks, [*blocks[1:], ("end", "")], strict=True):
            if language != "sql":
                continue
            sql = with_real_names(sql, {**names, "s3://lake": f"file://{tmp_path}/lake"})
            # Naming a server's bucket does not contact it.
            allowed = r"file://|http://127.0.0.1|firn_store OPTIONS \(location 's3://"
            assert "://" not in re.sub(allowed, "", sql), "an example would leave this machine"
            script.append((sql, shown if next_language == "" else ""))
        marked = "".join(f"{sql}\\echo END OF BLOCK\n" for sql, _ in script)
        printed = db.psql("-q", "-P", "format=aligned", "-P", "tuples_only=off", input=marked).split("END OF BLOCK")
        for (sql, shown), output in zip(script, printed[:-1], strict=True):
            start, is_cut, _ = shown.partition("...")
            assert not shown or (words(start) in words(output) if is_cut else words(start) == words(output)), sql


@pytest.mark.parametrize("page", PAGES)
def test_no_sql_escapes_that_test(page):
    for language, text in blocks_of(page):
        assert language.endswith("sql") or not re.match(
            r"(ALTER|BEGIN|CALL|COPY|CREATE|EXPLAIN|INSERT|SELECT|SET)\b", text
        )
    assert page not in RUN_ELSEWHERE or page in (Path(__file__).parent / RUN_ELSEWHERE[page]).read_text()


def row_for(name, page):
    """The row of one of the page's tables that has the name in its first cell."""
    rows = re.findall(rf"^\| [^|]*`{re.escape(name)}[`(].*", text_of(page), re.M)
    assert rows, f"{page} lacks {name}"
    return rows[0]


def test_the_reference_has_every_setting_with_its_default(db):
    settings = db.rows("SELECT name, boot_val, unit FROM pg_settings WHERE name ~ '^(firn|pg_lake_\\w+)\\.'")
    assert len(settings) >= 12
    for name, default, unit in settings:
        if name.startswith("pg_lake"):
            row_for(name, "docs/pg-lake.md")
            continue
        shown = row_for(name, "docs/options.md").split("|")[2].strip(" `")
        if unit == "MB":
            assert db.value("SELECT pg_size_bytes(%s) >> 20", shown) == int(default), name
        elif unit:
            assert db.value("SELECT %s::interval = %s", shown, default + unit), name
        else:
            assert shown == (default or "none"), name


def test_the_reference_has_every_table_option(db):
    hint = fails(db, "CREATE TABLE t (a int) USING iceberg WITH (unknown = 1)", "22023").message_hint
    for name in hint.removeprefix("The options are ").removesuffix(".").split(", "):
        row_for(name, "docs/options.md")


OURS = """IN (SELECT objid FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
              WHERE extname = 'pg_firn' AND deptype = 'e' AND classid = %s::regclass)"""


def test_the_reference_has_every_function_with_its_arguments_and_columns(db):
    internal = text_of("docs/functions.md").split("## Internal")[1]
    functions = db.rows(
        f"""SELECT oid::regproc::text, proargnames, pronargs, pronargdefaults FROM pg_proc
            WHERE oid {OURS} AND proname !~ '_(handler|validator)$' AND prorettype <> 'trigger'::regtype""",
        "pg_proc",
    )
    public = [function for function in functions if f"`{function[0]}`" not in internal]
    assert len(public) >= 20
    for name, names, inputs, optional in public:
        row = row_for(name, "docs/functions.md")
        arguments = re.search(rf"{name}\((.*?)\)`", row).group(1).split(", ")
        assert [argument.split()[0] for argument in arguments] == names[:inputs], name
        assert sum("=>" in argument for argument in arguments) == optional, name
        assert all(f"`{column}`" in row for column in names[inputs:]), name


def test_the_reference_has_every_view_with_its_columns_and_every_table(db):
    relations = db.rows(
        f"""SELECT oid::regclass::text, relkind, ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid)
            FROM pg_class c WHERE oid {OURS} AND relkind IN ('r', 'm', 'v')""",
        "pg_class",
    )
    assert len(relations) >= 15
    for name, kind, columns in relations:
        row = row_for(name, "docs/functions.md" if kind == "v" else "docs/storage.md")
        assert kind != "v" or all(f"`{column}`" in row for column in columns), name


def test_the_manual_names_nothing_that_is_not_there(db):
    known = db.column(
        """SELECT name FROM pg_settings UNION SELECT oid::regproc::text FROM pg_proc
           UNION SELECT oid::regclass::text FROM pg_class UNION VALUES ('firn.crc32'), ('firn.omitted')"""
    )
    for page in PAGES:
        assert set(re.findall(r"\bfirn\.\w+", text_of(page))) <= set(known), page
        for path in re.findall(r"`((?:src|tests|tools|scripts|examples)/[\w./-]+)`", text_of(page)):
            assert (ROOT / path).exists(), f"{page}: {path}"


@pytest.mark.parametrize("page", ["docs/locks.md", "docs/postgres-internals.md"])
def test_the_pages_on_internals_name_real_sources_and_tests(page):
    sources, tests = (re.findall(f"`({form})`", text_of(page)) for form in (r"\w+/[\w/]+\.(?:h|cpp)", r"test_[\w.]+"))
    files = list((ROOT / "tests/sql").rglob("test_*.py"))
    known = {file.name for file in files} | {
        name for file in files for name in re.findall(r"def (test_\w+)", file.read_text())
    }
    assert sources and tests
    assert [name for name in tests if name not in known] == []
    assert [path for path in sources if not (ROOT / "src/postgres" / path.removeprefix("src/postgres/")).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    assert page == "README.md" or f"]({page})" in text_of("README.md")
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor
