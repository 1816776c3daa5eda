"""Taking hidden fields out of BSON and putting them back, against the same done to dicts."""

import bson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetdb.models.documents.values import redaction

NAMES = st.sampled_from(["a", "A", "b", "c", "a.b"])
SCALARS = st.sampled_from([1, 2, "x", None, bson.Regex("a", 2), bson.Int64(1), b"\x03"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=8
)
DOCUMENTS = st.dictionaries(NAMES, VALUES)
STEPS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map(tuple)
PATHS = st.lists(STEPS, min_size=1, max_size=3)


def parted(value, paths, above=()):
    """What is shown of a value, and a list of what is not."""
    if type(value) is list:
        parts = [parted(item, paths, above) for item in value]
        return [shown for shown, _ in parts], [each for _, hidden in parts for each in hidden]
    if type(value) is not dict:
        return value, []
    shown, hidden = {}, []
    for name, item in value.items():
        path = (*above, *name.casefold().split("."))
        if any(path[: len(each)] == each for each in paths):
            hidden.append(repr((above, name, item)))
        else:
            shown[name], more = parted(item, paths, path)
            hidden += more
    return shown, hidden


def restored(stored, changed, paths):
    encoded = map(bson.encode, (stored, changed))
    try:
        return bson.decode(redaction.restored(*encoded, redaction.tree(paths)))
    except redaction.Entangled:
        return None


def edited(value, draw):
    """A value much like another."""
    how = draw(st.sampled_from(["keep", "within", "within", "shuffle", "replace"]))
    if how == "within" and type(value) is dict:
        kept = {name: edited(item, draw) for name, item in value.items() if draw(st.integers(0, 4))}
        return kept | draw(st.dictionaries(NAMES, SCALARS, max_size=1))
    if how == "within" and type(value) is list:
        return [edited(item, draw) for item in value]
    if how == "shuffle" and type(value) is list:
        return list(draw(st.permutations(value + draw(st.lists(VALUES, max_size=1)))))
    return draw(VALUES) if how == "replace" else value


@given(DOCUMENTS, PATHS)
def test_exactly_the_hidden_fields_go_and_come_back_to_their_places(document, paths):
    stored, hidden = bson.encode(document), redaction.tree(paths)
    shown = redaction.without(stored, hidden)
    assert shown == bson.encode(parted(document, paths)[0])
    assert redaction.restored(stored, shown, hidden) == stored


@given(DOCUMENTS, PATHS, st.data())
def test_a_change_keeps_what_is_hidden_and_is_not_affected_by_it(document, paths, data):
    shown, hidden = parted(document, paths)
    changed = {name: edited(value, data.draw) for name, value in shown.items()}
    changed = parted(dict(list(changed.items())[data.draw(st.integers(0, 1)) :]), paths)[0]
    result, bare = restored(document, changed, paths), restored(shown, changed, paths)
    assert (result is None) == (bare is None)
    if result is not None:
        assert repr(parted(result, paths)[0]) == repr(bare)
        assert sorted(parted(result, paths)[1]) == sorted(hidden)


ONE, TWO = {"n": 1, "c": "one"}, {"n": 2, "c": "two"}


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ([{"n": 2}, {"n": 1}], [TWO, ONE]),
        ([0, {"n": 1}, {"n": 3}, {"n": 2}], [0, ONE, {"n": 3}, TWO]),
        ([{"n": 5}, {"n": 6}], [ONE | {"n": 5}, TWO | {"n": 6}]),
        ([{"n": 1}], None),
        ([{"n": 1}, 2], None),
        ([{"n": 2}, {"n": 9}], None),
        ([{"n": 0}, {"n": 5}, {"n": 6}], None),
    ],
)
def test_a_hidden_field_stays_with_its_element_or_the_change_is_refused(changed, expected):
    result = restored({"a": [ONE, TWO]}, {"a": changed}, [("a", "c")])
    assert result == (expected and {"a": expected})


@pytest.mark.parametrize(
    ("document", "texts"),
    [
        ({"m": {"v": "x"}, "M": {"V": "y"}, "m.v": "z"}, ["x", "y", "z"]),
        ({"m": {"w": "x"}, "v": "y"}, []),
        ({"m": None, "M": {"v": None}}, [None, None]),
        ({"m": [{"v": "x"}], "M": {"v": 1}}, [bytes, bytes]),
    ],
)
def test_every_spelling_of_a_label_is_found(document, texts):
    found = redaction.strings_at(bson.encode(document), ("m", "v"))
    assert [bytes if type(each) is bytes else each for each in found] == texts
