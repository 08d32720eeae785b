"""A model, as read from its file."""

from typing import Literal

from msgspec import Struct, field

from ondatra.batch.types import Type
from ondatra.catalog.checks import Check
from ondatra.catalog.scripts import Function
from ondatra.catalog.sql import Usage
from ondatra.errors import OndatraError
from ondatra.settings.model import ModelSettings, TableSettings
from ondatra.settings.reading import KeyPath, Origin
from ondatra.settings.rest import Rest

Language = Literal["yaml", "star", "sql"]


class Table(Struct):
    """A table that a model fills: its own, whose `output` is "", or a named output."""

    name: str
    output: str
    settings: TableSettings
    origin: Origin
    types: dict[str, Type] = {}
    checks: list[Check] = []

    def line(self, *path: str) -> int:
        prefix: KeyPath = ("outputs", self.output) if self.output else ()
        return self.origin.line(*prefix, *path)


class Model(Struct, eq=False):
    name: str
    language: Language
    origin: Origin
    text: str = ""
    settings: ModelSettings = field(default_factory=ModelSettings)
    tables: list[Table] = []
    # Its source: a SELECT, a connector, `rest`, or else the .star file itself.
    select: str | None = None
    connector: Function | None = None
    rest: Rest | None = None
    # All that its SELECT, checks, `for_each` and literal queries use, seen through macros.
    usage: Usage = field(default_factory=Usage)
    upstream: list["Model"] = []
    downstream: list["Model"] = []
    problems: list[OndatraError] = []

    @property
    def file(self) -> str:
        return self.origin.file

    @property
    def script(self) -> str | None:
        """The Starlark file that it starts from."""
        return self.connector.file if self.connector else self.file if self.language == "star" else None

    def __repr__(self) -> str:
        return f"Model({self.name!r})"
