"""A real `dask scheduler` and `dask worker`s, each a process in a folder of its own, on loopback only."""

import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from .project import ambient_variables

DASK = Path(sys.executable).with_name("dask")
# Dask serves health checks over HTTP even with no dashboard, and by default on every interface.
NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class DaskProcess:
    def __init__(self, folder, arguments):
        folder.mkdir(parents=True)
        self._log = folder / "dask.log"
        inherited = {name: value for name, value in os.environ.items() if name not in ambient_variables()}
        environment = inherited | {"DASK_TEMPORARY_DIRECTORY": str(folder)}
        host = [] if "--listen-address" in arguments else ["--host", "127.0.0.1"]
        command = [DASK, *arguments, *host, *NO_DASHBOARD]
        with self._log.open("wb") as log:
            self.process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def announced(self, label):
        """The address that it logs after `label`."""

        def search():
            assert self.process.poll() is None, self.log
            return re.search(rf"{label}:\s+(\S+)\n", self.log)

        return wait_until(search)[1]

    @property
    def hosted(self):
        """The worker processes of ours that run under it."""
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * ("ondatra.extract.worker" in " ".join(child.cmdline()))
        return found

    def kill(self):
        """As when its machine is lost: nothing gets to say goodbye."""
        with suppress(psutil.NoSuchProcess):
            for process in [self.process, *self.process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


class DaskCluster:
    def __init__(self, folder, *options):
        """`options` are for the scheduler and every worker."""
        self._folder, self._options = folder, options
        self.workers = []
        self.scheduler = DaskProcess(folder / "scheduler", ["scheduler", "--port", "0", *options])

    @property
    def address(self):
        return self.scheduler.announced("Scheduler at")

    def add_workers(self, count, *options):
        arguments = ["worker", self.address, "--nthreads", "1", *self._options, *options]
        for _ in range(count):
            self.workers.append(DaskProcess(self._folder / f"worker-{len(self.workers)}", arguments))
        for worker in self.workers[-count:]:
            worker.announced("Registered to")
        return self.workers[-count:]

    def close(self):
        for member in [*self.workers, self.scheduler]:
            member.kill()
