"""Numbered commits that each write to every model of `cells`, and the verdict on what survived."""

from tests.proof import cells

_KEPT = 7


def commit_next(db, writer):
    """Commit the writer's next entry, which replaces an old one. Some are far over a page long."""

    def write(tx):
        number = int(cells.get(tx, "keys", writer) or 0) + 1
        for model in cells.MODELS:
            cells.put(tx, model, writer, str(number))
            cells.put(tx, model, f"{writer}{number}", _text(number))
            cells.delete(tx, model, f"{writer}{number - _KEPT}")
        return number

    return db.run(write)


def survey(db, writer):
    """The number of the writer's last commit. Raises unless exactly the commits up to it show."""
    with db.transaction() as tx:
        last = int(cells.get(tx, "keys", writer) or 0)
        for model in cells.MODELS:
            assert int(cells.get(tx, model, writer) or 0) == last, f"half a commit in {model}"
            for number in range(max(1, last - _KEPT), last + 2):
                expected = _text(number) if last - _KEPT < number <= last else None
                found = cells.get(tx, model, f"{writer}{number}")
                assert found == expected, f"half a commit in {model}"
    return last


def verify(db, writer, acknowledged, in_doubt=1):
    last = survey(db, writer)
    assert last >= acknowledged, f"lost {acknowledged - last} acknowledged commits"
    assert last <= acknowledged + in_doubt, "a commit that was refused is there"
    return last


def _text(number):
    return f"{number}," * (2000 if number % 5 == 0 else 3)
