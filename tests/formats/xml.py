"""XML documents in two encodings, with an index that has terms of text and of numbers."""

OLD = '<?xml version="1.0" encoding="latin1"?>\r\n<a xmlns="urn:a"><b>é</b></a>'.encode("latin-1")
WIDE = '<!-- kept --><a xmlns="urn:a"><b>1.50</b></a>'.encode("utf-16")
PREFIXES = {"p": "urn:a"}


def build(db, folder):
    documents = db.xml("documents", "shop")
    documents.put("old/é.xml", OLD)
    documents.put("wide.xml", WIDE)
    documents.create_index("//a:b", namespaces={"a": "urn:a"}, name="by b")


def verify(db, folder):
    documents = db.xml("documents", "shop")
    assert list(map(documents.get, documents.names())) == [OLD, WIDE]
    for condition, name in {"/p:a/p:b = 'é'": "old/é.xml", "//p:b > 1": "wide.xml"}.items():
        assert documents.explain(condition, namespaces=PREFIXES) == ["by b"]
        assert documents.find(condition, namespaces=PREFIXES) == [name]
    assert documents.delete("wide.xml")
