"""Measure one workload: the contenders take turns, and every run is checked."""

from collections.abc import Callable
from pathlib import Path

import processes
import verify
from workload import Command, Entry, Measurement, Measurements, Suite, Workload
from workspace import Workspace


def measure(workload: Workload, suite: Suite, workspace: Workspace) -> Measurements:
    want = workload.expected and verify.wanted(workload.expected)
    measurements = {entry.contender: Measurement() for entry in workload.entries}

    def run(entry: Entry, instrument: Callable[[Command, Path], float]) -> float | None:
        try:
            directory = workspace.fresh(entry.setup)
            figure = instrument(workspace.command(entry.command), directory)
            if want:
                verify.check(entry, directory, workload.expected, want)
        except (processes.RunFailed, FileNotFoundError) as error:
            measurements[entry.contender].failure = str(error)
            return None
        return figure

    # Sampling takes processor time, so it has its own run, which also warms the file cache.
    for entry in workload.entries:
        if suite.runs and entry.contender in suite.memory_of:
            measurements[entry.contender].megabytes = run(entry, processes.peak_megabytes)
    for _ in range(suite.runs):
        for entry in workload.entries:
            measurement = measurements[entry.contender]
            due = not measurement.failure and sum(measurement.times) < suite.seconds_per_entry
            if due and (seconds := run(entry, processes.seconds)):
                measurement.times.append(seconds)
    return measurements
