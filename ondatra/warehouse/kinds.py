"""The kinds: each is the few statements between a staged batch and its table."""

from collections.abc import Callable

from msgspec import Struct

from ondatra.batch.types import FieldPath, ListOf, Type
from ondatra.sqltext import literal, quote, quote_table
from ondatra.warehouse.casting import recast
from ondatra.warehouse.cursors import CursorColumn
from ondatra.warehouse.load import Change, Load
from ondatra.warehouse.slices import Slices
from ondatra.warehouse.staged import BATCH, ROW, Field, Staged
from ondatra.warehouse.transaction import Transaction


class Meeting(Struct):
    """A batch `b` about to meet its table `t`."""

    sql: Transaction
    load: Load
    staged: Staged
    change: Change
    rows_before: int
    keys: list[Field]
    cursor: CursorColumn | None
    slices: Slices | None
    late_fields: list[tuple[str, list[FieldPath]]]

    @property
    def target(self) -> str:
        return quote_table(self.staged.table.name)

    @property
    def same_key(self) -> str:
        return " AND ".join(f"{key.of('t')} = {key.of('b')}" for key in self.keys)

    @property
    def is_newer_version(self) -> str:
        differs = " OR ".join(f"t.{quote(name)} IS DISTINCT FROM b.{quote(name)}" for name in self.staged.columns)
        if not self.cursor:
            return f"({differs})"
        stored, fetched = self.cursor.order("t"), self.cursor.order("b")
        return f"({stored} IS NULL OR {fetched} >= {stored}) AND ({differs})"

    def insert(self, rows: str, also: str = "") -> int:
        """`rows` is a FROM clause that has the batch as `b`."""
        columns = ", ".join(f"b.{quote(name)}" for name in self.staged.columns)
        return self.sql.number(f"INSERT INTO {self.target} BY NAME SELECT {columns}{also} FROM {rows}")


def table(it: Meeting) -> None:
    it.change.inserted = it.insert(f"{it.staged.relation} b")


def append(it: Meeting) -> None:
    if not it.load.model.settings.incremental or not it.rows_before:
        return table(it)
    if it.cursor:
        rows = _unstored_by_key(it, it.cursor) if it.keys else _unstored_by_count(it, it.cursor)
    else:
        # A named output, without the cursor's column.
        rows = f"{BATCH} b WHERE NOT EXISTS (FROM {it.target} t WHERE {it.same_key})"
    it.change.inserted = it.insert(f"{rows} ORDER BY b.{ROW}")


def merge(it: Meeting) -> None:
    if not it.rows_before:
        return table(it)
    # Several times faster than MERGE, whose updates in place rewrite every column's segments.
    outdated = f"USING {BATCH} b WHERE {it.same_key} AND {it.is_newer_version}"
    it.change.updated = it.sql.number(f"DELETE FROM {it.target} t {outdated}")
    unstored = f"{BATCH} b ANTI JOIN {it.target} t ON {it.same_key} ORDER BY b.{ROW}"
    it.change.inserted = it.insert(unstored) - it.change.updated


def scd2(it: Meeting) -> None:
    now, rows = literal(it.load.started), f"{BATCH} b"
    if it.rows_before:
        close = f"UPDATE {it.target} t SET valid_to = {now}, is_current = false"
        it.change.updated = it.sql.number(
            f"{close} FROM {rows} WHERE t.is_current AND {it.same_key} AND {it.is_newer_version}"
        )
        if is_full_read(it.load):
            it.change.deleted = it.sql.number(
                f"{close} WHERE t.is_current AND NOT EXISTS (FROM {rows} WHERE {it.same_key})"
            )
        rows += f" WHERE NOT EXISTS (FROM {it.target} t WHERE t.is_current AND {it.same_key}) ORDER BY b.{ROW}"
    it.change.inserted = it.insert(rows, f", {now} AS valid_from, true AS is_current") - it.change.updated


def partition(it: Meeting) -> None:
    if it.slices and it.rows_before:
        it.change.deleted = it.sql.number(f"DELETE FROM {it.target} t WHERE {it.slices.covers('t')}")
    table(it)


KINDS: dict[str, Callable[[Meeting], None]] = {
    "table": table,
    "append": append,
    "merge": merge,
    "scd2": scd2,
    "partition": partition,
}


def is_full_read(load: Load) -> bool:
    return not load.model.settings.incremental and load.span is None


def keep_one_row_per_key(sql: Transaction, keys: list[Field], cursor: CursorColumn | None) -> int:
    """The highest cursor wins, then the last received. Gives the number of rows left out."""
    key = ", ".join(field.of("b") for field in keys)
    repeated = f"SELECT {key} FROM {BATCH} b GROUP BY ALL HAVING count(*) > 1"
    if not sql.has_rows(f"({repeated})"):
        return 0
    order = (f"{cursor.order('b')} DESC NULLS LAST, " if cursor else "") + f"b.{ROW} DESC"
    losers = f"SELECT b.{ROW} FROM {BATCH} b QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {order}) > 1"
    return sql.number(f"DELETE FROM {BATCH} WHERE {ROW} IN ({losers})")


def _unstored_by_key(it: Meeting, cursor: CursorColumn) -> str:
    fetched = cursor.order("b")
    # A row dated ahead stays above the cursor, so its own stored copy has to stop it.
    is_stored = f"{fetched} IS NULL OR {fetched} <= item.cursor OR {cursor.order('t')} = {fetched}"
    return f"{cursor.batch_with_items()} WHERE NOT EXISTS (FROM {it.target} t WHERE {it.same_key} AND ({is_stored}))"


def _unstored_by_count(it: Meeting, cursor: CursorColumn) -> str:
    """Of equal rows, those past the number that are stored."""

    def likeness(relation: str) -> str:
        return f"row({', '.join(_as_first_stored(it, cursor, relation, name) for name in it.staged.columns)})"

    lowest = f"(SELECT min({cursor.order('b')}) FROM {BATCH} b)"
    return f"""
        (SELECT *, {likeness("b")} AS _ondatra_like,
            row_number() OVER (PARTITION BY _ondatra_like ORDER BY b.{ROW}) AS _ondatra_copy FROM {BATCH} b) b
        LEFT JOIN (
            SELECT {likeness("t")} AS _ondatra_like, count(*) AS copies FROM {it.target} t
            WHERE {cursor.order("t")} IS NULL OR {cursor.order("t")} >= {lowest} GROUP BY ALL
        ) stored ON b._ondatra_like IS NOT DISTINCT FROM stored._ondatra_like
        WHERE b._ondatra_copy > coalesce(stored.copies, 0)"""


def _as_first_stored(it: Meeting, cursor: CursorColumn, relation: str, name: str) -> str:
    """A column without the fields that the table lacked when rows of this age were stored."""
    value, type_ = f"{relation}.{quote(name)}", it.staged.columns[name]
    cases, earlier = [], type_
    for reached, paths in reversed(it.late_fields):
        if own := [path[1:] for path in paths if path[0] == name]:
            remaining = _without(earlier, own)
            older = recast(recast(value, type_, remaining), remaining, type_) if remaining else "NULL"
            cases.append(
                f"WHEN ({cursor.order(relation)} > {cursor.ordered(literal(reached))}) IS NOT TRUE THEN {older}"
            )
            earlier = remaining or earlier
    return f"CASE {' '.join(reversed(cases))} ELSE {value} END" if cases else value


def _without(type_: Type, paths: list[FieldPath]) -> Type | None:
    if () in paths:
        return None
    if isinstance(type_, ListOf):
        return ListOf(_without(type_.item, [path[1:] for path in paths]) or type_.item)
    if isinstance(type_, dict):
        fields = {
            name: _without(field, [path[1:] for path in paths if path[0] == name]) for name, field in type_.items()
        }
        return {name: field for name, field in fields.items() if field}
    return type_
