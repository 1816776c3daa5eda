"""The operators on dates and strings. Each expected value is what MongoDB 8.0 gives."""

import random
from datetime import datetime
from types import SimpleNamespace

import pytest
from bson import DatetimeMS, Int64, Regex, Timestamp

from facetdb.core import gregorian
from facetdb.models.documents.errors import OperationFailure
from facetdb.models.documents.expressions.table import compile_expression
from facetdb.models.documents.language.scope import Run, Scope
from facetdb.models.documents.values import calendars, datetexts

at = datetime.fromisoformat
NEW_YORK = {"timezone": "America/New_York"}
SUNDAY = at("2021-01-03 04:05:06.007")


def evaluate(expression, **document):
    scope = Scope(Run(SimpleNamespace(spend=lambda steps: None)), "main")
    return compile_expression(expression, scope)(document)


def add(start, amount, unit, **more):
    return {"$dateAdd": {"startDate": at(start), "unit": unit, "amount": amount, **more}}


def diff(start, end, unit, **more):
    return {"$dateDiff": {"startDate": at(start), "endDate": at(end), "unit": unit, **more}}


def trunc(size, unit, **more):
    return {"$dateTrunc": {"date": SUNDAY, "unit": unit, "binSize": size, **more}}


def parse(text, **more):
    return {"$dateFromString": {"dateString": text, **more}}


RESULTS = [
    ({"$isoWeekYear": SUNDAY}, Int64(2020)),
    ({"$week": [SUNDAY]}, 1),
    ({"$dayOfWeek": {"date": SUNDAY, **NEW_YORK}}, 7),
    ({"$year": DatetimeMS(-(2**63))}, -292275055),
    ({"$hour": {"date": DatetimeMS(2**63 - 1), **NEW_YORK}}, 3),
    (add("2024-01-31", 1, "month"), at("2024-02-29")),
    (add("2021-03-13 12:00", 1, "day", **NEW_YORK), at("2021-03-14 11:00")),
    (add("2021-03-13 07:30", 1, "day", **NEW_YORK), at("2021-03-14 07:30")),
    (add("2021-11-06 05:30", 1, "day", **NEW_YORK), at("2021-11-07 05:30")),
    (add("2021-11-08 06:30", -1, "day", **NEW_YORK), at("2021-11-07 06:30")),
    (add("2021-01-01", None, "day"), None),
    (diff("2020-12-31 23:59", "2021-01-01", "year"), Int64(1)),
    (diff("2021-01-03", "2021-01-04", "week", startOfWeek="MON"), Int64(1)),
    (diff("2021-01-01 00:20", "2021-01-01 00:40", "hour", timezone="+05:30"), Int64(1)),
    (trunc(2, "week", startOfWeek="monday"), at("2020-12-21")),
    (trunc(5, "month", **NEW_YORK), at("2020-11-01 04:00")),
    (trunc(7, "minute"), at("2021-01-03 04:00")),
    ({"$dateFromParts": {"year": 2021, "month": 14, "day": 0}}, at("2022-01-31")),
    ({"$dateFromParts": {"isoWeekYear": 2020, "isoWeek": 53}}, at("2020-12-28")),
    ({"$dateToString": {"date": SUNDAY, **NEW_YORK}}, "2021-01-02T23:05:06.007"),
    (
        {"$dateToString": {"date": SUNDAY, "format": "%b %j %G-%V %z %Z%%", "timezone": "-03:30"}},
        "Jan 003 2020-53 -0330 -210%",
    ),
    (parse("2021-11-07T01:30", **NEW_YORK), at("2021-11-07 06:30")),
    (parse("May 6th, 2020 7:08 PM"), at("2020-05-06 19:08")),
    (parse("Wed, 06 May 2020 07:08:09 EDT"), at("2020-05-06 11:08:09")),
    (parse("06/May/2020:07:08:09 +230"), at("2020-05-06 04:38:09")),
    (parse("5/6/20 -2 weeks"), at("2020-04-22")),
    (parse("2020 53 7", format="%G %V %u"), at("2021-01-03")),
    (parse("2021-02-29", onError="no"), "no"),
    ({"$tsIncrement": Timestamp(1, 2)}, Int64(2)),
    ({"$toUpper": "straße é"}, "STRAßE é"),
    ({"$toLower": 1234567.0}, "1.23457e+06"),
    ({"$strcasecmp": ["_", "a"]}, 1),
    ({"$substrBytes": ["aébc", 1, -1]}, "ébc"),
    ({"$indexOfBytes": ["aéxb", "xb", 0, 4]}, -1),
    ({"$indexOfCP": ["aéxb", "xb", 0, 3]}, 2),
    ({"$trim": {"input": "\x00\u2003a\u3000"}}, "a\u3000"),
    ({"$trim": {"input": "abxcyba", "chars": "ab" * 40}}, "xcy"),
    ({"$rtrim": {"input": "abxba", "chars": "ab" * 40}}, "abx"),
    ({"$replaceAll": {"input": "ab", "find": "", "replacement": "-"}}, "-a-b-"),
    ({"$concat": ["a", None, 1]}, None),
    (
        {"$regexFindAll": {"input": "éa", "regex": "(a)?"}},
        [{"match": "", "idx": 0, "captures": [None]}, {"match": "a", "idx": 1, "captures": ["a"]}],
    ),
]

FAILURES = [
    ({"$hour": {"date": SUNDAY, "timezone": "utc"}}, 40485),
    ({"$hour": {"date": SUNDAY, "timezone": "../UTC"}}, 40485),
    ({"$hour": "noon"}, 16006),
    (add("2021-01-01", 1.5, "day"), 5166405),
    (add("2021-01-01", 10**9, "year"), 5976500),
    (add("2021-01-01", 4 * 10**8, "year"), 5166406),
    (trunc(0, "day"), 5439018),
    ({"$dateFromParts": {"year": 2021, "isoWeek": 1}}, 40489),
    ({"$dateToString": {"date": SUNDAY, "format": "%y"}}, 18536),
    (parse("2020-05-06T24:00:00"), 241),
    (parse("May 6"), 241),
    (parse("2020-05-06Z", **NEW_YORK), 241),
    ({"$substrBytes": ["é", 0, 1]}, 28657),
    ({"$split": ["a", ""]}, 40087),
    ({"$regexMatch": {"input": "a", "regex": Regex("a", "i"), "options": "m"}}, 51107),
]


@pytest.mark.parametrize(("expression", "expected"), RESULTS)
def test_results(expression, expected):
    result = evaluate(expression)
    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(("expression", "code"), FAILURES)
def test_failures(expression, code):
    with pytest.raises(OperationFailure) as raised:
        evaluate(expression)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ({"$concat": ["$long"] * 200}, 16493),
        ({"$replaceAll": {"input": "$long", "find": "a", "replacement": "$long"}}, 16493),
        ({"$regexFindAll": {"input": "$long", "regex": "(?=(.*))"}}, 51151),
    ],
)
def test_strings_stop_growing(expression, code):
    with pytest.raises(OperationFailure) as raised:
        evaluate(expression, long="a" * 100_000)
    assert raised.value.code == code


def test_the_calendar_is_pythons_and_goes_on_beyond_it():
    draw = random.Random(1)
    for _ in range(2000):
        instant = draw.randrange(-62 * 10**12, 253 * 10**12)
        date, days = calendars.to_date(instant), instant // calendars.DAY
        assert calendars.to_parts(instant)[:6] == date.timetuple()[:6]
        assert (*calendars.iso_week(days), calendars.weekday(days)) == date.isocalendar()
        text = datetexts.to_text(instant)
        assert datetexts.from_text(text) == datetexts.from_text(f" {text}") == instant
        far = draw.randrange(-(10**11), 10**11)
        assert gregorian.days_to(*gregorian.civil(far)) == far
