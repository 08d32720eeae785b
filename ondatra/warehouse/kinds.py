"""What a later run does: for each kind that keeps rows, the few statements between batch `b` and table `t`."""

from collections.abc import Callable

from ondatra.sqltext import literal, quote
from ondatra.warehouse.appending import unstored_rows
from ondatra.warehouse.incoming import Incoming
from ondatra.warehouse.load import Change
from ondatra.warehouse.staged import ROW


def append(incoming: Incoming, change: Change) -> None:
    if incoming.load.model.settings.incremental:
        change.inserted = incoming.insert(f"{unstored_rows(incoming)} ORDER BY b.{ROW}")
    else:
        change.inserted = incoming.insert_all()


def merge(incoming: Incoming, change: Change) -> None:
    # Several times faster than MERGE, whose updates in place rewrite every column's segments.
    target, staged = incoming.target, incoming.staged
    change.updated = incoming.sql.number(
        f"DELETE FROM {target} t USING {staged.relation} b WHERE {_replaces(incoming)}"
    )
    unstored = f"{staged.numbered} b ANTI JOIN {target} t ON {incoming.same_key}"
    change.inserted = incoming.insert(f"{unstored} ORDER BY b.{ROW}") - change.updated


def scd2(incoming: Incoming, change: Change) -> None:
    sql, target, staged = incoming.sql, incoming.target, incoming.staged
    now = literal(incoming.load.started)
    close = f"UPDATE {target} t SET valid_to = {now}, is_current = false"
    change.updated = sql.number(f"{close} FROM {staged.relation} b WHERE t.is_current AND {_replaces(incoming)}")
    if incoming.load.is_full_read:
        is_absent = f"NOT EXISTS (FROM {staged.relation} b WHERE {incoming.same_key})"
        change.deleted = sql.number(f"{close} WHERE t.is_current AND {is_absent}")
    unstored = f"{staged.numbered} b ANTI JOIN (FROM {target} WHERE is_current) t ON {incoming.same_key}"
    opened = incoming.insert(f"{unstored} ORDER BY b.{ROW}", f"{now} AS valid_from", "true AS is_current")
    change.inserted = opened - change.updated


def partition(incoming: Incoming, change: Change) -> None:
    assert incoming.slices
    sql, slices, pieces = incoming.sql, incoming.slices, incoming.load.pieces
    change.deleted_by_piece = slices.stored_by_piece(sql) if pieces else []
    if not pieces or any(change.deleted_by_piece):
        change.deleted = sql.number(f"DELETE FROM {incoming.target} t WHERE {slices.covers('t')}")
    change.inserted = incoming.insert_all()


LATER_RUN: dict[str, Callable[[Incoming, Change], None]] = {
    "append": append,
    "merge": merge,
    "scd2": scd2,
    "partition": partition,
}


def _replaces(incoming: Incoming) -> str:
    """A condition: `b` is another version of `t`, and not an older one."""

    def value(relation: str, name: str) -> str:
        column = f"{relation}.{quote(name)}"
        # A merge may as well take the newer spelling.
        return incoming.comparable(name, column) if incoming.table.settings.kind == "scd2" else column

    differs = " OR ".join(f"{value('t', name)} IS DISTINCT FROM {value('b', name)}" for name in incoming.staged.columns)
    conditions = [incoming.same_key, f"({differs})"]
    if cursor := incoming.cursor:
        conditions.append(f"({cursor.order('t')} IS NULL OR {cursor.order('b')} >= {cursor.order('t')})")
    return " AND ".join(conditions)
