"""What is attached to a container's name: its labels, and which of its uses are audited."""

from __future__ import annotations

import shutil
from collections.abc import Sequence

from facetdb.core.access import ADMINISTER, Principal, Privilege
from facetdb.core.catalog import Container
from facetdb.core.columns import literal
from facetdb.core.security import changes, gate, labels, policy, tables
from facetdb.core.security.grants import MAX_PATTERN, Target
from facetdb.core.security.tables import AS, BY, CELLS, Label, Path, Place
from facetdb.core.security.veils import Sight
from facetdb.core.store import VEILED
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack
from facetdb.errors import InvalidArgument, NotFound

_AWAITED = ""
_EXACT = ("keys", "rdf")
"""The models whose paths are values, in which case matters: a pattern of keys, or an IRI."""


def awaited(txn: Transaction, namespace: str, name: str) -> Container | None:
    """What stands for a container that does not exist, if a grant or a label has its name."""
    where = tables.place(namespace, name)
    granted = (each[2:4] for each in tables.grants(txn))
    is_named = where in granted or tables.labels(txn, *where)
    return Container(0, namespace, name, _AWAITED) if is_named else None


def label_as(txn: Transaction, container: Container, path: Path, expression: str | None) -> None:
    """Give a field, or with an empty path every record, a fixed label. None or "" removes it."""
    gate.require(txn, ADMINISTER)
    label, where = Label(AS, _folded(container, path), expression or ""), _place(container)
    key, what = tables.label_key(where, label), _spelled(container, path)
    if expression:
        labels.check(expression)
        _try_out(txn, container, label)
        txn.put(key, expression.encode())
    elif txn.get(key) is None:
        raise NotFound(f"{what} has no label").coded("42704")
    else:
        txn.delete(key)
    given = literal(expression) if expression else "NULL"
    _relabelled(txn, container, f"LABEL {what} AS {given}")


def label_by(txn: Transaction, container: Container, scope: Path, field: Path | None) -> None:
    """Have a field hold each record's label. `scope` is the graph's label or type, or empty."""
    gate.require(txn, ADMINISTER)
    where, head = _place(container), _folded(container, scope)
    for _, label in tables.labels(txn, *where):
        if label.kind == BY and label.path[: len(head)] == head:
            txn.delete(tables.label_key(where, label))
    if field is not None:
        label = Label(BY, head + _folded(container, field))
        _try_out(txn, container, label)
        txn.put(tables.label_key(where, label), b"")
    said = f"LABEL {_spelled(container, scope)} BY {'.'.join(field) if field else 'NULL'}"
    _relabelled(txn, container, said)


def expect_labelled_cells(txn: Transaction, container: Container) -> None:
    """Call it before storing a cell that has a label. Until the first, readers need no veil."""
    if not has_labelled_cells(txn, container):
        txn.put(tables.label_key(_place(container), Label(CELLS, ())), b"")
        changes.note(txn, "labels", str(container), f"{container} has cells with labels")


def forget_labelled_cells(txn: Transaction, container: Container) -> None:
    """They are going with their table. Unlike a label, this mark is about data."""
    if has_labelled_cells(txn, container):
        txn.delete(tables.label_key(_place(container), Label(CELLS, ())))
        changes.note(txn, "labels", str(container), f"{container} is dropped with its cells")


def label_fields(txn: Transaction, container: Container) -> list[Path]:
    """Those that hold its records' own labels."""
    return [
        each.path for each in policy.of(txn).labels.get(_place(container), ()) if each.kind == BY
    ]


def has_labelled_cells(txn: Transaction, container: Container) -> bool:
    """Whether it has ever had one."""
    return Label(CELLS, ()) in policy.of(txn).labels.get(_place(container), ())


def set_audited(
    txn: Transaction, namespace: str, name: str, privileges: Sequence[Privilege], *, on: bool
) -> None:
    gate.require(txn, ADMINISTER)
    what = gate.spelled(namespace, name)
    for privilege in privileges:
        key = tables.AUDITED + pack(*tables.place(namespace, name), privilege.name)
        if on:
            txn.put(key, b"")
        else:
            txn.delete(key)
    listed = ", ".join(privilege.name for privilege in privileges)
    changes.note(txn, "audited", what, f"{'AUDIT' if on else 'NOAUDIT'} {listed} ON {what}")


def carry(txn: Transaction, container: Container, namespace: str, name: str) -> None:
    """Give a container's new name its marks, beside any that it has. The old name keeps them."""
    old, new = _place(container), tables.place(namespace, name)
    said = f"{gate.spelled(namespace, name)} has the labels and the auditing of {container}"
    for _, label in tables.labels(txn, *old):
        _add(txn, new, label)
        changes.note(txn, "labels", str(container), said)
    for _, privilege in tables.audited(txn, *old):
        txn.put(tables.AUDITED + pack(*new, privilege), b"")
        changes.note(txn, "audited", str(container), said)


def adopt(txn: Transaction, container: Container, given: Sequence[Label]) -> None:
    """Add labels that came with data. It takes a superuser, unless all are there already."""
    where = _place(container)
    for each in given:
        label = each._replace(path=_folded(container, each.path))
        present = txn.get(tables.label_key(where, label))
        if present != _joined(present, label):
            gate.require(txn, ADMINISTER)
            _try_out(txn, container, label)
            _add(txn, where, label)
            _relabelled(txn, container, _statement(container, label))


def _statement(container: Container, label: Label) -> str:
    if label.kind == AS:
        return f"LABEL {_spelled(container, label.path)} AS {literal(label.expression)}"
    steps = int(container.namespace == "graph")
    return f"LABEL {_spelled(container, label.path[:steps])} BY {'.'.join(label.path[steps:])}"


def rename_field(txn: Transaction, container: Container, old: str, new: str) -> None:
    """Call it when a declared column is renamed."""
    where = _place(container)
    for _, label in tables.labels(txn, *where):
        if label.path[:1] == (old.casefold(),):
            txn.delete(tables.label_key(where, label))
            _add(txn, where, label._replace(path=(new.casefold(), *label.path[1:])))
            said = f"{container}.{new} has the label of {container}.{old}"
            changes.note(txn, "labels", str(container), said)


def _relabelled(txn: Transaction, container: Container, said: str) -> None:
    """Discard what is cached for sights that nobody has now. Queries may be reading the rest."""
    changes.note(txn, "labels", str(container), said)
    now, users = policy.of(txn), list(tables.accounts(txn))
    rights = (now.rights(txn, Principal(each.name, each.proof)) for each in users if each.proof)
    kept = {sight.stamp for each in rights if (sight := each.sight(_place(container)))}

    def discard_caches() -> None:
        for folder in txn.store.cache_of(container.id).glob(f"*{VEILED}*"):
            if folder.name.partition(VEILED)[2] not in kept:
                shutil.rmtree(folder, ignore_errors=True)

    txn.after_commit.append(discard_caches)


def _add(txn: Transaction, where: Place, label: Label) -> None:
    """Where there is a label already, both must be satisfied."""
    key = tables.label_key(where, label)
    txn.put(key, _joined(txn.get(key), label))


def _joined(present: bytes | None, label: Label) -> bytes:
    return (labels.both((present or b"").decode(), label.expression) or "").encode()


def _try_out(txn: Transaction, container: Container, label: Label) -> None:
    """A label that could hide nothing, as a mistyped one, must not pass for one that does."""
    if container.model == _AWAITED:
        return
    alone, none = frozenset([label.path]), frozenset[Path]()
    hidden, by = (alone, none) if label.kind == AS else (none, alone)
    sight = Sight(hidden, by, False, frozenset(), frozenset())
    model = txn.store.model(container.model)
    if model.veil(container, sight).unknown:
        said = f"{container} has no column or family named {'.'.join(label.path)}"
        raise NotFound(said).coded("42703")
    if label.kind == BY and hasattr(model, "check_labels_last"):
        model.check_labels_last(txn, container, label.path)


def _place(container: Container) -> Place:
    return tables.place(container.namespace, container.name)


def _folded(container: Container, path: Path) -> Path:
    """SQL may change the case of a name, so a label covers every spelling of it."""
    if sum(map(len, path)) > MAX_PATTERN:
        raise InvalidArgument(f"a path or a pattern may have {MAX_PATTERN:,} characters at most")
    return path if container.model in _EXACT else tuple(step.casefold() for step in path)


def _spelled(container: Container, path: Path) -> str:
    if container.model in _EXACT and path:
        return str(Target(container.namespace, "", path[0]))
    return ".".join(filter(None, (str(container), *path)))
