"""What an operator finds in the server's log."""

from harness import fails


def new_lines(db, statement, word):
    start = len(db.cluster.log())
    db.run(statement)
    return [
        line.split("LOG:  ")[1] for line in db.cluster.log()[start:].splitlines() if "LOG:" in line and word in line
    ]


def test_each_compaction_has_a_line(db):
    db.run("CREATE SCHEMA s; CREATE TABLE s.t USING iceberg AS SELECT 1 AS id")
    db.run("INSERT INTO s.t VALUES (2)")
    read = sum(file.file_size_in_bytes for file in db.files("s.t"))
    lines = new_lines(db, "VACUUM s.t", "compacted")
    (written,) = (file.file_size_in_bytes for file in db.files("s.t"))
    assert lines == [
        f'compacted Iceberg table "s"."t": rewrote 2 data files ({read} bytes) into 1 ({written} bytes), '
        "dropped 0 delete files"
    ]
    assert new_lines(db, "VACUUM s.t", "compacted") == []


def test_each_move_has_a_line(db):
    db.run(
        """CREATE TABLE t (id int) PARTITION BY RANGE (id); CREATE TABLE archive (LIKE t) USING iceberg;
           CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
           CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t SELECT generate_series(0, 16)"""
    )
    first, second = new_lines(db, "CALL firn.archive_partitions('t', 'archive', 20)", "moved")
    assert first.startswith('moved rows of table "public"."t" to archive "public"."archive": archived partition')
    assert '"t0": 10 rows' in first and '"t1": 7 rows' in second
    (back,) = new_lines(db, "SELECT firn.restore_partition('t', 10, 20)", "moved")
    assert back.startswith('moved rows of table "public"."t" from archive') and back.endswith("7 rows")


def test_an_error_gives_the_schema_of_a_table_that_its_name_would_not_find(db):
    db.run("CREATE SCHEMA s; CREATE TABLE s.t (id bigint) USING iceberg; CREATE TABLE t (id bigint) USING iceberg")
    assert '"s.t"' in fails(db, "ALTER TABLE s.t ALTER id TYPE int", "0A000").message_primary
    assert '"t"' in fails(db, "ALTER TABLE t ALTER id TYPE int", "0A000").message_primary
