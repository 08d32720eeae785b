"""Which spool a job gets, and when what an earlier run left in it may be used.

A spool is resumed only if everything that decides what the fetch gets is the same. That includes
the versions of the model's own tables, so rows that were committed just before a crash are never
committed again.
"""

import re
import shutil
from datetime import UTC, datetime, timedelta

from ondatra import __version__
from ondatra.batch.spool import Spool
from ondatra.catalog.graph import ancestors
from ondatra.digest import digest
from ondatra.engine.plan import Job
from ondatra.engine.run import Run
from ondatra.extract.messages import Task
from ondatra.sqltext import fold

_RESUMED_WITHIN = timedelta(hours=1)


def open_spool(run: Run, job: Job, tasks: list[Task], started: datetime, *, may_resume: bool) -> tuple[Spool, datetime]:
    """The job's spool, and when its fetch began: before this run, if it is resumed."""
    outputs = [table.output for table in job.model.tables]
    spool = Spool(run.database.folder / "spools" / _name(run, job), outputs, len(tasks), run.catalog.settings.limits)
    return spool, spool.open(_inputs(run, job, tasks), started, _oldest_start(run) if may_resume else None)


def remove_committed(run: Run) -> None:
    """A crash just after a slice's commit leaves a spool that no job would open again."""
    folders = list((run.database.folder / "spools").glob("*"))
    ledger = run.database.state.ledger if folders else {}
    versions = {digest(model, start): it.version for model in ledger for (start, _), it in ledger[model].items()}
    for folder in folders:
        key, _, version = folder.name.partition("-")
        if key in versions and version != str(versions[key]):
            shutil.rmtree(folder, ignore_errors=True)


def _name(run: Run, job: Job) -> str:
    model = fold(job.model.name)
    if not job.span:
        return digest(model)
    first = next(job.span.slices())
    stored = run.database.state.slice(model, first)
    return f"{digest(model, first.start)}-{stored.version if stored else 0}"


def _inputs(run: Run, job: Job, tasks: list[Task]) -> str:
    model, state = job.model, run.database.state
    scripts = run.catalog.scripts.closure(model.script) if model.script else {}
    # A slice's own version is in the spool's name: its table's changes with every other slice.
    watched = set() if job.span else {model}
    if any(re.search(r"\bquery\b", text) for text in scripts.values()):
        watched |= ancestors(model)
    stored = {table.name: state.of(table.name) for other in watched for table in other.tables}
    versions = {name: table and table.version for name, table in stored.items()}
    outputs = [table.output for table in model.tables]
    return digest(__version__, tasks, run.setup.connections, run.setup.env, scripts, outputs, versions)


def _oldest_start(run: Run) -> datetime | None:
    options = run.options
    if options.force or options.mode != "live":
        return None
    return datetime.min.replace(tzinfo=UTC) if options.resume else run.started - _RESUMED_WITHIN
