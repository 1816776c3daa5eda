"""Setting up users, for the tests of every model."""

import itertools

_numbers = itertools.count()


def user(db, *grants, labels=(), name=None):
    """The database as a new user, who has grants such as "SELECT ON orders", and these tokens.

    The user has no password, which would take milliseconds to derive.
    """
    name = name or f"user{next(_numbers)}"
    db.sql(f"CREATE USER {name}")
    for grant in grants:
        db.sql(f"GRANT {grant} TO {name}")
    for token in labels:
        db.sql(f"GRANT LABEL ? TO {name}", [token])
    return db.as_user(name)


def audit(db, *columns, where="true"):
    listed = ", ".join(columns)
    return db.sql(
        f"SELECT {listed} FROM admin.audit WHERE {where} ORDER BY time, chain, number"
    ).fetchall()
