"""An application's orders, tiered in place and by partitions, beside a twin that is all in heap."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from statistics import median

from firn_tools.bench.base import Bench, medians
from firn_tools.bench.clients import longest_transaction, start_pgbench, stop_pgbench, transactions_per_second
from firn_tools.bench.tiering import watch_client
from firn_tools.orders import DAYS, customer_count, load_customers, load_orders

ORDERS_PER_EVENT = 0.4  # Of --rows.
OLD_DAYS, RECENT_DAYS = 30, 28
QUERY_ROUNDS = 3
TPCB_CLIENTS, TPCB_BRANCHES, TPCB_HEAP_SECONDS, TPCB_MOVE_SECONDS = 8, 10, 4, 10
RESTORE_DIVISOR = 10
POLICY_TIMEOUT_SECONDS = 1800
CHECKSUM = "SELECT count(*), sum(id), sum(customer), sum(length(address)) FROM {}"

RECENT = "\\set id random({first_recent}, {orders})\n"
READ = "SELECT * FROM {table} WHERE id = :id \\gset\n"
UPDATE = "UPDATE {table} SET status = 'shipped' WHERE id = :id;\n"
# The customer is found by email, so that the planner cannot turn the join into a constant condition on the orders.
JOIN = """\\set n random(1, {customers})
    SELECT o.* FROM customers c JOIN {table} o ON o.customer = c.id WHERE c.email = :n::text || '@example.com';"""
QUERIES = {
    "reads of a recent row by id": (RECENT + READ, 1.5),
    "updates of a recent row by id": (RECENT + UPDATE, 1.5),
    "reads of the newest 25 rows": ("SELECT * FROM {table} ORDER BY id DESC LIMIT 25", 3.0),
    "joins to one customer's rows": (JOIN, 20.0),
}
# pgbench's own transaction, with recent orders as its accounts.
TPCB = f"""{RECENT}\\set branch random(1, {TPCB_BRANCHES})
    \\set teller random(1, {10 * TPCB_BRANCHES})
    \\set delta random(-5000, 5000)
    BEGIN;
    UPDATE {{table}} SET total = total + :delta WHERE id = :id;
    SELECT total FROM {{table}} WHERE id = :id;
    UPDATE tellers SET balance = balance + :delta WHERE id = :teller;
    UPDATE branches SET balance = balance + :delta WHERE id = :branch;
    INSERT INTO history VALUES (:teller, :branch, :id, :delta, clock_timestamp());
    END;"""
TPCB_TARGET, WAIT_TARGET = 1.25, "1,000 ms"


@dataclass
class Figures:
    """What the runs have measured, in the order of printing."""

    times: dict[tuple[str, float], list[tuple[float, float]]] = field(default_factory=dict)
    others: dict[tuple[str, str, str], list[float]] = field(default_factory=dict)

    def add_times(self, work: str, target: float, tiered: float, heap: float) -> None:
        """In seconds for one transaction."""
        self.times.setdefault((work, target), []).append((tiered, heap))

    def add(self, name: str, value: float, form: str = "{:,.0f}", target: str = "") -> None:
        self.others.setdefault((name, form, target), []).append(value)

    def add_wait(self, during: str, milliseconds: float) -> None:
        self.add(f"In place: longest wait during {during}", milliseconds, "{:,.0f} ms", WAIT_TARGET)

    def report(self, bench: Bench) -> None:
        print(
            "\n| An application's orders | Tiered | Baseline | Its time | Ratio | Target |\n|---|--:|---|--:|--:|--:|"
        )
        for (work, target), pairs in self.times.items():
            tiered, heap = (1000 * median(side) for side in zip(*pairs, strict=True))
            bench.report(work, "all in heap", tiered, heap, target)
        print("\n| Tiering those orders | Result | Target |\n|---|--:|--:|")
        for (name, form, limit), values in self.others.items():
            print(f"| {name} | {form.format(median(values))} | {limit} |", flush=True)


class Scenario:
    """One run of one kind of tiering. `orders` gets the policy, and `orders_twin` is the baseline."""

    def __init__(self, bench: Bench, figures: Figures, is_partitioned: bool) -> None:
        self.bench, self.session, self.figures = bench, bench.session, figures
        self.is_partitioned = is_partitioned
        self.kind = "By partitions" if is_partitioned else "In place"
        self.archive = "orders_archive" if is_partitioned else "orders"
        self.orders = int(bench.rows * ORDERS_PER_EVENT)

    def run(self) -> None:
        self.load()
        self.tier_under_tpcb()
        self.compare_queries()
        self.bench.check(CHECKSUM, "orders", "orders_twin")
        if not self.is_partitioned:
            self.set_naptime("'1d'")  # Or the worker would take some of firn.flush's rows.
            self.tier_twin_by_hand()
            self.restore()
            self.set_naptime("DEFAULT")
        self.session.run("DROP TABLE orders, orders_twin, customers, tellers, branches, history")

    def load(self) -> None:
        load_customers(self.session, self.orders)
        for table in ("orders", "orders_twin"):
            load_orders(self.session, table, self.orders, self.is_partitioned)
        for table, count in (("branches", TPCB_BRANCHES), ("tellers", 10 * TPCB_BRANCHES)):
            self.session.run(
                f"""CREATE TABLE {table} (id int PRIMARY KEY, balance bigint);
                    INSERT INTO {table} SELECT generate_series(1, {count}), 0"""
            )
        self.session.run("CREATE TABLE history (teller int, branch int, id bigint, delta int, at timestamptz)")
        self.session.run("CHECKPOINT")

    def add_policy(self, table: str) -> None:
        how = "attach => true" if self.is_partitioned else "time_column => 'created_at'"
        self.session.run(
            f"SELECT firn.add_archive_policy('{table}', older_than => '{OLD_DAYS} days', sort_by => 'customer', {how})"
        )

    def set_naptime(self, value: str) -> None:
        """The worker visits a database, and starts its policies, once in each autovacuum_naptime."""
        self.session.run(f"ALTER SYSTEM SET autovacuum_naptime = {value}")
        self.session.run("SELECT pg_reload_conf()")

    def archived_rows(self, table: str) -> int:
        """Not from firn.tiered_tables, which reads the whole heap and would slow the clients down."""
        return int(self.session.value("SELECT row_count FROM firn.table_pointers WHERE relid = %s::regclass", table))

    def policy_has_run(self) -> bool:
        ((last_run, error),) = self.session.rows(
            "SELECT last_run, last_error FROM firn.archive_policies WHERE parent = 'orders'::regclass"
        )
        if error:
            raise SystemExit(f"the policy failed: {error}")
        return last_run is not None

    def start_tpcb(self, table: str) -> subprocess.Popen[str]:
        self.session.run("TRUNCATE history")
        options = (f"--client={TPCB_CLIENTS}", "--time=86400", "--log")
        return start_pgbench(self.bench.cluster, fill_in(TPCB, table, self.orders), *options, is_synchronous=True)

    def now(self) -> datetime:
        now: datetime = self.session.value("SELECT clock_timestamp()")
        return now

    def tpcb_time(self, start: datetime, end: datetime) -> float:
        count: int = self.session.value("SELECT count(*) FROM history WHERE at BETWEEN %s AND %s", start, end)
        return (end - start).total_seconds() / count

    def tpcb_time_in_heap(self) -> float:
        client = self.start_tpcb("orders_twin")
        try:
            time.sleep(1)
            start = self.now()
            time.sleep(TPCB_HEAP_SECONDS)
            end = self.now()
        finally:
            stop_pgbench(client)
        return self.tpcb_time(start, end)

    def follow_move(self, due: int) -> tuple[datetime, datetime]:
        """Two moments, some seconds apart, at each of which some of the `due` rows had moved, and others had not."""
        moments: list[tuple[datetime, int]] = []

        def is_over() -> bool:
            now, archived = self.now(), self.archived_rows(self.archive)
            if 0 < archived < due:
                moments.append((now, archived))
                # The worker rests after each step, so measure whole cycles: from one step's commit to another's.
                has_stepped = len(moments) > 1 and archived > moments[-2][1]
                if has_stepped and (now - moments[0][0]).total_seconds() >= TPCB_MOVE_SECONDS:
                    return True
            return archived >= due or self.policy_has_run()

        self.set_naptime("1")
        try:
            wait_until(lambda: self.archived_rows(self.archive) > 0 or self.policy_has_run())
        finally:
            self.set_naptime("DEFAULT")
        wait_until(is_over)
        if not moments or moments[0][1] == moments[-1][1]:
            raise SystemExit("no rows moved while others were still due: give more --rows")
        (start, first), (end, last) = moments[0], moments[-1]
        self.figures.add(f"{self.kind}: TPC-B was measured for", (end - start).total_seconds(), "{:.1f} s")
        self.figures.add(f"{self.kind}: rows that the policy moved meanwhile", last - first)
        self.figures.add(f"{self.kind}: rows still due at the end", due - last)
        return start, end

    def tier_under_tpcb(self) -> None:
        """The move would slow the twin down too, so the twin's turns come before and after the policy's run."""
        cutoff = f"now() - interval '{OLD_DAYS} days'"
        if self.is_partitioned:
            cutoff = f"date_trunc('month', {cutoff})"
        due, total = self.session.rows(f"SELECT count(*) FILTER (WHERE created_at < {cutoff}), sum(total) FROM orders")[
            0
        ]
        heap_before = self.tpcb_time_in_heap()

        client = self.start_tpcb("orders")
        try:
            time.sleep(1)
            self.add_policy("orders")
            start, end = self.follow_move(due)
        finally:
            stop_pgbench(client)
        finish = partial(wait_until, self.policy_has_run)
        if self.is_partitioned:
            finish()
        else:
            self.figures.add_wait("the policy's move, of TPC-B", longest_transaction(self.bench.cluster, client))
            self.watch("the rest of the policy's run, with its reindexing", "orders", self.orders, finish)
            self.compare_space()
        tiered = self.tpcb_time(start, end)
        if self.session.value("SELECT sum(total) - (SELECT sum(delta) FROM history) FROM orders") != total:
            raise SystemExit("TPC-B has lost an update during the move")

        # Otherwise the worker would compact the files during the twin's turn.
        self.session.run("VACUUM ANALYZE orders, orders_twin")
        heap = (heap_before + self.tpcb_time_in_heap()) / 2
        self.figures.add_times(f"{self.kind}: 1,000 of TPC-B while old rows move", TPCB_TARGET, tiered, heap)

    def compare_space(self) -> None:
        self.session.run(
            f"""CREATE TABLE fresh AS SELECT * FROM orders WHERE id > {self.archived_rows("orders")};
                ALTER TABLE fresh ADD PRIMARY KEY (id); CREATE INDEX ON fresh (customer)"""
        )
        heap = """SELECT heap_bytes::float8 / pg_relation_size('fresh')
                  FROM firn.tiered_tables WHERE table_name = 'orders'::regclass"""
        indexes = "SELECT pg_indexes_size('orders')::float8 / pg_indexes_size('fresh')"
        for part, query in (("heap", heap), ("index", indexes)):
            name = f"In place: {part} bytes after the policy's run, over a fresh table's"
            self.figures.add(name, self.session.value(query), "{:.2f}")
        self.session.run("DROP TABLE fresh")

    def compare_queries(self) -> None:
        def seconds(template: str, table: str, protocol: str) -> float:
            script = fill_in(template, table, self.orders)
            return 1 / transactions_per_second(self.bench.cluster, script, "--time=1", f"--protocol={protocol}")

        # Autovacuum would otherwise clean up after TPC-B during the first queries.
        self.session.run("VACUUM ANALYZE orders, orders_twin, tellers, branches, history")
        for work, (template, target) in QUERIES.items():
            for protocol in ("simple", "prepared"):
                tiered, heap = (partial(seconds, template, table, protocol) for table in ("orders", "orders_twin"))
                name = f"{self.kind}: 1,000 {work}, {protocol}"
                self.figures.add_times(name, target, *medians(tiered, heap, QUERY_ROUNDS))

    def watch(self, name: str, table: str, orders: int, step: Callable[[], object]) -> float:
        """Notes the slowest read and update of a recent row during `step`, and returns the seconds that `step` took."""
        stalls = watch_client(self.bench, fill_in(RECENT + READ + UPDATE, table, orders), step)
        self.figures.add_wait(name, stalls.longest_transaction)
        return stalls.watched / 1000

    def tier_twin_by_hand(self) -> None:
        twin = ("orders_twin", self.orders)
        self.watch("the conversion", *twin, partial(self.add_policy, "orders_twin"))
        seconds = self.watch("`firn.flush`", *twin, partial(self.session.run, "SELECT firn.flush('orders_twin')"))
        self.watch("`VACUUM`", *twin, partial(self.session.run, "VACUUM orders_twin"))
        self.figures.add("In place: rows a second of `firn.flush`", self.archived_rows("orders_twin") / seconds)

    def restore(self) -> None:
        """On a smaller table, since the whole one would take longer than all the rest."""
        orders = self.orders // RESTORE_DIVISOR
        load_orders(self.session, "returning_orders", orders)
        before = self.session.rows(CHECKSUM.format("returning_orders"))
        self.add_policy("returning_orders")
        self.session.run("SELECT firn.flush('returning_orders')")
        self.session.run("VACUUM returning_orders")
        rows = self.archived_rows("returning_orders")
        name = f"`firn.restore_table` of {orders:,} rows"
        call = partial(self.session.run, "CALL firn.restore_table('returning_orders')")
        self.figures.add(
            f"In place: rows a second of {name}", rows / self.watch(name, "returning_orders", orders, call)
        )
        if self.session.rows(CHECKSUM.format("returning_orders")) != before:
            raise SystemExit("firn.restore_table has changed the rows")
        self.session.run("DROP TABLE returning_orders")


def fill_in(template: str, table: str, orders: int) -> str:
    first_recent = orders - orders * RECENT_DAYS // DAYS
    return template.format(table=table, orders=orders, first_recent=first_recent, customers=customer_count(orders))


def wait_until(is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + POLICY_TIMEOUT_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise SystemExit("the policy's run did not end")
        time.sleep(0.1)


def application(bench: Bench) -> None:
    bench.restart({"autovacuum": "on"})
    figures = Figures()
    for _ in range(bench.runs):
        for is_partitioned in (False, True):
            Scenario(bench, figures, is_partitioned).run()
    figures.report(bench)
    bench.restart({})
