"""The archive job: heap partitions move to an Iceberg table, one transaction each."""

from firn_tools.cluster import Session
from firn_tools.datasets import Dataset


def create_archive(session: Session, dataset: Dataset) -> str:
    archive = f"{dataset.table}_archive"
    session.run(
        f"CREATE TABLE {archive} (LIKE {dataset.table}) USING iceberg "
        f"WITH (partition_by = 'month({dataset.time_column})')"
    )
    return archive


def move_partition(session: Session, partition: str, archive: str) -> int:
    session.run(f"BEGIN; LOCK TABLE {partition} IN SHARE MODE")
    rows = session.run(f"INSERT INTO {archive} SELECT * FROM {partition}")
    session.run(f"DROP TABLE {partition}; COMMIT")
    return rows
