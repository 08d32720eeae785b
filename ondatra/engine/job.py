"""One job from start to result: fetch or select, commit, export."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import duckdb
from msgspec.structs import replace

from ondatra.batch.spool import Spool
from ondatra.digest import digest
from ondatra.engine.events import Result
from ondatra.engine.fetch import Fetch
from ondatra.engine.plan import Job
from ondatra.engine.recordings import new_recording
from ondatra.engine.report import Report
from ondatra.engine.run import Run
from ondatra.engine.tasks import fill_select, make_tasks
from ondatra.errors import InternalError, OndatraError, PagingError, StoppedError, UnavailableError, counted
from ondatra.extract.messages import Task
from ondatra.warehouse.commit import commit, record_run
from ondatra.warehouse.exports import export
from ondatra.warehouse.load import Change, Item, Load
from ondatra.warehouse.state import RunRecord

_RESUMED_WITHIN = timedelta(hours=1)


class JobRun:
    def __init__(self, run: Run, job: Job) -> None:
        self._run, self._job, self._model = run, job, job.model
        self._report = Report(run, job)

    def run(self) -> bool:
        """Whether the jobs that need this one may go on."""
        try:
            result = self._attempt()
        except Exception as error:
            self._report.finish(self._failure(error))
            return False
        try:
            result.changes += self._export()
        except Exception as error:
            self._report.finish(result)
            self._report = Report(self._run, self._job)
            result = self._failure(error, "export")
        self._report.finish(result)
        return True

    def _attempt(self) -> Result:
        run, model = self._run, self._model
        if self._job.has_nothing_due:
            return self._report.result("skipped", reason="no slice is due")
        if missing := self._unmade_input():
            return self._report.result("skipped", reason=f"{missing} has had no rows yet, so it has no table")
        fingerprint = run.stability.fingerprint(model) if model.select else None
        if fingerprint and not run.options.redoes_all and run.stability.is_unchanged(model, fingerprint):
            return self._report.result("skipped", reason="unchanged")
        self._report.start()
        run.database.store_macros(run.catalog.macros.used_by(model.usage))
        if model.select:
            items, select = fill_select(run, self._job)
            load = Load(model, items, self._job.span, self._report.started, run.clock(model))
            return self._commit(replace(load, select=select, fingerprint=fingerprint))
        return self._fetch_and_commit(*make_tasks(run, self._job), may_resume=True)

    def _unmade_input(self) -> str | None:
        catalog, state = self._run.catalog, self._run.database.state
        names = (catalog.resolve(table, self._model) for table in self._model.usage.tables)
        others = self._run.models - {self._model}
        return next((name for name in names if not state.exists(name) and catalog.owner(name) in others), None)

    def _fetch_and_commit(self, items: list[Item], tasks: list[Task], *, may_resume: bool) -> Result:
        run, model = self._run, self._model
        folder = run.database.folder / "spools" / digest(model.name, self._job.slice)
        spool = Spool(folder, [table.output for table in model.tables], len(items), run.catalog.settings.limits)
        keep = False
        try:
            started = spool.open(
                self._inputs(tasks), self._report.started, self._resume_since() if may_resume else None
            )
            fetch = Fetch(run, model, self._report, spool, items, tasks)
            if fetch.pages:
                self._report.notes.append(f"resumed after {counted(fetch.pages, 'page')}")
            try:
                is_complete = fetch.complete()
            except OndatraError as error:
                is_refused = fetch.refused_resume and not isinstance(error, UnavailableError | StoppedError)
                keep = not is_refused and not isinstance(error, PagingError) and fetch.is_resumable
                if not is_refused:
                    raise
            else:
                return self._finish(fetch, started, is_complete)
        except StoppedError:
            keep = True
            raise
        finally:
            spool.close(keep=keep)
        self._report.notes[:] = ["the page to resume at was refused, so it started over"]
        return self._fetch_and_commit(items, tasks, may_resume=False)

    def _finish(self, fetch: Fetch, started: datetime, is_complete: bool) -> Result:
        run, model = self._run, self._model
        if is_complete:
            # A resumed fetch began before this run did.
            load = Load(model, fetch.items, self._job.span, started, min(run.clock(model), started))
            result = self._commit(replace(load, batches=fetch.spool.finish()))
        else:
            self._report.notes.append("the script called abort(), so nothing was written")
            result = self._report.result("ok")
            record_run(run.database, self._report.record(result))
        if run.options.record:
            contexts = {item.key: task.context for item, task in zip(fetch.items, fetch.tasks, strict=True)}
            cursors = {
                key: it.last_value for key, it in contexts.items() if it.last_value is not None and not it.is_backfill
            }
            recording = new_recording(run.clock(model), run.is_backfill(model), cursors, self._job.span)
            recording.exchanges = fetch.exchanges
            run.recordings.add(model.name, recording)
        return result

    def _inputs(self, tasks: list[Task]) -> str:
        """All that decides what a fetch gets. A spool made from other inputs is never resumed."""
        run, model, state = self._run, self._model, self._run.database.state
        scripts = run.catalog.scripts.closure(model.script) if model.script else {}
        # Its own version, so that rows that were committed just before a crash are not committed again.
        tables = [] if self._job.span else [table.name for table in model.tables]
        tables += [other.name for other in model.upstream if "query(" in "".join(scripts.values())]
        versions = [found.version if (found := state.of(name)) else None for name in tables]
        own_slice = state.slice(model.name, next(self._job.span.slices())) if self._job.span else None
        return digest(tasks, run.setup.connections, run.setup.env, scripts, model.settings.outputs, versions, own_slice)

    def _resume_since(self) -> datetime | None:
        options = self._run.options
        if options.force or options.mode != "live":
            return None
        return datetime.min.replace(tzinfo=UTC) if options.resume else self._run.started - _RESUMED_WITHIN

    def _commit(self, load: Load) -> Result:
        run, results = self._run, []

        def record(changes: list[Change]) -> RunRecord:
            results.append(self._report.result("ok", changes))
            return self._report.record(results[0])

        with run.database.writing:
            # An empty slice says nothing of the columns, so it leaves the rebuilding to another.
            is_empty_slice = load.span and load.batches and not load.batches[""].rows
            load.rebuild = run.options.full_refresh and self._model not in run.rebuilt and not is_empty_slice
            commit(run.database, load, run.catalog.settings.destinations, record)
            if load.rebuild:
                run.rebuilt.add(self._model)
        return results[0]

    def _export(self) -> list[str]:
        run, notes = self._run, []
        for table in self._model.tables:
            if table.settings.destinations and not run.options.replay:
                destinations = [run.catalog.settings.destinations[name] for name in table.settings.destinations]
                paths = [run.catalog.root / run.catalog.variables.expand(it.path, secret=False) for it in destinations]
                resolved = [replace(it, path=str(path)) for it, path in zip(destinations, paths, strict=True)]
                notes += export(run.database, self._model, table, resolved)
        return notes

    def _failure(self, error: Exception, run_type: str | None = None) -> Result:
        if isinstance(error, StoppedError):
            return self._report.result("skipped", reason=self._run.stopped_because)
        if isinstance(error, OSError):
            error = OndatraError(f"cannot write to .ondatra: {error}", "check the free disk space and the permissions")
        failure = error if isinstance(error, OndatraError) else InternalError.of(error)
        result = self._report.result("failed", error=failure.at(self._model.file, failure.line))
        result.run_type = run_type or result.run_type
        # The failure is told in any case; on a full disk it cannot also be stored.
        with suppress(duckdb.Error, StoppedError):
            record_run(self._run.database, self._report.record(result))
        return result
