"""The settings of a model: one set of keys for YAML, Starlark and SQL files."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ondatra.periods import Every, parse_moment
from ondatra.settings import units
from ondatra.settings.reading import SettingError

Kind = Literal["table", "view", "append", "merge", "scd2", "partition"]
ACCUMULATING: tuple[Kind, ...] = ("append", "merge", "scd2")
CHECK_KEYS = ("constraints", "audits", "warnings")

_NOT_NULL = re.compile(r"\s+not\s+null\s*$", re.IGNORECASE)


class Column(Struct):
    type: str | None = None
    description: str | None = None

    @property
    def required(self) -> bool:
        return bool(_NOT_NULL.search(self.type or ""))

    @property
    def sql_type(self) -> str | None:
        return self.type and _NOT_NULL.sub("", self.type)


class TableSettings(Struct, kw_only=True):
    """What every table has, a model's own or a named output."""

    kind: Kind = "table"
    columns: dict[str, str | Column] = {}
    extra_columns: Literal["add", "drop", "fail"] = "add"
    unique_key: list[str] = []
    partition_by: list[str] = []
    allow_empty: bool = False
    constraints: list[str] = []
    audits: list[str] = []
    warnings: list[str] = []
    destinations: list[str] = []
    description: str | None = None

    def __post_init__(self) -> None:
        if self.kind in ("merge", "scd2") and not self.unique_key:
            raise SettingError("kind", f"kind `{self.kind}` needs `unique_key`", "add `unique_key: id`")
        if self.kind == "partition" and not self.partition_by:
            raise SettingError("kind", "kind `partition` needs `partition_by`", "add `partition_by: date`")
        if self.partition_by and self.kind != "partition":
            raise SettingError("partition_by", "`partition_by` needs kind `partition`", "set `kind: partition`")
        if self.extra_columns != "add" and not self.columns:
            message = f"`extra_columns: {self.extra_columns}` needs `columns`"
            raise SettingError("extra_columns", message, "declare the columns to keep")

    @property
    def declared(self) -> dict[str, Column]:
        return {name: Column(it) if isinstance(it, str) else it for name, it in self.columns.items()}


class ModelSettings(TableSettings, kw_only=True):
    source: str | None = None
    config: dict[str, Any] = {}
    for_each: list[dict[str, Any]] | str | None = None
    incremental: str | None = None
    incremental_initial: Any = None
    lookback: str | None = None
    every: Every | None = None
    start: str | None = None
    window: Annotated[int, Meta(ge=1)] = 1
    outputs: dict[str, TableSettings] = {}
    depends_on: list[str] = []
    tags: list[str] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.incremental and self.kind not in ACCUMULATING:
            message = f"kind `{self.kind}` would keep only the newest rows of an incremental read"
            raise SettingError("incremental", message, "set `kind` to append, merge or scd2")
        if self.every and self.kind != "partition":
            raise SettingError("every", "`every` needs kind `partition`", "set `kind: partition`")
        self._need("incremental_initial", self.incremental_initial is not None, "incremental", self.incremental)
        self._need("start", self.start is not None, "every", self.every)
        self._need("window", self.window > 1, "every", self.every)
        self._need("lookback", self.lookback is not None, "incremental", self.incremental or self.every)
        if isinstance(self.incremental_initial, dict | list | bool):
            message = "`incremental_initial` is not a cursor value"
            raise SettingError("incremental_initial", message, "write a date, a time, a number or text")
        if self.lookback and (self.every or not units.is_number(self.lookback)):
            units.duration(self.lookback)
        if self.start and not parse_moment(self.start):
            raise SettingError("start", f"`{self.start}` is not a date", "write it like 2026-01-15")
        for name, output in self.outputs.items():
            self._check_output(name, output)

    @staticmethod
    def _need(key: str, is_given: bool, other: str, other_value: object) -> None:
        if is_given and not other_value:
            raise SettingError(key, f"`{key}` has no effect without `{other}`", f"add `{other}`, or remove it")

    def _check_output(self, name: str, output: TableSettings) -> None:
        key = ("outputs", name)
        if output.kind == "view":
            raise SettingError(key, f"output `{name}` cannot be a view", "write the view as a SQL model")
        if output.kind == "table" and self.incremental:
            message = f"output `{name}` of kind `table` would keep only the newest rows of an incremental read"
            raise SettingError(key, message, "give it a `kind`: append, merge, scd2 or partition")
        if output.kind == "table" and self.every:
            message = f"output `{name}` of kind `table` would keep only the rows of one slice"
            raise SettingError(key, message, "give it `kind: partition` and `partition_by`")
