"""Tests that take several runs, written as generators that share them.

A story writes models into a schema of its own, and `yield`s to have them run. All the stories of a
test file advance in step in one project, so a hundred of them cost a handful of runs.
"""

import inspect
import json
from collections import defaultdict
from contextlib import closing

import duckdb

from .project import NO_EXTENSION_DOWNLOADS, ScratchProject
from .server import Server

_PROJECT_FILE = """
hosts:
  127.0.0.1: {concurrency: 16}
destinations:
  csv: {type: csv, path: ./csv}
  raw_csv: {type: csv, path: ./raw_csv, formulas: keep}
  parquet: {type: parquet, path: ./parquet}
"""
KINDS = ["table", "append", "merge", "scd2", "partition"]
KEEPING_KINDS = KINDS[1:]

_failures_by_module = {}


def settings_for(kind):
    """The least that a kind needs, for rows that have an `id`."""
    needs = {"merge": {"unique_key": "id"}, "scd2": {"unique_key": "id"}, "partition": {"partition_by": "id"}}
    return {"kind": kind, **needs.get(kind, {})}


class Results(list):
    """A story's results from one run. Where there is just one, its fields can be read from here."""

    def __getattr__(self, name):
        (only,) = self
        return getattr(only, name)

    def of(self, table):
        return Results(result for result in self if result.model.endswith(f".{table}"))

    @property
    def statuses(self):
        return {result.model.partition(".")[2]: result.status for result in self}

    @property
    def slices(self):
        return sorted(result.slice for result in self if result.status == "ok")

    def assert_ok(self):
        __tracebackhide__ = True
        assert self and all(result.status == "ok" for result in self), self
        return self

    def assert_failed(self, *words):
        """One result failed, and its error names a file and holds the words."""
        __tracebackhide__ = True
        errors = [result.error for result in self if result.status == "failed"]
        assert len(errors) == 1 and errors[0]["file"] and "traceback" not in errors[0], self
        text = "\n".join(str(part) for part in errors[0].values())
        assert all(word in text for word in words), text
        return self


class Story:
    """`table` names a table of the story's schema; in SQL and files, `@.` stands for that schema."""

    def __init__(self, stage, schema):
        self.schema, self.path = schema, stage.project.path
        self.requests = []
        self._stage = stage
        self._sql_settings = None
        self._select = self._first_select = None

    def write(self, name, text):
        return self._stage.project.write(f"models/{self.schema}/{name}", text.replace("@.", f"{self.schema}."))

    def library(self, suffix, text):
        """A file in lib/ named after the schema; `SCHEMA` in it stands for that name."""
        self._stage.project.write(f"lib/{self.schema}{suffix}", text.replace("SCHEMA", self.schema))

    def sql(self, select, table="t", **settings):
        self.write(f"{table}.sql", _directives("--", settings) + select)

    def star(self, code, table="t", **settings):
        self.write(f"{table}.star", _directives("#", settings) + inspect.cleandoc(code).replace("URL", repr(self.url)))

    def model(self, via="rest", params=None, **settings):
        """Model `t`, which gives what is served: through `rest`, `save.row`, or as a SELECT of literals."""
        if via == "sql":
            self._sql_settings = settings
            self.sql(self._select or "SELECT 1", **settings)
        elif via == "star":
            self.star("for row in http.get(URL).json: save.row(row)", **settings)
        else:
            config = {"url": self.url, "params": params or {}}
            lines = {"source": "rest", "config": config, **settings}.items()
            self.write("t.yaml", "".join(f"{key}: {json.dumps(value)}\n" for key, value in lines))

    @property
    def url(self):
        return f"{self._stage.server.url}/{self.schema}"

    def serve(self, answer):
        """Rows, or whatever a route can answer."""
        if self._sql_settings is not None:
            # An empty result has the columns of the first.
            self._first_select = self._first_select or _select_of(answer)
            self._select = _select_of(answer) or f"FROM ({self._first_select}) LIMIT 0"
            return self.sql(self._select, **self._sql_settings)

        def reply(request):
            self.requests.append(request.query)
            return answer(request) if callable(answer) else answer

        self._stage.server.route(f"/{self.schema}", reply)

    def run(self, rows=None, only="*", **options):
        """To be yielded: serve the rows, if any are given, and run with the options of `Project.run`."""
        if rows is not None:
            self.serve(rows)
        self.requests.clear()
        return f"{self.schema}.{only}", options

    def query(self, sql):
        return self._stage.database.execute(sql.replace("@.", f"{self.schema}.")).fetchall()

    def rows(self, columns="*", table="t"):
        return self.query(f"SELECT {columns} FROM @.{table} ORDER BY ALL")

    def values(self, expression, table="t"):
        return [value for (value,) in self.rows(expression, table)]

    def types(self, table="t"):
        return {name: type_ for name, type_, *_ in self.query(f"DESCRIBE @.{table}")}

    def exists(self, table="t"):
        return bool(self.query(f"FROM (SHOW ALL TABLES) WHERE schema = '{self.schema}' AND name = '{table}'"))

    def snapshot(self):
        """All that a failed run must leave as it was."""
        own = f"WHERE model = '{self.schema}.t'"
        progress = [self.query(f"FROM _ondatra.{table} {own} ORDER BY ALL") for table in ("cursors", "partitions")]
        return self.types(), self.rows("t::VARCHAR" if "t" not in self.types() else "*"), progress


def story(tell):
    """Make a test of a generator that takes a `Story`, and any parameters from `parametrize`."""

    def test(request, tmp_path_factory, **_):
        if request.module not in _failures_by_module:
            items = [it for it in request.session.items if it.module is request.module and hasattr(it.obj, "tell")]
            _failures_by_module[request.module] = _tell_all(items, tmp_path_factory.mktemp("stories"))
        if failure := _failures_by_module[request.module].get(request.node):
            raise failure

    names = ["request", "tmp_path_factory", *list(inspect.signature(tell).parameters)[1:]]
    test.__signature__ = inspect.Signature([inspect.Parameter(it, inspect.Parameter.KEYWORD_ONLY) for it in names])
    test.tell = tell
    return test


class _Stage:
    def __init__(self, project, server):
        self.project, self.server = project, server
        self.database = duckdb.connect(config=NO_EXTENSION_DOWNLOADS)
        self.database.execute("SET TimeZone = 'UTC'")

    def run_together(self, wishes):
        """One run for each set of options. Between runs the stories may read and alter the database."""
        selectors, results = defaultdict(list), defaultdict(Results)
        for selector, options in wishes:
            selectors[tuple(sorted(options.items()))].append(selector)
        self.database.execute("USE memory; DETACH DATABASE IF EXISTS tested")
        for options, selected in selectors.items():
            for result in self.project.api.run(*selected, **dict(options)):
                results[result.model.partition(".")[0]].append(result)
        self.database.execute(f"ATTACH {_literal(str(self.project.path / 'ondatra.duckdb'))} AS tested; USE tested")
        return results

    def close(self):
        self.database.close()


def _tell_all(items, folder):
    failures = {}
    with Server() as server, closing(_Stage(ScratchProject(folder), server)) as stage:
        stage.project.write("ondatra.yaml", _PROJECT_FILE)
        telling, results = {}, {}
        for number, item in enumerate(items):
            parameters = item.callspec.params if hasattr(item, "callspec") else {}
            telling[f"s{number}"] = item, item.obj.tell(Story(stage, f"s{number}"), **parameters)
        while telling:
            wishes = []
            for schema, (item, steps) in list(telling.items()):
                try:
                    wishes.append(steps.send(results.get(schema, Results()) if results else None))
                except Exception as ending:
                    del telling[schema]
                    if not isinstance(ending, StopIteration):
                        failures[item] = ending
            results = stage.run_together(wishes) if wishes else {}
    return failures


def _directives(comment, settings):
    """Checks are plain text, one to a line."""
    lines = []
    for key, value in settings.items():
        if key in ("constraints", "audits", "warnings"):
            lines += [f"{key[:-1]}: {check}" for check in value]
        else:
            lines.append(f"{key}: {value if key == 'description' else json.dumps(value)}")
    return "".join(f"{comment} @{line}\n" for line in lines)


def _select_of(rows):
    selects = (", ".join(f'{_literal(value)} AS "{name}"' for name, value in row.items()) for row in rows)
    return " UNION ALL BY NAME ".join(f"SELECT {columns}" for columns in selects)


def _literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(name)}: {_literal(field)}" for name, field in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return f"{value}::DOUBLE" if isinstance(value, float) else json.dumps(value)
