"""The Bigtable paper's table of the web: versions of pages, and the links that lead to them.

    python examples/webtable.py

A row's key is its address with the host reversed, so that the pages of a domain lie together.
`contents:` keeps the last three crawls. `anchor:<source>` holds the text of each inbound link.
"""

import re
from urllib.parse import urljoin, urlsplit

import facetdb

DAY = 86_400_000
CRAWLS = [
    (1, "https://www.example.org/", "<h1>Coming soon</h1>"),
    (1, "https://blog.example.org/", '<a href="//www.example.org/tea">a first cup</a>'),
    (2, "https://www.example.org/", "<h1>Closed</h1>"),
    (2, "https://news.example.com/", '<a href="//www.example.org/tea">good tea</a>'),
    (3, "https://www.example.org/", "<h1>Tea, reopened</h1>"),
    (3, "https://www.example.org/tea", "<h1>Teas</h1>"),
    (4, "https://www.example.org/", '<h1>Tea and cups</h1> <a href="/tea">our teas</a>'),
    (4, "https://blog.example.org/", '<a href="//www.example.org/">home</a>'),
]

MOST_LINKED = """
    SELECT "row", count(*) AS links, string_agg(value, ', ' ORDER BY value)
    FROM webtable WHERE family = 'anchor' GROUP BY "row" ORDER BY links DESC"""
CHANGED = """
    SELECT "row", count(DISTINCT value) AS versions
    FROM webtable WHERE family = 'contents' GROUP BY "row" HAVING versions > 1
    ORDER BY versions DESC"""


def row_key(url):
    parts = urlsplit(url)
    return ".".join(reversed(parts.hostname.split("."))) + parts.path


def links(url, html):
    found = re.findall(r'<a href="(.*?)">(.*?)</a>', html)
    return {row_key(urljoin(url, target)): text for target, text in found}


def title(html):
    return re.search(r"<h1>(.*?)</h1>", html.decode())[1]


def store(db, day, url, html):
    """The page and its links change together, though the links are in other pages' rows."""
    key = row_key(url)
    with db.transaction() as tx, tx.wide("webtable").batch(timestamp=day * DAY) as batch:
        previous = tx.wide("webtable").row(key, ["contents"]).get(b"contents:", b"")
        for target in links(url, previous.decode()):
            batch.delete(target, [f"anchor:{key}"])
        for target, text in links(url, html).items():
            batch.put(target, {f"anchor:{key}": text})
        batch.put(key, {"contents:": html})


def main(db):
    families = {"contents": {"max_versions": 3}, "anchor": {"max_versions": 1}}
    web = db.create_wide("webtable", families)
    for crawl in CRAWLS:
        store(db, *crawl)

    pages = web.scan(row_prefix="org.example.", columns=["contents"], filter="KeyOnlyFilter()")
    print("Pages of example.org:", [key.decode() for key, _ in pages])
    home = row_key("https://www.example.org/")
    print("The home page on days 4, 3 and 2:", list(map(title, web.cells(home, "contents:"))))
    print("The home page as of day 2:", title(web.row(home, timestamp=3 * DAY)[b"contents:"]))

    anchors = web.row(home + "tea", ["anchor"], filter="ColumnPrefixFilter('org.example.')")
    inbound = {name.decode().partition(":")[2]: text.decode() for name, text in anchors.items()}
    print("Links to the tea page from example.org:", inbound)
    print("Most linked, from SQL:", db.sql(MOST_LINKED).fetchall())
    print("Pages that changed, from SQL:", db.sql(CHANGED).fetchall())


if __name__ == "__main__":
    with facetdb.open(":memory:") as opened:
        main(opened)
