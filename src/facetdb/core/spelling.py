"""Text that several languages spell alike."""

import math
from decimal import Decimal


def java_text(number: float) -> str:
    """As Java's `Double.toString`, which Neo4j, Cassandra and Hive all show."""
    if not math.isfinite(number):
        return str(Decimal(number))
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    count = len(repr(abs(number)).partition("e")[0].replace(".", "").strip("0"))
    # It has at least two digits, and so writes the least double as 4.9E-324.
    text = f"{number:.1e}" if count == 1 else f"{Decimal(repr(number)):.{count - 1}e}"
    digits, exponent = text.split("e")
    return f"{digits}E{int(exponent)}"


def quantity(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
