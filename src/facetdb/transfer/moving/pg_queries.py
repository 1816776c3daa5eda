"""What is asked of a PostgreSQL source's catalog, from version 12 on."""

BY_CODE_POINT = "FacetDB orders text by code point"

SETTINGS = """
    SET LOCAL search_path = public; SET LOCAL DateStyle = ISO; SET LOCAL TimeZone = UTC;
    SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
    SET LOCAL bytea_output = hex; SET LOCAL standard_conforming_strings = on;
    SET LOCAL row_security = off; SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL synchronize_seqscans = off"""

_OURS = """EXISTS (
    SELECT FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relnamespace = n.oid AND c.relname = 'facetdb' AND a.attname = 'trimmed')"""
IS_OURS = f"SELECT {_OURS} AS ours FROM pg_namespace n WHERE nspname = %s"
SCHEMAS = f"""
    SELECT nspname, {_OURS} AS ours FROM pg_namespace n
    WHERE nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 1"""


def _own(table: str, alias: str) -> str:
    """It is in a chosen schema, and no extension brought it."""
    return f"""n.nspname = ANY(%(schemas)s) AND NOT EXISTS (
        SELECT FROM pg_depend d
        WHERE d.classid = '{table}'::regclass AND d.objid = {alias}.oid AND d.deptype = 'e')"""


_CLASSES = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_OWN = _own("pg_class", "c")

RELATIONS = f"""
    SELECT c.oid, nspname AS schema, relname AS name, relkind AS kind,
        obj_description(c.oid, 'pg_class') AS comment,
        CASE WHEN relkind = 'v' THEN pg_get_viewdef(c.oid) END AS definition,
        EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) AS inherits,
        relkind <> 'f' AND relispopulated AS has_rows,
        CASE WHEN relkind = 'f' THEN 'its rows are on another server'
            WHEN NOT (has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))
            THEN 'this user may not read it'
            WHEN row_security_active(c.oid) THEN 'row security may hide some of it from this user'
            WHEN NOT relispopulated THEN 'it is a materialized view that has not been filled'
        END AS obstacle
    FROM {_CLASSES}
    WHERE {_OWN} AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition ORDER BY 2, 3"""

REWRITTEN = f"""
    SELECT c.oid::regclass::text AS name FROM {_CLASSES}
    WHERE {_OWN} AND relkind IN ('r', 'm')
        AND relfilenode IS DISTINCT FROM pg_relation_filenode(c.oid)"""
"""The column is the snapshot's, and the function tells of the present."""

READ_BY_VIEWS = f"""
    SELECT ev_class AS view, c.oid AS owner, attname AS column,
        relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid) AS has_heirs
    FROM {_CLASSES} JOIN pg_depend ON refclassid = c.tableoid AND refobjid = c.oid
    JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid
    LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum = refobjsubid
    WHERE {_OWN} ORDER BY 1, 2, 3"""

COLUMNS = f"""
    SELECT attrelid AS owner, attname AS name, attnotnull OR t.typnotnull AS required,
        format_type(atttypid, atttypmod) AS declared,
        format_type(base.oid, greatest(atttypmod, t.typtypmod)) AS base,
        base.typnamespace = 'pg_catalog'::regnamespace AS is_built_in,
        attgenerated <> '' AS generated,
        coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(t.typdefaultbin, 0)) AS formula,
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = base.oid ORDER BY enumsortorder)
            AS labels,
        (SELECT collname FROM pg_collation l
         WHERE l.oid = attcollation AND collname NOT IN ('default', 'C', 'POSIX')) AS collation,
        col_description(attrelid, attnum) AS comment
    FROM {_CLASSES} JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
    JOIN pg_type base ON base.oid = CASE WHEN t.typtype = 'd' THEN t.typbasetype ELSE t.oid END
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE {_OWN} AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum"""

CONSTRAINTS = f"""
    SELECT conrelid AS owner, conname AS name, contype AS kind,
        pg_get_constraintdef(k.oid) AS definition
    FROM {_CLASSES} JOIN pg_constraint k ON conrelid = c.oid
    WHERE {_OWN} AND contype NOT IN ('n', 't') AND conparentid = 0 ORDER BY contype <> 'p', 2"""

INDEXES = f"""
    SELECT indrelid AS owner, c.relname AS name, indisunique AS is_unique,
        substr(whole, strpos(whole, own) + length(own)) AS rest
    FROM {_CLASSES} JOIN pg_index ON indexrelid = c.oid JOIN pg_class t ON t.oid = indrelid,
        pg_get_indexdef(c.oid) AS whole, format(' %%I.%%I ', nspname, t.relname) AS own
    WHERE {_OWN} AND indisvalid AND NOT EXISTS (
        SELECT FROM pg_constraint WHERE conindid = c.oid AND contype IN ('p', 'u', 'x'))
    ORDER BY 2"""

SEQUENCES = f"""
    SELECT nspname AS schema, relname AS name, format_type(seqtypid, NULL) AS type,
        seqstart AS start, seqincrement AS step, seqmin AS least, seqmax AS most,
        seqcycle AS cycles, attrelid AS owner, attname AS column,
        CASE WHEN deptype = 'i' THEN attidentity::text END AS identity,
        has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS is_readable
    FROM {_CLASSES} JOIN pg_sequence ON seqrelid = c.oid
    LEFT JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = c.oid
        AND refclassid = classid AND deptype IN ('a', 'i')
    LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
    WHERE {_OWN} ORDER BY 1, 2"""

OTHERS = f"""
    SELECT format('the trigger %%s of %%s', tgname, c.oid::regclass) AS subject,
        'FacetDB has no triggers' AS reason
    FROM {_CLASSES} JOIN pg_trigger ON tgrelid = c.oid WHERE {_OWN} AND NOT tgisinternal
    UNION ALL SELECT format('the rule %%s of %%s', rulename, c.oid::regclass), 'FacetDB has none'
    FROM {_CLASSES} JOIN pg_rewrite ON ev_class = c.oid WHERE {_OWN} AND rulename <> '_RETURN'
    UNION ALL SELECT format('the row security of %%s', c.oid::regclass), 'use labels instead'
    FROM {_CLASSES} WHERE {_OWN} AND relrowsecurity
    UNION ALL SELECT format('the grants on %%s', c.oid::regclass), 'FacetDB has its own users'
    FROM {_CLASSES}
    WHERE {_OWN} AND EXISTS (SELECT FROM aclexplode(relacl) WHERE grantee <> relowner)
    UNION ALL SELECT format('the index %%s', c.oid::regclass),
        CASE WHEN indisvalid THEN 'it is of one partition' ELSE 'it is not valid' END
    FROM {_CLASSES} JOIN pg_index ON indexrelid = c.oid JOIN pg_class t ON t.oid = indrelid
    WHERE {_OWN} AND (NOT indisvalid OR t.relispartition AND NOT c.relispartition)
    UNION ALL SELECT format('the constraint %%s of %%s', conname, c.oid::regclass),
        'it is of one partition'
    FROM {_CLASSES} JOIN pg_constraint ON conrelid = c.oid
    WHERE {_OWN} AND relispartition AND contype IN ('c', 'f') AND coninhcount = 0
    UNION ALL SELECT format('the options of the view %%s', c.oid::regclass),
        'FacetDB has none of ' || array_to_string(reloptions, ', ')
    FROM {_CLASSES} WHERE {_OWN} AND relkind = 'v' AND reloptions IS NOT NULL
    UNION ALL SELECT format('the comment on %%s', c.oid::regclass), 'it is not on a table'
    FROM {_CLASSES} WHERE {_OWN} AND relkind IN ('v', 'S', 'i')
        AND EXISTS (SELECT FROM pg_description WHERE classoid = c.tableoid AND objoid = c.oid)
    UNION ALL SELECT format('the function %%s', p.oid::regprocedure), 'FacetDB stores no functions'
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE {_own("pg_proc", "p")}
    UNION ALL SELECT format('the constraint %%s of %%s', conname, contypid::regtype),
        'FacetDB has no domains'
    FROM pg_constraint k JOIN pg_namespace n ON n.oid = connamespace
    WHERE {_own("pg_constraint", "k")} AND contypid <> 0 AND contype = 'c'
    UNION ALL SELECT format('the extension %%s', extname), 'FacetDB has no extensions'
    FROM pg_extension e JOIN pg_namespace n ON n.oid = extnamespace
    WHERE {_own("pg_extension", "e")}
    ORDER BY 1"""

LARGE_OBJECTS = """
    SELECT format('%%s large objects', count(*)) FROM pg_largeobject_metadata HAVING count(*) > 0"""

SERVER_WIDE = f"""
    SELECT format('the roles %%s', string_agg(rolname, ', ' ORDER BY rolname)) AS subject,
        'FacetDB has its own users' AS reason
    FROM pg_roles WHERE rolname !~ '^pg_' HAVING count(*) > 1
    UNION ALL SELECT format('the event trigger %%s', evtname), 'FacetDB has no triggers'
    FROM pg_event_trigger
    UNION ALL SELECT format('the publication %%s', pubname), 'use the change feed instead'
    FROM pg_publication
    UNION ALL SELECT format('the collation %%s', datcollate), '{BY_CODE_POINT}'
    FROM pg_database WHERE datname = current_database() AND datcollate !~ '^(C|POSIX)($|[.])'"""
