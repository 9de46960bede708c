"""Tables with keys, beside indexed heap tables. The Iceberg rows are in files."""

import subprocess
import time
from functools import partial

from firn_tools.bench.base import CHECKSUM, MEGABYTE, Bench, medians
from firn_tools.bench.clients import start_pgbench, transactions_per_second
from firn_tools.cluster import running_cluster

METHODS = {"ice": "iceberg", "twin": "heap"}
# The key's type, and its value for the row numbered {}.
KEYS = {"rising id": ("bigint", "{}"), "random uuid": ("uuid", "md5({}::text)::uuid")}
RUN_SECONDS = 8
LARGER = 10
CHANGES_PER_SECOND, SUBSCRIBER_SECONDS = 2000, 90


def create(bench: Bench, table: str, key: str) -> None:
    bench.session.run(
        f"""DROP TABLE IF EXISTS {table};
            CREATE TABLE {table} (id {KEYS[key][0]} PRIMARY KEY, event_time timestamptz NOT NULL,
                user_id bigint NOT NULL, event_type text, payload jsonb) USING {METHODS[table]}"""
    )
    bench.session.run("CHECKPOINT")


def load(bench: Bench, table: str, key: str, part: int = 0) -> float:
    value = KEYS[key][1].format(f"(event_id + {part * bench.rows})")
    return bench.timed(f"INSERT INTO {table} SELECT {value}, event_time, user_id, event_type, payload FROM source")


def fill(bench: Bench, key: str) -> None:
    for table in METHODS:
        create(bench, table, key)
        load(bench, table, key)
        bench.session.run(f"VACUUM ANALYZE {table}")
    bench.session.run("CHECKPOINT")


def lookup_time(bench: Bench, table: str, key: str, rows: int) -> float:
    """Of one client, by the simple protocol."""
    script = f"\\set n random(1, {rows})\nSELECT * FROM {table} WHERE id = {KEYS[key][1].format(':n')} \\gset\n"
    return 1 / transactions_per_second(bench.cluster, script, "--time=3")


def lookups(bench: Bench) -> None:
    print(f"\n| A row by | Iceberg | Heap | Ratio | Target | With {LARGER} times the rows | Ratio | Target |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for key, target in zip(KEYS, (15, 25), strict=True):
        fill(bench, key)
        trials = [partial(lookup_time, bench, table, key, bench.rows) for table in METHODS]
        ours, heap = medians(trials[0], trials[1], bench.runs)
        for part in range(1, LARGER):
            load(bench, "ice", key, part)
        bench.session.run("ANALYZE ice")
        larger, _ = medians(partial(lookup_time, bench, "ice", key, bench.rows * LARGER), lambda: 0, bench.runs)
        times = f"{ours * 1e6:,.0f} µs | {heap * 1e6:,.0f} µs | {ours / heap:.1f} | {target} | {larger * 1e6:,.0f} µs"
        print(f"| {key.capitalize()} | {times} | {larger / ours:.2f} | 2 |", flush=True)


def insert_rate(bench: Bench, table: str, key: str, clients: int, is_synchronous: bool) -> float:
    """Rows a second, up to the end of a last flush."""
    value = "nextval('new_ids')" if key == "rising id" else "gen_random_uuid()"
    script = f"""INSERT INTO {table} VALUES ({value}, now(), 1, 'view', '{{"page": "/p/1", "ms": 12}}')"""
    before, start = bench.session.value(f"SELECT count(*) FROM {table}"), time.perf_counter()
    options = [f"--client={clients}", f"--time={RUN_SECONDS}"]
    transactions_per_second(bench.cluster, script, *options, is_synchronous=is_synchronous)
    if table == "ice":
        bench.session.run("SELECT firn.flush('ice')")
    seconds = time.perf_counter() - start
    return float((bench.session.value(f"SELECT count(*) FROM {table}") - before) / seconds)


def keyed_inserts(bench: Bench) -> None:
    print("\n| One-row inserts a second, by key | Clients | `synchronous_commit` | Iceberg | Heap | Ratio | Target |")
    print("|---|--:|---|--:|--:|--:|--:|")
    bench.session.run(f"CREATE SEQUENCE new_ids START {bench.rows + 1}")
    for key, target in zip(KEYS, (0.7, 0.4), strict=True):
        fill(bench, key)
        for clients, is_synchronous in ((1, True), (8, True), (1, False), (8, False)):
            trials = [partial(insert_rate, bench, table, key, clients, is_synchronous) for table in METHODS]
            ours, heap = medians(trials[0], trials[1], bench.runs)
            rates = f"{ours:,.0f} | {heap:,.0f} | {ours / heap:.2f} | {target}"
            print(f"| {key.capitalize()} | {clients} | {'on' if is_synchronous else 'off'} | {rates} |", flush=True)
    bench.session.run("DROP SEQUENCE new_ids")


def tpcb_rate(bench: Bench, method: str) -> float:
    """Long enough for several flushes. The balances must add up afterwards."""
    address = f"{bench.cluster.dsn} options='-c default_table_access_method={method}'"
    subprocess.run(["pgbench", "--initialize", "--scale=10", address], check=True, capture_output=True)
    output = subprocess.check_output(["pgbench", "--no-vacuum", "--client=8", "--time=30", address], text=True)
    columns = {"accounts": "abalance", "tellers": "tbalance", "branches": "bbalance", "history": "delta"}
    sums = {bench.session.value(f"SELECT sum({column}) FROM pgbench_{table}") for table, column in columns.items()}
    if len(sums) != 1 or "number of failed transactions: 0 " not in output:
        raise SystemExit(f"TPC-B on {method} has lost or failed a transaction")
    return float(output.split("tps = ")[1].split()[0])


def keyed_tpcb(bench: Bench) -> None:
    bench.restart({"autovacuum": "on", "firn.write_buffer": "on"})  # For pgbench_history, which has no key.
    ours, heap = medians(partial(tpcb_rate, bench, "iceberg"), partial(tpcb_rate, bench, "heap"), bench.runs)
    print("\n| pgbench's TPC-B | Iceberg | Heap | Ratio | Target |\n|---|--:|--:|--:|--:|")
    print(f"| Scale 10, 8 clients | {ours:,.0f} | {heap:,.0f} | {ours / heap:.2f} | 0.33 |", flush=True)
    bench.restart({})


def keyed_load(bench: Bench) -> None:
    def load_anew(table: str, key: str) -> float:
        create(bench, table, key)
        return load(bench, table, key)

    print("\n| Loading with a primary key | Iceberg | Heap | Ratio | Target |\n|---|--:|--:|--:|--:|")
    for key in KEYS:
        ours, heap = medians(partial(load_anew, "ice", key), partial(load_anew, "twin", key), bench.runs)
        bench.check(CHECKSUM.replace("sum(event_id)", "count(DISTINCT id)"), "ice", "twin")
        print(f"| Time, {key} | {ours:.1f} s | {heap:.1f} s | {ours / heap:.2f} | 0.5 |")
        ours, heap = (bench.session.value(f"SELECT pg_total_relation_size('{table}')") / MEGABYTE for table in METHODS)
        print(f"| Space, {key} | {ours:,.0f} MB | {heap:,.0f} MB | {ours / heap:.2f} | 0.25 |", flush=True)


def keyed_subscriber(bench: Bench) -> None:
    """Of four changes, two update a random row, one inserts and one deletes. Each is a transaction."""
    script = f"""\\set n random(1, {bench.rows})
                 UPDATE copied SET user_id = user_id + 1 WHERE id = :n;
                 UPDATE copied SET user_id = user_id + 1 WHERE id = {bench.rows} + 1 - :n;
                 INSERT INTO copied VALUES (nextval('ids'), 1, 'new');
                 DELETE FROM copied WHERE id = (:n::bigint * 7919) % {bench.rows} + 1;"""
    table = "CREATE TABLE copied (id bigint PRIMARY KEY, user_id bigint, note text)"
    heartbeat = "CREATE TABLE heartbeat (at timestamptz)"
    bench.restart({"autovacuum": "on"})
    with running_cluster(
        bench.cluster.folder / "publisher", {"wal_level": "logical", "max_wal_size": "16GB"}
    ) as publisher:
        source, target = publisher.connect(), bench.session
        source.run(
            f"""{table}; {heartbeat}; CREATE SEQUENCE ids START {bench.rows + 1};
                INSERT INTO copied SELECT i, i % 1000, 'note ' || i FROM generate_series(1, {bench.rows}) i;
                CREATE PUBLICATION changes FOR TABLE copied, heartbeat"""
        )
        target.run(f"{table} USING iceberg; {heartbeat}")
        target.run(f"CREATE SUBSCRIPTION copy CONNECTION '{publisher.dsn}' PUBLICATION changes")
        while not target.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"):
            time.sleep(0.2)

        def lag() -> float:
            start, beat = time.perf_counter(), source.value("INSERT INTO heartbeat VALUES (now()) RETURNING at")
            while not target.value("SELECT count(*) FROM heartbeat WHERE at = %s", beat):
                time.sleep(0.02)
            return time.perf_counter() - start

        writers = start_pgbench(
            publisher, script, f"--rate={CHANGES_PER_SECOND / 4}", f"--time={SUBSCRIBER_SECONDS}", "--client=2"
        )
        lags = []
        while writers.poll() is None:
            lags.append(lag())
            time.sleep(0.5)
        rate = 4 * float(writers.communicate()[0].split("tps = ")[1].split()[0])
        lags.append(lag())
        checksum = "SELECT count(*), sum(id), sum(user_id) FROM copied"
        if source.rows(checksum) != target.rows(checksum):
            raise SystemExit("the subscriber's rows differ from the publisher's")
        target.run("DROP SUBSCRIPTION copy")
        target.run("DROP TABLE copied, heartbeat")
    print("\n| A subscriber | Row changes a second | Furthest behind | Target |\n|---|--:|--:|--:|")
    print(f"| For {SUBSCRIBER_SECONDS} seconds | {rate:,.0f} | {max(lags):.1f} s | 5 s |", flush=True)
    bench.restart({})
