"""firn.add_files."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy.exc import DBAPIError

from harness import fails, in_any_order

ADD = "SELECT firn.add_files('t', %s)"


def write(path, **columns):
    pq.write_table(pa.table(columns), path, row_group_size=2)
    return str(path)


def test_files_are_adopted_in_place_and_pruned_by_their_footers(db, tmp_path):
    db.run(
        """CREATE TABLE t (id bigint NOT NULL, day date, s text, n numeric(9,2), f float8, at timestamp, l int[], x int)
           USING iceberg WITH (partition_by = 'month(day)')"""
    )
    for month in (1, 2, 3):
        write(
            tmp_path / f"{month}.parquet",
            s=[f"{month}a", None, f"{month}z"],
            id=pa.array([month * 10 + i for i in range(3)], pa.int32()),
            day=[date(2024, month, day) for day in (1, 2, 28)],
            n=pa.array([Decimal(month), Decimal(-month), None], pa.decimal128(5, 2)),
            f=[1.0, float("nan") if month == 2 else 2.0, 3.0],
            at=pa.array([datetime(2024, month, 1)] * 3, pa.timestamp("us")),
            l=pa.array([[1], [], None], pa.list_(pa.int32())),
        )
    assert db.value(ADD, f"{tmp_path}/*.parquet") == 9
    assert db.paths("t") == {f"file://{tmp_path}/{month}.parquet" for month in (1, 2, 3)}
    for condition, files, rows in [
        ("id = 21", 1, 1),
        ("day >= '2024-03-01'", 1, 3),
        ("s = '1z'", 1, 1),
        ("n < -2.5", 1, 1),
        ("f > 5", 3, 1),
        ("at = '2024-02-01'", 1, 3),
        ("l = '{1}' AND x IS NULL", 3, 3),
    ]:
        assert db.files_scanned(f"SELECT * FROM t WHERE {condition}") == files, condition
        assert db.value(f"SELECT count(*) FROM t WHERE {condition}") == rows, condition

    db.run("ALTER TABLE t RENAME s TO label; ALTER TABLE t DROP f; UPDATE t SET x = 1 WHERE id = 10")
    assert db.rows("SELECT label, x FROM t WHERE id IN (10, 20) ORDER BY id") == [("1a", 1), ("2a", None)]
    db.assert_pyiceberg_agrees("t")


@pytest.mark.parametrize(
    ("columns", "code", "cause"),
    [
        ({"id": ["x"], "k": [1]}, "42804", "is string"),
        ({"id": [1], "k": [1], "more": [1]}, "42804", "no column"),
        ({"id": [1]}, "42804", "lacks the partition column"),
        ({"id": [1, 2], "k": [1, 3]}, "22023", "more than one partition"),
        ({"id": [1, 2], "k": [1, None]}, "22023", "more than one partition"),
        ({"id": [1, None], "k": [1, 1]}, "23502", "not-null"),
        ({"k": [1]}, "23502", "not-null"),
        ({"id": [100], "k": [1]}, "23514", "t_id_check"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_and_none_is_added(db, tmp_path, columns, code, cause):
    db.run(
        "CREATE TABLE t (id int8 NOT NULL CHECK (id < 99), k int8) USING iceberg WITH (partition_by = 'bucket(16, k)')"
    )
    write(tmp_path / "a.parquet", id=[1], k=[1])
    write(tmp_path / "b.parquet", **columns)
    error = fails(db, ADD, code, f"{tmp_path}/*.parquet")
    assert cause in f"{error.message_primary} {error.message_detail}"
    assert db.rows("TABLE t") == []
    assert len(list(tmp_path.iterdir())) == 2


def test_a_file_is_added_once_and_with_the_transaction(db, tmp_path):
    db.run("CREATE TABLE t (id bigint) USING iceberg")
    path = write(tmp_path / "a.parquet", id=[1])
    db.run(f"BEGIN; {ADD}; ROLLBACK", path)
    db.run(
        f"BEGIN; INSERT INTO t VALUES (2); {ADD}; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3); COMMIT", path
    )
    (tmp_path / "link.parquet").symlink_to(path)
    for spelling in (path, f"file://{path}", f"{tmp_path}/./a.parquet", f"{tmp_path}/link.parquet"):
        fails(db, ADD, "42710", spelling)
    assert db.column("TABLE t ORDER BY 1") == [1, 3]


def test_a_name_that_earlier_files_use_for_another_column_is_refused(db, tmp_path):
    db.run("CREATE TABLE t (a bigint) USING iceberg")
    db.run(ADD, write(tmp_path / "1.parquet", a=[1]))
    db.run("ALTER TABLE t RENAME a TO b; ALTER TABLE t ADD a bigint")
    fails(db, ADD, "42804", write(tmp_path / "2.parquet", a=[2]))
    db.run(ADD, write(tmp_path / "3.parquet", b=[3]))
    assert db.rows("TABLE t ORDER BY 1") == [(1, None), (3, None)]


def test_the_name_mapping_covers_the_schema_and_follows_it(db, tmp_path):
    db.run("CREATE TABLE t (id bigint, v bigint, l bigint[]) USING iceberg")
    db.run(ADD, write(tmp_path / "1.parquet", id=[1]))
    db.iceberg("t").add_files([write(tmp_path / "2.parquet", id=[2], v=[6], l=[[7]])])
    db.run("ALTER TABLE t ADD w bigint; ALTER TABLE t RENAME v TO u")
    db.iceberg("t").add_files([write(tmp_path / "3.parquet", id=[3], u=[8], w=[9])])
    assert db.rows("TABLE t ORDER BY 1") == [(1, None, None, None), (2, 6, [7], None), (3, 8, None, 9)]
    assert db.column("SELECT id FROM t WHERE u IS NULL") == [1]
    db.assert_pyiceberg_agrees("t")


@pytest.mark.parametrize(("change", "row"), [("DROP v", (1, None)), ("RENAME v TO u", (1, 5, None))])
def test_an_adopted_file_does_not_fill_a_new_column_of_the_same_name(db, tmp_path, change, row):
    db.run("CREATE TABLE t (id bigint, v bigint) USING iceberg")
    db.run(ADD, write(tmp_path / "1.parquet", id=[1], v=[5]))
    db.run(f"ALTER TABLE t {change}; ALTER TABLE t ADD v bigint")
    with pytest.raises((DBAPIError, KeyError, ValueError)):  # pyiceberg trips over a dropped field by itself.
        db.iceberg("t").add_files([write(tmp_path / "2.parquet", id=[2], v=[6])])
    assert db.rows("TABLE t") == [row]
    db.iceberg("t").append(pa.table({"id": [3], "v": [7]}))
    assert db.rows("SELECT id, v FROM t ORDER BY 1") == [(1, None), (3, 7)]
    db.assert_pyiceberg_agrees("t")


@pytest.mark.parametrize("kind", ["mood", "jsonb"])
def test_a_bad_value_is_reported_with_its_file_and_column(db, tmp_path, kind):
    db.run(f"CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (v {kind}) USING iceberg")
    context = fails(db, ADD, "22P02", write(tmp_path / "a.parquet", v=["zz"])).context
    assert 'column "v"' in context and "a.parquet" in context


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("int8", pa.array([4_000_000_000], pa.uint32())),
        ("numeric(20)", pa.array([2**63], pa.uint64())),
        ("real", pa.array([1.5], pa.float32()).cast(pa.float16())),
        ("text", pa.nulls(1)),
        ("timestamp", pa.array([1], pa.timestamp("ms"))),
        ("timestamp", pa.array([1000], pa.timestamp("ns"))),
        ("time", pa.array([1], pa.time32("ms"))),
        ("time", pa.array([1000], pa.time64("ns"))),
        ("int8[]", pa.array([[4_000_000_000]], pa.list_(pa.uint32()))),
    ],
)
@pytest.mark.parametrize("version", [2, 3])
def test_a_file_that_other_engines_would_misread_is_copied(db, tmp_path, column, values, version):
    db.run(f"CREATE TABLE t (a {column}, id int8) USING iceberg WITH (format_version = {version}, partition_by = 'id')")
    write(tmp_path / "a.parquet", a=values, id=[1])
    plain, files = write(tmp_path / "b.parquet", id=[2]), db.stored_files()
    db.run(f"BEGIN; {ADD}; ROLLBACK", f"{tmp_path}/*.parquet")
    db.wait_for_stored_files(files)
    assert db.value(ADD, f"{tmp_path}/*.parquet") == 2
    assert "copied" in db.notices()
    assert db.paths("t") == {f"file://{path}" for path in (plain, *db.parquet_files())}
    db.tidy()
    assert db.rows("TABLE t ORDER BY id") == [(values[0].as_py(), 1), (None, 2)]
    assert db.iceberg_rows("t") == in_any_order(db.rows("TABLE t"))
