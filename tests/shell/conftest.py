import pytest

from facetdb.languages.scripts import statements
from facetdb.languages.session import Session


@pytest.fixture
def session(db):
    with Session(db._runner) as opened:
        yield opened


@pytest.fixture
def run(session):
    """Runs a script, and gives its last statement's rows or value."""

    def run(text, on=session, language="auto", **options):
        for each in statements(text, language):
            answer = on.run(each, **options)
        return answer.value if answer.result is None else answer.result.fetchall()

    return run
