"""The Python API. The command line and the web page are views of it.

Its methods import what they need: a worker process starts first, and loads while DuckDB does.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ondatra.catalog.files import find_root

if TYPE_CHECKING:
    import datetime

    from ondatra.engine.events import Event, Result
    from ondatra.warehouse.reading import Rows

REPLAY_DATABASE = ".ondatra/replay.duckdb"


class Project:
    """The nearest folder, from `path` upwards, that holds `models/`. Its files are read anew by each call."""

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        *,
        database: str | os.PathLike[str] | None = None,
        lock_timeout: float = 30,
    ) -> None:
        self.root = find_root(Path(path))
        self._database = None if database is None else Path(database).absolute()
        self._lock_timeout = lock_timeout

    def run(
        self,
        *selectors: str,
        exclude: Iterable[str] = (),
        date: str | datetime.date | None = None,
        start_date: str | datetime.date | None = None,
        end_date: str | datetime.date | None = None,
        full_refresh: bool = False,
        force: bool = False,
        resume: bool = False,
        fail_fast: bool = False,
        dry_run: bool = False,
        record: bool = False,
        replay: bool = False,
        workers: int | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> list[Result]:
        """Run the selected models, or all. A failed model is a result; a wrong project raises `ProjectError`."""
        from ondatra.engine.process import LocalExecutor

        with closing(LocalExecutor()) as executor:
            from ondatra.catalog.graph import Catalog
            from ondatra.catalog.selectors import select
            from ondatra.engine.execution import execute, open_run
            from ondatra.engine.options import Options

            options = Options(
                date=str(date) if date else None,
                start_date=str(start_date) if start_date else None,
                end_date=str(end_date) if end_date else None,
                full_refresh=full_refresh,
                force=force,
                resume=resume,
                fail_fast=fail_fast,
                dry_run=dry_run,
                record=record,
                replay=replay,
                workers=workers,
            )
            with closing(Catalog(self.root)) as catalog:
                models = select(catalog, selectors, [exclude] if isinstance(exclude, str) else exclude)
                database = self._database or self.root / (REPLAY_DATABASE if replay else catalog.settings.database)
                tell = on_event or (lambda event: None)
                with open_run(catalog, models, options, executor, database, self._lock_timeout, tell) as run:
                    return execute(run)

    def sql(self, query: str, *, on_wait: Callable[[str], None] | None = None) -> Rows:
        """One read-only SELECT. `on_wait` is told who holds the database, if someone does."""
        from ondatra.catalog.project_file import read_project_file
        from ondatra.catalog.sql import Parser, one_statement
        from ondatra.catalog.variables import Variables
        from ondatra.warehouse.database import open_database
        from ondatra.warehouse.reading import read

        settings, _ = read_project_file(self.root, Variables(self.root))
        path, parser = self._database or self.root / settings.database, Parser()
        select, say = one_statement(query), on_wait or (lambda text: None)
        with closing(parser.instance):
            parser.usage(select)
            with open_database(
                parser.instance, self.root, path, writable=False, timeout=self._lock_timeout, say=say
            ) as database:
                return read(database, select)
