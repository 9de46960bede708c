"""examples/dbt, built by the stock dbt-postgres adapter. Its twin is the same project without what makes it Iceberg."""

import os
import shutil
import subprocess
from decimal import Decimal
from functools import partial

import pytest

from firn_tools.cluster import ROOT
from harness import Database, fails, in_any_order, in_parallel

TABLES = ["customers", "monthly_sales", "open_orders", "order_history", "order_log", "orders", "raw_orders"]


class Project:
    def __init__(self, db, folder):
        self.db, self.folder = db, folder
        shutil.copytree(ROOT / "examples/dbt", folder, ignore=shutil.ignore_patterns("target", "logs"))

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def build(self, *arguments):
        environment = {
            "PGHOST": "127.0.0.1",
            "PGPORT": self.db.cluster.settings["port"],
            "PGDATABASE": self.db.name,
            "DO_NOT_TRACK": "1",
        }
        command = ["dbt", "build", "--no-version-check", *arguments]
        result = subprocess.run(command, cwd=self.folder, env=os.environ | environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    def rows(self, table):
        """Averages are rounded as Iceberg stores them, and a deletion has the time of the run."""
        ours = "to_jsonb(t)"
        if table == "customers":
            ours += " || jsonb_build_object('mean_amount', round(mean_amount, 9))"
        if table == "order_history":
            ours += " || jsonb_build_object('dbt_valid_to', CASE WHEN dbt_valid_to > '2025-06-01' THEN NULL"
            ours += " ELSE dbt_valid_to END, 'is_current', dbt_valid_to IS NULL)"
        return in_any_order(self.db.rows(f"SELECT ({ours})::text FROM shop.{table} t"))


@pytest.fixture
def projects(db, tmp_path):
    iceberg, heap = Project(db, tmp_path / "iceberg"), Project(Database(db.cluster, "twin"), tmp_path / "heap")
    (heap.folder / "macros/iceberg.sql").unlink()
    heap.edit("dbt_project.yml", "= iceberg", "= heap")
    yield iceberg, heap
    heap.db.drop()


def build_both(projects, *arguments):
    iceberg, heap = projects
    in_parallel(lambda: iceberg.build(*arguments), lambda: heap.build(*arguments))
    assert iceberg.db.column("SELECT table_name FROM iceberg_tables ORDER BY 1") == TABLES
    assert heap.db.rows("TABLE iceberg_tables") == []
    for table in TABLES:
        assert iceberg.rows(table) == heap.rows(table) != [], table
        iceberg.db.assert_pyiceberg_agrees(f"shop.{table}")


def test_the_example_gives_what_heap_does_through_new_rows_and_a_changed_schema(db, projects):
    build_both(projects)
    orders, sales = db.iceberg("shop.orders"), db.iceberg("shop.monthly_sales")
    assert str(orders.spec().fields[0].transform) == "month" and db.row_counts("shop.orders") == [1, 3]
    assert (sales.format_version, sales.properties["comment"]) == (3, "Orders and revenue by month.")

    # One order is changed, one is new and one is gone.
    for project in projects:
        project.edit("seeds/raw_orders.csv", "open,5.00,2025-01-20", "shipped,5.00,2025-02-10")
        project.edit(
            "seeds/raw_orders.csv", "1,2025-01-05,10,shipped,19.90,2025-01-06", "5,2025-02-11,11,open,1,2025-02-11"
        )
    build_both(projects)
    assert db.rows("SELECT (SELECT count(*) FROM shop.order_log), count(*) FROM shop.orders") == [(6, 5)]
    assert db.column("SELECT id FROM shop.order_history WHERE dbt_valid_to IS NOT NULL ORDER BY 1") == [1, 2]
    assert db.value("SELECT mean_amount FROM shop.customers WHERE customer = 10") == Decimal("33.333333333")

    # A new column, two wider ones of which one is partitioned by, and one of another type altogether.
    for project in projects:
        project.db.run(
            """ALTER TABLE shop.raw_orders ADD channel text, ALTER customer TYPE bigint, ALTER status TYPE varchar(30);
               INSERT INTO shop.raw_orders
               VALUES (6, '2025-03-01', 5000000000, 'waiting for payment', 2.50, '2025-03-01', 'phone');
               DROP MATERIALIZED VIEW shop.open_orders"""
        )
        project.edit(
            "models/orders.sql",
            "select *",
            "select id::text, ordered_on, customer, status, amount, updated_at, channel",
        )
        project.edit("models/order_log.sql", "select *", "select id, status, updated_at, channel")
        project.db.run("ALTER TABLE shop.order_history ALTER customer TYPE bigint")  # dbt leaves this to its user.
    build_both(projects, "--exclude", "resource_type:seed")
    assert db.iceberg("shop.orders").metadata.table_uuid == orders.metadata.table_uuid
    types = {field.name: str(field.field_type) for field in db.iceberg("shop.orders").schema().fields}
    assert (types["id"], types["customer"], types["channel"]) == ("string", "long", "string")

    build_both(projects, "--full-refresh", "--exclude", "resource_type:seed")
    assert db.iceberg("shop.orders").metadata.table_uuid != orders.metadata.table_uuid


KEYED_MODEL = """
{{ config(materialized='incremental', incremental_strategy='STRATEGY', unique_key='id', on_schema_change='fail',
          event_time='updated_at', begin='2025-01-01', batch_size='month',
          indexes=[{'columns': ['status']}]) }}
select id, status, updated_at::date from {{ ref('raw_orders') }}
{% if is_incremental() and 'STRATEGY' == 'append' %} where id not in (select id from {{ this }}) {% endif %}
"""
CONTRACT = """
  - name: NAME
    config: {contract: {enforced: true}}
    columns:
      - {name: id, data_type: integer, constraints: [{type: primary_key}]}
      - {name: status, data_type: varchar(10)}
      - {name: updated_at, data_type: date}
"""


def test_each_incremental_strategy_works_on_a_table_with_a_primary_key(db, projects):
    models = {f"by_{name.replace('+', '_')}": name for name in ("append", "delete+insert", "merge", "microbatch")}
    for project in projects:
        for model, strategy in models.items():
            (project.folder / f"models/{model}.sql").write_text(KEYED_MODEL.replace("STRATEGY", strategy))
        contracts = "".join(CONTRACT.replace("NAME", model) for model in models)
        (project.folder / "models/keyed.yml").write_text(f"models:{contracts}")
        project.edit("dbt_project.yml", "    raw_orders:", "    raw_orders:\n      +event_time: updated_at")

    def build_and_compare():
        period = ["--event-time-start", "2025-01-01", "--event-time-end", "2025-03-01"]
        in_parallel(*(partial(project.build, *period, "--select", "raw_orders", *models) for project in projects))
        for model in models:
            assert projects[0].rows(model) == projects[1].rows(model) != [], model
            db.assert_pyiceberg_agrees(f"shop.{model}")  # It also flushes, so the next run meets keys in files.

    build_and_compare()
    for project in projects:
        project.edit(
            "seeds/raw_orders.csv", "open,5.00,2025-01-20", "shipped,5.00,2025-02-10\n5,2025-02-11,11,open,1,2025-02-11"
        )
    build_and_compare()
    for model, strategy in models.items():
        shipped = db.value(f"SELECT count(*) FROM shop.{model} WHERE updated_at = '2025-02-10'")
        assert (shipped, db.value(f"SELECT count(*) FROM shop.{model}")) == (int(strategy != "append"), 5)
        fails(db, f"INSERT INTO shop.{model} (id) VALUES (1)", "23505")
