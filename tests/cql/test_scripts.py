"""The server gives Cassandra's recorded answers. `recording.py` describes the scripts."""

import tomllib
from pathlib import Path

import pytest

from tests.cql import recording

DIFFERENCES = tomllib.loads(Path(__file__).with_name("differences.toml").read_text("utf-8"))


@pytest.mark.parametrize("script", recording.SCRIPTS)
def test_script(db, clock, script):
    with db.serve(cql_port=0) as server:
        steps = recording.replay(script, server.ports["cql"], clock.advance)
    known = DIFFERENCES.get(script, {})
    different = [step for step in steps if step.differs]
    unexpected = [step for step in different if step.text not in known]
    assert not unexpected, "\n\n".join(map(str, unexpected))
    assert sorted(step.text for step in different) == sorted(known), "no longer a difference"


def test_nearly_all_answers_match_and_each_feature_has_many():
    counts = {
        script: sum(bool(recorded) for _, _, recorded in recording.read(script))
        for script in recording.SCRIPTS
    }
    assert DIFFERENCES.keys() <= counts.keys()
    assert min(counts.values()) >= 15
    assert sum(counts.values()) >= 1500
    assert sum(map(len, DIFFERENCES.values())) <= 0.02 * sum(counts.values())
