"""SQLAlchemy's reflection, and pandas on top of it, with both of psycopg's generations."""

import pandas as pd
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

COLUMNS = """id bigint GENERATED ALWAYS AS IDENTITY, name varchar(20) NOT NULL DEFAULT 'none', tags text[],
    price numeric(10,2) CONSTRAINT positive CHECK (price > 0), at timestamptz, doc jsonb, mood mood"""


@pytest.fixture(params=["psycopg", "psycopg2"])
def engine(db, request):
    url = f"postgresql+{request.param}://postgres@127.0.0.1:{db.cluster.settings['port']}/{db.name}"
    made = sa.create_engine(url, connect_args={"options": "-c default_table_access_method=iceberg"})
    yield made
    made.dispose()


def test_reflection_sees_what_it_sees_of_heap(db, engine):
    db.run("CREATE TYPE mood AS ENUM ('low', 'high')")
    for table, storage in (("h", "heap"), ("t", "iceberg WITH (partition_by = 'day(at)')")):
        db.run(f"CREATE TABLE {table} ({COLUMNS}) USING {storage}; COMMENT ON COLUMN {table}.name IS 'words'")
    db.run("CREATE MATERIALIZED VIEW m USING iceberg AS SELECT id FROM t")
    inspector = sa.inspect(engine)
    assert (sorted(inspector.get_table_names()), inspector.get_materialized_view_names()) == (["h", "t"], ["m"])
    for part in ("columns", "check_constraints", "pk_constraint", "indexes", "foreign_keys"):
        assert repr(getattr(inspector, f"get_{part}")("t")) == repr(getattr(inspector, f"get_{part}")("h"))

    table = sa.Table("t", sa.MetaData(), autoload_with=engine)
    with engine.begin() as connection:
        rows = [{"price": i, "doc": {"i": i}, "mood": "low"} for i in (1, 2, 3)]
        assert connection.scalars(table.insert().returning(table.c.id), rows).all() == [1, 2, 3]
        connection.execute(table.update().where(table.c.doc["i"].as_integer() == 2).values(mood="high"))
        connection.execute(table.delete().where(table.c.price > 2))
    assert db.iceberg_rows("t", selected_fields=("id", "name", "mood")) == [(1, "none", "low"), (2, "none", "high")]


def test_a_mapped_class_asks_for_iceberg_and_has_a_primary_key(db, engine):
    class Item(orm.declarative_base()):
        __table__ = sa.Table(
            "t",
            sa.MetaData(),
            sa.Column("id", sa.Integer, primary_key=True),
            sa.Column("name", sa.Text, index=True),
            postgresql_using="iceberg",
        )

    with orm.Session(engine) as session:
        session.execute(sa.text("SET LOCAL default_table_access_method = heap"))
        Item.__table__.create(session.connection())
        session.add_all(Item(id=i, name="new") for i in (1, 2, 3))
        session.commit()
        db.flush("t")
        session.get(Item, 2).name = "changed"
        session.delete(session.get(Item, 3))
        session.commit()
    assert db.iceberg_rows("t") == [(1, "new"), (2, "changed")]


@pytest.mark.parametrize("method", [None, "multi"])
def test_a_data_frame_comes_back_as_it_went(db, engine, method):
    frame = pd.DataFrame(
        {
            "Id": range(3000),
            "ratio": [None if i % 9 == 0 else i / 7 for i in range(3000)],
            "a name": [None if i % 5 == 0 else f"é'{i}" for i in range(3000)],
            "flag": [i % 2 == 0 for i in range(3000)],
            "at": pd.date_range("1969-12-01", periods=3000, freq="61min", tz="UTC", unit="us"),
        }
    )
    frame[:10].to_sql("frame", engine, index=False, method=method)
    frame[:2000].to_sql("frame", engine, index=False, method=method, if_exists="replace", chunksize=500)
    frame[2000:].to_sql("frame", engine, index=False, method=method, if_exists="append")
    for read in (pd.read_sql_table("frame", engine), db.iceberg("frame").scan().to_pandas()):
        pd.testing.assert_frame_equal(read.sort_values("Id", ignore_index=True), frame)
    assert db.row_counts("frame") == [1000, 2000]


def test_a_data_frames_index_becomes_an_indexed_column(db, engine):
    pd.DataFrame({"a": [7]}).to_sql("frame", engine)
    assert [index["column_names"] for index in sa.inspect(engine).get_indexes("frame")] == [["index"]]
    assert db.iceberg_rows("frame") == [(0, 7)]
