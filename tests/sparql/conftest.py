import pytest

PREFIXES = """PREFIX : <urn:x:> PREFIX xsd: <http://www.w3.org/2001/XMLSchema#>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> PREFIX owl: <http://www.w3.org/2002/07/owl#>
"""


@pytest.fixture(scope="module")
def shared(new_db):
    """One database for a module's tests, since its first query starts a process."""
    with new_db() as database:
        yield database
        assert database.check() == []


@pytest.fixture
def rdf(shared):
    shared.sparql("DROP ALL")
    return shared


@pytest.fixture
def run(rdf):
    """The rows of a request that may use the usual prefixes."""

    def rows(text, params=None, on=rdf, **options):
        return on.sparql(PREFIXES + text, params, **options).fetchall()

    return rows
