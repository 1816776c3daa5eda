"""Each row of docs/limits.md has the source's figures, and a case of what happens past it."""

import re
from pathlib import Path

import pytest

import facetdb
from tests.limits import documents, files, graphs, keys, serving, tables, wide
from tests.limits.cases import constants, figures, value
from tests.limits.user import User

CASES = {
    (section, what): case
    for module in (serving, keys, documents, graphs, wide, tables, files)
    for section, cases in module.CASES.items()
    for what, case in cases.items()
}
NO_LIMITS = {
    "server.discretion:MAX_CHARACTERS",
    "sql.reading.grouping:_MAX_ELEMENTS",
    "sql.notebook:MAX_ROWS",
    "sql.notebook:MAX_COLUMNS",
    "sql.notebook:MAX_CHARACTERS",
    "models.documents.indexes.text.specification:_MAX_WEIGHT",
    "models.documents.indexes.specifications:MAX_SECONDS",
    "models.documents.values.calendars:_MAX_BIN",
}
"""These cut what is shown, choose a plan, or are the range of an option."""


def _rows():
    section, page = "", (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
    for line in page.partition("## What has no limit")[0].splitlines():
        section = line[3:] if line.startswith("## ") else section
        if line.startswith("| ") and not line.startswith("| What |"):
            what, limit, past, *_ = line.strip("| ").split(" | ")
            yield (section, what), (limit, past)


ROWS = dict(_rows())


@pytest.mark.parametrize("row", ROWS, ids=": ".join)
def test_a_limit_is_as_stated(row, monkeypatch, clock, tmp_path_factory, long):
    case, (limit, past) = CASES[row], ROWS[row]
    assert figures(limit) == [value(*each) for each in constants(case.sources)]
    with User(monkeypatch, clock, lambda: tmp_path_factory.mktemp("limits"), long) as user:
        error = case.run(user)
        if error is not None and (named := re.match(r"`(\w+)`", past)):
            codes = [getattr(error, name, None) for name in ("sqlstate", "code", "status")]
            assert named[1] in [*map(str, codes), *(kind.__name__ for kind in type(error).__mro__)]


def test_every_case_has_a_row():
    assert CASES.keys() == ROWS.keys()


def test_every_constant_that_a_message_names_has_a_row():
    named, root = set(), Path(facetdb.__file__).parent
    for path in root.rglob("*.py"):
        source, module = path.read_text(encoding="utf-8"), path.relative_to(root).with_suffix("")
        for name in re.findall(r"\{(_?(?:MAX|MOST)_[A-Z_]+)", source):
            if re.search(rf"^[A-Z_, ]*\b{name}\b[A-Z_, ]* = ", source, re.M):
                named.add(f"{'.'.join(module.parts)}:{name}")
    stated = {":".join(each) for case in CASES.values() for each in constants(case.sources)}
    assert named - stated - NO_LIMITS == set()
