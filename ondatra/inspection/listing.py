"""The models and connectors of a project."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from ondatra.catalog.files import files_under
from ondatra.catalog.graph import Catalog
from ondatra.catalog.model import Model
from ondatra.catalog.scripts import Function
from ondatra.errors import OndatraError


class ModelInfo(Struct, kw_only=True):
    name: str
    file: str
    language: str
    kind: str
    # A connector's name or `rest`, for a YAML model.
    source: str | None
    description: str | None
    tags: list[str]
    every: str | None
    # Its own table, then those of its outputs.
    tables: list[str]
    upstream: list[str]
    downstream: list[str]
    # How many mistakes keep it from running.
    problems: int


class Parameter(Struct):
    name: str
    required: bool
    default: Any


class Connector(Struct, kw_only=True):
    # As `source` names it.
    name: str
    file: str
    line: int
    doc: str | None
    is_paged: bool
    parameters: list[Parameter]
    used_by: list[str]


def model_info(model: Model) -> ModelInfo:
    settings = model.settings
    return ModelInfo(
        name=model.name,
        file=model.file,
        language=model.language,
        kind=settings.kind,
        source=settings.source,
        description=settings.description,
        tags=settings.tags,
        every=settings.every,
        tables=[table.name for table in model.tables],
        upstream=sorted(other.name for other in model.upstream),
        downstream=sorted(other.name for other in model.downstream),
        problems=len(model.problems),
    )


def connectors(catalog: Catalog) -> list[Connector]:
    users = defaultdict(list)
    for model in catalog.models:
        if model.connector:
            users[source_name(model.connector)].append(model.name)
    return [
        Connector(
            name=source_name(function),
            file=function.file,
            line=function.line,
            doc=function.doc,
            is_paged=function.is_paged,
            parameters=parameters(function),
            used_by=sorted(users[source_name(function)]),
        )
        for function in _library_functions(catalog)
        if source_name(function) in users or is_connector(catalog, function)
    ]


def is_connector(catalog: Catalog, function: Function) -> bool:
    """Any public function could be named as a source, but one that never mentions `save` is a helper."""
    mentions = catalog.scripts.get(function.file).mentions.get(function.name, ())
    return function.takes_save and not function.name.startswith("_") and "save" in mentions


def parameters(connector: Function) -> list[Parameter]:
    """Those that `config` may set."""
    return [Parameter(name, it.required, it.default) for name, it in connector.parameters.items() if name != "page"]


def source_name(connector: Function) -> str:
    stem = connector.file.removeprefix("lib/").removesuffix(".star")
    return stem if stem.rpartition("/")[2] == connector.name else f"{stem}.{connector.name}"


def _library_functions(catalog: Catalog) -> Iterator[Function]:
    for file in files_under(catalog.root, "lib", ".star"):
        # `check` reports a library that cannot be read.
        with suppress(OndatraError):
            yield from catalog.scripts.get(file).functions.values()
