"""64 clients insert, update and read one table, beside the worker."""

import os
import re
import statistics
import subprocess
import time

from firn_tools.cluster import process_memory, running_cluster
from harness import Database, wait_until

SETTINGS = {
    "fsync": "off",
    "autovacuum_naptime": "1",
    "firn.max_snapshot_age": "2",
    "firn.file_retention": "0",
    "firn.memory_limit": "256MB",  # So that the caches are full before memory is compared.
}
SCRIPTS = {
    "insert": "BEGIN; INSERT INTO t VALUES (-1, 0); INSERT INTO done VALUES ('insert'); COMMIT;",
    "update": "\\set id random(1, 20)\n"
    "BEGIN; UPDATE t SET n = n + 1 WHERE id = :id; INSERT INTO done VALUES ('update'); COMMIT;",
    # It fails unless both tables are seen at the same moment.
    "read": "SELECT 1 / (sum(n) + count(*) - 20 = (SELECT count(*) FROM done))::int FROM t;",
}


def test_no_deadlock_no_lost_update_and_no_growth(tmp_path, is_long):
    with running_cluster(tmp_path, SETTINGS) as cluster:
        db = Database(cluster, "soak")
        db.run(
            "CREATE TABLE t USING iceberg AS SELECT generate_series(1, 20) AS id, 0 AS n; CREATE TABLE done (kind text)"
        )
        engine = db.value("SELECT pid FROM firn.engine")
        command = ["pgbench", "--no-vacuum", "--client=64", f"--time={600 if is_long else 4}", "--random-seed=1"]
        for name, script in SCRIPTS.items():
            (tmp_path / name).write_text(script + "\n")
            command.append(f"--file={tmp_path / name}")
        clients = subprocess.Popen([*command, db.connection.dsn], stdout=subprocess.PIPE, text=True)

        def usage():
            pids = db.column("SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'")
            return {
                "engine MB": process_memory(engine, "RssAnon") >> 20,
                "backends MB": sum(process_memory(pid, "RssAnon") for pid in pids) >> 20,
                "data files": db.value("SELECT data_files FROM firn.tables"),
                "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in (engine, *pids)),
            }

        samples = []
        for _ in range(117 if is_long else 0):
            time.sleep(5)
            samples.append(usage())
        report = clients.communicate()[0]
        assert clients.returncode == 0 and "number of failed transactions: 0 " in report, report
        inserts, updates, reads = map(int, re.findall(r" - (\d+) transactions", report))
        assert (
            db.rows("SELECT count(*) - 20, sum(n) FROM t") == [(inserts, updates)] and min(inserts, updates, reads) > 0
        )
        assert "deadlock" not in cluster.log() and db.value("SELECT pid FROM firn.engine") == engine
        wait_until(lambda: len(os.listdir(f"/proc/{engine}/fd")) < 20)
        assert [path.name for path in tmp_path.glob("data/**/pgsql_tmp*/**/*") if path.is_file()] == ["counters"]

        print(f"\n{inserts} inserts, {updates} updates and {reads} reads")
        for name in samples[0] if samples else []:
            early, late = (statistics.median(one[name] for one in part) for part in (samples[24:48], samples[-24:]))
            minutes = [statistics.median(one[name] for one in samples[i : i + 12]) for i in range(0, len(samples), 12)]
            print(f"{name}, by the minute: {minutes}")
            assert late <= early * (2 if name == "data files" else 1.15), [one[name] for one in samples]
