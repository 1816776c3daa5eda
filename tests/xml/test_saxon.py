"""XQuery and XSLT over stored documents."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

import facetdb
from facetdb.models.xml import programs
from tests.security.users import user

FN = "http://www.w3.org/2005/xpath-functions"
XSL = 'xmlns:xsl="http://www.w3.org/1999/XSL/Transform"'


def stylesheet(body, top=""):
    head = f'<xsl:stylesheet {XSL} version="3.0"><xsl:output omit-xml-declaration="yes"/>{top}'
    return f'{head}<xsl:template match="/">{body}</xsl:template></xsl:stylesheet>'


@pytest.fixture(scope="module")
def db(new_db):
    with new_db() as db:
        db.xml("docs").put("a", '<!DOCTYPE a [<!ATTLIST a to CDATA "sub/é 1%">]><a>1</a>')
        db.xml("docs").put("sub/é 1%", '<b to="../a">2</b>')
        db.xml("people", "shop").put("ana", "<p>Ana</p>")
        yield db


@pytest.mark.parametrize(
    ("query", "items"),
    [
        ("collection() ! string()", ["1", "2"]),
        ("collection()[1] is fn:doc('a'), uri-collection()[2] ! doc(.)/*/name()", [True, "b"]),
        ("doc('sub/é 1%25') ! document-uri()", ["facetdb:/docs/sub/%C3%A9%201%25"]),
        ("string(collection('shop.' || 'people'))", ["Ana"]),
        ("('/shop.people/ana', 'b', '/no/a') ! doc-available(.)", [True, False, False]),
        ("try { string(doc('/shop.people/ana')) } catch * { 0 }", ["Ana"]),
        ("try { doc('b') } catch err:FODC0002 { 0 }", [0]),
        ("'a' => doc() => string(), for-each('a', doc#1)/a/@to", ["1", "sub/é 1%"]),
        ("declare namespace x = 'a;'; declare variable $d := doc('a'); $d + 1", [2.0]),
        ("'doc(1)', (: it's (: doc( :) :) ``[doc(`{doc('a')}`)]``", ["doc(1)", "doc(1)"]),
        ("<x y=\"doc({doc('a')})\">it's; doc({doc('a') + 1})<z/>{{doc(}}</x>, doc('a') + 0",
         ['<x y="doc(1)">it\'s; doc(2)<z/>{doc(}</x>', 1.0]),
        ("<x><![CDATA[{doc(]]><!--{doc(--></x>", ["<x>{doc(<!--{doc(--></x>"]),
        ("let $doc := 0 return $doc <count(collection())", [True]),
        ("map {1: <x>it's doc(1)</x>}?1, doc('a')/<y>doc(</y>, 2 * <z t='doc(1)'>1</z>",
         ["<x>it's doc(1)</x>", "<y>doc(</y>", 2.0]),
        ("doc('a')[in<a or case<a], typeswitch (1) case item()* return <x>'</x> default return 0,"
         "doc (: here :) ('a') + 0", ["<x>'</x>", 1.0]),
        (f"declare namespace f = '{FN}'; f:doc-available('a'), Q{{{FN}}}doc-available('a')",
         [True, True]),
        ("declare default function namespace 'urn:m'; declare function doc($n) { 5 };"
         "doc('a') + fn:doc('a'), map {'doc': [7]}?doc(1)", [6.0, 7]),
        ("xquery version '3.1'; declare context item := doc('a'); /a + 0", [1.0]),
        ("document { <doc/> }/doc, ()", ["<doc/>"]),
        ("map {1: [(), (1.10, 1e0)]}, 10000000000000000000001",
         [{1: [None, [Decimal("1.1"), 1.0]]}, 10**22 + 1]),
    ],
)  # fmt: skip
def test_queries(db, query, items):
    assert db.xml("docs").xquery(query) == items


def test_variables_keep_their_types_and_stay_data(db):
    values = ["') , doc('😀", 2**70, 0.5, float("-inf"), Decimal("0.001"), False, {"k": [1, 2]}]
    query = "declare variable $v external; declare variable $t external; $v, year-from-dateTime($t)"
    given = {"v": values, "t": datetime(2024, 1, 2, tzinfo=UTC)}
    assert repr(db.xml("docs").xquery(query, given)) == repr([*values, 2024])
    assert db.xml("docs").xquery("/a + 1", document="a") == [2]
    with pytest.raises(facetdb.NotFound, match="no document named b"):
        db.xml("docs").xquery(".", document="b")


@pytest.mark.parametrize(
    ("body", "output"),
    [
        ('<o n="doc({count(collection())})">doc({.})</o>', '<o n="doc(2)">doc({.})</o>'),
        ("<o xsl:expand-text='yes'><i/>é{doc('/shop.people/ana')}</o>", "<o><i/>éAna</o>"),
        ('<xsl:value-of select="document(collection()/b/@to) is ."/>', "true"),
        ("<xsl:value-of select=\"document('ana', doc('/shop.people/ana'))\"/>", "Ana"),
        ("<xsl:value-of select=\"document('')/*/xsl:param/@name\"/>", "p"),
        (f"<xsl:value-of xmlns:f='{FN}' select=\"f:doc-available('a')\"/>", "true"),
        ('<xsl:value-of select="$p"/><xsl:apply-templates/>', "1 2found"),
    ],
)
def test_stylesheets(db, body, output):
    top = '<xsl:param name="p"/>'
    if "apply" in body:
        top += "<xsl:template match=\"a[doc('/shop.people/ana')]\">found</xsl:template>"
    assert db.xml("docs").xslt(stylesheet(body, top), {"p": [1, 2]}, document="a") == output


def test_space_is_stripped_from_every_document(db):
    db.xml("spaced").put("a", "<a> <b> </b> </a>")
    top = '<xsl:strip-space elements="a"/><xsl:variable name="all" select="//text()"/>'
    counts = "count($all), count(//text()), count(collection()//text()), doc('a') is ."
    for select, output in {
        counts: "1 1 1 true",
        "count($all), count($all | //text())": "1 1",
    }.items():
        sheet = stylesheet(f'<xsl:value-of select="{select}"/>', top)
        assert db.xml("spaced").xslt(sheet, document="a") == output
    db.xml("spaced").drop()


def test_a_stylesheet_needs_no_document(db):
    top = '<xsl:template name="xsl:initial-template"><xsl:copy-of select="doc(\'a\')/a/text()"/>'
    assert db.xml("docs").xslt(stylesheet("", f"{top}</xsl:template>").encode("utf-16")) == "1"


def test_a_document_past_the_limits_of_javas_parser(db):
    attributes = " ".join(f'a{n}=""' for n in range(300))
    inside = f"<{'b' * 2000} {attributes}>{'&amp;' * 150_000}</{'b' * 2000}>"
    db.xml("large").put("a", "<a>" * 250 + inside + "</a>" * 250)
    found = db.xml("large").xquery("count(//*), count(//@*), string-length()", document="a")
    assert found == [251, 300, 150_000]
    db.xml("large").drop()


def test_what_cannot_be_carried_over_is_refused(db):
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    for query, value, said in [
        ("map {1: $v, true(): $v}", 1, "equal in Python"),
        ("true#0", 1, "a function cannot"),
        ("$v", "\x00", "XML cannot hold"),
        ("parse-xml($v)", f'<!DOCTYPE a [<!ENTITY e0 "ha">{laughs}]><a>&e12;</a>', "expansions"),
        ("(" * 20_000 + "1" + ")" * 20_000, 1, "too deep"),
    ]:
        with pytest.raises(facetdb.Error, match=said):
            db.xml("docs").xquery(f"declare variable $v external; {query}", {"v": value})


def test_an_error_has_its_line(db):
    with pytest.raises(facetdb.QueryError, match=r"line 3: FOAR0001"):
        db.xml("docs").xquery("doc('a'),\n\n1 idiv (count(collection()) - 2)")
    with pytest.raises(facetdb.QueryError, match="stylesheet is malformed at line 2"):
        db.xml("docs").xslt("<a>\n</b>")
    for body, said in {
        '<o\na="1"\n/>\n<xsl:valu/>': "line 4: XTSE0010",
        '<xsl:message terminate="yes">Too dear</xsl:message>': "at line 1: Too dear$",
    }.items():
        with pytest.raises(facetdb.QueryError, match=said):
            db.xml("docs").xslt(stylesheet(body), document="a")
    with pytest.raises(facetdb.QueryError, match=r"^XQuery: FODC0002 nothing stored .* be read$"):
        db.xml("docs").xquery("doc('a') is doc('b')")


def test_what_is_not_granted_does_not_exist(db):
    docs = user(db, "SELECT ON docs").xml("docs")
    assert docs.xquery("doc-available('/shop.people/ana'), count(collection())") == [False, 2]
    with pytest.raises(facetdb.QueryError, match=r"nothing stored is named shop\.people"):
        docs.xquery("collection('shop.people')")


def test_a_missing_extra_is_named(db, monkeypatch):
    monkeypatch.setattr(programs, "find_spec", lambda name: None)
    with pytest.raises(facetdb.Unsupported, match=r"facetdb\[xml\]"):
        db.xml("docs").xquery("1")
