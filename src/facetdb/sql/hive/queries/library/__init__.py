"""HiveQL's operators and functions. Each module adds a family of them to a table."""


def load() -> None:
    """Fill the tables, and with them those of `system.routines`."""
    from facetdb.sql.hive.queries.library import (  # noqa: F401
        aggregates,
        buckets,
        collections,
        dates,
        documents,
        generators,
        lambdas,
        logic,
        numbers,
        operators,
        patterns,
        texts,
    )


def names() -> list[str]:
    from facetdb.sql.hive.queries.library import aggregates, generators, lambdas, table

    load()
    outer = (f"{name}_outer" for name in ("explode", "posexplode", "inline"))
    every = {*table.FUNCTIONS, *aggregates.AGGREGATES, *generators.GENERATORS, *lambdas.HIGHER}
    return sorted(name for name in (*every, *outer, "grouping", "grouping_id") if name.islower())
