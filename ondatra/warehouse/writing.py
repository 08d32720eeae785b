"""One table's part of a commit, the same steps for every kind: stage, guard, define, write, check."""

from typing import Any

from ondatra.batch.types import Type
from ondatra.catalog.model import Table
from ondatra.errors import OndatraError, counted
from ondatra.settings.model import ACCUMULATING
from ondatra.sqltext import fold, literal, quote, quote_table
from ondatra.warehouse import evolution, guards, kinds
from ondatra.warehouse.batch_staging import stage_batch
from ondatra.warehouse.checks import run_check
from ondatra.warehouse.cursors import CursorColumn
from ondatra.warehouse.load import Change, Load
from ondatra.warehouse.select_staging import stage_select
from ondatra.warehouse.slices import Slices
from ondatra.warehouse.staged import BATCH, HISTORY_COLUMNS, Staged
from ondatra.warehouse.state import State, TableState
from ondatra.warehouse.transaction import Transaction


class TableWrite:
    def __init__(self, sql: Transaction, state: State, load: Load, table: Table, *, rebuild: bool) -> None:
        self._sql, self._state, self._load, self._rebuild = sql, state, load, rebuild
        self._target = quote_table(table.name)
        self._kind = table.settings.kind
        self._was_view = state.is_view.get(fold(table.name))
        self._rows_before = 0
        self.table = table
        self.before = state.of(table.name)
        self.change = Change(table.name)
        # What the commit has to record. `after` stays None if no table was made.
        self.after: TableState | None = None
        self.cursors: dict[str, Any] = {}
        self.is_changed = False
        # The slices whose rows changed; None if the whole table did.
        self.changed_slices: list[str] | None = None

    def write(self) -> None:
        if self._was_view is not None and not self._rebuild:
            guards.require_history_kept(self.table, self.before)
        if self._was_view is False:
            self._rows_before = self._sql.number(f"SELECT count(*) FROM {self._target}")
        self._write_view() if self._kind == "view" else self._write_rows()

    def check(self, relation: str, *levels: str) -> None:
        for check in self.table.checks:
            if check.level in levels:
                failure = run_check(self._sql, check, relation, self._rows_before, self._load.clock)
                if failure and check.level != "warning":
                    raise failure
                if failure:
                    self.change.warnings.append("\n".join(filter(None, [failure.message, failure.detail])))

    def _write_view(self) -> None:
        self._make_room()
        self._sql.run(f"CREATE OR REPLACE VIEW {self._target} AS {self._load.select}\n")
        columns = {fold(name): type_ for name, type_ in self._sql.columns(self._target).items()}
        for name in self.table.settings.columns:
            if fold(name) not in columns or self.table.types.get(name, columns[fold(name)]) != columns[fold(name)]:
                message = f"the view has no column `{name}` of the declared type"
                raise OndatraError(message, "select it with that type", line=self.table.line("columns", name))
        evolution.set_comments(self._sql, self.table, is_new=True)
        self.change.rows = self._sql.number(f"SELECT count(*) FROM {self._target}")
        self.check(self._target, "constraint")
        self.is_changed = not self.before or self.before.fingerprint != self._load.fingerprint
        self.after = TableState("view", 0, self._load.fingerprint)

    def _write_rows(self) -> None:
        sql, table, load = self._sql, self.table, self._load
        existing = sql.columns(self._target) if self._was_view is False else {}
        keeps_rows = bool(existing) and not self._rebuild and self._kind != "table"
        stored = self._stored_columns(existing)
        staged = self._stage(stored, existing)
        if not staged.columns:
            return self._leave_unmade(staged)
        meeting = self._prepare(staged, keeps_rows)
        if keeps_rows:
            self._alter(meeting, stored, existing)
        if self._rows_before:
            guards.require_not_emptied(sql, staged, load, self.before, meeting.slices, rebuild=self._rebuild)
        if not keeps_rows:
            self._make_room()
            evolution.create_table(sql, staged)
        evolution.set_comments(sql, table, is_new=not keeps_rows)
        is_reshaped = stored != staged.columns
        if meeting.slices and keeps_rows and not is_reshaped and table.settings.destinations:
            self.changed_slices = self._touched_slices(meeting.slices)
        if staged.relation != BATCH or self.change.rows or meeting.slices or self._kind == "scd2":
            kinds.KINDS[self._kind](meeting)
        if staged.relation != BATCH:
            self.change.rows = self.change.inserted
        for scratch in staged.scratch_tables:
            sql.run(f"DROP TABLE temp.{scratch}")
        self._conclude(meeting, existing, keeps_rows, is_reshaped)

    def _stored_columns(self, existing: dict[str, Type]) -> dict[str, Type]:
        """The columns that the table keeps. A SQL `table` is exactly its SELECT."""
        if self._rebuild or (self._kind == "table" and self._load.select):
            return {}
        has_history = self._kind == "scd2" and (not self.before or self.before.kind == "scd2")
        return {name: type_ for name, type_ in existing.items() if not (has_history and name in HISTORY_COLUMNS)}

    def _stage(self, stored: dict[str, Type], existing: dict[str, Type]) -> Staged:
        load = self._load
        if load.select:
            return stage_select(self._sql, self.table, load.select, stored, load.span)
        batch = load.batches[self.table.output]
        if self._rebuild and not batch.rows and not self.table.settings.columns:
            # Nothing says what the columns are now, so an emptied table keeps those it has.
            stored = {
                name: type_ for name, type_ in existing.items() if name not in HISTORY_COLUMNS or self._kind != "scd2"
            }
        supplied = {name for item in load.items for name in item.fields} | set(self.table.settings.partition_by)
        return stage_batch(self._sql, self.table, batch, stored, supplied)

    def _leave_unmade(self, staged: Staged) -> None:
        if staged.batch and staged.batch.rows:
            raise OndatraError("the rows have no fields", "check `records`, or what is passed to `save.row`")
        self.change.notes.append("no rows yet, so no table; declare `columns` to have one anyway")

    def _prepare(self, staged: Staged, keeps_rows: bool) -> kinds.Meeting:
        """Everything about the batch that can be settled before the table is touched."""
        sql, load, settings = self._sql, self._load, self.table.settings
        late_fields = list(self.before.late_fields) if self.before and keeps_rows else []
        meeting = kinds.Meeting(
            sql, load, staged, self.change, self._rows_before * keeps_rows, [], None, None, late_fields
        )
        has_constraints = any(check.level == "constraint" for check in self.table.checks)
        is_incremental = bool(load.model.settings.incremental) and self._kind in ACCUMULATING
        is_plain = self._kind in ("table", "append") and not is_incremental
        if is_plain and not (has_constraints or settings.unique_key or evolution.required_columns(self.table)):
            return meeting
        self.change.rows = staged.materialise(sql)
        if self.change.rows or keeps_rows:
            meeting.keys = [staged.field("unique_key", name) for name in settings.unique_key]
            meeting.slices = Slices(staged, load) if self._kind == "partition" else None
        if self.change.rows:
            guards.require_values(sql, staged, meeting.keys)
            self._settle_rows(meeting, is_incremental)
        self.check(f"(SELECT {staged.column_list} FROM {BATCH})", "constraint")
        return meeting

    def _settle_rows(self, meeting: kinds.Meeting, is_incremental: bool) -> None:
        sql, staged = self._sql, meeting.staged
        column = self._load.model.settings.incremental or ""
        if is_incremental and (not self.table.output or fold(column) in map(fold, staged.columns)):
            meeting.cursor = CursorColumn(sql, staged, self._load)
            self.cursors = {} if self.table.output else meeting.cursor.advanced()
        elif is_incremental and self._kind == "append" and not meeting.keys:
            message = f"output `{self.table.output}` would get the rows at the cursor again on every run"
            raise OndatraError(message, f"save `{column}` in it too, or give it a `unique_key`", line=self.table.line())
        if self._kind in ("merge", "scd2"):
            if repeats := kinds.keep_one_row_per_key(sql, meeting.keys, meeting.cursor):
                self.change.notes.append(f"{counted(repeats, 'row')} gave way to a later one with the same key")
        elif meeting.keys and self._kind != "append":
            keys = meeting.keys + (meeting.slices.fields if meeting.slices else [])
            guards.require_unique(sql, self.table, f"{BATCH} t", keys, stored=False)
        if meeting.slices:
            meeting.slices.require_inside(sql)

    def _alter(self, meeting: kinds.Meeting, stored: dict[str, Type], existing: dict[str, Type]) -> None:
        sql, staged, before = self._sql, meeting.staged, self.before
        evolution.alter_table(sql, staged, stored)
        is_rekeyed = not before or (before.kind, before.unique_key) != (self._kind, self.table.settings.unique_key)
        has_history = HISTORY_COLUMNS.keys() <= existing.keys() - stored.keys()
        if self._kind in ("merge", "scd2") and is_rekeyed:
            current = f"{self._target} t" + " WHERE is_current" * has_history
            guards.require_unique(sql, self.table, current, meeting.keys, stored=True)
        if self._kind == "scd2" and not has_history:
            self._begin_history()
        added = [path for path, old, _ in evolution.differences(stored, staged.columns) if old is None]
        if added and self._kind == "append" and meeting.cursor and not meeting.keys:
            ((reached,),) = sql.rows(f"SELECT max({meeting.cursor.order('t')})::VARCHAR FROM {self._target} t")
            meeting.late_fields.append((reached or "", added))

    def _begin_history(self) -> None:
        """Rows stored under another kind become the first versions."""
        first = {"valid_from": literal(self._load.started), "valid_to": "NULL", "is_current": "true"}
        for name, type_ in HISTORY_COLUMNS.items():
            self._sql.run(f"ALTER TABLE {self._target} ADD COLUMN {name} {type_} DEFAULT {first[name]}")
            self._sql.run(f"ALTER TABLE {self._target} ALTER {name} DROP DEFAULT")

    def _make_room(self) -> None:
        if self._was_view is None:
            self._sql.run(f"CREATE SCHEMA IF NOT EXISTS {quote(self.table.name.partition('.')[0])}")
        elif self._was_view != (self._kind == "view"):
            self._sql.run(f"DROP {'VIEW' if self._was_view else 'TABLE'} {self._target}")

    def _touched_slices(self, slices: Slices) -> list[str]:
        stored = f"SELECT {slices.names('t')} FROM {self._target} t WHERE {slices.covers('t')}"
        return [name for (name,) in self._sql.rows(f"{stored} UNION SELECT {slices.names('b')} FROM {BATCH} b")]

    def _conclude(self, meeting: kinds.Meeting, existing: dict[str, Type], keeps_rows: bool, is_reshaped: bool) -> None:
        change, staged, load = self.change, meeting.staged, self._load
        if not keeps_rows:
            change.deleted = self._rows_before
        if existing:
            old = {
                name: type_ for name, type_ in existing.items() if self._kind != "scd2" or name not in HISTORY_COLUMNS
            }
            change.notes += evolution.describe_changes(old, staged.columns, in_place=keeps_rows)
        change.notes += staged.notes
        self.is_changed = not keeps_rows or is_reshaped or any((change.inserted, change.updated, change.deleted))
        counts = staged.batch.rows_by_item if staged.batch and self._kind in ("table", "scd2") else ()
        filled = [item.key for item, rows in zip(load.items, counts, strict=False) if item.key and rows]
        self.after = TableState(
            self._kind, 0, load.fingerprint, self.table.settings.unique_key, filled, meeting.late_fields
        )
