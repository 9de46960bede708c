"""One request that psql sent, in a form that can be sent again to either server."""

from dataclasses import dataclass, field

from firn_tools.regress import wire
from firn_tools.regress.confinement import is_withheld
from firn_tools.regress.servers import Server
from firn_tools.regress.suite import SUITE

SUITE_MARK, WORK_MARK = "/<suite>", "/<work>"
TEMP_SCHEMA_MARK = "<pg_temp>"  # Its name holds the number of a backend, so each connection has another.


@dataclass
class Statement:
    sql: str = ""  # Marks stand for the paths of this machine, and for the temporary schema.
    key: str = ""  # Names it within its file.
    copy_inputs: list[bytes] = field(default_factory=list)
    extended: bytes = b""  # The messages, if psql used the extended protocol. Then `sql` is only for display.
    sqlstate: str | None = None  # Its error when the whole file runs on heap.

    def send(self, connection: wire.Connection, server: Server) -> wire.Reply:
        if is_withheld(self.sql):
            return connection.run("")
        sql = self.sql.replace(SUITE_MARK, str(SUITE)).replace(WORK_MARK, str(server.work_folder))
        if TEMP_SCHEMA_MARK in sql:
            [schema] = connection.column("SELECT pg_my_temp_schema()::regnamespace")
            sql = sql.replace(TEMP_SCHEMA_MARK, schema)
        reply = connection.exchange(self.extended or wire.query(sql), self.copy_inputs)
        if reply.error:
            reply.error = reply.error._replace(message=without_paths(reply.error.message, server))
        return reply


def without_paths(text: str, server: Server) -> str:
    return text.replace(str(SUITE), SUITE_MARK).replace(str(server.work_folder), WORK_MARK)
