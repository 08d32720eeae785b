"""Run one command from start to exit, and take its time or its memory."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import environments
import psutil
from workload import Command

TIME_LIMIT = 300
SAMPLE_INTERVAL = 0.01
OUTPUT_SHOWN = 2000


class RunFailed(Exception):
    pass


def kill_group(process: subprocess.Popen) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def started(command: Command, directory: Path) -> Iterator[subprocess.Popen]:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            cwd=directory,
            env=environments.variables(),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        # wait(timeout=) polls, which would round the time up by as much as 50 ms.
        watchdog = threading.Timer(TIME_LIMIT, kill_group, [process])
        watchdog.start()
        try:
            yield process
        finally:
            timed_out = watchdog.finished.is_set()
            watchdog.cancel()
            kill_group(process)
            process.wait()
        if process.returncode:
            output.seek(0)
            reason = f"stopped after {TIME_LIMIT} s" if timed_out else f"exit code {process.returncode}"
            raise RunFailed(f"{reason}\n{output.read()[-OUTPUT_SHOWN:].decode(errors='replace')}")


def seconds(command: Command, directory: Path) -> float:
    start = time.perf_counter()
    with started(command, directory) as process:
        process.wait()
        return time.perf_counter() - start


def resident_bytes(root: psutil.Process) -> int:
    """Pages that processes share count once for each, so this errs on the high side."""
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def peak_megabytes(command: Command, directory: Path) -> float:
    peak = 0
    with started(command, directory) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, resident_bytes(root))
            time.sleep(SAMPLE_INTERVAL)
    return peak / 1e6
