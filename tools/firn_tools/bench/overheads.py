"""The fixed costs: of a commit, a query, a connection, a request, and the extension's hooks."""

import http.client
import statistics
import subprocess
import time
from functools import partial

from firn_tools.bench.base import BY_MONTH, GROUPED, MEGABYTE, SETTINGS, Bench
from firn_tools.bench.clients import transactions_per_second
from firn_tools.cluster import Cluster, running_cluster
from firn_tools.faulty_proxy import running_proxy
from firn_tools.rest import rest_port, rest_settings

ONE_ROW = "INSERT INTO {} VALUES (1, '2025-06-01', 1, 'view', NULL)"


def commit_history(bench: Bench) -> None:
    for table, commits in (("ice", 1000), ("young", 50)):
        bench.create(table, BY_MONTH)
        for _ in range(commits):
            bench.session.run(ONE_ROW.format(table))
    ours, young = (partial(bench.timed, ONE_ROW.format(table)) for table in ("ice", "young"))
    bench.compare("A one-row commit after 1,000 commits", ours, "after 50", young, quick=True, target=1.5)


def pruning(bench: Bench) -> None:
    """By the files' own bounds: a partition's would spare the manifests too."""
    for table, files in (("ice", 10_000), ("few", 6)):
        bench.create(table, "partition_by = 'user_id'")
        bench.session.run(f"INSERT INTO {table} SELECT i, now(), i FROM generate_series(1, {files}) i")
    ours, few = (partial(bench.timed, f"SELECT count(*) FROM {table} WHERE event_id < 0") for table in ("ice", "few"))
    bench.compare("A query with all 10,000 files pruned", ours, "6 files", few, quick=True, target=3.0)


def cached_reads(bench: Bench) -> None:
    for table, is_remote in (("near", False), ("ice", True)):
        bench.use_bucket(is_remote)
        bench.load(table, BY_MONTH)
    bench.check(GROUPED, "ice", "near")
    ours, near = (partial(bench.timed, GROUPED.format(table)) for table in ("ice", "near"))
    bench.compare("Group, from the disk cache", ours, "a local folder", near, quick=True, target=1.1)


def heap_tables(bench: Bench) -> None:
    """Two servers differ by a few percent for as long as they run, so each takes both roles in turn."""
    script = subprocess.run(["pgbench", "--show-script=tpcb-like"], capture_output=True, text=True).stderr

    def trial(cluster: Cluster) -> float:
        return 1000 / transactions_per_second(cluster, script, "--transactions=1000")

    times = []
    with (
        running_cluster(bench.cluster.folder / "one", SETTINGS) as loaded,
        running_cluster(bench.cluster.folder / "other", SETTINGS) as plain,
    ):
        for _ in range(2 * bench.runs):
            loaded, plain = plain, loaded
            loaded.settings, plain.settings = SETTINGS, {**SETTINGS, "shared_preload_libraries": ""}
            for cluster in (loaded, plain):
                cluster.start()
                subprocess.run(["pgbench", "--initialize", "--quiet", cluster.dsn], check=True, capture_output=True)
            times += [(trial(loaded), trial(plain)) for _ in range(15)]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    bench.report("1,000 pgbench transactions on heap tables", "not loaded", ours, theirs, 1.02)


def small_work(bench: Bench) -> None:
    print("\n| Work | Result |\n|---|--:|")
    for clients in (1, 16):
        bench.create("ice", BY_MONTH)
        rate = transactions_per_second(bench.cluster, ONE_ROW.format("ice"), f"--client={clients}", "--time=3")
        print(f"| One-row commits a second, from {clients} at once | {rate:,.0f} |")
    bench.load("ice", BY_MONTH)

    def first_query() -> float:
        session = bench.cluster.connect()
        start = time.perf_counter()
        session.run("SELECT count(*) FROM ice WHERE event_time < '2025-01-02'")
        return time.perf_counter() - start

    print(
        f"| The first query of a new connection | {statistics.median(first_query() for _ in range(21)) * 1000:.1f} ms |"
    )
    ice, heap = (bench.session.value("SELECT pg_table_size(%s)", table) // MEGABYTE for table in ("ice", "source"))
    print(f"| On disk | {ice} MB, against {heap} MB in heap |")


def requests(bench: Bench) -> None:
    print("\n| With 30 ms added to each request | Requests | Time |\n|---|--:|--:|")
    direct = bench.cluster.environment
    with running_proxy(bench.minio.url) as proxy:
        bench.cluster.environment = {**direct, "AWS_ENDPOINT_URL": proxy.url}
        bench.restart({})
        bench.use_bucket(True)
        bench.load("ice", BY_MONTH)
        bench.restart({})
        for work, sql in (("Group, with every cache empty", GROUPED), ("A one-row commit", ONE_ROW)):
            with proxy.faults(lambda _: "delay") as seen:
                seconds = bench.timed(sql.format("ice"))
            print(f"| {work} | {len(seen)} | {seconds * 1000:,.0f} ms |", flush=True)
    bench.cluster.environment = direct
    bench.restart({})


def rest_loads(bench: Bench) -> None:
    """The bare round trip is a request that firn-rest refuses by itself, on the same connection."""
    print("\n| Through the REST catalog | Time | Over a bare round trip | Target |\n|---|--:|--:|--:|")
    bench.restart(rest_settings())
    secret = bench.session.value("SELECT firn.create_rest_secret('postgres')")
    connection = http.client.HTTPConnection("127.0.0.1", rest_port(bench.cluster))

    def get(headers: dict[str, str], status: int) -> tuple[float, str]:
        start = time.perf_counter()
        connection.request("GET", "/v1/namespaces/public/tables/ice", headers=headers)
        response = connection.getresponse()
        response.read()
        assert response.status == status
        return (time.perf_counter() - start) * 1000, response.getheader("ETag", "")

    def median(headers: dict[str, str], status: int) -> float:
        return statistics.median(get(headers, status)[0] for _ in range(500))

    known = {"Authorization": f"Bearer {secret}"}
    for commits in (10, 1000):
        bench.create("ice", BY_MONTH)
        for _ in range(commits):
            bench.session.run(ONE_ROW.format("ice"))
        bare = median({}, 401)
        for work, ours in (
            ("Load", median(known, 200)),
            ("With ETag", median({**known, "If-None-Match": get(known, 200)[1]}, 304)),
        ):
            print(f"| {work}, after {commits:,} commits | {ours:.2f} ms | {ours - bare:.2f} ms | 5 ms |", flush=True)
    bench.create("ice", BY_MONTH)
    after_pauses = []
    for _ in range(5):
        time.sleep(4)
        after_pauses.append(get(known, 200)[0])
    first = statistics.median(after_pauses)
    print(f"| Load of an empty table, when its worker has to start | {first:.2f} ms | {first - bare:.2f} ms | 5 ms |")
    bench.restart({})
