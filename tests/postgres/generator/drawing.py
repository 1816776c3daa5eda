"""What every kind of statement is drawn with, and the table of those kinds."""

from typing import NamedTuple

import psycopg

from tests.postgres.generator.terms import KINDS, PARAMETERS, Terms

KINDS_OF_STATEMENT = {}


class Statement(NamedTuple):
    kind: str
    text: str
    params: tuple = ()


def draws(weight, *, defines=False):
    def register(method):
        KINDS_OF_STATEMENT[method.__name__] = method, weight, defines
        return method

    return register


class Drawing:
    """If `linked`, it has few types and many foreign keys, so that their actions often act."""

    def __init__(self, random, reference, *, linked=False):
        self.random, self._reference, self._linked = random, reference, linked
        self.relations = []
        self._params, self._before = [], []
        self._has_written = False

    def _ask(self, query):
        """The real server's rows, or None if it refuses."""
        try:
            with self._reference.transaction(force_rollback=True):
                return self._reference.execute(query).fetchall()
        except psycopg.Error:
            return None

    @property
    def tables(self):
        return [each for each in self.relations if not each.is_view]

    def pick(self, choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def maybe(self, share, text):
        return text if self.chance(share) else ""

    def some(self, choices, most):
        return self.random.sample(choices, self.random.randint(1, min(most, len(choices))))

    def terms(self, columns):
        return Terms(self.random, [(name, kind) for name, kind in columns if kind in KINDS])

    def kind(self):
        if self._linked:
            return self.pick(["integer", "integer", "bigint", "smallint"])
        return self.pick(["integer", "bigint", "text"] if self.chance(0.35) else list(KINDS))

    def value(self, kind, *, odd=False):
        if odd and self.chance(0.5):
            self._params.append(self.pick(PARAMETERS[KINDS[kind].family]))
            return f"${len(self._params)}"
        if odd:
            return self.pick(KINDS[kind].edges)
        return self.pick(["NULL", "DEFAULT"] if self.chance(0.1) else KINDS[kind].usual)
