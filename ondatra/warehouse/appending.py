"""Which rows of an incremental `append` are not stored yet. An API sends those at the cursor again."""

from ondatra.batch.types import FieldPath, ListOf, Type
from ondatra.sqltext import literal, quote
from ondatra.warehouse.casting import recast
from ondatra.warehouse.cursor_column import CursorColumn
from ondatra.warehouse.evolution import differences
from ondatra.warehouse.incoming import Incoming
from ondatra.warehouse.staged import ROW
from ondatra.warehouse.state import LateFields, TableState
from ondatra.warehouse.transaction import Transaction


def unstored_rows(incoming: Incoming) -> str:
    """A FROM clause that has them, numbered, as `b`."""
    cursor = incoming.cursor
    if not cursor:
        # A named output without the cursor's column has a key.
        return f"{incoming.staged.numbered} b ANTI JOIN {incoming.target} t ON {incoming.same_key}"
    return _by_key(incoming, cursor) if incoming.keys else _by_count(incoming, cursor)


def late_fields(incoming: Incoming, stored: dict[str, Type], before: TableState | None) -> list[LateFields]:
    """Those known, and any that this batch adds: a stored row that comes again with a new field is no new row."""
    known = before.late_fields if before else []
    cursor = incoming.cursor
    added = [path for path, old, _ in differences(stored, incoming.staged.columns) if old is None]
    if not (added and cursor and incoming.table.settings.kind == "append" and not incoming.keys):
        return known
    return [*known, LateFields(_highest_stored(incoming.sql, cursor, incoming.target), added)]


def _highest_stored(sql: Transaction, cursor: CursorColumn, target: str) -> str | None:
    highest: str | None = sql.rows(f"SELECT max({cursor.order('t')})::VARCHAR FROM {target} t")[0][0]
    return highest


def _by_key(incoming: Incoming, cursor: CursorColumn) -> str:
    fetched = cursor.order("b")
    # A row dated ahead stays above the cursor, so its own stored copy has to stop it.
    is_repeat = f"{fetched} IS NULL OR {fetched} <= item.cursor OR {cursor.order('t')} = {fetched}"
    stored = f"FROM {incoming.target} t WHERE {incoming.same_key} AND ({is_repeat})"
    return f"{cursor.batch_with_items()} WHERE NOT EXISTS ({stored})"


def _by_count(incoming: Incoming, cursor: CursorColumn) -> str:
    """Of equal rows, those past the number that are stored."""
    staged = incoming.staged

    def likeness(relation: str) -> str:
        return f"row({', '.join(_as_first_stored(incoming, cursor, relation, name) for name in staged.columns)})"

    lowest = f"(SELECT min({cursor.order('b')}) FROM {staged.relation} b)"
    return f"""
        (SELECT *, {likeness("b")} AS _ondatra_like,
            row_number() OVER (PARTITION BY _ondatra_like ORDER BY b.{ROW}) AS _ondatra_copy
         FROM {staged.numbered} b) b
        LEFT JOIN (
            SELECT {likeness("t")} AS _ondatra_like, count(*) AS copies FROM {incoming.target} t
            WHERE {cursor.order("t")} IS NULL OR {cursor.order("t")} >= {lowest} GROUP BY ALL
        ) stored ON b._ondatra_like IS NOT DISTINCT FROM stored._ondatra_like
        WHERE b._ondatra_copy > coalesce(stored.copies, 0)"""


def _as_first_stored(incoming: Incoming, cursor: CursorColumn, relation: str, name: str) -> str:
    """A column without the fields that the table lacked when rows of this age were stored."""
    value, type_, order = f"{relation}.{quote(name)}", incoming.staged.columns[name], cursor.order(relation)
    expression = value
    remaining: Type | None = type_
    for late in reversed(incoming.late_fields):
        if remaining and (own := _below(name, late.paths)):
            remaining = _without(remaining, own)
            older = recast(recast(value, type_, remaining), remaining, type_) if remaining else "NULL"
            is_older = f"{order} IS NULL OR {order} <= {cursor.ordered(literal(late.cursor))}"
            expression = f"CASE WHEN {is_older} THEN {older} ELSE {expression} END"
    return expression


def _without(type_: Type, paths: list[FieldPath]) -> Type | None:
    if () in paths:
        return None
    if isinstance(type_, ListOf):
        return ListOf(_without(type_.item, _below(None, paths)) or type_.item)
    if isinstance(type_, dict):
        fields = {name: _without(field, _below(name, paths)) for name, field in type_.items()}
        return {name: field for name, field in fields.items() if field}
    return type_


def _below(step: str | None, paths: list[FieldPath]) -> list[FieldPath]:
    return [path[1:] for path in paths if path[0] == step]
