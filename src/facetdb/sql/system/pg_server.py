"""The relations of `pg_catalog` that describe the server, and those that list what it lacks."""

from __future__ import annotations

from facetdb.sql.oids import TYPES, PostgresType
from facetdb.sql.settings import SETTINGS
from facetdb.sql.system import roles
from facetdb.sql.system.inventory import Listing
from facetdb.sql.system.relations import Rows, relation, vacant

DATABASE = 5
_DEFAULT_COLLATION = 100


def storage(kind: PostgresType) -> str:
    return "m" if kind.name == "numeric" else "x" if kind.size == -1 else "p"


def collation(kind: PostgresType) -> int:
    return _DEFAULT_COLLATION if TYPES.get(kind.element, kind).category == "S" else 0


@relation(
    "pg_type",
    """oid:oid typname typnamespace:oid=11 typowner:oid=10 typlen:int2 typbyval:bool typtype
    typcategory typispreferred=false typisdefined=true typdelim=, typrelid:oid=0 typsubscript=-
    typelem:oid typarray:oid typinput typoutput typreceive typsend typmodin=- typmodout=-
    typanalyze=- typalign=i typstorage typnotnull=false typbasetype:oid=0 typtypmod=-1 typndims=0
    typcollation:oid typdefaultbin=null typdefault=null typacl:text[]=null""",
    oid=1247,
)
def _types(listing: Listing) -> Rows:
    for each in TYPES.values():
        stem = "array_" if each.element else each.name
        yield (
            *(each.oid, each.name, each.size, 0 < each.size <= 8),
            *("p" if each.category in "PX" else "b", each.category, each.element, each.array),
            *(stem + way for way in ("in", "out", "recv", "send")),
            *(storage(each), collation(each)),
        )


@relation(
    "pg_database",
    """oid:oid datname datdba:oid=10 encoding=6 datlocprovider=c datistemplate=false
    datallowconn=true datconnlimit=-1 datfrozenxid:oid=0 datminmxid:oid=0 dattablespace:oid=1663
    datcollate=C datctype=C.UTF-8 daticulocale=null datcollversion=null datacl:text[]=null""",
    oid=1262,
)
def _databases(listing: Listing) -> Rows:
    return [(DATABASE, listing.database)]


@relation(
    "pg_settings",
    """name setting unit=null category=null short_desc=null extra_desc=null context vartype=string
    source=default min_val=null max_val=null enumvals:text[]=null boot_val reset_val
    sourcefile=null sourceline:int=null pending_restart=false""",
    lasting=False,
)
def _settings(listing: Listing) -> Rows:
    for key, each in SETTINGS.items():
        value, scope = listing.context.setting(key), "user" if each.read else "internal"
        yield each.name, value, scope, each.default, each.default


@relation(
    "pg_stat_activity",
    """datid:oid datname pid:int usesysid:oid usename application_name client_addr=null
    backend_start:timestamptz=null xact_start:timestamptz=null query_start:timestamptz=null
    wait_event_type=null wait_event=null state=active query=null""",
    lasting=False,
)
def _activity(listing: Listing) -> Rows:
    """Only the session that asks."""
    client = listing.context.client
    return [
        (
            DATABASE,
            listing.database,
            client.number,
            roles.named(listing, listing.user).oid,
            listing.user,
            client.settings["application_name"],
        )
    ]


@relation(
    "pg_collation",
    """oid:oid collname collnamespace:oid=11 collowner:oid=10 collprovider collisdeterministic=true
    collencoding=-1 collcollate=C collctype=C colliculocale=null collversion=null""",
    oid=3456,
)
def _collations(listing: Listing) -> Rows:
    return [(_DEFAULT_COLLATION, "default", "d"), (950, "C", "c"), (951, "POSIX", "c")]


@relation(
    "pg_tablespace",
    "oid:oid spcname spcowner:oid=10 spcacl:text[]=null spcoptions:text[]=null",
    oid=1213,
)
def _tablespaces(listing: Listing) -> Rows:
    return [(1663, "pg_default")]


_VACANT = {
    ("pg_cast", 2605): "oid:oid castsource:oid casttarget:oid castfunc:oid castcontext castmethod",
    ("pg_enum", 3501): "oid:oid enumtypid:oid enumsortorder:real enumlabel",
    ("pg_event_trigger", 3466): "oid:oid evtname evtevent evtowner:oid evtfoid:oid evtenabled",
    ("pg_extension", 3079): """oid:oid extname extowner:oid extnamespace:oid extrelocatable:bool
        extversion extconfig:oid[] extcondition:text[]""",
    ("pg_foreign_server", 1417): "oid:oid srvname srvowner:oid srvfdw:oid srvoptions:text[]",
    ("pg_foreign_table", 3118): "ftrelid:oid ftserver:oid ftoptions:text[]",
    ("pg_inherits", 2611): "inhrelid:oid inhparent:oid inhseqno:int inhdetachpending:bool",
    ("pg_language", 2612): "oid:oid lanname lanowner:oid lanispl:bool lanpltrusted:bool",
    ("pg_locks", 0): "locktype database:oid relation:oid objid:oid pid:int mode granted:bool",
    ("pg_matviews", 0): """schemaname matviewname matviewowner tablespace hasindexes:bool
        ispopulated:bool definition""",
    ("pg_opclass", 2616): """oid:oid opcmethod:oid opcname opcnamespace:oid opcowner:oid
        opcfamily:oid opcintype:oid opcdefault:bool opckeytype:oid""",
    ("pg_partitioned_table", 3350): "partrelid:oid partstrat partnatts:int2 partattrs:int2[]",
    ("pg_policy", 3256): """oid:oid polname polrelid:oid polcmd polpermissive:bool polroles:oid[]
        polqual polwithcheck""",
    ("pg_proc", 1255): """oid:oid proname pronamespace:oid proowner:oid prolang:oid prokind
        prosecdef:bool proisstrict:bool proretset:bool provolatile proparallel pronargs:int2
        prorettype:oid proargtypes:oid[] proallargtypes:oid[] proargmodes:text[]
        proargnames:text[] prosrc proacl:text[]""",
    ("pg_publication", 6104): """oid:oid pubname pubowner:oid puballtables:bool pubinsert:bool
        pubupdate:bool pubdelete:bool pubtruncate:bool pubviaroot:bool""",
    ("pg_publication_namespace", 6237): "oid:oid pnpubid:oid pnnspid:oid",
    ("pg_publication_rel", 6106): "oid:oid prpubid:oid prrelid:oid prqual prattrs:int2[]",
    ("pg_range", 3541): """rngtypid:oid rngsubtype:oid rngmultitypid:oid rngcollation:oid
        rngsubopc:oid rngcanonical rngsubdiff""",
    ("pg_rewrite", 2618): "oid:oid rulename ev_class:oid ev_type ev_enabled is_instead:bool",
    ("pg_shdescription", 2396): "objoid:oid classoid:oid description",
    ("pg_statistic_ext", 3381): """oid:oid stxrelid:oid stxname stxnamespace:oid stxowner:oid
        stxstattarget:int stxkeys:int2[] stxkind:text[] stxexprs""",
    ("pg_trigger", 2620): """oid:oid tgrelid:oid tgparentid:oid tgname tgfoid:oid tgtype:int2
        tgenabled tgisinternal:bool tgconstrrelid:oid tgconstrindid:oid tgconstraint:oid
        tgdeferrable:bool tginitdeferred:bool""",
}
for (_name, _oid), _columns in _VACANT.items():
    vacant(_name, _columns, oid=_oid)
