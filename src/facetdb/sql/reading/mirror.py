"""The mirror: a source as columns, exactly as one transaction sees it.

    the source = Parquet parts, less the keys changed since, plus those keys' records now

The change log says which keys those are, and the transaction adds its own writes, so the mirror
is never stale. Where cells expire, the schedule of `core.expiry` says which keys time has changed.
When the changed records grow too many, or no longer fit the parts' types, the
parts that they touch are written again. A small source has no parts, and is all in memory.
A veiled source has a mirror of its own, with nothing hidden in it, not even the key of a record.
An encrypted database keeps its parts and their manifest in memory too.

Everything here is derived. Parts are tied to a log position by its random stamp, so those of
another history (a restored or replaced database) are never used.
"""

from __future__ import annotations

import threading
import time
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from pathlib import Path

import pyarrow as pa

from facetdb.columnar.census import Census
from facetdb.columnar.shapes import (
    Shape,
    castable,
    has_inferred_types,
    record_shape,
    spellings_settled,
    take_census,
)
from facetdb.core import cancelling, expiry
from facetdb.core.changelog import Position
from facetdb.core.keyset import KeySet, Range, merge
from facetdb.core.records import Rows, Source
from facetdb.core.transaction import Transaction
from facetdb.errors import Conflict, StorageError
from facetdb.sql.reading import parts as files
from facetdb.sql.reading.parts import Manifest, Part

MEMORY_ROWS = 10_000
"""A source of up to this many records gets no files."""

_MAX_CHANGED_ROWS, _MAX_CHANGED_PAGES, _MAX_CHANGED_RANGES = 50_000, 24, 100
_CHANGED_SHARE = 20
"""Parts are rewritten when one record in this many has changed."""
_LONG_LOG = 2000
"""Reading a small source again is quicker than reading this many log entries."""
_SAVE_SECONDS, _PATIENCE_SECONDS = 60, 0.25


class Costly(Exception):
    """More parts would have to be written than the reader thinks worth while."""


@dataclass(frozen=True, eq=False)
class Image:
    """A source's records at one moment. DuckDB's copy is reused while the object is the same."""

    shape: Shape
    fresh: pa.Table
    """The records that are not in the parts, laid out as in a part."""
    parts: Sequence[Part] = ()
    changed: KeySet = field(default_factory=KeySet)
    """The keys for which the parts are wrong."""
    fresh_keys: Sequence[bytes] = ()
    certain: Census = field(default_factory=Census)
    possible: Census = field(default_factory=Census)
    """The bounds between which the true census lies; see `columnar.census`."""

    continued: weakref.ref[pa.Table] | None = None
    """An earlier image's `fresh`, if this one's begins with it."""

    def continues(self, earlier: Image) -> bool:
        return self.continued is not None and self.continued() is earlier.fresh

    def intact(self) -> bool:
        return all(part.intact() for part in self.parts)


class Mirror:
    """One source's mirror, shared by the threads of a process."""

    def __init__(self, folder: Path | None, *, alone: bool = False) -> None:
        """If it is `alone`, the folders beside it are for other sights, or from before.

        Without a folder, it touches no file.
        """
        self._folder, self._alone = folder, alone
        self._manifest: Manifest | None = None
        """What was last saved, if there is no folder."""
        self._lock = threading.Lock()
        self._latest: tuple[Position, Image] | None = None
        self._time = 0
        """That of the transaction for which `_latest` was made."""
        self._save_due = 0.0

    def image(self, txn: Transaction, source: Source, share: float = 1) -> Image:
        """The source as `txn` sees it. The caller decides whether that counts as reading it.

        It raises `Costly` rather than write more than a `share` of the parts, or wait for a writer.
        """
        while not self._lock.acquire(timeout=_PATIENCE_SECONDS):
            if share < 1:
                raise Costly
            cancelling.while_waiting()
        try:
            try:
                image = txn.on_snapshot(lambda bare: self._committed(bare, source, share))
            finally:
                self._lock.release()
            own = txn.buffered(*source.basis)
            if not own:
                return image
            own = source.reach(txn, own)
            return _extend(txn, source, image, own) or self._rebuild(
                txn, source, image.parts, _union(image.changed, own), share
            )
        except OSError as error:
            if isinstance(error, FileNotFoundError) and source.container.veil is not None:
                said = f"{source} was relabelled while it was being read; run the statement again"
                raise Conflict(said) from error
            raise StorageError(f"cannot write the mirror in {self._folder}: {error}") from error

    def _committed(self, txn: Transaction, source: Source, share: float) -> Image:
        here = txn.position()
        image = self._advance(txn, source, here)
        if image is None:
            saved = self._manifest if self._folder is None else files.load_manifest(self._folder)
            image = self._rebuild(txn, source, *_salvage(txn, source, saved), share)
            self._latest, self._time = (here, image), txn.now
            if image.parts or saved:
                self._save(here, image)
        elif self._latest is not None and (
            here.follows(self._latest[0]) or (here == self._latest[0] and txn.now > self._time)
        ):
            self._latest, self._time = (here, image), txn.now
            if image.parts and time.monotonic() >= self._save_due:  # Before the log is trimmed.
                self._save(here, image)
        return image

    def _save(self, position: Position, image: Image) -> None:
        self._save_due = time.monotonic() + _SAVE_SECONDS
        manifest = Manifest(position, image.parts, image.changed)
        if self._folder is None:
            self._manifest = manifest
            return
        files.save_manifest(self._folder, manifest)
        if self._alone:
            files.retire_others(self._folder)

    def _advance(self, txn: Transaction, source: Source, here: Position) -> Image | None:
        """Bring the image in memory to `here`, forwards or back, if that is cheap."""
        if self._latest is None:
            return None
        position, image = self._latest
        if not image.intact() or (not image.parts and here.number - position.number > _LONG_LOG):
            return None
        changed = KeySet() if position == here else txn.changed_since(position, *source.basis)
        if changed is None:
            return None
        changed.update(_lapsed(txn, source, *sorted((self._time, txn.now))))
        return _extend(txn, source, image, source.reach(txn, changed)) if changed else image

    def _rebuild(
        self, txn: Transaction, source: Source, parts: Sequence[Part], changed: KeySet, share: float
    ) -> Image:
        """An image from parts and the keys changed since, with new parts if need be."""
        image = _extend(txn, source, _of_parts(source, parts), changed)
        if image is not None:
            return image
        stale = _touched(parts, changed)
        if share < 1 and _rows(stale) >= share * _rows(parts):
            raise Costly
        if self._folder is not None:
            self._folder.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(parents=True, exist_ok=True)
        known = Census.of(part.census for part in parts if part not in stale)

        def widening(census: Census) -> Shape:
            known.update(census)
            return record_shape(source, known)

        parts = self._rewrite(txn, source, parts, stale, widening)
        # Parts written early may have a narrower shape than the whole turned out to need.
        image = _of_parts(source, parts)
        if unfit := {part for part in parts if not _usable(part, image.shape)}:
            parts = self._rewrite(txn, source, parts, unfit, lambda _: image.shape)
        return replace(image, parts=parts)

    def _rewrite(
        self,
        txn: Transaction,
        source: Source,
        parts: Sequence[Part],
        stale: set[Part],
        shape_for: Callable[[Census], Shape],
    ) -> list[Part]:
        ranges = [span for part, span in _ranges(source, parts) if part in stale]
        result = [part for part in parts if part not in stale]
        for start, end in merge(ranges) if parts else [source.span]:
            batches = source.scan(txn, start, end)
            result += files.write_parts(self._folder, source, batches, shape_for)
        return sorted(result, key=lambda part: part.first)


def _salvage(
    txn: Transaction, source: Source, saved: Manifest | None
) -> tuple[Sequence[Part], KeySet]:
    """The saved parts that can still be used, and the keys for which they are wrong."""
    changed = None if saved is None else txn.changed_since(saved.position, *source.basis)
    if saved is None or changed is None or not any(part.intact() for part in saved.parts):
        return (), KeySet((), [source.span])
    changed.update(_lapsed(txn, source, -1, max(txn.now, txn.store.now())))
    changed = source.reach(txn, changed)
    changed.update(saved.changed)
    changed.ranges += [span for part, span in _ranges(source, saved.parts) if not part.intact()]
    return [part for part in saved.parts if part.intact()], changed


def _lapsed(txn: Transaction, source: Source, after: int, until: int) -> KeySet:
    """The keys whose records may differ between two times, although nothing wrote them."""
    if not source.lapses or after == until:
        return KeySet()
    due = expiry.keys_due(txn, until, after=after)
    return KeySet(key for key in due if key.startswith(source.prefix))


def _of_parts(source: Source, parts: Sequence[Part]) -> Image:
    census = Census.of(part.census for part in parts)
    shape = record_shape(source, census)
    nothing = files.keyed_table(source, shape, Rows([], []))
    return Image(shape, nothing, parts, _changed(source, parts, KeySet()), (), census, census)


def _extend(txn: Transaction, source: Source, image: Image, changed: KeySet) -> Image | None:
    """Apply changed keys to an image in memory. None means that its parts or types must change."""
    total = _changed(source, image.parts, _union(image.changed, changed))
    limit = min(_MAX_CHANGED_ROWS, _rows(image.parts) // _CHANGED_SHARE)
    limit = max(MEMORY_ROWS, limit)
    if max(len(total.keys), len(changed.keys)) > limit or len(total.ranges) > _MAX_CHANGED_RANGES:
        return None
    veil = source.container.veil
    hides_keys = bool(veil and veil.hides_records and image.parts)
    if hides_keys and changed.ranges:
        return None
    gone = changed.frozen() if changed.ranges else changed.keys
    earlier, keys = image.fresh, image.fresh_keys
    # Beside busy writers this runs for every query, so new records cost no loop over the old.
    if changed.ranges or not changed.keys.isdisjoint(keys):
        kept = [key not in gone for key in keys]
        earlier, keys = earlier.filter(pa.array(kept, pa.bool_())), list(compress(keys, kept))
    rows = _read(txn, source, changed, limit - len(keys))
    if rows is None:
        return None
    if hides_keys and (unseen := changed.keys - image.changed.keys - set(rows.keys)):
        total.keys -= unseen - files.keys_among(source, image.parts, unseen)
    if has_inferred_types(source):
        census = take_census(source, rows)
        certain = image.certain.without(gone)
        certain.update(census)
        possible = Census.of([image.possible, census])
        shape = record_shape(source, possible)
        if shape != record_shape(source, certain) or (shape != image.shape and keys):
            return None
        if not spellings_settled(certain, possible):
            return None
        if not all(castable(part.shape, shape) for part in image.parts):
            return None
        image = replace(image, shape=shape, certain=certain, possible=possible)
    fresh = files.keyed_table(source, image.shape, rows)
    continued = weakref.ref(earlier) if keys and veil is None else None
    if keys:
        fresh = pa.concat_tables([earlier, fresh]).combine_chunks()
    keys = [*keys, *rows.keys]
    if veil is not None:  # Or a record would move when something hidden in it is written.
        order = sorted(range(len(keys)), key=keys.__getitem__)
        fresh, keys = fresh.take(pa.array(order, pa.int64())), [keys[at] for at in order]
    return replace(image, fresh=fresh, fresh_keys=keys, changed=total, continued=continued)


def _read(txn: Transaction, source: Source, changed: KeySet, limit: int) -> Rows | None:
    """The records of some keys, unless they are too many or too large to hold."""
    searchable = changed.frozen()
    keys = sorted(changed.keys)
    if searchable.ranges:
        keys = [key for key in keys if not searchable.covers(key)]
    scans = (source.scan(txn, start, end) for start, end in searchable.ranges)
    rows, pages = Rows([], []), 0
    for page in chain(source.fetch(txn, keys), *scans):
        rows.keys.extend(page.keys)
        rows.records.extend(page.records)
        pages += bool(page.keys)
        if len(rows.keys) > limit or pages > _MAX_CHANGED_PAGES + len(searchable.ranges):
            return None
    return rows


def _rows(parts: Iterable[Part]) -> int:
    return sum(part.rows for part in parts)


def _changed(source: Source, parts: Sequence[Part], changed: KeySet) -> KeySet:
    return changed if parts else KeySet((), [source.span])


def _union(one: KeySet, other: KeySet) -> KeySet:
    both = KeySet(one.keys, merge(one.ranges + other.ranges))
    both.keys |= other.keys
    return both


def _ranges(source: Source, parts: Sequence[Part]) -> Iterator[tuple[Part, Range]]:
    """Divide the source's whole span among its parts."""
    start, end = source.span
    bounds = [start, *(part.first for part in parts[1:]), end]
    for at, part in enumerate(parts):
        yield part, (bounds[at], bounds[at + 1])


def _touched(parts: Sequence[Part], changed: KeySet) -> set[Part]:
    if not parts:
        return set()
    bounds = [part.first for part in parts[1:]]
    touched = {parts[bisect_right(bounds, key)] for key in changed.keys}
    for start, end in changed.ranges:
        touched.update(parts[bisect_right(bounds, start) : bisect_left(bounds, end) + 1])
    return touched


def _usable(part: Part, shape: Shape) -> bool:
    """A full part is worth a cast in every query. A small one is quicker to write again."""
    return part.shape == shape or (part.rows >= files.PART_ROWS and castable(part.shape, shape))
