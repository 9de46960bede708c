"""Processes are killed at random times, and at each step of a commit."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

from firn_tools.cluster import running_cluster
from harness import Database, wait_until
from safety.bank import Bank
from safety.interposer import BACKEND, ENGINE, WORKER, Disk
from safety.shop import Shop
from safety.workload import Workload

SETTINGS = {
    "fsync": "off",  # PostgreSQL's own files outlive a kill. The engine syncs regardless.
    "shared_buffers": "16MB",
    "deadlock_timeout": "50ms",
    "autovacuum_naptime": "1",
    "firn.max_snapshot_age": "0",
    "firn.file_retention": "0",
}
POINTS = {
    "a random time": None,
    "data file written": ("before", "sync", ".parquet", ENGINE),
    "data file durable": ("after", "sync", ".parquet", ENGINE),
    "manifest written": ("before", "sync", "-m.avro", ENGINE),
    "metadata not written": ("before", "write", ".metadata.json", ENGINE),
    "metadata written": ("before", "sync", ".metadata.json", ENGINE),
    "metadata durable": ("after", "sync", ".metadata.json", ENGINE),
    "pointer moved": ("before", "write", "/pg_wal/", BACKEND),
    "commit recorded": ("after", "write", "/pg_wal/", BACKEND),
    "file deleted": ("after", "unlink", "/warehouse/", ENGINE),
}
WORKER_POINTS = {
    "a request of the worker": ("after", "send", "socket", WORKER),
    "pointer moved by the worker": ("before", "write", "/pg_wal/", WORKER),
    "commit of the worker recorded": ("after", "write", "/pg_wal/", WORKER),
}
LAUNCHER = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_firn maintenance launcher'"
FLUSHER = "flush"
FLUSH_POINTS = {
    "a flush has sent a request": ("after", "send", "socket", FLUSHER),
    "a flush has removed its rows": ("before", "write", "/pg_wal/", FLUSHER),
    "commit of a flush recorded": ("after", "write", "/pg_wal/", FLUSHER),
}
BUFFER_PLANS = [(victim, point) for victim in ("engine", "backend", "postmaster") for point in POINTS | FLUSH_POINTS]
BUFFER_PLANS += [("launcher", "a random time"), ("worker", "a request of the worker")]
PLANS = [(victim, point) for victim in ("engine", "backend", "postmaster") for point in POINTS]
PLANS += [("worker", point) for point in WORKER_POINTS]


def status_of(pid):
    """The state and the parent."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
    return ["Z", "0"]


def family_of(pid):
    children = [int(entry) for entry in os.listdir("/proc") if entry.isdigit() and status_of(entry)[1] == str(pid)]
    return [pid, *(member for child in children for member in family_of(child))]


def kill(pids, how=signal.SIGKILL):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, how)


class Torture:
    def __init__(self, cluster, interposer, seed, workload=Workload):
        self.cluster, self.interposer, self.rng = cluster, interposer, random.Random(seed)
        self.db, self.disk, self.reached = Database(cluster, "crashes"), Disk(), Counter()
        self.workload = workload(self.db, seed)

    def round(self, victim, point):
        rule, rng = (POINTS | WORKER_POINTS | FLUSH_POINTS)[point], self.rng
        wait_until(lambda: self.db.value("SELECT pid FROM firn.engine") and self.db.column(LAUNCHER))
        launcher = self.db.value(LAUNCHER)
        engine, starts = self.db.value("SELECT pid FROM firn.engine"), self.count_starts()
        with self.workload.running() as (backends, stop):
            time.sleep(rng.uniform(0, 0.08))
            skip = rng.randrange(4) if rule and rule[1] == "send" else 0
            with self.interposer.rule(*rule, skip=skip) if rule else nullcontext():
                wait_until(lambda: not rule or self.interposer.held_process())
                held = self.interposer.held_process()
                how = signal.SIGKILL if victim in ("engine", "postmaster") or rng.random() < 0.7 else signal.SIGTERM
                stop.set()
                if victim == "postmaster":
                    dead = self.cut_power()
                elif victim == "launcher":
                    dead = [launcher]
                    kill(dead, how)
                else:
                    dead = [
                        engine if victim == "engine" else held if held not in (None, engine) else rng.choice(backends)
                    ]
                    kill(dead, how)
            wait_until(lambda: all(status_of(pid)[0] == "Z" for pid in dead))
        if victim == "postmaster":
            self.restore_power()
        elif victim != "engine" and how == signal.SIGKILL:
            wait_until(lambda: self.count_starts() > starts)
        self.db.reconnect_when_up()
        self.workload.verify()
        self.reached[victim] += 1

    def run(self, plans):
        for victim, point in self.rng.sample(plans, len(plans)):
            try:
                self.round(victim, point)
            except BaseException as error:
                error.add_note(f"after killing the {victim} at: {point}")
                raise

    def finish(self, kinds_of_work, *tables):
        with self.workload.running():  # Whichever kinds of work the kills have let finish so far.
            wait_until(lambda: kinds_of_work <= set(self.workload.done))
        db, cluster = self.db, self.cluster
        for table in tables:
            db.flush(table)
        db.run("ALTER SYSTEM SET autovacuum = off")
        cluster.stop()
        cluster.start()
        db.reconnect()
        db.tidy()
        db.assert_no_stray_file(*tables)
        assert [problem for table in tables for problem in db.rows("SELECT * FROM firn.check_table(%s)", table)] == []
        self.workload.verify()
        assert "terminated by signal 11" not in cluster.log() and "terminated by signal 6" not in cluster.log()
        print(f"\nKills: {dict(self.reached)}; completed: {dict(self.workload.done)}")

    def count_starts(self):
        return self.cluster.log().count("ready to accept connections")

    def cut_power(self):
        postmaster = int((self.cluster.folder / "data/postmaster.pid").read_text().split()[0])
        kill([postmaster], signal.SIGSTOP)
        wait_until(lambda: status_of(postmaster)[0] == "T")  # Until then it may fork a process that we would miss.
        family = family_of(postmaster)
        kill(family)
        return family

    def restore_power(self):
        for _, call, path in self.interposer.new_calls():
            self.disk.apply(call, path)
        for path in sorted(self.disk.at_risk()):
            if path.is_file():
                path.unlink() if path in self.disk.unlisted and self.rng.random() < 0.5 else os.truncate(path, 0)
                self.reached["files lost with the power"] += 1
        self.disk = Disk()
        (self.cluster.folder / "data/postmaster.pid").unlink()  # Its process may linger as a zombie.
        for path in (self.cluster.folder / "socket").iterdir():
            path.unlink()
        self.cluster.stop()
        self.cluster.start()


@pytest.mark.parametrize("half", [0, 1])
def test_no_kill_loses_or_doubles_a_row(tmp_path, interposer, is_long, half):
    plans = PLANS * 16 if is_long else PLANS[half::2]
    with running_cluster(tmp_path / "cluster", SETTINGS, interposer.environment) as cluster:
        torture = Torture(cluster, interposer, seed=half)
        torture.run(plans)
        torture.finish({"insert", "move", "update", "vacuum"}, "cold", "archive")


@pytest.mark.parametrize("part", range(4))
def test_no_kill_changes_the_total_of_buffered_accounts(tmp_path, interposer, is_long, part):
    plans = BUFFER_PLANS * 13 if is_long else BUFFER_PLANS[part::4]
    with running_cluster(tmp_path / "cluster", SETTINGS, interposer.environment) as cluster:
        torture = Torture(cluster, interposer, seed=part, workload=Bank)
        torture.run(plans)
        torture.finish({"transfer", "read", "flush", "vacuum"}, "accounts", "ledger")


@pytest.mark.parametrize("part", range(2))
def test_no_race_or_kill_leaves_a_duplicate_or_an_orphan(tmp_path, interposer, is_long, part):
    plans = BUFFER_PLANS * 6 if is_long else BUFFER_PLANS[part::6]
    with running_cluster(tmp_path / "cluster", SETTINGS, interposer.environment) as cluster:
        torture = Torture(cluster, interposer, seed=part, workload=Shop)
        torture.run(plans)
        with torture.workload.running():
            wait_until(lambda: torture.workload.done["upsert"] > 300)
        torture.finish({"insert", "upsert", "order", "delete", "read", "flush", "vacuum"}, "customers", "orders")
