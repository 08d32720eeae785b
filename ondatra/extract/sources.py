"""A task handed to its kind of source."""

from importlib import import_module

from ondatra.extract.http.session import Session
from ondatra.extract.messages import Channel, Finished, ScriptCall, Setup, Task
from ondatra.extract.rest.source import read_pages
from ondatra.extract.script.sandbox import prelude, run_script
from ondatra.extract.sink import Sink


def warm_up() -> None:
    """What the first task would wait for, done while the coordinator is still starting."""
    import_module("httpcore")
    prelude()


def extract(task: Task, setup: Setup, channel: Channel) -> Finished:
    session = Session(setup, channel, reports_requests=task.reports_requests)
    sink = Sink(channel, task.fields)
    if isinstance(task.source, ScriptCall):
        return run_script(task.source, task, session, sink)
    read_pages(task.source, task.position, session, sink)
    return Finished()
