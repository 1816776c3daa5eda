"""A tree's text, with quotes around the names that it gives and that have capitals.

DuckDB quotes a name only for its characters, and a served client's workspace would then fold it.
So each is given a character that forces the quotes, which is taken out of the text again.
"""

from __future__ import annotations

import json
from typing import Any

from facetdb.sql.dialect.trees import Node, Tree

_NAMING = ("alias", "name", "aliases", "column_name_alias")


def text(tree: Tree) -> str:
    root, mark = json.dumps(tree.root, ensure_ascii=False), "§"
    while mark in root:
        mark += "¤"

    def marked(name: Any) -> Any:
        if type(name) is list:
            return list(map(marked, name))
        return f"{name} {mark}" if type(name) is str and name != name.lower() else name

    def mark_names(node: Node) -> Node:
        return {key: marked(value) if key in _NAMING else value for key, value in node.items()}

    return tree.text(json.loads(root, object_hook=mark_names)).replace(f" {mark}", "")
