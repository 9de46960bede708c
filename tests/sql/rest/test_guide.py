"""docs/guides/share-tables.md, with pyiceberg and DuckDB. tests/spark and tests/trino run the other engines' parts."""

from firn_tools.cluster import free_port
from firn_tools.waiting import is_listening, wait_until
from harness import Database, checked_cluster
from sharing_guide import SharingGuide


def test_the_guide_leads_pyiceberg_and_duckdb_to_the_table(tmp_path, capsys):
    port = free_port()
    with checked_cluster(tmp_path, {"fsync": "off"}) as cluster:
        db = Database(cluster, "postgres", exists=True)
        guide = SharingGuide(db, port)
        db.psql(input=guide.start_catalog)
        wait_until(lambda: is_listening(port))
        variables = {}
        for program, shown in zip(guide.blocks("python"), guide.blocks(""), strict=True):
            exec(program, variables)
            assert capsys.readouterr().out == shown
        assert guide.ids_in_postgres() == [1, 2, 3]
