"""The soak test's own judgements. It is run by .ci/test_soak.py."""

import pytest

from tests.soak import gauges
from tests.soak.client import Slot, Wrong


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        (["older", "older"], "lost told"),
        ([None, None], "lost told"),
        (["refused", "refused"], "was refused"),
        (["told", "unanswered"], "half a commit"),
    ],
)
def test_a_ledger_knows_each_kind_of_fault(found, verdict):
    slot = Slot(["one", "other"])
    slot.acknowledged, slot.in_doubt, slot.refused = "told", {"unanswered"}, {"refused"}
    with pytest.raises(Wrong, match=verdict):
        slot.judge(found)
    slot.judge(["told", "told"])
    slot.judge(["unanswered", "unanswered"])
    with pytest.raises(Wrong, match="lost unanswered"):  # What has been read must stay.
        slot.judge(["told", "told"])


@pytest.mark.parametrize("name", [*gauges.LEEWAY, "wal"])
def test_growth_counts_only_if_it_goes_on(name):
    def growing(values):
        level = gauges.Sample(*[1] * len(gauges.Sample._fields))
        said = gauges.growth([level._replace(**{name: value}) for value in values])
        return [each.split()[0] for each in said]

    assert growing(range(0, 900, 30)) == [name]
    assert growing(min(value, 300) for value in range(0, 900, 30)) == []
