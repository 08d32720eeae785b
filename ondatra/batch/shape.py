"""What the values of a field have been, over all rows.

Rows are taken a column at a time, so that the loops over values run inside Python's builtins.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Flag, auto
from itertools import chain
from types import NoneType
from typing import Any

from ondatra.batch import times
from ondatra.errors import LimitError
from ondatra.settings.project import Limits


class Seen(Flag):
    NOTHING = 0
    BOOLEAN = auto()
    # Integers: those that a double holds too, then 64 bits, 128 bits, and beyond.
    INTEGER = auto()
    LONG = auto()
    HUGE = auto()
    GIANT = auto()
    FRACTION = auto()
    DATE = auto()
    LOCAL_TIME = auto()
    INSTANT = auto()
    TEXT = auto()
    LIST = auto()
    OBJECT = auto()
    # An object whose keys are data.
    MAP = auto()


STRINGS = Seen.DATE | Seen.LOCAL_TIME | Seen.INSTANT | Seen.TEXT
INTEGER_BOUNDS = {Seen.INTEGER: 2**53, Seen.LONG: 2**63, Seen.HUGE: 2**127}
TIME_PATTERNS = {Seen.DATE: times.DATE, Seen.LOCAL_TIME: times.LOCAL_TIME, Seen.INSTANT: times.INSTANT}

_MOST_STRUCT_FIELDS = 250
_DATA_KEY = re.compile(r"[0-9]+$|[0-9]{4}-[0-9]{2}|[0-9a-f]{8}-[0-9a-f]{4}-")


class Shape:
    __slots__ = ("fields", "item", "seen")

    def __init__(self) -> None:
        self.seen = Seen.NOTHING
        self.item: Shape | None = None
        self.fields: dict[str, Shape] = {}

    def observe_rows(self, rows: list[dict[str, Any]], limits: Limits) -> None:
        self.seen = Seen.OBJECT
        columns = _columns(rows)
        if len(columns) <= limits.columns:
            self._observe_fields(columns, limits, 1)
        if max(len(columns), self.count_fields()) > limits.columns:
            cure = "save an object whose keys are data as one row per key"
            raise LimitError.passed("the number of fields", "columns", limits.columns, cure)

    def count_fields(self) -> int:
        """How many scalar columns, nested ones included, the shape would be stored as."""
        return sum(map(Shape.count_fields, self.fields.values())) or (self.item.count_fields() if self.item else 1)

    def _observe_fields(self, columns: dict[str, Sequence[Any]], limits: Limits, depth: int) -> None:
        for key, values in columns.items():
            if key not in self.fields:
                self.fields[key] = Shape()
            self.fields[key]._observe(values, limits, depth)

    def _observe(self, values: Sequence[Any], limits: Limits, depth: int) -> None:
        kinds = set(map(type, values))
        for kind in kinds - {NoneType}:
            if kind is bool:
                self.seen |= Seen.BOOLEAN
            elif kind is float:
                self.seen |= Seen.FRACTION
            elif kind is not str or Seen.TEXT not in self.seen:
                same: Sequence[Any] = values if len(kinds) == 1 else [value for value in values if type(value) is kind]
                if kind is int:
                    self.seen |= _integer_width(max(max(same), -min(same) - 1))
                elif kind is str:
                    self.seen |= _text_form(same)
                else:
                    self._observe_nested(same, limits, depth + 1)

    def _observe_nested(self, values: Sequence[Any], limits: Limits, depth: int) -> None:
        if depth > limits.nesting:
            raise too_deep(limits)
        if type(values[0]) is list:
            self.seen |= Seen.LIST
            self.item = self.item or Shape()
            self.item._observe(list(chain.from_iterable(values)), limits, depth)
            return
        if Seen.MAP not in self.seen:
            columns = _columns(values)
            keys = self.fields.keys() | columns.keys()
            if len(keys) <= _MOST_STRUCT_FIELDS and not any(map(_DATA_KEY.match, columns)):
                self.seen |= Seen.OBJECT
                self._observe_fields(columns, limits, depth)
                return
        self.seen = self.seen & ~Seen.OBJECT | Seen.MAP
        self.fields = {}
        # A map is stored as JSON, so only its depth matters.
        Shape()._observe(list(chain.from_iterable(map(dict.values, values))), limits, depth)


def too_deep(limits: Limits) -> LimitError:
    return LimitError.passed("the depth of a value", "nesting", limits.nesting)


def _columns(objects: Sequence[dict[str, Any]]) -> dict[str, Sequence[Any]]:
    if len(set(map(tuple, objects))) == 1:
        return dict(zip(objects[0], zip(*map(dict.values, objects), strict=True), strict=True))
    columns: dict[str, Any] = defaultdict(list)
    for key, value in chain.from_iterable(map(dict.items, objects)):
        columns[key].append(value)
    return columns


def _integer_width(magnitude: int) -> Seen:
    return next((width for width, bound in INTEGER_BOUNDS.items() if magnitude < bound), Seen.GIANT)


def _text_form(texts: Iterable[str]) -> Seen:
    first = next(iter(texts))
    if first[4:5] == "-":
        for form, pattern in TIME_PATTERNS.items():
            matches = re.compile(pattern).fullmatch
            if matches(first):
                return form if all(map(matches, set(texts))) else Seen.TEXT
    return Seen.TEXT
