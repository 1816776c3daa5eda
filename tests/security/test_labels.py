"""Label expressions, against a model that builds them as trees."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetdb import InvalidArgument
from facetdb.core.security.labels import MAX_LENGTH, satisfied

TOKENS = ["a", "B", "x.y:z/1-_", "é", 'say "so"', "back\\slash", "a&b"]
trees = st.recursive(
    st.sampled_from(TOKENS),
    lambda each: st.tuples(st.sampled_from("&|"), st.lists(each, min_size=1, max_size=3)),
)


def spelled(tree):
    if isinstance(tree, tuple):
        return f"({tree[0].join(map(spelled, tree[1]))})"
    return (
        tree if tree in TOKENS[:3] else '"' + tree.replace("\\", "\\\\").replace('"', '\\"') + '"'
    )


def holds(tree, tokens):
    if isinstance(tree, tuple):
        return (all if tree[0] == "&" else any)(holds(each, tokens) for each in tree[1])
    return tree in tokens


@given(trees, st.sets(st.sampled_from(TOKENS)))
def test_a_label_means_what_its_tree_does(tree, tokens):
    assert satisfied(spelled(tree), tokens) == holds(tree, tokens)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("a&b|c", "brackets, since & and | have no precedence, at character 4"),
        ("a|", "a token or ( at character 3"),
        ("a b", "& or | at character 2"),
        ("(a", "&, | or ) at character 3"),
        ("a)", "& or | at character 2"),
        ("()", "a token or ("),
        ('""', "a token or ("),
        ('"\\n"', "a token or ("),
        ("é", "a token or ("),
        ('"a\x07"', "printable"),
        ("a" * (MAX_LENGTH + 1), "10,000 characters"),
    ],
    ids=lambda text: text[:10],
)
def test_a_bad_label_is_refused_even_if_its_start_is_satisfied(label, message):
    with pytest.raises(InvalidArgument) as refusal:
        satisfied(label, {"a", "b", "c"})
    assert message in str(refusal.value)


def test_depth_needs_no_stack():
    assert satisfied("(" * 4000 + "a" + ")" * 4000, {"a"})
