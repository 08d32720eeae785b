"""The way to the writer. Tiny commits that wait at the same moment go in one transaction.

Most of such a commit's time is BEGIN, COMMIT and our own bookkeeping, which they then pay once. Each
still stands or fails alone: if anything goes wrong, all roll back, and each is made by itself.
"""

from contextlib import suppress

from ondatra.settings.project import Destination
from ondatra.warehouse import joining
from ondatra.warehouse.commit import Record, changing_state, commit, write_load
from ondatra.warehouse.database import Database
from ondatra.warehouse.load import Change, Load
from ondatra.warehouse.newcomers import newly_missed
from ondatra.warehouse.sizing import Size, size_of
from ondatra.warehouse.state import StateChange
from ondatra.warehouse.transaction import Transaction


class _Waiting:
    def __init__(self, load: Load, record: Record) -> None:
        self.load, self.record = load, record
        self.is_committed = False


class _ReshapedError(Exception):
    """A slice changed its table's columns, which the slices beside it were not planned for."""


class CommitQueue:
    def __init__(self, database: Database, destinations: dict[str, Destination]) -> None:
        self._database = database
        self._destinations = destinations
        self._waiting: list[_Waiting] = []
        # Those that wait, or are being committed.
        self.tiny_slices: set[_Waiting] = set()

    def commit(self, load: Load, record: Record) -> None:
        own = _Waiting(load, record)
        if not load.rebuild and (self._is_tiny(load) or joining.is_plain(load)):
            self._waiting.append(own)
            if load.span:
                self.tiny_slices.add(own)
        try:
            self._commit_in_turn(own)
        finally:
            self.tiny_slices.discard(own)

    def _is_tiny(self, load: Load) -> bool:
        return size_of(load, self._database.state).is_tiny

    def _commit_in_turn(self, own: _Waiting) -> None:
        """Whoever gets the writer commits for all who wait, and so they may find their work done."""
        with self._database.writing:
            if own in self._waiting and len(group := self._take_group(own)) > 1:
                # Committed alone, each then meets its own error, or none.
                with suppress(Exception):
                    self._commit_together(group)
            if not own.is_committed:
                commit(self._database, own.load, self._destinations, own.record)

    def _take_group(self, own: _Waiting) -> list[_Waiting]:
        waiting = self._waiting.copy()
        group = [each for each in waiting if self._may_share(each.load, waiting)]
        group = group if own in group else [own]
        for each in group:
            self._waiting.remove(each)
        return group

    def _may_share(self, load: Load, waiting: list[_Waiting]) -> bool:
        """`State` catches up only after the commit, so slices of one table must find nothing left to settle."""
        if not load.span:
            return True
        state, refresh = self._database.state, load.refresh
        # The first and the last commit of a refresh have work of their own.
        if refresh and (
            not refresh.columns or refresh.commits_left <= sum(it.load.refresh is refresh for it in waiting)
        ):
            return False
        stored = [(state.of(table.name), table.settings.kind) for table in load.model.tables]
        are_made = all(known and known.kind == kind == "partition" for known, kind in stored)
        return are_made and not newly_missed(load, state)

    def _commit_together(self, group: list[_Waiting]) -> None:
        size = Size(is_tiny=all(self._is_tiny(each.load) for each in group))
        with changing_state(self._database, size) as (sql, update):
            for alike in _joinable(group):
                loads = [each.load for each in alike]
                if joined := joining.join(loads):
                    changes = joining.changes_by_piece(joined, self._write(sql, update, joined))
                else:
                    changes = [self._write(sql, update, load) for load in loads]
                for each, own in zip(alike, changes, strict=True):
                    update.add_run(each.record(own))
        for each in group:
            each.is_committed = True

    def _write(self, sql: Transaction, update: StateChange, load: Load) -> list[Change]:
        changes = write_load(sql, update, load, self._destinations)
        if load.span and any(change.notes for change in changes):
            raise _ReshapedError
        return changes


def _joinable(group: list[_Waiting]) -> list[list[_Waiting]]:
    sets: list[list[_Waiting]] = []
    for each in group:
        if alike := next((it for it in sets if joining.may_join(it[0].load, each.load)), None):
            alike.append(each)
        else:
            sets.append([each])
    return sets
