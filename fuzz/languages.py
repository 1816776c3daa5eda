"""The query languages, as far as they go without a database, and the patterns within them."""

from facetdb.core import patterns as java_patterns
from facetdb.core.security import labels
from facetdb.languages import mongosh, scripts, secrets
from facetdb.languages.table import AUTO, LANGUAGES
from facetdb.models.keys import patterns as globs
from facetdb.server import discretion
from fuzz.table import chosen, target, text, typed


@target(
    "models/graph/cypher/syntax/* models/graph/cypher/checking/*.py",
    "MATCH p = (a:A|!B {k: $k})-[r:R*1..2]->(b) WHERE NOT a.x IN [1, -0x2] RETURN a.y AS y LIMIT 1",
    "UNWIND [x IN [1.5e3] WHERE x > 1 | x] AS n RETURN CASE WHEN n IS NULL THEN 'a\\u0041' END",
    "MERGE (a:`A`) ON CREATE SET a += {b: abs(1)} WITH a CALL { RETURN 1 AS c } DELETE a /* d */",
    "MATCH (a) WHERE EXISTS { (a)--() } RETURN a {.b}, [(a)--(c) | c][0]",
    "CREATE CONSTRAINT c IF NOT EXISTS FOR (a:A) REQUIRE (a.b, a.c) IS UNIQUE",
    "FOREACH (x IN [1] | CREATE (:A))",
)
def _cypher(data):
    from facetdb.models.graph.cypher import statements

    statements.prepare(typed(data))


@target(
    "models/wide/cql/syntax/* models/wide/cql/statements.py",
    'SELECT cast(a AS int), f(-b) + 1 AS "c" FROM k.t WHERE (a, b) IN ((1, ?)) AND c = :d LIMIT 1',
    "INSERT INTO t (a, b) VALUES ({1: [0x00, 'a''']}, (int) 1h2m) IF NOT EXISTS USING TTL 1 -- c",
    "BEGIN BATCH UPDATE t SET m[1] = $$a$$ WHERE k = 1.5e3 IF a.b != null; APPLY BATCH /* c */",
    "CREATE TABLE t (a frozen<list<int>>, PRIMARY KEY ((a), b)) WITH caching = {'keys': 'ALL'}",
)
def _cql(data):
    from facetdb.models.wide.cql import statements

    statements.prepare(typed(data), "main")


@target(
    "sql/syntax/*.py models/tables/language/*.py",
    "SELECT a, -1.5 FROM s.t WHERE NOT (a = 'b''' OR c IN (1, 2)) ORDER BY a LIMIT 1",
    "WITH w AS (SELECT E'\\n') INSERT INTO t (a) VALUES ($1) ON CONFLICT (a) DO UPDATE SET a = 1",
    'CREATE TABLE t (a numeric(5, 2)[] DEFAULT abs(1), "b" STRUCT(c int), CHECK (a::int > 0))',
    "ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES u ON DELETE CASCADE; /* c */ FETCH 1 FROM c",
    "PREPARE p (int) AS UPDATE t SET a = CASE WHEN b THEN $$c$$ END WHERE k = ? RETURNING *",
    "GRANT SELECT ON t TO a; SET a = 1; EXPLAIN DELETE FROM t; COPY t (a) TO STDOUT (HEADER 1)",
    "CREATE SEQUENCE s START 1; CREATE USER a PASSWORD 'b'; DECLARE c CURSOR FOR VALUES (1)",
)
def _sql(data):
    from facetdb.sql import syntax

    syntax.parse(typed(data), folds=len(data) % 2 == 0)


@target(
    "sql/hive/lexer.py sql/hive/types.py sql/hive/syntax/*.py",
    "CREATE TABLE t (a map<int, array<char(1)>>) CLUSTERED BY (a) INTO 2 BUCKETS STORED AS ORC",
    "CREATE TABLE `t` (a int) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\001' LOCATION \"a\"",
    "FROM s INSERT OVERWRITE TABLE t PARTITION (p = 1) SELECT a; SET a.b=1; /* c */ SHOW TABLES",
    "ALTER TABLE t ADD PARTITION (p = 'a'); EXPLAIN LOAD DATA INPATH 'a' INTO TABLE t",
    "PREPARE p AS SELECT 1; GRANT SELECT ON DATABASE a TO USER b",
)
def _hive(data):
    from facetdb.sql import syntax

    syntax.parse(typed(data), dialect="hive")


@target(
    "sql/hive/queries/parsing.py sql/hive/queries/phrases.py sql/hive/queries/literals.py",
    "WITH w AS (SELECT -1Y, 1.5BD) SELECT a[0].b FROM w LATERAL VIEW explode(a) e AS x LIMIT 1",
    "SELECT sum(a) OVER (ORDER BY b ROWS 1 PRECEDING) FROM t TABLESAMPLE (BUCKET 1 OUT OF 2)",
    "SELECT CAST(a AS array<int>), INTERVAL '1' DAY FROM (SELECT 1) t GROUP BY CUBE (a, b)",
    "SELECT TRANSFORM (a) USING 'cat' AS b FROM t JOIN u ON NOT a <=> DATE '2020-01-02'",
)
def _hive_queries(data):
    from facetdb.sql.hive import queries

    queries.tables_in(text(data))


@target(
    "models/rdf/sparql/syntax/*.py",
    "PREFIX : <a:> SELECT (COUNT(*) AS ?n) { ?s :p/^:q* [ :r (1 'a'@en) ] } GROUP BY ?s LIMIT 1",
    "ASK { OPTIONAL { ?s a ?o } FILTER (!BOUND(?s) || -?o + 1.5e0 IN (STR('\\u0041'))) } # c",
    "BASE <http://a/b> CONSTRUCT { _:b <../p> ?o } { GRAPH ?g { VALUES ?o { '1'^^<t> } } }",
    'DELETE { ?s ?p """a""" } WHERE { { ?s ?p ?o } UNION { BIND (1 AS ?s) } }; CLEAR ALL',
)
def _sparql(data):
    from facetdb.models.rdf.sparql.syntax import requests, texts

    request = requests.parse(typed(data), {})
    if isinstance(request, requests.Query):
        request.written(
            texts.Facts(True, True, True, True, frozenset([True, False]), lambda: ["<a:g>"])
        )


@target(
    "languages/mongosh.py",
    "db.c.find({a: [-1.5e3, 0x1f, /a[/]/i], 'b': \"\\u{41}\\n\"}) /* c */ .limit(1); // d",
    "db['c'].f(new Date(1), ISODate('2020-01-02'), NumberLong('1'), BinData(0, 'AA=='))",
    "db.f(Timestamp(1, 2), NumberDecimal('1.5'), Code('a', {}), RegExp('a', 'i'), Double(1))",
)
def _mongosh(data):
    mongosh.parse(typed(data))


@target(
    "languages/scripts.py languages/guessing.py languages/endings.py languages/table.py",
    "auto SELECT 'a' /* b */ FROM \"t\"; -- c\nGET k\nBEGIN\ndb.c.find({})\n  .limit(1)\n\\cql\n",
    "auto MATCH (`a`) RETURN $$b$$\nSET a 1\nBEGIN BATCH DELETE FROM t; APPLY BATCH; // c",
    "sparql PREFIX a: <b> INSERT DATA { '''c''' }; CLEAR ALL # d",
    "mongo db.c.f(/a[b]/, 'c').\ng() /* d */",
    "hive SELECT `a`, 'b\\'' FROM t;",
)
def _scripts(data):
    language, rest = chosen([AUTO, *LANGUAGES], data)
    script, end = typed(rest), 0
    for statement in scripts.statements(script, language):
        assert statement.start >= end
        assert script.startswith(statement.text, statement.start)
        end = statement.start + len(statement.text)
    secrets.has_secret(script)
    if language != AUTO:
        discretion.outline((language, script))


@target("core/security/labels.py", 'a&(b|"c\\"d")&e.f')
def _labels(data):
    """More tokens never show less, and brackets change nothing."""
    label = typed(data)
    few, more = labels.satisfied(label, {"a"}), labels.satisfied(label, {"a", "b", "e.f"})
    assert few <= more
    assert not label or labels.satisfied(f"({label})", {"a"}) == few


@target("models/keys/patterns.py", "a*[^b-c\\]]?\\**d abxd*d")
def _globs(data):
    pattern, _, name = data.partition(b" ")
    globs.sieve(pattern)(name[:1000])
    assert globs.sieve(b"".join(b"\\%c" % byte for byte in name))(name)


_PATTERNS = r"^(?i)(?<n>a|[^b-c\d[:alpha:]])+?\1{1,2}(?=\x41)\Qa\E$", r"(?x) \p{L} (?#a) (?>b*) # c"


@target("models/documents/language/pcre.py models/documents/language/patterns.py", *_PATTERNS)
def _pcre(data):
    from facetdb.models.documents.language import patterns, scope

    class Unmetered(scope.Run):
        def spend(self, steps):
            pass

    run = Unmetered(None, seconds=0)
    patterns.searching(patterns.from_options(text(data), ""), scope.Scope(run, "main"))("ab\n")


@target("core/patterns.py", *_PATTERNS)
def _java_patterns(data):
    java_patterns.java(text(data))


@target(
    "models/wide/filters/*.py",
    "(PrefixFilter('a''') OR SKIP ValueFilter(>=, 'binary:b')) AND PageFilter(1)",
    "SingleColumnValueFilter('f', 'q', =, 'regexstring:a+', true, false)",
)
def _wide_filters(data):
    from facetdb.models.wide.filters.syntax import compile_filter

    compile_filter(data, None)


@target(
    "models/xml/paths.py models/xml/lexing.py",
    "/a//b[@c = 'd' and not(e/text() > -1.5)] | (f)[$v]",
    'for $a in <a b="{1}">{(: c :) "d"}<![CDATA[e]]><!-- f --></a> return ``[`{$a}`]``',
)
def _xpath(data):
    from facetdb.models.xml import lexing, paths

    list(lexing.words(text(data), lexing.CODE))
    paths.need(text(data), {}, {"v": 1}, filters=True)
