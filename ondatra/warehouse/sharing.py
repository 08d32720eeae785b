"""Tiny commits that wait at the same moment go in one transaction.

Most of such a commit's time is BEGIN, COMMIT and our own bookkeeping, which they then pay once. Each
still stands or fails alone: if anything goes wrong, all roll back, and each is made by itself.
"""

import threading
from collections.abc import Callable
from contextlib import suppress

from ondatra.settings.project import Destination
from ondatra.warehouse.commit import changing_state, write_load
from ondatra.warehouse.database import Database
from ondatra.warehouse.load import Change, Load
from ondatra.warehouse.sizing import Size, size_of
from ondatra.warehouse.state import RunRecord


class _Waiting:
    def __init__(self, load: Load, record: Callable[[list[Change]], RunRecord]) -> None:
        self.load, self.record = load, record
        self.is_committed = self.is_settled = False


class _ReshapedError(Exception):
    """A slice changed its table's columns, which the slices beside it were not planned for."""


class SharedCommits:
    def __init__(self, database: Database, destinations: dict[str, Destination]) -> None:
        self._database = database
        self._destinations = destinations
        self._waiting: list[_Waiting] = []
        self._has_leader = False
        self._changes = threading.Condition()

    def commit(self, load: Load, record: Callable[[list[Change]], RunRecord]) -> bool:
        """False if it is left to be committed alone."""
        if not self._may_share(load):
            return False
        own = _Waiting(load, record)
        with self._changes:
            self._waiting.append(own)
            self._changes.wait_for(lambda: own.is_settled or not self._has_leader)
            if own.is_settled:
                return own.is_committed
            self._has_leader = True
        self._lead()
        return own.is_committed

    def _may_share(self, load: Load) -> bool:
        """`State` catches up only after the commit, so slices of one table must find it made and settled."""
        state = self._database.state
        stored = [(state.of(table.name), table.settings.kind) for table in load.model.tables]
        is_settled = load.span is None or all(known and known.kind == kind == "partition" for known, kind in stored)
        return is_settled and size_of(load, state).is_tiny

    def _lead(self) -> None:
        with self._database.writing:
            with self._changes:
                group, self._waiting = self._waiting, []
            try:
                # Committed alone, each then meets its own error, or none.
                with suppress(Exception):
                    if len(group) > 1:
                        self._commit_together(group)
            finally:
                with self._changes:
                    for each in group:
                        each.is_settled = True
                    self._has_leader = False
                    self._changes.notify_all()

    def _commit_together(self, group: list[_Waiting]) -> None:
        with changing_state(self._database, Size(is_tiny=True)) as (sql, update):
            for each in group:
                writes = write_load(sql, update, each.load, self._destinations, each.record)
                if each.load.span and any(write.change.notes for write in writes):
                    raise _ReshapedError
        for each in group:
            each.is_committed = True
