"""How long a group of jobs keeps the write lock."""

from types import SimpleNamespace

import pytest

from facetdb.core import jobs
from facetdb.core.access import OWNER
from facetdb.core.runners import Autocommit


@pytest.mark.sqlite
@pytest.mark.parametrize(("waited", "ran"), [(0, 1), (3.5, 4), (60, 10)])
def test_a_group_keeps_the_lock_for_as_long_as_it_waited(db, monkeypatch, waited, ran):
    seconds = [0]

    class Second(jobs.Job):
        keys, writes, principal = (), True, OWNER

        def run(self, txn):
            seconds[0] += 1

    class Waiting(Autocommit):
        def write(self, operation):
            seconds[0] += waited
            return super().write(operation)

    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=lambda: seconds[0]))
    runner = Waiting(db._store, OWNER, patient=False)
    assert len(jobs.run_together(runner, [Second() for _ in range(10)], writes=True)) == ran
