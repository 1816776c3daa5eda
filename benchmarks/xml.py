"""XPath across a collection, with and without an index, against lxml on a folder of files."""

import random

from lxml import etree

import facetdb
from benchmarks.harness import faster, race

CONDITION = "/order[@customer = $who]/item[@price > 50]"
PEER = "lxml on files"


def run(folder, scale):
    count, files = max(100, int(50_000 * scale)), folder / "orders"
    paths = _write_orders(files, count)
    condition, total = etree.XPath(CONDITION), etree.XPath("count(//item)")

    def theirs(n):
        return [path.name for path in paths if condition(etree.parse(path), who=f"c{n}")]

    def load(n):
        return db.import_files(files, "orders", replace=True).records

    def ours(n):
        return orders.find(CONDITION, {"who": f"c{n}"})

    def items(n):
        return sum(total(etree.parse(path)) for path in paths)

    with facetdb.open(folder / "orders.facet") as db:
        orders = db.xml("orders")
        yield _line(f"import {count:,} files", load, lambda n: len(list(map(etree.parse, paths))))
        yield _line("filter, by a scan", ours, theirs)
        text = "SELECT sum(xpath(doc, 'count(//item)')[1]::INTEGER) FROM orders"
        yield _line("count, by xpath() in SQL", lambda n: db.sql(text).fetchone()[0], items)
        query = "count(collection()//item)"
        yield _line("count, by XQuery", lambda n: orders.xquery(query, timeout=None)[0], items)
        orders.create_index("/order/@customer")
        assert orders.explain(CONDITION, {"who": "c0"})
        yield _line("filter, by an index", ours, theirs)


def _line(work, ours, theirs):
    return faster(work, race({"FacetDB": ours, PEER: theirs}, 3, 1), PEER)


def _write_orders(folder, count):
    folder.mkdir()
    rng, paths = random.Random(0), [folder / f"{n:07}.xml" for n in range(count)]
    for path in paths:
        items = "".join(
            f'<item sku="s{rng.randrange(1000)}" price="{rng.randrange(100)}">a thing</item>'
            for _ in range(rng.randint(5, 25))
        )
        path.write_text(f'<order customer="c{rng.randrange(count // 10)}">{items}</order>')
    return paths
