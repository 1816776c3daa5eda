"""Whatever a user asks, what is hidden makes no difference to the answer, and is left as it was."""

import pkgutil
from contextlib import ExitStack
from importlib import import_module
from random import Random

import pytest

from tests.proof.cells import use_tiny_mirrors
from tests.security import worlds
from tests.security.worlds import PASSWORD, SECRET, Client, Hidden

WORLDS = [module.name for module in pkgutil.iter_modules(worlds.__path__)]
ROUNDS, REQUESTS = 4, 40


def outcome(request, client):
    try:
        return "answer", repr(request(client))
    except Exception as error:
        return type(error).__name__, str(error)


def opened(stack, new_db, clock, world, seed, hidden, name):
    db = stack.enter_context(new_db(clock=clock))
    db.sql(f"CREATE USER ana PASSWORD '{PASSWORD}'; GRANT LABEL 'open' TO ana")
    db.sql(f"CREATE USER root PASSWORD '{PASSWORD}' SUPERUSER")
    world.build(db, Random(seed), hidden)
    return db, stack.enter_context(Client(db, name))


@pytest.mark.parametrize("name", WORLDS)
def test_what_is_hidden_changes_no_answer(name, new_db, engine, clock, long, monkeypatch):
    world = import_module(f"{worlds.__name__}.{name}")
    for seed in range(12) if long else [int(engine == "postgres")]:
        with ExitStack() as stack, monkeypatch.context() as patch:
            hiddens = [Hidden(f"one {seed}"), Hidden(f"other {seed}"), Hidden(None)]
            pairs = [opened(stack, new_db, clock, world, seed, each, "ana") for each in hiddens]
            rng, kinds = Random(seed), []
            for turn in range(ROUNDS):
                if turn == ROUNDS // 2:  # From here on SQL reads Parquet, whose rows have no order.
                    use_tiny_mirrors(patch.setattr)
                    patch.setattr(worlds, "in_order", lambda rows: sorted(rows, key=repr))
                before = [world.secrets(db) for db, _ in pairs]
                assert before[0] != before[1]
                if turn < ROUNDS // 2:
                    first, *others = (worlds.browse(client) for _, client in pairs)
                    assert others == [first] * 2, seed
                    assert SECRET not in repr(first)
                for _ in range(REQUESTS):
                    request = world.request(rng)
                    first, *others = (outcome(request, client) for _, client in pairs)
                    assert others == [first] * 2, (seed, request)
                    assert SECRET not in first[1] or SECRET in repr(request)
                    kinds.append(first[0])
                assert [world.secrets(db) for db, _ in pairs] == before, seed
                for (db, _), hidden in zip(pairs, hiddens, strict=True):
                    world.disturb(db, hidden)
            assert kinds.count("answer") > len(kinds) * 0.6
            assert not {"AssertionError", "AttributeError", "KeyError", "TypeError"} & set(kinds)
            assert [db.check() for db, _ in pairs] == [[]] * 3


@pytest.mark.parametrize("name", WORLDS)
def test_the_same_requests_tell_a_superuser_the_databases_apart(name, new_db, clock):
    world = import_module(f"{worlds.__name__}.{name}")
    with ExitStack() as stack:
        clients = [opened(stack, new_db, clock, world, 0, Hidden(n), "root")[1] for n in range(2)]
        rng = Random(0)
        requests = [world.request(rng) for _ in range(REQUESTS)]
        different = [len({outcome(each, client) for client in clients}) > 1 for each in requests]
    assert sum(different) >= REQUESTS / 5
