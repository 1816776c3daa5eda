import pytest
from hypothesis import HealthCheck, settings

import facetdb
from tests import clusters

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


class Clock:
    """A clock that moves only when told to, so that tests of expiry never sleep."""

    def __init__(self):
        self.seconds = 1_800_000_000.0

    def __call__(self):
        return self.seconds

    def advance(self, seconds):
        self.seconds += seconds


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def postgres():
    """A private PostgreSQL server on loopback."""
    if clusters.programs() is None:
        pytest.skip("PostgreSQL is not installed, so its engine was not tested")
    with clusters.Cluster.create(fsync="off") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def engine(pytestconfig):
    return pytestconfig.getoption("--engine")


@pytest.fixture(scope="session")
def new_target(engine, request, tmp_path_factory):
    """Gives what `facetdb.open` or the command line takes for a new, durable database."""
    if engine == "postgres":
        return request.getfixturevalue("postgres").new_url
    return lambda: str(tmp_path_factory.mktemp("db") / "test.facet")


@pytest.fixture
def target(new_target):
    return new_target()


@pytest.fixture(scope="session")
def new_db(engine, new_target):
    """Opens an empty database, for tests that need one for each example. Close it after use."""
    target = new_target if engine == "postgres" else lambda: ":memory:"
    return lambda **options: facetdb.open(target(), **options)


@pytest.fixture
def db(new_db, clock):
    """An empty database on `clock`, which must be sound when the test ends."""
    with new_db(clock=clock) as database:
        yield database
        assert database.check() == []


@pytest.fixture(scope="session")
def long(pytestconfig):
    """Whether to run the long form of a test."""
    return pytestconfig.getoption("--long")


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("caches")))
        yield


def pytest_addoption(parser):
    parser.addoption("--engine", choices=["sqlite", "postgres"], default="sqlite")
    parser.addoption("--long", action="store_true", help="run the long forms of the proofs")
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def _depends_on_postgres(item):
    """Any other test would only repeat what it does without `--engine postgres`."""
    asks = "engine" in item.fixturenames or item.path.parent.name == "postgres"
    return asks and not item.get_closest_marker("sqlite")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--engine") == "postgres":
        items[:] = filter(_depends_on_postgres, items)
    if config.getoption("--long"):
        for item in items:
            item.add_marker(pytest.mark.timeout(3600))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"would be skipped: {report.longrepr[2]}"
    return report
