"""SQLAlchemy's reflection, and pandas on top of it, with both of psycopg's generations."""

import pandas as pd
import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql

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


@pytest.mark.parametrize("flushes", [False, True])
def test_upserts_do_what_they_do_on_heap(db, engine, flushes):
    def upsert_all_ways(name, access_method):
        class Stock(orm.declarative_base()):
            __table__ = sa.Table(
                name,
                sa.MetaData(),
                sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
                sa.Column("code", sa.Text),
                sa.Column("label", sa.Text),
                sa.Column("count", sa.Integer),
                sa.UniqueConstraint("code", name=f"{name}_code"),
                sa.Index(f"{name}_label", sa.text("lower(label)"), unique=True, postgresql_where=sa.text("count > 0")),
                postgresql_using=access_method,
            )

        def rows(ids, count=1):
            return [{"id": i, "code": f"c{i}", "label": f"Label {i}", "count": count} for i in ids]

        new = postgresql.insert(Stock)
        added = {"count": Stock.count + new.excluded["count"]}
        by_label = {"index_elements": [sa.text("lower(label)")], "index_where": sa.text("count > 0")}
        steps = [
            (new, rows(range(2000))),
            (new.on_conflict_do_nothing(), rows(range(1990, 2010))),
            (new.on_conflict_do_update(index_elements=["id"], set_=added), rows(range(500, 3000), 5)),
            (new.on_conflict_do_update(f"{name}_code", set_=added, where=Stock.count > 1), rows(range(490, 510))),
            (new.on_conflict_do_update(**by_label, set_=added), [{"id": -1, "label": "LABEL 7", "count": 10}]),
        ]
        returned = []
        with orm.Session(engine) as session:
            Stock.__table__.create(session.connection())
            for statement, parameters in steps:
                returned.append(sorted(session.execute(statement.returning(Stock.id, Stock.count), parameters)))
                session.commit()
                if flushes and access_method == "iceberg":
                    db.flush(name)
            for item in (Stock(id=1, count=100), Stock(id=5000, count=1)):
                session.merge(item)
            session.commit()
            with pytest.raises(sa.exc.IntegrityError, match=f"{name}_code"):
                session.execute(new.on_conflict_do_nothing(index_elements=["id"]), [{"id": 6000, "code": "c2"}])
        return returned, db.rows(f"SELECT * FROM {name} ORDER BY id")

    returned, rows = upsert_all_ways("t", "iceberg")
    assert (returned, rows) == upsert_all_ways("h", "heap")
    assert list(map(len, returned)) == [2000, 10, 2500, 10, 1] and sorted(db.iceberg_rows("t")) == rows
