"""PostgreSQL's side of the guide to sharing tables, for the tests of each engine's side."""

from manual import blocks_in

PAGE = "docs/guides/share-tables.md"


class SharingGuide:
    """Makes the guide's table and role, in the database `postgres` of a cluster whose catalog has that port."""

    def __init__(self, session, port):
        self.session = session
        self.names = {"localhost:8181": f"127.0.0.1:{port}", "mydb": "postgres"}
        self.start_catalog, table_and_role, self.query = self.blocks("sql")
        self.names["SECRET"] = session.value(table_and_role)

    def blocks(self, language):
        return blocks_in(PAGE, language, self.names)

    def statements(self, language):
        (block,) = self.blocks(language)
        return [line.removesuffix(";") for line in block.splitlines()]

    def ids_in_postgres(self):
        return self.session.column(self.query)
