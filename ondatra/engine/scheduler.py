"""Jobs run in threads as soon as those they need are done; a failure skips only its dependants."""

import heapq
import threading
from collections import defaultdict
from collections.abc import Callable
from queue import SimpleQueue

from ondatra.engine.events import Event, Result
from ondatra.engine.job import JobRun
from ondatra.engine.plan import Job
from ondatra.engine.report import Report
from ondatra.engine.run import Run


class Scheduler:
    def __init__(self, run: Run, jobs: list[Job], on_event: Callable[[Event], None]) -> None:
        self._run = run
        self._jobs = jobs
        self._on_event = on_event
        self._order = {job: index for index, job in enumerate(jobs)}
        self._unmet = {job: len(job.needs) for job in jobs}
        self._dependants: dict[Job, list[Job]] = defaultdict(list)
        for job in jobs:
            for need in job.needs:
                self._dependants[need].append(job)
        self._ready = [index for index, job in enumerate(jobs) if not job.needs]
        self._running = 0
        # For each job that must not run, the failure that is the cause.
        self._blocked: dict[Job, str] = {}
        # Events, and jobs that have ended. Callers are called from their own thread only.
        self._inbox: SimpleQueue[Event | tuple[Job, bool] | BaseException] = SimpleQueue()
        self._results: list[Result] = []

    def run(self) -> list[Result]:
        self._run.emit = self._inbox.put
        self._on_event(Event(type="plan", jobs=len(self._jobs)))
        try:
            while self._ready or self._running:
                self._start_ready()
                self._handle(self._inbox.get())
        except BaseException:
            self._run.stop("the run was interrupted")
            # A commit that won the race with Ctrl-C is still reported.
            while not self._inbox.empty():
                event = self._inbox.get()
                if isinstance(event, Event) and event.result and event.result.status == "ok":
                    self._on_event(event)
            raise
        return self._results

    def _start_ready(self) -> None:
        while self._ready and self._running < self._run.workers:
            job = self._jobs[heapq.heappop(self._ready)]
            self._running += 1
            if reason := self._blocked.get(job) or self._run.stopped_because:
                report = Report(self._run, job)
                report.finish(report.result("skipped", reason=reason))
                self._inbox.put((job, False))
            else:
                threading.Thread(target=self._work, args=(job,), daemon=True).start()

    def _work(self, job: Job) -> None:
        try:
            self._inbox.put((job, JobRun(self._run, job).run()))
        except BaseException as error:
            self._inbox.put(error)

    def _handle(self, message: Event | tuple[Job, bool] | BaseException) -> None:
        if isinstance(message, BaseException):
            raise message
        if isinstance(message, Event):
            if message.result:
                self._results.append(message.result)
                if message.result.status == "failed" and self._run.options.fail_fast:
                    self._run.stop_fetching(f"--fail-fast: {message.model} failed")
            return self._on_event(message)
        job, is_usable = message
        self._running -= 1
        cause = (
            self._blocked.get(job)
            or self._run.stopped_because
            or " ".join(filter(None, [job.model.name, job.slice, "failed"]))
        )
        for dependant in self._dependants[job]:
            if not is_usable:
                self._blocked.setdefault(dependant, cause)
            self._unmet[dependant] -= 1
            if not self._unmet[dependant]:
                heapq.heappush(self._ready, self._order[dependant])
