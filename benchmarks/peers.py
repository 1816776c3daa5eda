"""Servers that are fit to be compared with."""

from contextlib import contextmanager

import pymongo

from tests import servers


@contextmanager
def mongod(folder):
    """The one on the path. A debug build is slower, and would flatter every ratio."""
    with servers.mongod(folder) as server:
        with pymongo.MongoClient(server.mongo_url) as client:
            if client.server_info()["debug"]:
                raise SystemExit(
                    "this mongod is a debug build, as conda-forge's 8.x are; put a release build "
                    "on the path, such as its mongodb=7.0"
                )
        yield server
