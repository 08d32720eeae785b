"""Incremental cursors: compared as typed values in SQL, and remembered as the API spelt them."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from ondatra.batch import times
from ondatra.batch.types import is_number, is_time, to_sql
from ondatra.errors import OndatraError, shorten
from ondatra.settings import units
from ondatra.settings.reading import as_typed
from ondatra.sqltext import json_rows, literal
from ondatra.warehouse.load import Load
from ondatra.warehouse.staged import BATCH, ROW, Field, Staged
from ondatra.warehouse.transaction import Transaction

_TIME = r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:([T ])([0-9]{2}:[0-9]{2})(:[0-9]{2})?(\.[0-9]+)?(Z|[+-][0-9:]{2,5})?)?"
_NUMBER = r"-?[0-9]{1,29}(?:\.[0-9]{1,9})?"
# Text that sorts in another order than the dates it spells.
_UNORDERED = r".*[ /].*|[0-9]{1,2}[.-][0-9]{1,2}[.-][0-9]{2,4}.*"
_NAMED_LIKE_A_TIME = re.compile(r"(^|[._])(ts|at|time|timestamp|date|created|updated|modified)$|[a-z](At|Time)$")
# Units of Unix time in a second, by the smallest value that is read in that unit.
_EPOCH_SCALES = {10**17: 10**9, 10**14: 10**6, 10**11: 10**3, 0: 1}


class CursorColumn:
    """The `incremental` column of a materialised batch."""

    def __init__(self, sql: Transaction, staged: Staged, load: Load) -> None:
        self._sql, self._staged, self._load = sql, staged, load
        self.field = staged.field("incremental", load.model.settings.incremental or "")
        self._is_typed = is_number(self.field.type) or is_time(self.field.type)
        self._order_type = to_sql(self.field.type) if self._is_typed else self._order_of_text()

    def order(self, relation: str) -> str:
        """An expression that sorts the way the cursor does."""
        return self.field.of(relation) if self._is_typed else self.ordered(_as_text(self.field, relation))

    def ordered(self, text: str) -> str:
        return f"TRY_CAST({text} AS {self._order_type})"

    def batch_with_items(self) -> str:
        """The batch as `b`, joined to `item`: each row's `number` in `for_each`, and its `cursor` so far."""
        counts = self._staged.batch.rows_by_item if self._staged.batch else [1]
        items, first = [], 1
        for number, (item, count) in enumerate(zip(self._load.items, counts, strict=True)):
            if count:
                items.append((number, first, None if item.cursor is None else as_typed(item.cursor)))
            first += count
        rows = json_rows({"number": "BIGINT", "first": "BIGINT", "cursor": "VARCHAR"}, items)
        relation = f"(SELECT number, first, {self.ordered('cursor')} AS cursor FROM {rows}) item"
        return (
            f"{BATCH} b, {relation}" if len(items) < 2 else f"{BATCH} b ASOF JOIN {relation} ON b.{ROW} >= item.first"
        )

    def advanced(self) -> dict[str, Any]:
        """The new cursor of each item whose cursor moves, by the item's key."""
        order = self.order("b")
        highest = self._sql.rows(f"""
            SELECT item.number, arg_max(b.{ROW}, {order}), arg_max({_as_text(self.field, "b")}, {order})
            FROM {self.batch_with_items()}
            WHERE {order} IS NOT NULL AND (item.cursor IS NULL OR {order} > item.cursor) AND {self._not_future(order)}
            GROUP BY ALL""")
        if batch := self._staged.batch:
            rows = dict(batch.rows_at(row for _, row, _ in highest))
            values = {number: self._as_sent(rows[row]) for number, row, _ in highest}
        else:
            values = {
                number: _number_or_text(text) if is_number(self.field.type) else text for number, _, text in highest
            }
        return {self._load.items[number].key: value for number, value in values.items()}

    def _as_sent(self, row: Any) -> Any:
        value = row[self._staged.keys[self.field.path[0]]]
        for step in self.field.path[1:]:
            value = value[step]
        return _number_or_text(str(value)) if isinstance(value, Decimal) else value

    def _not_future(self, order: str) -> str:
        """A row dated ahead must not carry the cursor past rows that are yet to be written."""
        if is_time(self._order_type):
            return f"{order} <= {literal(self._load.clock)}"
        lookback = self._load.model.settings.lookback
        is_epoch = _NAMED_LIKE_A_TIME.search(self.field.name) or (lookback and not units.is_number(lookback))
        if not (is_number(self._order_type) and is_epoch):
            return "true"
        now = self._load.clock.timestamp()
        ahead = (f"{order} > {int(now * scale)} AND {order} < {10**11 * scale}" for scale in _EPOCH_SCALES.values())
        return f"NOT ({' OR '.join(ahead)})"

    def _order_of_text(self) -> str:
        text = _as_text(self.field, "b")
        counts = ", ".join(f"count(*) FILTER (regexp_full_match({text}, {literal(form)}))" for form in (_TIME, _NUMBER))
        odd = f"min({text}) FILTER (regexp_full_match({text}, {literal(_UNORDERED)}))"
        other = f"min({text}) FILTER (NOT regexp_full_match({text}, {literal(_TIME)}))"
        ((total, dates, numbers, unordered, not_a_time),) = self._sql.rows(
            f"SELECT count(*), {counts}, {odd}, {other} FROM {BATCH} b WHERE {text} <> ''"
        )
        if dates == total or numbers == total:
            return "TIMESTAMP WITH TIME ZONE" if dates == total else "DECIMAL(38,9)"
        if dates or unordered or self.field.type not in ("VARCHAR", "UUID"):
            message = (
                f"cursor `{self.field.name}` holds `{shorten(unordered or not_a_time, 60)}`, which has no known order"
            )
            hint = "use a column of ISO times or numbers; in a connector, convert it with `time.parse`"
            raise OndatraError(message, hint, line=self._staged.table.line("incremental"))
        return "VARCHAR"


def _as_text(field: Field, relation: str) -> str:
    return f"({field.of(relation)} ->> '$')" if field.type == "JSON" else f"{field.of(relation)}::VARCHAR"


def _number_or_text(digits: str) -> int | float | str:
    """A number, if it prints back as it was spelt."""
    if re.fullmatch("-?[0-9]+", digits):
        return int(digits)
    return float(digits) if repr(float(digits)) == digits else digits


def stepped_back(cursor: Any, lookback: str | None) -> Any:
    if not lookback:
        return cursor
    text = as_typed(cursor)
    if re.fullmatch(_NUMBER, text):
        number = Decimal(text)
        scale = next(scale for smallest, scale in _EPOCH_SCALES.items() if abs(number) >= smallest)
        step = (
            Decimal(lookback)
            if units.is_number(lookback)
            else Decimal(units.duration(lookback).total_seconds()) * scale
        )
        earlier = str((number - step).quantize(number, "ROUND_FLOOR"))
        return earlier if isinstance(cursor, str) else _number_or_text(earlier)
    parts = re.fullmatch(_TIME, text)
    if not parts or units.is_number(lookback):
        hint = "give it a unit, as in `5m` or `7d`" if parts else "remove `lookback`"
        raise OndatraError(f"`lookback: {lookback}` cannot step back from cursor `{text}`", hint)
    day, separator, minutes, seconds, fraction, zone = parts.groups("")
    moment = datetime.fromisoformat(f"{day}T{minutes or '00:00'}{seconds}")
    moment -= min(units.duration(lookback), moment - datetime.min)
    clock = moment.time().isoformat("seconds" if seconds else "minutes") if minutes else ""
    return f"{moment.date()}{separator}{clock}{fraction}{zone}"


def cursor_literal(value: Any, column_type: str | None) -> str:
    """`$last_value`: of the stored column's type or, before there is one, of the type it looks like."""
    text = as_typed(value)
    forms = {"DATE": times.DATE, "TIMESTAMP": times.LOCAL_TIME, "TIMESTAMPTZ": times.INSTANT}
    type_ = column_type or next((type_ for type_, form in forms.items() if re.fullmatch(form, text)), None)
    return f"CAST({literal(text)} AS {type_})" if type_ else literal(value)
