"""Many tests in one project and one run, since starting a run costs more than most cases do.

A test marked `@in_lockstep` is a generator. It sets up its models and its server, and `yield`s for
a run; all such tests of a module share that run. It then goes on to assert, or to yield again.
"""

import json
import textwrap
from contextlib import ExitStack
from inspect import Parameter, Signature, signature

import pytest

from .project import ScratchProject, ambient_variables
from .server import Server


class Case:
    """One test's models, connection and servers. In the text that it writes, CASE is its name, <URL> its server's."""

    def __init__(self, name, lockstep):
        self.name = name
        self.project = lockstep.project
        self.models = []
        self._lockstep = lockstep
        self.server = self.make_server()
        self.route = self.server.route

    def make_server(self, **options):
        return self._lockstep.resources.enter_context(Server(**options))

    def write(self, file, text):
        text = textwrap.dedent(text).replace("CASE", self.name).replace("<URL>", self.server.url)
        self.project.write(file.replace("CASE", self.name), text)

    def model(self, text, suffix="yaml", name="CASE"):
        self.write(f"models/{name}.{suffix}", text)
        self.models.append(f"main.{name.replace('CASE', self.name)}")

    def rest(self, config="", *, path="/", settings=""):
        """A `rest` model; `config` is YAML for the inside of a flow map."""
        address = "" if path is None else f'url: "<URL>{path}", '
        self.model(f"source: rest\nconfig: {{{address}{config}}}\n{textwrap.dedent(settings)}")

    def script(self, text):
        self.model(text, "star")

    def connection(self, **settings):
        self._lockstep.settings["connections"][self.name] = {"base_url": self.server.url} | settings

    def variable(self, value, suffix=""):
        """Put a value in .env, and give the `${...}` for it."""
        self._lockstep.variables[self.name + suffix] = value
        return f"${{{self.name}{suffix}}}"

    @property
    def requests(self):
        return self.server.requests

    @property
    def result(self):
        return self._lockstep.results[self.models[-1]]

    @property
    def events(self):
        return [event for event in self._lockstep.events if event.model in self.models]

    def rows(self, select="*"):
        """The rows of its last model, which must have succeeded."""
        assert self.result.status == "ok", self.result.error
        return self.project.rows(f"SELECT {select} FROM {self.models[-1]}")

    def column(self, name="id"):
        return [value for (value,) in self.rows(name)]

    @property
    def error(self):
        """The whole error of its last model, which must have failed for a reason that a user can cure."""
        assert self.result.status == "failed", self.result
        error = self.result.error
        assert "internal error" not in error["message"], error
        assert error["file"] and error["line"], error
        return "\n".join(filter(None, [error["message"], error["detail"], error["hint"]]))


class _Lockstep:
    def __init__(self, folder, resources):
        self.project = ScratchProject(folder)
        self.resources = resources
        self.settings = {"connections": {}, "hosts": {"127.0.0.1": {"concurrency": 32}}}
        self.variables = {}
        self.results = {}
        self.events = []

    def run(self, cases):
        self.project.write("ondatra.yaml", json.dumps(self.settings))
        self.project.write(".env", "".join(f"{name}='{value}'\n" for name, value in self.variables.items()))
        self.events = []
        models = {model for case in cases for model in case.models}
        self.results = {it.model: it for it in self.project.api.run(*models, on_event=self.events.append)}


def in_lockstep(steps):
    """Its parameters, after the first, are those of `parametrize` and fixtures of module scope or wider."""

    def test(request, lockstep_failures, **_):
        if failure := lockstep_failures[request.node]:
            raise failure

    test.steps = steps
    test.arguments = list(signature(steps).parameters)[1:]
    names = ("request", "lockstep_failures", *test.arguments)
    test.__signature__ = Signature([Parameter(name, Parameter.KEYWORD_ONLY) for name in names])
    return test


@pytest.fixture(scope="module")
def lockstep_failures(request, tmp_path_factory):
    items = [it for it in request.session.items if it.module is request.module and hasattr(it.function, "steps")]
    with ExitStack() as resources, pytest.MonkeyPatch.context() as patch:
        for name in ambient_variables():
            patch.delenv(name)
        lockstep = _Lockstep(tmp_path_factory.mktemp("lockstep"), resources)
        going, failures = {}, {}
        for number, item in enumerate(items):
            given = item.callspec.params if hasattr(item, "callspec") else {}
            arguments = [given[it] if it in given else request.getfixturevalue(it) for it in item.function.arguments]
            case = Case(f"case{number}", lockstep)
            going[item] = case, item.function.steps(case, *arguments)
        while going:
            for item, (_, steps) in list(going.items()):
                try:
                    next(steps)
                except (Exception, pytest.fail.Exception) as error:
                    failures[item] = None if isinstance(error, StopIteration) else error
                    del going[item]
            if going:
                lockstep.run([case for case, _ in going.values()])
    return failures
