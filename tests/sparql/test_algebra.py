"""Random patterns on random datasets, against the algebra of the standard written out plainly.

Each generator gives a text, and a function from a graph to what the text means there.
"""

import random
from collections import Counter
from functools import reduce
from itertools import product

import pytest

INTEGER = "^^<http://www.w3.org/2001/XMLSchema#integer>"
NODES = ["<n:a>", "<n:b>", "<n:c>", "<n:g>"]
NUMBERS = {f'"{text}"{INTEGER}': int(text) for text in ("1", "01", "2")}
PREDICATES = ["<n:p>", "<n:q>"]
VARIABLES = ["?x", "?y", "?z"]


def agree(one, other):
    return all(other.get(name, term) == term for name, term in one.items())


def join(left, right):
    return [a | b for a in left for b in right if agree(a, b)]


def bindings(pattern, found):
    rows = [[{}]]
    for wanted, term in zip(pattern, found, strict=True):
        rows.append([{wanted: term}] if wanted[0] == "?" else [{}] * (wanted == term))
    return reduce(join, rows)


class Maker:
    def __init__(self, seed):
        self.pick = (rng := random.Random(seed)).choice
        every = list(product(NODES, PREDICATES, [*NODES, *list(NUMBERS)[seed % 2 * 2 :]]))
        self.graphs = ["<n:g>", "<n:h>" if seed % 3 else "_:h"]
        self.data = {graph: rng.sample(every, 9) for graph in ("", *self.graphs)}
        self.data[""].append((self.graphs[1], "<n:p>", "<n:a>"))
        self.made = 0

    def path(self, depth):
        """Means a list of pairs."""
        kind = self.pick("p!" + "^/|+*?" * bool(depth))
        if kind in "p!":
            name = self.pick(PREDICATES)
            return kind.strip("p") + name, lambda g: [
                (s, o) for s, p, o in g if (p == name) == (kind == "p")
            ]
        (one, first), (two, second) = self.path(depth - 1), self.path(depth - 1)
        if kind == "^":
            return f"^({one})", lambda g: [pair[::-1] for pair in first(g)]
        if kind == "|":
            return f"({one}|{two})", lambda g: first(g) + second(g)
        if kind == "/":
            return f"({one}/{two})", lambda g: [
                (a, d) for a, b in first(g) for c, d in second(g) if b == c
            ]

        def repeated(g):
            pairs = set(first(g))
            for _ in range(3 * (kind != "?")):
                pairs |= {(a, d) for a, b in pairs for c, d in pairs if b == c}
            return list(pairs | {(n, n) for t in g for n in t[::2] if kind != "+"})

        return f"({one}){kind}", repeated

    def triple(self):
        start = self.pick(VARIABLES)
        text, pairs = self.path(self.pick([0, 0, 1, 2]))
        end = self.pick(VARIABLES * 3 + ([] if {"*", "?"} & set(text) else [*NODES, *NUMBERS]))
        return f"{start} {text} {end} .", lambda g: [
            row for pair in pairs(g) for row in bindings((start, end), pair)
        ]

    def condition(self):
        """Means true, false, or None for an error."""
        a, b = self.pick(VARIABLES), self.pick(VARIABLES)

        def value(row, name):
            return NUMBERS.get(row[name], row[name])

        def compared(test):
            return lambda g, row: a in row and b in row and test(value(row, a), value(row, b))

        text, inner = self.triple()
        while {"*", "?"} & set(text.split()[1]):  # Substitution gives these another meaning.
            text, inner = self.triple()
        return self.pick(
            [
                (f"!BOUND({a})", lambda g, row: a not in row),
                (f"{a} = {b}", compared(lambda one, two: one == two)),
                (f"{a} != {b}", compared(lambda one, two: one != two)),
                (f"sameTerm({a}, {b})", lambda g, row: row.get(a, 0) == row.get(b)),
                (f"{a} < 2", lambda g, row: NUMBERS.get(row.get(a)) == 1),
                (f"EXISTS {{ {text} }}", lambda g, row: join([row], inner(g))),
                (f"NOT EXISTS {{ {text} }}", lambda g, row: not join([row], inner(g))),
            ]
        )

    def clause(self, depth):
        """Means a function from the solutions so far to the next."""
        kinds = ["triple", "triple", "triple", "values", "bind"]
        kind = self.pick(kinds + ["optional", "minus", "union", "graph", "select"] * bool(depth))
        name, self.made = self.pick(VARIABLES), self.made + 1
        new = f"?v{self.made}"
        if kind == "bind":
            return f"BIND({name} AS {new})", lambda g, rows: [
                row | ({new: row[name]} if name in row else {}) for row in rows
            ]
        if kind == "triple":
            text, means = self.triple()
        elif kind == "values":
            cells = [self.pick([*NODES, *NUMBERS, "UNDEF"]) for _ in range(3)]
            table = [{} if cell == "UNDEF" else {name: cell} for cell in cells]
            text, means = f"VALUES {name} {{ {' '.join(cells)} }}", lambda g: table
        else:
            return getattr(self, kind)(name, new, depth - 1)
        return text, lambda g, rows: join(rows, means(g))

    def optional(self, name, new, depth):
        text, inner, holds = self.unfiltered(depth)

        def means(g, rows):
            right = inner(g)
            found = [[both for both in join([row], right) if holds(g, both)] for row in rows]
            return [each for row, its in zip(rows, found, strict=True) for each in its or [row]]

        return f"OPTIONAL {text}", means

    def minus(self, name, new, depth):
        text, inner = self.group(depth)

        def means(g, rows):
            right = inner(g)
            return [a for a in rows if not any(a.keys() & b and agree(a, b) for b in right)]

        return f"MINUS {text}", means

    def union(self, name, new, depth):
        (one, first), (two, second) = self.group(depth), self.group(depth)
        return f"{one} UNION {two}", lambda g, rows: join(rows, first(g) + second(g))

    def graph(self, name, new, depth):
        (text, inner), name = self.group(depth), self.pick([name, new, new, "<n:g>", "<n:none>"])
        return f"GRAPH {name} {text}", lambda g, rows: join(
            rows,
            [
                row
                for it in self.graphs
                for row in join(bindings([name], [it]), inner(self.data[it]))
            ],
        )

    def select(self, name, new, depth):
        text, inner = self.group(depth)

        def counted(g):
            counts = Counter(row.get(name) for row in inner(g))
            return [
                {new: f'"{count}"{INTEGER}'} | ({name: key} if key else {})
                for key, count in counts.items()
            ]

        text = f"{{ SELECT {name} (COUNT(*) AS {new}) {text} GROUP BY {name} }}"
        return text, lambda g, rows: join(rows, counted(g))

    def unfiltered(self, depth):
        clauses = [self.clause(depth) for _ in range(self.pick([1, 2, 2, 3]))]
        texts, holds = [text for text, _ in clauses], lambda g, row: True
        if self.pick([True, False, False]):
            text, holds = self.condition()
            texts.insert(self.pick([0, len(texts)]), f"FILTER({text})")
        return (
            f"{{ {' '.join(texts)} }}",
            lambda g: reduce(lambda rows, clause: clause[1](g, rows), clauses, [{}]),
            holds,
        )

    def group(self, depth):
        text, inner, holds = self.unfiltered(depth)
        return text, lambda g: [row for row in inner(g) if holds(g, row)]


def load(rdf, maker, path):
    lines = [f"{' '.join(t)} {graph} .\n" for graph, its in maker.data.items() for t in its]
    path.write_text("".join(lines))
    rdf.sparql("DROP ALL")
    rdf.import_files(path)


def bag(rows):
    return Counter(
        frozenset((n, t if t[0] != "_" else "_") for n, t in row.items() if t) for row in rows
    )


def both(rdf, maker, depth):
    text, means = maker.group(depth)
    result = rdf.sparql(f"SELECT * {text}", terms=True)
    names = [f"?{name}" for name in result.columns]
    found = bag(dict(zip(names, row, strict=True)) for row in result.fetchall())
    return text, found, bag(means(maker.data[""]))


@pytest.mark.parametrize("seed", range(6))
def test_random_patterns_mean_what_the_standard_says(rdf, seed, tmp_path):
    load(rdf, maker := Maker(seed), tmp_path / "data.nq")
    for depth in [0, 1, 1, 2] * 15:
        text, found, expected = both(rdf, maker, depth)
        assert found == expected, text


def test_an_exists_sees_only_the_variables_of_its_own_group(run):
    run("INSERT DATA { :a :p :b; :r :c . :c :q :d }")
    for inner, count in [
        ("FILTER EXISTS { ?c :q ?b }", 1),
        ("FILTER NOT EXISTS { ?c :q ?b }", 0),
        ("OPTIONAL { ?c :none ?b } FILTER EXISTS { ?c :q ?b }", 1),
        ("BIND(EXISTS { ?c :q ?b } AS ?e) FILTER(?e)", 1),
    ]:
        assert len(run(f"SELECT * {{ ?a :p ?b {{ ?a :r ?c {inner} }} }}")) == count, inner
    assert run("SELECT ?c { ?a :p ?b OPTIONAL { ?a :r ?c FILTER EXISTS { ?c :q ?b } } }") == [
        (None,)
    ]
    grouped = (
        "SELECT (EXISTS { ?a :r ?z } AS ?e) { ?a :p ?b } GROUP BY ?a HAVING EXISTS { ?a ?y ?z }"
    )
    assert run(grouped) == [(True,)]


def test_a_repeated_path_matches_once_in_each_graph_that_has_its_node(run):
    run("INSERT DATA { :a :q :a . GRAPH :g { :a :p :b . :b :p :a } GRAPH :h { :c :p :c } }")
    for path in [":p*", "(:p*)+", "(:p?)+", "(:p|^:p)+"]:
        assert run(f"SELECT ?g {{ ?z :q ?z GRAPH ?g {{ ?z {path} ?z }} }}") == [("urn:x:g",)], path
