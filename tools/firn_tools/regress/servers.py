"""The clusters. Each side has its own, since roles and tablespaces belong to a whole cluster."""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from firn_tools.cluster import Cluster, running_cluster
from firn_tools.regress.wire import Connection

DATABASE = "regression"
BYTE_ORDER = "LOCALE_PROVIDER builtin BUILTIN_LOCALE 'C.UTF-8'"
# In these cases the client may get the right answer, and only the log shows that something went wrong.
FAULT = re.compile(r"(PostgreSQL runs a query in place of the engine|terminated by signal).*\n?.*")
# Those of pg_regress, which the files rely on.
SUITE_SETTINGS = {
    "timezone": "America/Los_Angeles",
    "datestyle": "Postgres, MDY",
    "intervalstyle": "postgres_verbose",
    "max_prepared_transactions": "2",
    "allow_in_place_tablespaces": "on",
}
SETTINGS = {
    **SUITE_SETTINGS,
    "fsync": "off",
    "full_page_writes": "off",
    "jit": "off",
    "autovacuum": "off",
    "autovacuum_naptime": "1d",
    "max_logical_replication_workers": "0",
    "log_min_error_statement": "panic",
}
# What a file may leave in the cluster. Each query returns the statements that remove it.
LEFT_OVER = [
    "SELECT format('DROP DATABASE %I (FORCE)', datname) FROM pg_database WHERE oid >= 16384 AND datname !~ '^setup_'",
    "SELECT format('DROP TABLESPACE %I', spcname) FROM pg_tablespace WHERE oid >= 16384",
    "SELECT format('DROP OWNED BY %I CASCADE', rolname) FROM pg_roles WHERE oid >= 16384",
    "SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE oid >= 16384",
]


class Server:
    def __init__(self, cluster: Cluster, has_extension: bool) -> None:
        self.cluster = cluster
        self.has_extension = has_extension
        self.work_folder = cluster.folder / "work"  # The suite writes its files to results/ in here.
        (self.work_folder / "results").mkdir(parents=True)
        (self.work_folder / "results").chmod(0o777)
        self.log_position = 0

    @property
    def socket_path(self) -> str:
        return str((self.cluster.folder / "socket").resolve() / ".s.PGSQL.5432")

    def new_fault(self) -> str:
        """The first in what the server has logged since the last call, or nothing."""
        with (self.cluster.folder / "server.log").open("rb") as log:
            log.seek(self.log_position)
            added = log.read()
        self.log_position += len(added)
        found = FAULT.search(added.decode(errors="replace"))
        return found[0] if found else ""

    def connect(self, database: str = DATABASE, **settings: str) -> Connection:
        """Waits for a server that is recovering from a crash."""
        deadline = time.monotonic() + 60
        while True:
            try:
                return Connection(self.socket_path, database, **settings)
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)

    def skip_to_oid(self, oid: int) -> None:
        self.cluster.stop()
        self.cluster.run("pg_resetwal", f"--next-oid={oid}", "data")
        self.cluster.start()

    def start_empty(self, locale: str = BYTE_ORDER) -> None:
        """Replaces the database with an empty one."""
        self._start_over(f"CREATE DATABASE {DATABASE} TEMPLATE template0 {locale}")
        if self.has_extension:
            with closing(self.connect()) as connection:
                connection.column("CREATE EXTENSION pg_firn")

    def keep_as(self, template: str) -> None:
        """Makes the database, in which test_setup has run, a template for `start_from`."""
        with closing(self.connect("postgres")) as admin:
            admin.column(f"ALTER DATABASE {DATABASE} RENAME TO setup_{template}")

    def start_from(self, template: str) -> None:
        self._start_over(
            f"CREATE DATABASE {DATABASE} TEMPLATE setup_{template} STRATEGY file_copy",
            "CREATE TABLESPACE regress_tblspace LOCATION ''",  # test_setup's, which no template can hold.
        )

    def _start_over(self, *statements: str) -> None:
        for written in (self.work_folder / "results").iterdir():
            written.unlink()
        with closing(self.connect("postgres")) as admin:
            for rollback in admin.column("SELECT format('ROLLBACK PREPARED %L', gid) FROM pg_prepared_xacts"):
                with closing(self.connect()) as connection:
                    connection.column(rollback)
            for left_over in LEFT_OVER:
                for drop in admin.column(left_over):
                    admin.column(drop)
            for statement in statements:
                admin.column(statement)


@contextmanager
def running_server(has_extension: bool, timeout_seconds: int) -> Iterator[Server]:
    settings = {**SETTINGS, "statement_timeout": f"{timeout_seconds}s"}
    with (
        tempfile.TemporaryDirectory(prefix="regress.") as folder,
        running_cluster(Path(folder), settings, {"FIRN_IN_TESTS": "1"}) as cluster,
    ):
        if not has_extension:
            # The oracle runs without our library, so that a hook's effect on heap tables is a difference too.
            # scripts/cluster needs the library the first time, to create the extension.
            cluster.settings = {**settings, "shared_preload_libraries": ""}
            cluster.start()
        yield Server(cluster, has_extension)
