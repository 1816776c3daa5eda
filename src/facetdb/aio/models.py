"""Wide tables, the graph, buckets and XML: every call is awaited, and every iterator is async."""

# mypy refuses a method with **options as a Concatenate, since its self has a name.
# mypy: disable-error-code="arg-type"

from __future__ import annotations

from typing import Self

from facetdb.aio.wrapping import Shown, Wrapper, awaited, prompt, streamed
from facetdb.models.buckets.bucket import Bucket
from facetdb.models.graph.graph import Graph
from facetdb.models.wide.batch import Batch
from facetdb.models.wide.table import WideTable
from facetdb.models.xml.collection import XmlCollection


class AsyncBatch(Wrapper[Batch]):
    """Each mutation is awaited, since it may fill the batch and send it."""

    delete = awaited(Batch.delete)
    delete_version = awaited(Batch.delete_version)
    put = awaited(Batch.put)
    send = awaited(Batch.send)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        await self._threads.call(lambda: self._plain.__exit__(kind))


class AsyncWideTable(Wrapper[WideTable]):
    name = Shown[str]()
    namespace = Shown[str]()

    batch = prompt(WideTable.batch, AsyncBatch)
    row_pages = streamed(WideTable.row_pages)
    scan = streamed(WideTable.scan)

    add_family = awaited(WideTable.add_family)
    alter_family = awaited(WideTable.alter_family)
    append = awaited(WideTable.append)
    cells = awaited(WideTable.cells)
    check_and_delete = awaited(WideTable.check_and_delete)
    check_and_mutate = awaited(WideTable.check_and_mutate)
    check_and_put = awaited(WideTable.check_and_put)
    counter_dec = awaited(WideTable.counter_dec)
    counter_get = awaited(WideTable.counter_get)
    counter_inc = awaited(WideTable.counter_inc)
    counter_set = awaited(WideTable.counter_set)
    create = awaited(WideTable.create)
    delete = awaited(WideTable.delete)
    delete_version = awaited(WideTable.delete_version)
    drop = awaited(WideTable.drop)
    drop_family = awaited(WideTable.drop_family)
    families = awaited(WideTable.families)
    mutate_row = awaited(WideTable.mutate_row)
    put = awaited(WideTable.put)
    regions = awaited(WideTable.regions)
    row = awaited(WideTable.row)
    rows = awaited(WideTable.rows)


class AsyncGraph(Wrapper[Graph]):
    edges = streamed(Graph.edges)
    nodes = streamed(Graph.nodes)

    add_edge = awaited(Graph.add_edge)
    add_node = awaited(Graph.add_node)
    all_shortest_paths = awaited(Graph.all_shortest_paths)
    centrality = awaited(Graph.centrality)
    components = awaited(Graph.components)
    create_index = awaited(Graph.create_index)
    degree = awaited(Graph.degree)
    delete_edge = awaited(Graph.delete_edge)
    delete_node = awaited(Graph.delete_node)
    drop_index = awaited(Graph.drop_index)
    edge = awaited(Graph.edge)
    edge_types = awaited(Graph.edge_types)
    find_node = awaited(Graph.find_node)
    labels = awaited(Graph.labels)
    neighbors = awaited(Graph.neighbors)
    node = awaited(Graph.node)
    pagerank = awaited(Graph.pagerank)
    shortest_path = awaited(Graph.shortest_path)
    similar = awaited(Graph.similar)
    update_edge = awaited(Graph.update_edge)
    update_node = awaited(Graph.update_node)


class AsyncBucket(Wrapper[Bucket]):
    name = Shown[str]()
    namespace = Shown[str]()

    keys = streamed(Bucket.keys)

    delete = awaited(Bucket.delete)
    get = awaited(Bucket.get)
    merged = awaited(Bucket.merged)
    put = awaited(Bucket.put)
    put_many = awaited(Bucket.put_many)
    update = awaited(Bucket.update)


class AsyncXmlCollection(Wrapper[XmlCollection]):
    names = streamed(XmlCollection.names)

    create = awaited(XmlCollection.create)
    create_index = awaited(XmlCollection.create_index)
    delete = awaited(XmlCollection.delete)
    drop = awaited(XmlCollection.drop)
    drop_index = awaited(XmlCollection.drop_index)
    explain = awaited(XmlCollection.explain)
    find = awaited(XmlCollection.find)
    get = awaited(XmlCollection.get)
    put = awaited(XmlCollection.put)
    xpath = awaited(XmlCollection.xpath)
    xquery = awaited(XmlCollection.xquery)
    xslt = awaited(XmlCollection.xslt)
