"""FacetDB as users get it: installed away from the checkout, without any extra."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from browsers import check_console
from outside import output

from tests.servers import facetdb_server

pytestmark = [pytest.mark.xdist_group("packaging"), pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[1]
PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"

# What reads a grammar or starts a process of its own would be the first to miss a file.
EVERY_LANGUAGE = """
SELECT count(*) > 0 FROM orders;
MATCH (c:Customer) RETURN count(c) > 0;
db.orders.find({$where: "this.total != 0"}).limit(1);
INSERT DATA { <urn:a> <urn:b> 1 };
ASK { ?s ?p 1 };
SELECT xpath('<a>found</a>', 'string(/a)');
"""
A_USERS_TEST = """
def test_it(facetdb_db, facetdb_server):
    import redis

    assert facetdb_db.cql("SELECT key FROM system.local").fetchall() == [("local",)]
    assert redis.from_url(facetdb_server.redis_url).ping()
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Of an environment that both installations use in turn, to fetch their dependencies once."""
    folder = tmp_path_factory.mktemp("environment")
    output(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin" / "python"


def wheel(folder):
    output(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    [built] = folder.glob("facetdb-*-py3-none-any.whl")
    return built


def git_url(folder):
    """Of a repository with the working tree, less whatever git would ignore."""
    output("git", "init", "--quiet", folder)
    git = "git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}"
    output(*git, "add", "--all")
    output(*git, "-c", "user.name=CI", "-c", "user.email=ci@example.com", "commit", "-m", "All")
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installation_works(source, python, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    pip, command = (*PIP, "--python", python), python.with_name("facetdb")
    output(*pip, "uninstall", "--yes", "facetdb")
    assert not command.exists()
    output(*pip, "install", "--no-compile", source(tmp_path / "source"), "pytest")

    where = subprocess.check_output([python, "-c", "import facetdb; print(facetdb.__file__)"])
    package = Path(os.fsdecode(where.strip())).parent
    assert package.is_relative_to(python.parents[1])
    assert _files(package) == _files(ROOT / "src" / "facetdb")

    output(command, "demo", "shop.facet")
    assert "found" in output(command, "shell", "shop.facet", input=EVERY_LANGUAGE)
    with facetdb_server("shop.facet", python=python) as server:
        check_console(f"http://127.0.0.1:{server.ports['http']}")
    Path("test_theirs.py").write_text(A_USERS_TEST)
    assert "1 passed" in output(python, "-m", "pytest", "test_theirs.py")


def _files(package):
    found = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(package) for path in found}
