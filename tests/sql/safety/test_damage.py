"""Missing, cut and damaged files of every kind."""

import random
from pathlib import Path

import psycopg2
import pyarrow as pa
import pytest
from pyiceberg.manifest import write_manifest_list

from harness import fails, local_path

QUERY = "SELECT count(*), sum(a), sum(length(s)), max(s COLLATE ucs_basic) FROM t"
CHECK = "SELECT path FROM firn.check_table('t')"


def flip(content, place, rng):
    return content[:place] + bytes([content[place] ^ 1 << rng.randrange(8)]) + content[place + 1 :]


def damages(content, rng, flips):
    yield from (None, b"", content[: len(content) // 2], content[:-40])
    if (end := content.rfind(b"FIRNSUM1") + 8) > 512:
        yield content[: end - 512] + bytes(512) + content[end:]
    for place in rng.sample(range(len(content)), flips) + rng.sample(range(len(content))[-300:], flips // 2):
        yield flip(content, place, rng)


def make_table(db, version):
    db.run(
        f"""CREATE TABLE t (a int, s text) USING iceberg WITH (format_version = {version}, compression = 'none');
            INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 5000) i"""
    )
    db.run("DELETE FROM t WHERE a % 50 = 0")
    db.run(
        "CREATE TABLE feed AS SELECT 7 AS a, '' AS s, 'D' AS op; SELECT firn.apply_changes('t', 'feed', '{a}', 'op')"
    )
    db.run("CREATE TABLE twin AS SELECT i AS a, md5(i::text) AS s FROM generate_series(1, 5000) i")
    db.run("DELETE FROM twin WHERE a % 50 = 0 OR a = 7")
    table = db.iceberg("t")
    urls = {
        table.metadata_location,
        table.current_snapshot().manifest_list,
        *db.column("SELECT path FROM firn.files('t')"),
    }
    urls |= {manifest.manifest_path for manifest in table.current_snapshot().manifests(table.io)}
    return sorted(path for path in db.stored_files() if f"file://{path}" in urls)


@pytest.mark.parametrize("version", [2, 3])
def test_damage_gives_the_right_rows_or_an_error_that_names_the_file(db, version, is_long):
    paths, rng = make_table(db, version), random.Random(version)
    expected = db.rows(QUERY.replace("FROM t", "FROM twin"))
    assert len(paths) == 8 and db.rows(QUERY) == expected and db.column(CHECK) == []
    for path in paths:
        whole, errors = path.read_bytes(), 0
        for content in damages(whole, rng, 40 if is_long else 2):
            path.unlink() if content is None else path.write_bytes(content)
            reported = db.column(CHECK)
            assert reported == [f"file://{path}"] or len(content) == len(whole)
            db.restart_engine()
            try:
                assert db.rows(QUERY) == expected, path.name
            except psycopg2.Error as error:
                assert error.pgcode == ("58P01" if content is None else "XX001"), error
                assert path.name in error.diag.message_primary and error.diag.message_hint, error
                assert reported == [f"file://{path}"]
                errors += 1
        assert errors >= (2 if path.suffix == ".puffin" else 4), (
            path.name
        )  # Most of that is a footer, which no scan reads.
        path.write_bytes(whole)
    assert db.rows(QUERY) == expected


def test_a_table_with_any_file_missing_can_be_dropped(db):
    for path in make_table(db, 2):
        away = path.rename(path.with_suffix(".away"))
        db.restart_engine()
        db.run("BEGIN; DROP TABLE t; ROLLBACK")
        away.rename(path)
    for path in db.stored_files():
        path.write_bytes(b"damaged")
    db.run("DROP TABLE t")
    db.tidy()
    assert db.stored_files() == set()


def test_vacuum_does_not_copy_damage_into_new_files(db):
    data = max(make_table(db, 2), key=lambda path: path.stat().st_size)
    data.write_bytes(flip(data.read_bytes(), 100_000, random.Random(0)))
    assert data.name in fails(db, "VACUUM FULL t", "XX001").message_primary
    assert "checksum" in db.value("SELECT problem FROM firn.check_table('t')")


def test_another_engines_file_is_named_too(db):
    db.run("CREATE TABLE t (a int, s text) USING iceberg")
    db.iceberg("t").append(pa.table({"a": pa.array(range(5000), pa.int32()), "s": [str(i) for i in range(5000)]}))
    path = local_path(db.files("t")[0])
    whole = path.read_bytes()
    for content in (
        whole[:4] + b"\xff" * 2000 + whole[2004:],
        whole[:-200] + b"\xff" * 192 + whole[-8:],
        whole + whole,
    ):
        path.write_bytes(content)
        assert path.name in fails(db, QUERY, "XX001").message_primary
        assert db.column(CHECK) == [f"file://{path}"]


def test_another_engines_list_that_ends_after_a_block_is_an_error(db):
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS a, text 'x' AS s")
    table = db.iceberg("t")
    table.append(table.scan().to_arrow())
    snapshot = table.current_snapshot()
    manifests, path = snapshot.manifests(table.io), Path(snapshot.manifest_list.removeprefix("file://"))
    path.unlink()
    output = table.io.new_output(snapshot.manifest_list)
    with write_manifest_list(2, output, snapshot.snapshot_id, None, snapshot.sequence_number, "deflate") as writer:
        writer.add_manifests(manifests[:1])
    db.restart_engine()
    assert path.name in fails(db, QUERY, "XX001").message_primary
    assert db.column(CHECK) == [snapshot.manifest_list]
