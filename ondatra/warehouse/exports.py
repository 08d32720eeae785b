"""Committed tables -> CSV and Parquet files, each replaced at once.

A commit notes what is still to be exported, so an export that fails or is cut short is made
good by the next run.
"""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote as percent_encode

import duckdb
import msgspec

from ondatra.batch.types import ListOf, Type, to_sql
from ondatra.catalog.model import Model, Table
from ondatra.digest import digest
from ondatra.errors import OndatraError, counted
from ondatra.periods import Every, parse_moment
from ondatra.settings.project import Destination
from ondatra.sqltext import fold, literal, quote, quote_table
from ondatra.warehouse.casting import recast
from ondatra.warehouse.database import Database
from ondatra.warehouse.slices import in_span, slice_name
from ondatra.warehouse.staged import Field, Staged
from ondatra.warehouse.state import StateChange
from ondatra.warehouse.transaction import Transaction, explain

# What a spreadsheet would run. A plain signed number is not that.
_FORMULA = r"^[\s]*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"[+-][0-9]+(\.[0-9]+)?"


def export_digest(model: Model, table: Table, destinations: dict[str, Destination]) -> str | None:
    used = [destinations[name] for name in table.settings.destinations]
    return digest(used, table.settings.partition_by, model.settings.every) if used else None


def export(database: Database, model: Model, table: Table, destinations: list[Destination]) -> list[str]:
    """Write what is due, to destinations whose paths are absolute. Gives notes for the user."""
    with database.writing:
        due = database.state.unexported[fold(table.name)]
        notes = []
        for destination in destinations if database.state.exists(table.name) else ():
            try:
                with database.transaction() as sql:
                    notes += _Export(sql, table, model.settings.every, destination).write(due)
            except (OSError, duckdb.Error) as error:
                reason = explain(error).message if isinstance(error, duckdb.Error) else error.strerror
                message = f"{table.name} is committed, but its export to {destination.path} failed: {reason}"
                hint = "check the path and the free disk space; the next run exports it"
                raise OndatraError(message, hint, file=model.file, line=table.line("destinations")) from None
        due.clear()
    return notes


def forget_exported(database: Database) -> None:
    """Once a run, since exporting twice after a crash does no harm."""
    if database.state.unexported:
        with database.transaction() as sql:
            StateChange(database.state, sql).store_unexported()


class _Export:
    def __init__(self, sql: Transaction, table: Table, every: Every | None, destination: Destination) -> None:
        self._sql, self._every, self._destination = sql, every, destination
        self._target = quote_table(table.name)
        self._folder = Path(destination.path, *table.name.split(".", 1))
        self._file_name = f"data.{destination.type}"
        self._columns = sql.columns(self._target)
        names = table.settings.partition_by[: 1 if every else None]
        self._fields = [Staged(table, self._target, self._columns).field("partition_by", name) for name in names]
        self._guarded = 0

    def write(self, due: set[str | None]) -> list[str]:
        is_whole = None in due or not self._folder.is_dir()
        if not self._fields:
            files = {self._folder / self._file_name: "true"}
            is_whole = is_whole or not all(map(Path.exists, files))
            files = files if is_whole else {}
        else:
            every_slice = f"SELECT DISTINCT {slice_name(self._fields, 't', self._every)} FROM {self._target} t"
            names = [name for (name,) in self._sql.rows(every_slice)] if is_whole else due
            files = dict(self._slice(msgspec.json.decode(name)) for name in names if name)
        for path, condition in files.items():
            self._write_file(path, condition)
        if is_whole:
            for stale in {
                *self._folder.glob(self._file_name),
                *self._folder.glob(f"*=*/**/{self._file_name}"),
            } - files.keys():
                _remove(stale)
        guarded = f"; {counted(self._guarded, 'value')} guarded against running as a formula" * bool(self._guarded)
        return [f"exported {counted(len(files), 'file')} to {os.path.relpath(self._folder)}{guarded}"] if files else []

    def _slice(self, values: list[str | None]) -> tuple[Path, str]:
        """A slice's file, and the condition that its rows meet."""
        pairs = list(zip(self._fields, values, strict=True))
        folders = (f"{percent_encode(field.name, safe='')}={_folder_value(value)}" for field, value in pairs)
        span = parse_moment(values[0] or "") if self._every else None
        if span and self._every:
            condition = in_span(self._fields[0], "t", span.around(span.start, self._every))
        else:
            condition = " AND ".join(_equals(field, value) for field, value in pairs)
        return self._folder.joinpath(*folders, self._file_name), condition

    def _write_file(self, path: Path, condition: str) -> None:
        rows = f"(FROM {self._target} t WHERE {condition})"
        is_csv = self._destination.type == "csv"
        selected = self._for_csv(rows) if is_csv else self._for_parquet()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        try:
            options = "FORMAT csv, HEADER true" if is_csv else "FORMAT parquet"
            count = self._sql.number(
                f"COPY (SELECT {selected} FROM {rows}) TO {literal(str(partial))} ({options}, USE_TMP_FILE false)"
            )
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        if self._fields and not count:
            _remove(path)

    def _for_csv(self, rows: str) -> str:
        guards = self._destination.formulas == "guard"
        selected, tests = [], []
        for name, type_ in self._columns.items():
            value = quote(name) if isinstance(type_, str) else f"to_json({quote(name)})"
            if guards and isinstance(type_, str) and type_.startswith(("VARCHAR", "ENUM")):
                text = f"{value}::VARCHAR"
                is_number = f"regexp_full_match({text}, {literal(_SIGNED_NUMBER)})"
                tests.append(f"regexp_matches({text}, {literal(_FORMULA)}) AND NOT {is_number}")
                value = f"CASE WHEN {tests[-1]} THEN '''' || {text} ELSE {text} END"
            is_formula = guards and name.lstrip().startswith(("=", "+", "-", "@"))
            self._guarded += is_formula
            selected.append(f"{value} AS {quote(chr(39) * is_formula + name)}")
        if tests:
            self._guarded += self._sql.number(
                f"SELECT {' + '.join(f'count(*) FILTER ({test})' for test in tests)} FROM {rows}"
            )
        return ", ".join(selected)

    def _for_parquet(self) -> str:
        columns = self._columns.items()
        return ", ".join(
            f"{recast(quote(name), type_, _in_parquet(type_))} AS {quote(name)}" for name, type_ in columns
        )


def _in_parquet(type_: Type) -> Type:
    """Parquet has no integer this wide, and DuckDB would write a double."""
    if isinstance(type_, ListOf):
        return ListOf(_in_parquet(type_.item))
    if isinstance(type_, dict):
        return {name: _in_parquet(field) for name, field in type_.items()}
    return "VARCHAR" if type_ in ("HUGEINT", "UHUGEINT") else type_


def _equals(field: Field, value: str | None) -> str:
    return f"{field.of('t')} IS NOT DISTINCT FROM CAST({literal(value)} AS {to_sql(field.type)})"


def _folder_value(value: str | None) -> str:
    # Readers take a bare NULL for a missing value, so the text "NULL" is spelt another way.
    return "NULL" if value is None else "%4EULL" if value == "NULL" else percent_encode(value, safe="")


def _remove(file: Path) -> None:
    file.unlink()
    with suppress(OSError):
        file.parent.rmdir()
