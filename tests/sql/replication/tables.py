"""A partitioned table that both servers make."""

PARTITIONS = """CREATE TABLE p (id int, v text) PARTITION BY RANGE (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (100);
    CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (100) TO (200);
    CREATE TABLE rest PARTITION OF p DEFAULT;"""
FULL = "".join(f"ALTER TABLE {table} REPLICA IDENTITY FULL;" for table in ("p", "p1", "p2", "rest"))
