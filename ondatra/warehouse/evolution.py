"""A table's definition brought in line with staged rows: made, or changed in place without loss."""

from collections.abc import Iterator

from ondatra.batch.types import FieldPath, ListOf, Type, spell_path, to_sql
from ondatra.catalog.model import Table
from ondatra.errors import OndatraError, shorten
from ondatra.sqltext import fold, literal, quote, quote_table
from ondatra.warehouse import casting
from ondatra.warehouse.staged import HISTORY_COLUMNS, Staged, column_line
from ondatra.warehouse.transaction import Transaction

_NAMED_IN_A_NOTE = 12


def create_table(sql: Transaction, staged: Staged) -> None:
    table = staged.table
    columns = staged.columns | (HISTORY_COLUMNS if table.settings.kind == "scd2" else {})
    required = required_columns(table)
    definitions = (
        f"{quote(name)} {to_sql(type_)}{' NOT NULL' * (fold(name) in required)}" for name, type_ in columns.items()
    )
    sql.run(f"CREATE OR REPLACE TABLE {quote_table(table.name)} ({', '.join(definitions)})")


def alter_table(sql: Transaction, staged: Staged, stored: dict[str, Type]) -> None:
    table, target = staged.table, quote_table(staged.table.name)
    for name, type_ in staged.columns.items():
        if name not in stored:
            sql.run(f"ALTER TABLE {target} ADD COLUMN {quote(name)} {to_sql(type_)}")
        elif type_ != stored[name]:
            if loss := casting.first_loss(sql, target, name, stored[name], type_):
                message = f"the table cannot change to {shorten(to_sql(type_), 100)}: stored {loss}"
                hint = f"declare a type that holds both, such as `columns: {{{name}: JSON}}`, or use `--full-refresh`"
                raise OndatraError(message, hint, line=column_line(table, (name,)))
            converted = casting.recast(quote(name), stored[name], type_)
            sql.run(f"ALTER TABLE {target} ALTER {quote(name)} TYPE {to_sql(type_)} USING {converted}")
    _set_required(sql, table)


def _set_required(sql: Transaction, table: Table) -> None:
    target, required = quote_table(table.name), required_columns(table)
    for name, _, nullable, *_ in sql.rows(f"DESCRIBE {target}"):
        if nullable == "NO" and fold(name) not in required:
            sql.run(f"ALTER TABLE {target} ALTER {quote(name)} DROP NOT NULL")
        elif nullable == "YES" and fold(name) in required:
            if sql.has_rows(f"{target} WHERE {quote(name)} IS NULL"):
                message = f"column `{name}` cannot become NOT NULL: stored rows have no value in it"
                raise OndatraError(
                    message, "remove NOT NULL, or use `--full-refresh`", line=column_line(table, (name,))
                )
            sql.run(f"ALTER TABLE {target} ALTER {quote(name)} SET NOT NULL")


def required_columns(table: Table) -> set[str]:
    return {fold(name) for name, column in table.settings.declared.items() if column.required}


def set_comments(sql: Transaction, table: Table, *, is_new: bool) -> None:
    """A table that stays may carry a description that its file no longer has."""
    target, settings = quote_table(table.name), table.settings
    if settings.description or not is_new:
        noun = "VIEW" if settings.kind == "view" else "TABLE"
        sql.run(f"COMMENT ON {noun} {target} IS {literal(settings.description)}")
    for name, column in settings.declared.items():
        if column.description or not is_new:
            sql.run(f"COMMENT ON COLUMN {target}.{quote(name)} IS {literal(column.description)}")


def differences(old: Type | None, new: Type, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Type | None, Type]]:
    """Each field that is new (its old type is None) or has another type."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in new:
            yield from differences(old.get(name), new[name], (*path, name))
    elif isinstance(old, ListOf) and isinstance(new, ListOf):
        yield from differences(old.item, new.item, (*path, None))
    elif old != new:
        yield path, old, new


def describe_changes(stored: dict[str, Type], columns: dict[str, Type], *, in_place: bool) -> list[str]:
    added, notes = [], []
    for path, old, new in differences(stored, columns):
        if old is None:
            added.append(f"{spell_path(path)} {_brief(new)}")
        else:
            verb = "widened" if in_place else "retyped"
            notes.append(f"column {spell_path(path)} {verb}: {_brief(old)} -> {_brief(new)}")
    dropped = [name for name in stored if name not in columns]
    return [*_listed("added", added), *_listed("dropped", dropped), *notes]


def _listed(verb: str, names: list[str]) -> list[str]:
    more = f" and {len(names) - _NAMED_IN_A_NOTE} more" * (len(names) > _NAMED_IN_A_NOTE)
    return [f"column{'s' * (len(names) > 1)} {verb}: {', '.join(names[:_NAMED_IN_A_NOTE])}{more}"] if names else []


def _brief(type_: Type) -> str:
    return "STRUCT" if isinstance(type_, dict) else _brief(type_.item) + "[]" if isinstance(type_, ListOf) else type_
