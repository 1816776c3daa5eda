"""A client of the JSON API."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

ENDLESS = "SELECT max(hash(i)) FROM range(1000000000000000) t(i)"


class Failed(Exception):
    def __init__(self, status, answer):
        super().__init__(f"{status} {answer['error']}")
        self.answer = answer


class Api:
    """Each request has a connection of its own, so threads may share it."""

    def __init__(self, server, user=None, password=None):
        self.port, self.headers = server.ports["http"], {"Content-Type": "application/json"}
        if user is not None:
            token = self.call("POST", "session", {"user": user, "password": password})["token"]
            self.headers["Authorization"] = f"Bearer {token}"

    def send(self, method, path, body=None, **query):
        link = HTTPConnection("127.0.0.1", self.port, timeout=60)
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        link.request(method, f"/api/{path}?{urlencode(query)}", sent, self.headers)
        return link

    def call(self, method, path, body=None, **query):
        with closing(self.send(method, path, body, **query)) as link:
            response = link.getresponse()
            answer = json.loads(response.read() or "null")
        if response.status >= 400:
            raise Failed(response.status, answer)
        return answer

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def script(self, text, **options):
        """The results, without their times."""
        results = self.call("POST", "query", {"text": text, **options})["results"]
        assert all(each.pop("seconds") >= 0 for each in results)
        return results

    def run(self, text, **options):
        return self.script(text, **options)[-1]
