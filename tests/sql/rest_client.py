"""Clients of our own REST catalog: bare HTTP, and pyiceberg's."""

import http.client
import json
from collections import namedtuple
from urllib.parse import quote

from pyiceberg.catalog.rest import RestCatalog

from firn_tools.rest import rest_port

Answer = namedtuple("Answer", "status body headers")


def table_path(table, namespace="public"):
    return f"namespaces/{quote(namespace, safe='')}/tables/{quote(table, safe='')}"


class RestClient:
    """One role's, with a new secret unless it is given one."""

    def __init__(self, db, role="postgres", secret=None, cluster=None):
        self.database, self.role, self.port = db.name, role, rest_port(cluster or db.cluster)
        self.secret = secret or db.value("SELECT firn.create_rest_secret(%s)", role)
        self.url = f"http://127.0.0.1:{self.port}"

    def send(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        content = body if isinstance(body, str | bytes | None) else json.dumps(body)
        connection.request(
            method, f"/v1/{path}", content, {"Authorization": f"Bearer {self.secret}", **(headers or {})}
        )
        response = connection.getresponse()
        text = response.read()
        connection.close()
        return Answer(response.status, json.loads(text) if text else None, response.headers)

    def ok(self, method, path, body=None):
        answer = self.send(method, path, body)
        assert answer.status in (200, 204), answer.body
        return answer.body

    def refused(self, method, path, body=None):
        """Returns the status and the type of the error."""
        answer = self.send(method, path, body)
        assert answer.body["error"]["code"] == answer.status
        return answer.status, answer.body["error"]["type"]

    def catalog(self, **properties):
        credential = f"{self.role}:{self.secret}"
        properties = {"oauth2-server-uri": f"{self.url}/v1/oauth/tokens", **properties}
        return RestCatalog("ours", uri=self.url, warehouse=self.database, credential=credential, **properties)
