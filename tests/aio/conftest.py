import asyncio
import inspect

import pytest

import facetdb
from facetdb.core import cancelling


@pytest.fixture
def adb(db):
    return facetdb.AsyncDatabase(db)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run a test that is a coroutine function on a loop of its own."""
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    asyncio.run(test(**{n: pyfuncitem.funcargs[n] for n in inspect.signature(test).parameters}))
    assert not cancelling.pending
    return True
