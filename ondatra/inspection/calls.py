"""The connections that a model names, found without running it."""

import ast
from functools import lru_cache

from ondatra.catalog.graph import Catalog
from ondatra.catalog.model import Model


def connections_of(catalog: Catalog, model: Model) -> list[str]:
    """By `connection:` for `rest`, by `connection("name")` in its scripts, or through a connector's parameter."""
    names = {model.rest.connection} if model.rest else set()
    if model.script and not model.problems:
        given = {name: it.default for name, it in model.connector.parameters.items()} if model.connector else {}
        given |= model.settings.config
        for text in catalog.scripts.closure(model.script).values():
            for argument in connection_arguments(text):
                value = given.get(argument.id) if isinstance(argument, ast.Name) else getattr(argument, "value", None)
                names.add(value if isinstance(value, str) else None)
    return [name for name in catalog.settings.connections if name in names]


@lru_cache(maxsize=256)
def connection_arguments(text: str) -> list[ast.expr]:
    return [
        node.args[0]
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "connection" and node.args
    ]
