import pytest


@pytest.fixture
def warehouse(db, tmp_path_factory):
    """The folder of the database's managed tables."""
    folder = tmp_path_factory.mktemp("warehouse").resolve()
    db.sql("ALTER DATABASE default SET LOCATION ?", [str(folder)], dialect="hive")
    return folder


@pytest.fixture
def hive(db, warehouse):
    """Runs HiveQL in `db`, and gives the rows."""
    return lambda text, params=None: db.sql(text, params, dialect="hive").fetchall()
