import os

import pytest
import realms
import sparks

import facetdb
from tests import clusters, rings, servers


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long forms of the proofs")
    parser.addoption("--minutes", type=float, default=20, help="how long the long soak lasts")


@pytest.fixture(scope="session")
def long(pytestconfig):
    """Whether to run the long form of a test."""
    return pytestconfig.getoption("--long")


@pytest.fixture(scope="session")
def postgres():
    with clusters.Cluster.create(fsync="off") as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_url()
    return str(tmp_path / "served.facet")


@pytest.fixture
def ours(target):
    """`facetdb serve` on each engine. The database must be sound afterwards."""
    with servers.facetdb_server(target) as running:
        yield running
    with facetdb.open(target) as db:
        assert db.check() == []


@pytest.fixture
def real_redis(tmp_path):
    with servers.redis_server(tmp_path) as running:
        yield running


@pytest.fixture(scope="session")
def cassandra_port():
    """Of a real node. Tests that use it share `xdist_group("cassandra")`, so that one is started.

    CASSANDRA_PORT names a node that is already running on loopback.
    """
    if port := os.environ.get("CASSANDRA_PORT"):
        yield int(port)
        return
    with rings.Ring() as ring:
        yield ring.port


@pytest.fixture(scope="session")
def kdc(tmp_path_factory):
    with realms.started(tmp_path_factory.mktemp("realm")) as running:
        yield running


@pytest.fixture
def realm(kdc, monkeypatch):
    """A `realms.Realm`, which this process and its children belong to during the test."""
    for name, value in kdc.environment.items():
        monkeypatch.setenv(name, value)
    return kdc


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """Tests that use it share `xdist_group("spark")`, so that one is started."""
    with sparks.started(tmp_path_factory.mktemp("spark")) as session:
        yield session
