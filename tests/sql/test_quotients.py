"""Arrow's arithmetic in `quotients`, against the same rules worked out with Python's Decimal."""

from decimal import ROUND_HALF_UP, Context, Decimal
from random import Random

import pyarrow as pa
import pytest

from facetdb.errors import QueryError
from facetdb.sql.dialect import quotients

EXACT = Context(prec=200, rounding=ROUND_HALF_UP)
FUNCTIONS = {name: function for name, function, _ in quotients.functions()}


def column(numbers, scale):
    return pa.chunked_array([pa.array(numbers, pa.decimal128(38, scale))])


def draw(random, scale, whole_digits):
    """Often at a power of ten or just beside one, where a float misjudges the leading digits."""
    digits = random.randint(1, scale + whole_digits)
    units = random.choice(
        [
            random.randrange(1, 10**digits),
            10**digits - 1,
            10 ** (digits - 1),
            10 ** (digits - 1) + 1,
        ]
    )
    return EXACT.scaleb(Decimal(units * random.choice([1, -1])), -scale)


def leading_group(number):
    weight = number.adjusted() // 4
    return weight, int(EXACT.scaleb(number.copy_abs(), -4 * weight))


def rounded(number, places):
    return EXACT.quantize(number, Decimal(f"1e-{places}"))


def quotient(one, other, least, most):
    (weight, lead), (other_weight, other_lead) = leading_group(one), leading_group(other)
    places = 16 - 4 * (weight - other_weight - (lead <= other_lead))
    return rounded(EXACT.divide(one, other), min(max(places, least), most))


def cases(seed, calculate, places):
    """The scales of two columns, and pairs of their values whose result has room."""
    random = Random(seed)
    scales = random.choices([0, 0, 2, 4, 9, 18, 20], k=2)
    digits = [random.randint(1, 38 - scale) for scale in scales]
    pairs = [tuple(map(draw, [random] * 2, scales, digits)) for _ in range(40)]
    return scales, [pair for pair in pairs if calculate(*pair).adjusted() < 37 - places]


def run(name, scales, pairs):
    columns = (column([pair[at] for pair in pairs], scales[at]) for at in (0, 1))
    return FUNCTIONS[name](*columns).to_pylist()


@pytest.mark.parametrize("places", quotients.PLACES)
def test_quotients_have_the_digits_of_postgres(places, long):
    for seed in range(3000 if long else 150):
        scales, pairs = cases(seed, EXACT.divide, places)
        wanted = [quotient(*pair, max(scales), places) for pair in pairs]
        assert run(f"facetdb_quotient_{places}", scales, pairs) == wanted, (seed, scales)


@pytest.mark.parametrize("places", quotients.PLACES)
def test_products_are_rounded_once(places, long):
    for seed in range(3000 if long else 150):
        scales, pairs = cases(seed, EXACT.multiply, places)
        wanted = [rounded(EXACT.multiply(*pair), places) for pair in pairs]
        assert run(f"facetdb_product_{places}", scales, pairs) == wanted, (seed, scales)


@pytest.mark.parametrize(("one", "other", "state"), [(1, 0, "22012"), (10**18, 1, "22003")])
def test_what_has_no_answer_is_an_error(one, other, state):
    with pytest.raises(QueryError) as caught:
        run("facetdb_quotient_20", (0, 0), [(Decimal(one), Decimal(other))])
    assert caught.value.sqlstate == state
