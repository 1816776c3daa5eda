"""HBase's filter language."""

import pytest

import facetdb
from facetdb.models.wide.filters import comparators
from facetdb.models.wide.filters.vocabulary import FILTERS
from tests.test_docs import ROOT

CELLS = """r1 a:x=old@1 a:x=Tea@2 a:y=1@2 b:x=it's@1
           r2 a:x=cup@1 a:yy=2@3
           s3 a:y=3@1 b:z=é@1"""
R1, R2, S3 = "r1 a:x=Tea a:y=1 b:x=it's", "r2 a:x=cup a:yy=2", "s3 a:y=3 b:z=é"
IS_TEA = "'a', 'x', =, 'binary:Tea'"

ANSWERS = [
    (" ", [R1, R2, S3]),
    ("KeyOnlyFilter() AND ValueFilter(=, 'binary:cup')", ["r2 a:x="]),
    ("KeyOnlyFilter(TRUE) AND ColumnPrefixFilter('z')", ["s3 b:z=\0\0\0\2"]),
    ("(PrefixFilter('s') AND KeyOnlyFilter()) OR PrefixFilter('r2')", [R2, "s3 a:y= b:z="]),
    ("FirstKeyOnlyFilter ()", ["r1 a:x=Tea", "r2 a:x=cup", "s3 a:y=3"]),
    ("ColumnPrefixFilter('y')", ["r1 a:y=1", "r2 a:yy=2", "s3 a:y=3"]),
    ("MultipleColumnPrefixFilter('yy', 'z')", ["r2 a:yy=2", "s3 b:z=é"]),
    ("ColumnCountGetFilter(2)", ["r1 a:x=Tea a:y=1", R2, S3]),
    ("ColumnPaginationFilter(5, 2)", ["r1 b:x=it's"]),
    ("ColumnPrefixFilter('y') AND FirstKeyOnlyFilter()", ["r1 a:y=1", "r2 a:yy=2", "s3 a:y=3"]),
    ("FirstKeyOnlyFilter() AND ColumnPrefixFilter('y')", ["s3 a:y=3"]),
    ("ColumnRangeFilter('y', false, 'z', true)", ["r2 a:yy=2", "s3 b:z=é"]),
    ("ColumnRangeFilter('yy', true, '', false)", ["r2 a:yy=2", "s3 b:z=é"]),
    ("PageFilter(0)", []),
    ("PageFilter(1) AND ColumnPrefixFilter('z')", ["s3 b:z=é"]),
    ("InclusiveStopFilter('r2')", [R1, R2]),
    ("TimestampsFilter(1, 9) AND PrefixFilter('r')", ["r1 a:x=old b:x=it's", "r2 a:x=cup"]),
    ("TimestampsFilter()", []),
    ("RowFilter(>, 'binary:r1')", [R2, S3]),
    ("RowFilter(>, 'binaryprefix:r')", [S3]),
    ("RowFilter(!=, 'regexstring:^r\\d$')", [S3]),
    ("FamilyFilter(!=, 'binary:a')", ["r1 b:x=it's", "s3 b:z=é"]),
    ("QualifierFilter(<=, 'binary:x')", ["r1 a:x=Tea b:x=it's", "r2 a:x=cup"]),
    ("ValueFilter(=, 'substring:tE')", ["r1 a:x=Tea"]),
    ("ValueFilter(=, 'regexstringnocase:tE')", ["r1 a:x=Tea"]),
    ("ValueFilter(=, 'regexstring:^\\p{L}$')", ["s3 b:z=é"]),
    ("ValueFilter(=, 'binary:it''s')", ["r1 b:x=it's"]),
    ("ValueFilter(=, 'binary:old')", ["r1 a:x=old"]),
    ("DependentColumnFilter('a', 'y')", ["r1 a:x=Tea a:y=1", S3]),
    ("DependentColumnFilter('a', 'x', true, =, 'binary:old')", ["r1 b:x=it's"]),
    (f"SingleColumnValueFilter({IS_TEA})", [R1, S3]),
    (f"SingleColumnValueFilter({IS_TEA}, true, true)", [R1]),
    (
        f"FamilyFilter(=, 'binary:b') AND SingleColumnValueFilter({IS_TEA}, true, true)",
        ["r1 b:x=it's"],
    ),
    ("SingleColumnValueFilter('a', 'x', =, 'binary:old', true, true)", []),
    ("SingleColumnValueFilter('a', 'x', =, 'binary:old', true, false)", [R1]),
    (f"SingleColumnValueExcludeFilter({IS_TEA})", ["r1 a:y=1 b:x=it's", S3]),
    ("SKIP ValueFilter(!=, 'binary:2')", [R1, S3]),
    ("ColumnPrefixFilter('x') AND SKIP FamilyFilter(=, 'binary:a')", ["r2 a:x=cup"]),
    ("WHILE ValueFilter(!=, 'binary:2')", [R1, "r2 a:x=cup"]),
    ("WHILE RowFilter(!=, 'binary:r2')", [R1]),
    ("WHILE ValueFilter(!=, 'binary:2') AND PrefixFilter('s')", [S3]),
    ("WHILE PrefixFilter('r1') OR PrefixFilter('s')", [R1, S3]),
    ("PrefixFilter('s') OR PrefixFilter('r') AND ColumnPrefixFilter('yy')", ["r2 a:yy=2", S3]),
    ("(PrefixFilter('s') OR PrefixFilter('r')) AND ColumnPrefixFilter('yy')", ["r2 a:yy=2"]),
    (" AND ".join(["DependentColumnFilter('a', 'yy', false)"] * 256), ["r2 a:yy=2"]),
]


@pytest.fixture(scope="module")
def table(new_db):
    with new_db() as db:
        table = db.create_wide("t", {"a": {}, "b": {}})
        for row, *cells in map(str.split, CELLS.splitlines()):
            for column, value, at in (cell.replace("@", "=").split("=") for cell in cells):
                table.put(row, {column: value}, timestamp=int(at))
        yield table


def shown(rows):
    return [b" ".join([key, *map(b"=".join, row.items())]).decode() for key, row in rows]


@pytest.mark.parametrize(("text", "answer"), ANSWERS, ids=lambda value: str(value)[:50])
def test_a_filter(table, text, answer):
    assert shown(table.scan(filter=text)) == answer


def test_every_filter_is_tried_here_and_described():
    manual = (ROOT / "docs/wide.md").read_text(encoding="utf-8")
    assert [name for name in FILTERS if f"`{name}(" not in manual] == []
    assert [name for name in FILTERS if not any(name in text for text, _ in ANSWERS)] == []


def test_a_reverse_scan_turns_the_rows_round_but_not_their_columns(table):
    text = b"InclusiveStopFilter('r2') AND FirstKeyOnlyFilter()"
    assert shown(table.scan(filter=text, reverse=True)) == ["s3 a:y=3", "r2 a:x=cup"]


def test_a_tested_column_that_is_not_selected_is_missing(table):
    text = f"SingleColumnValueFilter({IS_TEA}, true, true)"
    assert table.row("r1", ["b"], filter=text) == {}
    assert shown(table.rows(["r2", "r1"], ["a:x"], filter=text)) == ["r1 a:x=Tea"]


def test_parameters_stay_text(table):
    def scan(*params):
        text = "ValueFilter(=, ?) AND KeyOnlyFilter(?) AND PageFilter(?) OR PrefixFilter('?')"
        return shown(table.scan(filter=text, filter_params=params))

    assert scan("binary:it's", False, 5) == ["r1 b:x="]
    assert scan("binary:') OR PrefixFilter('", False, 5) == []
    with pytest.raises(facetdb.InvalidArgument, match=r"more \? than its 2"):
        scan("binary:", False)
    with pytest.raises(facetdb.InvalidArgument, match=r"fewer \? than its 4"):
        scan("binary:", False, 5, 6)
    with pytest.raises(facetdb.InvalidArgument, match=r"parameter.* not None"):
        scan(None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (5, "filter is bytes or str"),
        ("FuzzyRowFilter('a')", "FuzzyRowFilter is not supported"),
        ("PrefixFilter(r)", "single quotes.* at byte 14"),
        ("PrefixFilter('r)", "single quotes"),
        ("PrefixFilter('r'", r"needs '\)' at byte 17, but has nothing"),
        ("PrefixFilter('r') and KeyOnlyFilter()", "needs AND, OR or the end"),
        ("KeyOnlyFilter() AND", "the name of a filter"),
        ("PrefixFilter(1)", r"PrefixFilter takes \(text\), not \(number\)"),
        ("MultipleColumnPrefixFilter()", "takes"),
        ("PageFilter(-1)", "a number from 0"),
        (f"PageFilter({'9' * 5000})", "must be from 0 to"),
        ("RowFilter(=, 'r1')", "'r1' is not a supported comparator"),
        ("RowFilter(<, 'substring:r')", "not with <"),
        ("RowFilter(=, 'regexstring:(')", "not a valid regular expression"),
        ("RowFilter(=, 'regexstring:((a{999}){999}){999}')", "too large"),
        (f"RowFilter(=, 'regexstring:{'(' * 30}a{')+' * 30}')", "too large"),
        (f"RowFilter(=, 'regexstring:{'(' * 2000}{')' * 2000}')", "regular expression"),
        ("SingleColumnValueFilter('c', 'x', =, 'binary:')", "no family named 'c'"),
        ("(" * 5000, "may nest 32 deep"),
        ("SKIP " * 5000, "may nest 32 deep"),
        (" " * 2**21, "1,048,576 bytes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_filter_is_refused(table, text, message):
    with pytest.raises(facetdb.Error, match=message):
        list(table.scan(filter=text))


def test_a_runaway_regular_expression_is_stopped(db, monkeypatch):
    monkeypatch.setattr(comparators, "MAX_MATCH_SECONDS", 0.02)
    table = db.create_wide("t", {"a": {}})
    table.put("r", {"a:x": "a" * 80 + "!"})
    with pytest.raises(facetdb.InvalidArgument, match="was stopped"):
        table.row("r", filter="ValueFilter(=, 'regexstring:^(a|aa)+$')")
