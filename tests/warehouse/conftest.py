import pytest

from tests.warehouse import making


@pytest.fixture
def home(db, tmp_path):
    """The folder in which `db` keeps its Hive tables."""
    return making.settle(db, tmp_path / "warehouse")
