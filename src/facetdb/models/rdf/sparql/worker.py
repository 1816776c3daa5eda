"""The program that holds a derived store, and evaluates queries on it.

    request = (method of Holding, arguments, whether to reply)
    reply   = (whether it succeeded, value)

It is a process of its own because pyoxigraph cannot be interrupted, and aborts when it runs out of
stack or memory. The first process, the *keeper*, never evaluates: it forks *evaluators*, which
begin with its store. So one that is killed is replaced in milliseconds, without a load.
Nothing is written to any file.
"""

from __future__ import annotations

import os
import pickle
import re
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from io import BytesIO
from multiprocessing.connection import Connection
from typing import Any

import pyoxigraph as ox

from facetdb.models.rdf import terms
from facetdb.models.rdf.sparql import functions, inference, operators, spelling
from facetdb.models.rdf.terms import DEFAULT_GRAPH, Quad

MAX_MEMORY = 2 << 30
"""What one query may use, beyond twice what the store does."""
MAX_ANSWER = 512 << 20

_STACK, _VIEWS = 16 << 20, 4
_BYTES_A_QUAD, _SPARE_QUADS = 1000, 100_000
_TAGGED = re.compile(r'"(?:[^"\\]++|\\.)*+"(@[a-z0-9-]+)?')
_PARSED_ROW = "<n:> <n:> {} ."

View = tuple[str | None, tuple[str, ...], tuple[str, ...] | None]
"""What is inferred, the graphs to merge as the default, and the named graphs or None for all."""


class Refused(Exception):
    """Its text is for the user."""


class _Answer(BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() > MAX_ANSWER:
            raise Refused(f"its answer takes more than {MAX_ANSWER >> 20} MB; add a LIMIT")
        return super().write(data)


def _parsed(quads: Iterable[Quad]) -> ox.QuadParser:
    """`Store.load` would rename blank nodes."""
    held = (q if q[0][:1] != "_" else (spelling.held_graph(q[0]), *q[1:]) for q in quads)
    return ox.parse("".join(map(terms.line, held)), ox.RdfFormat.N_QUADS, lenient=True)


def _graph(name: str) -> Any:
    return ox.DefaultGraph() if name == DEFAULT_GRAPH else _node(spelling.held_graph(name))


def _node(term: str) -> Any:
    return ox.BlankNode(term[2:]) if term[0] == "_" else ox.NamedNode(term[1:-1])


class Holding:
    def __init__(self) -> None:
        self._store = ox.Store()
        self._wrapped = self._blank_graphs = self._huge = False
        self._met_huge = self._overflowed = False
        """Whether the running query may have made a huge number; and one past our own limit."""
        self._cased: dict[str, dict[ox.Quad, str]] = {}
        """The store has language tags in lower case. By that form, how each quad spells its own."""
        self._own_cased: dict[str, str] = {}
        """The same, for the literals of the running query."""
        self._views: dict[View, ox.Store] = {}
        self._added, self._count_at = 0, _SPARE_QUADS
        ours: dict[str, Any] = {
            "typed": spelling.typed,
            "as-found": spelling.as_found,
            "lang": self._language,
        }
        ours |= {"replacement": functions.replacement, "unsure": self._unsure}
        for each in operators.mended, operators.whole, operators.aggregate:
            ours[each.__name__] = partial(self._watched, each)
        self._functions: Any = {ox.NamedNode(spelling.MARK + n): f for n, f in ours.items()}

    # Moving. Only `settle` replies.

    def add(self, quads: list[Quad]) -> None:
        self._store.extend(_parsed(self._held(quads)))
        self._added += len(quads)
        self._huge = self._huge or any(operators.is_huge(quad[3]) for quad in quads)
        cased = [quad for quad in quads if terms.folded(quad[3]) != quad[3]]
        for quad, held in zip(cased, _parsed(cased), strict=True):
            self._cased.setdefault(terms.folded(quad[3]), {})[held] = quad[3]

    def remove(self, quads: list[Quad]) -> None:
        for quad in _parsed(self._held(quads)):
            self._store.remove(quad)
            self._uncase(quad)

    def forget(self, graph: str, *start: str) -> None:
        """Remove a graph and its name; or given a subject and a predicate, their quads there."""
        subject, predicate = map(_node, start) if start else (None, None)
        if start or self._cased:
            for quad in list(
                self._store.quads_for_pattern(subject, predicate, None, _graph(graph))
            ):
                self._store.remove(quad)
                self._uncase(quad)
        if not start:
            self._store.remove_graph(_graph(graph))
            self._count_at = _SPARE_QUADS

    def name(self, graphs: list[str]) -> None:
        for graph in graphs:
            self._store.add_graph(_graph(graph))
            self._blank_graphs |= graph[0] == "_"

    def settle(self) -> tuple[tuple[bool, bool, bool, bool], bool]:
        """The first four `Facts`; and whether most is garbage, which is never freed."""
        self._views, is_worn = {}, False
        if self._added >= self._count_at:
            self._count_at = self._added * 3 // 2
            is_worn = self._added > 2 * len(self._store) + _SPARE_QUADS
        return (self._wrapped, bool(self._cased), self._blank_graphs, self._huge), is_worn

    def _held(self, quads: list[Quad]) -> list[Quad]:
        if wrapped := spelling.wrappings([quad[3] for quad in quads]):
            self._wrapped = True
            return [(g, s, p, wrapped.get(o, o)) for g, s, p, o in quads]
        return quads

    def _uncase(self, quad: ox.Quad) -> None:
        if self._cased and (spellings := self._cased.get(held := str(quad.object))):
            spellings.pop(quad, None)
            if not spellings:
                del self._cased[held]

    # Reading

    def graphs(self) -> list[str]:
        names = [graph.value.partition(spelling.MARK) for graph in self._store.named_graphs()]
        return sorted(f"_:{label}" if label else f"<{iri}>" for iri, _, label in names)

    def evaluate(
        self, text: str, view: View, cased: dict[str, str], huge: bool
    ) -> bool | bytes | None:
        """A truth; rows in the TSV format; N-Triples; or None if it must be written for `huge`."""
        self._met_huge = self._overflowed = False
        found = self._answer(text, view, cased)
        if self._overflowed:
            said = f"it computes with a number of more than {operators.MAX_DIGITS:,} digits"
            raise Refused(f"{said}; use xsd:double for such numbers")
        return None if self._met_huge and not huge else found

    def _watched(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The evaluator would make an exception an unbound value."""
        try:
            found = function(*arguments)
        except OverflowError:
            self._overflowed, found = True, None
        self._met_huge |= operators.is_huge(str(found))
        return found

    def _unsure(self) -> None:
        self._met_huge = True

    def _answer(self, text: str, view: View, cased: dict[str, str]) -> bool | bytes:
        self._own_cased = cased
        store, dataset = self._seen(view)
        try:
            found = store.query(text, custom_functions=self._functions, **dataset)
        except SyntaxError as error:
            raise Refused(f"it is not valid ({str(error).partition(': ')[2]:.200})") from None
        if isinstance(found, ox.QueryBoolean):
            return bool(found)
        answer = _Answer()
        if isinstance(found, ox.QuerySolutions):
            found.serialize(answer, ox.QueryResultsFormat.TSV)
        else:
            found.serialize(answer, ox.RdfFormat.N_TRIPLES)
        data = answer.getvalue().replace(spelling.MARK.encode(), b"")
        if self._cased or cased:
            return _TAGGED.sub(
                lambda m: self._spelled(m[0]) if m[1] else m[0], data.decode()
            ).encode()
        return data

    def _seen(self, view: View) -> tuple[ox.Store, dict[str, Any]]:
        """Several graphs are merged here, since the evaluator would repeat what they share."""
        regime, default, named = view
        graphs = None if named is None else list(map(_graph, named))
        if regime is None and len(default) < 2:
            return self._store, {
                "default_graph": list(map(_graph, default)),
                "named_graphs": graphs,
            }
        if (made := self._views.pop(view, None)) is None:
            self._views, made = dict(list(self._views.items())[1 - _VIEWS :]), ox.Store()
            sources: dict[Any, list[Any]] = {ox.DefaultGraph(): list(map(_graph, default))}
            for graph in self._store.named_graphs() if graphs is None else graphs:
                made.add_graph(graph)
                sources[graph] = [graph]
            matching = self._store.quads_for_pattern
            for graph, merged in sources.items():
                found = (q for g in merged for q in matching(None, None, None, g))
                made.extend(ox.Quad(q.subject, q.predicate, q.object, graph) for q in found)
                if regime is not None:
                    inference.entail(made, graph, regime)
        self._views[view] = made
        return made, {}

    def _spelled(self, literal: str) -> str:
        if not literal.isprintable():  # TSV escapes less than N-Triples does.
            literal = str(next(ox.parse(_PARSED_ROW.format(literal), ox.RdfFormat.TURTLE)).object)
        if spellings := self._cased.get(literal):
            return min(spellings.values())
        return self._own_cased.get(literal, literal)

    def _language(self, term: object) -> ox.Literal | None:
        if not isinstance(term, ox.Literal):
            return None
        tag = term.language and self._spelled(str(term)).rpartition("@")[2].partition("--")[0]
        return ox.Literal(tag or "")

    # Processes

    def serve(self, connection: Connection[Any, Any]) -> None:
        with suppress(EOFError, OSError):
            while True:
                method, arguments, replies = connection.recv()
                if method == "fork":
                    connection.send((True, self._fork(connection)))
                elif replies:
                    connection.send_bytes(pickle.dumps(self._reply(method, arguments)))
                else:
                    getattr(self, method)(*arguments)

    def _reply(self, method: str, arguments: tuple[Any, ...]) -> tuple[bool, Any]:
        limits = resource.getrlimit(resource.RLIMIT_DATA)
        if method == "evaluate" and limits[0] == resource.RLIM_INFINITY:
            most = MAX_MEMORY + 2 * _BYTES_A_QUAD * self._added
            with suppress(ValueError):  # Not every system has this limit.
                resource.setrlimit(resource.RLIMIT_DATA, (most, limits[1]))
        try:
            return True, getattr(self, method)(*arguments)
        except Exception as error:
            return False, str(error) or "it ran out of memory"
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, limits)

    def _fork(self, connection: Connection[Any, Any]) -> int:
        with socket.socket(fileno=os.dup(connection.fileno())) as line:
            connection.send((True, None))
            [descriptor] = socket.recv_fds(line, 1, 1)[1]
        if pid := os.fork():
            os.close(descriptor)
            return pid
        try:
            connection.close()
            # A new thread has a larger stack, and random numbers that are not the keeper's.
            threading.stack_size(_STACK)
            thread = threading.Thread(target=self.serve, args=[Connection(descriptor)])
            thread.start()
            thread.join()
        finally:
            os._exit(0)


def main(mark: str) -> None:
    """The keeper leads a process group, and takes its evaluators with it when its input ends."""
    spelling.MARK = mark
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        Holding().serve(Connection(sys.stdin.fileno()))
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
