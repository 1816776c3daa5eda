"""Databases as the sides of syncs."""

import facetdb
from facetdb.models.buckets import actors
from facetdb.transfer.sync import Opened


class Cut(Exception):
    pass


class Failing(Opened):
    """It takes `left[0]` more steps, and loses the answer to the last. Sides may share the list."""

    def __init__(self, db, left):
        super().__init__(db._runner)
        self.left = left

    def take(self, *step):
        answer = super().take(*step)
        self.left[0] -= 1
        if self.left[0] <= 0:
            raise Cut
        return answer


def everything(db, name="b"):
    bucket = db.bucket(name)
    return {key: bucket.get(key).values for key in sorted(bucket.keys())}


def converge(dbs, name="b"):
    first, *others = dbs
    for other in others * 2:
        facetdb.sync(first, other, name)
    for other in others:
        assert facetdb.sync(first, other, name) == (0, 0, 0)
        assert everything(other, name) == everything(first, name)


def as_new_process(db):
    """Have the database forget its actors, as it does when it is opened again."""
    for cast in (actors.writers, actors.mergers):
        db._store._locals.pop(cast, None)
