"""Refusals that keep stored rows from being lost: to an empty fetch, a changed kind, or a bad key."""

from ondatra.catalog.model import Table
from ondatra.errors import OndatraError, shorten
from ondatra.sqltext import fold, quote, quote_table
from ondatra.warehouse.evolution import required_columns
from ondatra.warehouse.kinds import is_full_read
from ondatra.warehouse.load import Load
from ondatra.warehouse.slices import Slices, matches_item
from ondatra.warehouse.staged import BATCH, ROW, Field, Staged, column_line
from ondatra.warehouse.state import TableState
from ondatra.warehouse.transaction import Transaction

_DISCARD = "to discard the stored rows, run it with `--full-refresh`"


def require_history_kept(table: Table, state: TableState | None) -> None:
    """For a table that exists, and is not being rebuilt."""
    kind, line = table.settings.kind, table.line("kind")
    if state is None and kind in ("table", "view"):
        raise OndatraError(f"{table.name} exists, and no model made it", f"rename the model or, {_DISCARD}", line=line)
    if state and state.kind not in (kind, "table", "view") and (kind in ("table", "view") or state.kind == "scd2"):
        message = f"kind `{kind}` would discard the history that {table.name} has as `{state.kind}`"
        raise OndatraError(message, f"set `kind: {state.kind}` again or, {_DISCARD}", line=line)


def require_unique(sql: Transaction, table: Table, relation: str, keys: list[Field], *, stored: bool) -> None:
    key = ", ".join(f"{field.of('t')}::VARCHAR" for field in keys)
    for *values, count in sql.rows(f"SELECT {key}, count(*) FROM {relation} GROUP BY ALL HAVING count(*) > 1 LIMIT 1"):
        named = ", ".join(f"{field.name}={shorten(str(value), 60)}" for field, value in zip(keys, values, strict=True))
        hint = f"choose a key that tells them apart or, {_DISCARD}" if stored else "use `kind: merge` to keep one"
        raise OndatraError(f"{count} {'stored ' * stored}rows have {named}", hint, line=table.line("unique_key"))


def require_values(sql: Transaction, staged: Staged, keys: list[Field]) -> None:
    table, required = staged.table, required_columns(staged.table)
    needs = [(key.of("b"), f"`unique_key` {key.name}", table.line("unique_key")) for key in keys]
    for name in staged.columns:
        if fold(name) in required:
            needs.append((f"b.{quote(name)}", f"NOT NULL column `{name}`", column_line(table, (name,))))
    for value, what, line in needs:
        ((count, row),) = sql.rows(f"SELECT count(*), min({ROW}) FROM {BATCH} b WHERE {value} IS NULL")
        if count:
            shown = sql.rows(
                f"SELECT to_json(b)::VARCHAR FROM (SELECT {staged.column_list} FROM {BATCH} WHERE {ROW} = {row}) b"
            )
            message = f"{what} is null in row {row}" + f" and {count - 1} more" * (count > 1)
            hint = "give such rows a value, or leave them out"
            raise OndatraError(message, hint, line=line, detail=shorten(shown[0][0]))


def require_not_emptied(
    sql: Transaction, staged: Staged, load: Load, state: TableState | None, slices: Slices | None, *, rebuild: bool
) -> None:
    """For a table that has rows. An empty SQL result is a real result."""
    table, batch = staged.table, staged.batch
    if batch is None or table.settings.allow_empty or load.model.settings.allow_empty:
        return
    target, kind = quote_table(table.name), table.settings.kind
    empty = [item for item, rows in zip(load.items, batch.rows_by_item, strict=True) if item.key and not rows]
    emptied = None
    if rebuild or kind == "table" or (kind == "scd2" and is_full_read(load)):
        filled = set(state.filled_items if state else ())
        if not batch.rows and (kind != "scd2" or rebuild or sql.has_rows(f"{target} WHERE is_current")):
            emptied = table.name
        elif lost := next((item.key for item in empty if item.key in filled), None):
            emptied = f"item {lost} of {table.name}"
    elif slices:
        if name := slices.first_emptied(sql, target):
            emptied = f"slice {name} of {table.name}"
        elif empty:
            fields = [Field((name,), staged.columns[name]) for name in empty[0].fields if name in staged.columns]
            covered = f"{target} t WHERE {slices.covers('t')}"
            if fields and sql.has_rows(f"{covered} AND {matches_item(fields, 't', empty)}"):
                emptied = f"the rows of an item in {table.name}, such as {empty[0].key}"
    if emptied:
        hint = "check the source; if no rows is right, set `allow_empty: true`"
        raise OndatraError(f"the fetch gave no rows, which would empty {emptied}", hint, line=table.line("kind"))
