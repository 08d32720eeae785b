"""Which rows of a `partition` table a run covers: by time, by `for_each` item, or by the batch."""

from collections.abc import Iterable

import msgspec

from ondatra.batch.types import is_time, to_sql
from ondatra.errors import OndatraError
from ondatra.periods import Span
from ondatra.settings.reading import as_typed
from ondatra.sqltext import fold, json_rows, literal
from ondatra.warehouse.load import Item, Load
from ondatra.warehouse.staged import BATCH, ROW, Field, Staged
from ondatra.warehouse.transaction import Transaction


class Slices:
    def __init__(self, staged: Staged, load: Load) -> None:
        self._staged, self._span = staged, load.span
        names = staged.table.settings.partition_by
        self.fields = [staged.field("partition_by", name) for name in (names[:1] if load.span else names)]
        given = all({fold(name) for name in names} <= set(map(fold, item.fields)) for item in load.items)
        self._items = load.items if given else None

    def covers(self, relation: str) -> str:
        """A condition: the row of `relation` is in one of the run's slices."""
        if self._span:
            return in_span(self.fields[0], relation, self._span)
        if self._items is not None:
            return matches_item(self.fields, relation, self._items)
        same = (f"{field.of(relation)} IS NOT DISTINCT FROM {field.of('covered')}" for field in self.fields)
        return f"EXISTS (FROM {BATCH} covered WHERE {' AND '.join(same)})"

    def names(self, relation: str) -> str:
        return slice_name(self.fields, relation, self._span.every if self._span else None)

    def require_inside(self, sql: Transaction) -> None:
        if not self._span and self._items is None:
            return
        values = ", ".join(f"{field.of('b')}::VARCHAR" for field in self.fields)
        for row, *found in sql.rows(
            f"SELECT {ROW}, {values} FROM {BATCH} b WHERE ({self.covers('b')}) IS NOT TRUE ORDER BY 1 LIMIT 1"
        ):
            slices = f"slice {self._span.label}" if self._span else "slices of `for_each`"
            message = f"row {row} has {self.spell(found)}, which is outside the {slices}"
            hint = "ask only for the rows of the run's slice; times are compared in UTC"
            raise OndatraError(message, hint, line=self._staged.table.line("partition_by"))

    def first_emptied(self, sql: Transaction, target: str) -> str | None:
        """A slice that has stored rows, and none in the batch."""
        if not self._span and self._items is None:
            return None
        stored = f"SELECT {self.names('t')} FROM {target} t WHERE {self.covers('t')}"
        emptied = sql.rows(f"{stored} EXCEPT SELECT {self.names('b')} FROM {BATCH} b LIMIT 1")
        return self.spell(msgspec.json.decode(emptied[0][0])) if emptied else None

    def spell(self, values: Iterable[str | None]) -> str:
        pairs = zip(self.fields, values, strict=True)
        return ", ".join(f"{field.name}={'NULL' if value is None else value}" for field, value in pairs)


def slice_name(fields: list[Field], relation: str, every: str | None) -> str:
    """An expression for the slice that a row is in: a JSON list of texts."""
    if every:
        spelling = "%Y-%m-%dT%H" if every == "hour" else "%Y-%m-%d"
        texts = f"strftime(date_trunc('{every}', {_moment(fields[0], relation)}::TIMESTAMP), '{spelling}')"
    else:
        texts = ", ".join(f"{field.of(relation)}::VARCHAR" for field in fields)
    return f"to_json([{texts}])::VARCHAR"


def in_span(field: Field, relation: str, span: Span) -> str:
    # Bounds of the column's own type let DuckDB skip the other slices' blocks.
    type_ = to_sql(field.type) if is_time(field.type) else "TIMESTAMPTZ"
    type_ = "TIMESTAMP" if type_ == "DATE" and span.every == "hour" else type_
    start, end = (f"{literal(span.spell(moment))}::{type_}" for moment in (span.start, span.end))
    return f"{_moment(field, relation)} >= {start} AND {_moment(field, relation)} < {end}"


def _moment(field: Field, relation: str) -> str:
    if is_time(field.type):
        return field.of(relation)
    # A year or a month on its own stands for its first day.
    text = f"{field.of(relation)}::VARCHAR"
    return f"TRY_CAST({text} || CASE length({text}) WHEN 4 THEN '-01-01' WHEN 7 THEN '-01' ELSE '' END AS TIMESTAMPTZ)"


def matches_item(fields: list[Field], relation: str, items: list[Item]) -> str:
    """A condition: the row has the values that one of the items gives for these fields."""
    values = ({fold(name): value for name, value in item.fields.items()} for item in items)
    texts = [[_text(field, item.get(fold(field.name))) for field in fields] for item in values]
    rows = json_rows({f"v{index}": "VARCHAR" for index in range(len(fields))}, texts)
    same = (
        f"{field.of(relation)} IS NOT DISTINCT FROM TRY_CAST(item.v{index} AS {to_sql(field.type)})"
        for index, field in enumerate(fields)
    )
    return f"EXISTS (FROM {rows} item WHERE {' AND '.join(same)})"


def _text(field: Field, value: object) -> str | None:
    if value is None:
        return None
    return msgspec.json.encode(value).decode() if field.type == "JSON" else as_typed(value)
