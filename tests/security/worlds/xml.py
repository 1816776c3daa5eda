"""An XML collection that is shown, one that is labelled, and one that is not granted."""

from functools import partial

from tests.security import worlds

NAMES = [f"{number}.xml" for number in range(4)]
HIDDEN = ["cards", "ungranted"]


def build(db, shown, hidden):
    for name in ("notes", *HIDDEN):
        db.xml(name).create_index("/a/@n")
    for _ in range(5):
        db.xml("notes").put(shown.choice(NAMES), f'<a n="{shown.randrange(4)}">plain</a>')
    db.sql("LABEL cards AS 'pci'; LABEL notes AS 'open'")
    db.sql("GRANT SELECT, INSERT, UPDATE, DELETE ON notes, cards TO ana")
    disturb(db, hidden)


def disturb(db, hidden):
    for documents in map(db.xml, HIDDEN):
        for _ in hidden.some(12):
            name = hidden.choice([*NAMES, hidden.text()])
            if hidden.random() < 0.1:
                documents.delete(name)
            else:
                documents.put(name, f'<a n="{hidden.randrange(4)}">{hidden.text()}</a>')


def secrets(db):
    return [db.sql(f"FROM {name} ORDER BY name").fetchall() for name in HIDDEN]


def request(rng):
    name, document = rng.choices(["notes", *HIDDEN], [4, 6, 1])[0], rng.choice(NAMES)
    [ask] = rng.choices([_get, _xpath, _saxon, _sql, _follow, _write], [3, 4, 2, 2, 1, 3])
    return partial(ask, name, document, rng.randrange(4))


def _get(name, document, n, client):
    return client.db.xml(name).get(document), list(client.db.xml(name).names())


def _xpath(name, document, n, client):
    documents, condition = client.db.xml(name), "/a[@n >= $n]"
    return [
        ask(condition, {"n": n}) for ask in (documents.find, documents.xpath, documents.explain)
    ]


def _saxon(name, document, n, client):
    texts = [
        f"collection('{name}'), generate-id(<a/>)",
        f"doc-available('/{name}/{document}'), uri-collection()",
        f"try {{ doc('/{name}/{document}') }} catch * {{ $err:description }}",
    ]
    if n < len(texts):
        return client.db.xml("notes").xquery(texts[n])
    copy = f"<xsl:copy-of select=\"collection('{name}')\"/>"
    sheet = f'<a xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xsl:version="3.0">{copy}</a>'
    return client.db.xml("notes").xslt(sheet, document=document)


def _sql(name, document, n, client):
    texts = [
        f"SELECT name, xpath(doc, '/a/text()') FROM {name} ORDER BY ALL",
        f"SELECT count(*) FROM {name} WHERE xpath_exists(doc, '/a/@n > 1')",
        f"SELECT doc FROM {name} WHERE name = '{document}'",
        f"EXPLAIN FROM {name} WHERE name = '{document}'",
    ]
    return worlds.sql(client, texts[n], served=n == 0)


def _follow(name, document, n, client):
    if n < 2:
        return client.db.info().containers
    return worlds.changes(client, name)


def _write(name, document, n, client):
    documents = client.db.xml(name)
    return documents.put(document, f'<a n="{n}"/>') if n else documents.delete(document)
