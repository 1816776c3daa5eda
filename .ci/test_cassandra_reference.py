"""Against a live Cassandra node: the golden scripts are its answers, and random CQL agrees.

`CQL_SEEDS=500` compares that many random tables on each engine.
"""

import os

import pytest

from tests.cql import differential, generator, recording

pytestmark = pytest.mark.xdist_group("cassandra")

SEEDS = int(os.environ.get("CQL_SEEDS", "35"))


@pytest.mark.parametrize("script", recording.SCRIPTS)
def test_a_script_is_what_cassandra_answers(cassandra_port, script):
    different = [step for step in recording.replay(script, cassandra_port) if step.differs]
    assert not different, "\n\n".join(map(str, different))


def compare(reference_port, subject_port, seeds):
    with differential.pair(reference_port, subject_port) as servers:
        for seed in seeds:
            if found := servers.mismatches(generator.case(seed)):
                pytest.fail(f"seed {seed}:\n{servers.shrunk(found[0])}", pytrace=False)
    assert servers.unanswered < 0.02 * servers.compared
    assert 0.05 < servers.refused / servers.compared < 0.35
    assert servers.with_rows > 0.15 * servers.compared


def test_cassandra_agrees_with_itself(cassandra_port):
    compare(cassandra_port, cassandra_port, range(5))


@pytest.mark.timeout(6 * SEEDS)
def test_random_statements(cassandra_port, ours, target):
    first = SEEDS if target.startswith("postgres") else 0
    compare(cassandra_port, ours.ports["cassandra"], range(first, first + SEEDS))
