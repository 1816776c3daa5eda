"""From HiveQL to statements. Only their outline is parsed here; queries stay text."""

from facetdb.sql.syntax.common import HIVE, Statement
from facetdb.sql.syntax.selects import Select


def statements(text: str) -> tuple[Statement, ...]:
    select = Select(text)
    select.dialect = HIVE
    return (select,)
