"""A cluster's REST catalog, on loopback."""

from firn_tools.cluster import Cluster, free_port
from firn_tools.waiting import is_listening, wait_until


def rest_settings() -> dict[str, str]:
    return {"firn.rest_listen": f"127.0.0.1:{free_port()}"}


def rest_port(cluster: Cluster) -> int:
    """Returns once the catalog listens there."""
    port = int(cluster.settings["firn.rest_listen"].rpartition(":")[2])
    wait_until(lambda: is_listening(port))
    return port
